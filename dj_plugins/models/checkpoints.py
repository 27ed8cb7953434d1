"""Finds a model's folder, and reads what its files say about it. Nothing here imports torch."""

import json
import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from dj_core import UsageError, describe_error, did_you_mean
from dj_plugins import assets
from dj_plugins.models.hub import snapshot

T = TypeVar("T")

CONFIG = "config.json"

_WEIGHTS = ("model.safetensors", "pytorch_model.bin")


@dataclass(frozen=True)
class Checkpoint:
    """A model in the layout of the transformers library."""

    name: str
    """The model's name, as the recipe gives it."""
    folder: Path
    """The folder that has its files."""

    def settings(self, file: str) -> dict[str, Any]:
        """Return one of the model's JSON files, or an empty dict if it has no such file."""
        return self._parsed(file, dict) or {}

    def _parsed(self, file: str, convert: Callable[[Any], T]) -> T | None:
        path = self.folder / file
        try:
            return convert(json.loads(path.read_bytes())) if path.is_file() else None
        except (OSError, LookupError, TypeError, ValueError) as error:
            assets.refuse_pointers([path])
            raise UsageError(f"{path} cannot be read ({error}); replace it") from error

    @cached_property
    def _pooling_folders(self) -> list[str]:
        """The folders of the pooling modules that a model of sentence-transformers lists."""
        found = self._parsed(
            "modules.json", lambda listed: [m["path"] for m in listed if "Pooling" in m["type"]]
        )
        return found or []

    @property
    def pooling_file(self) -> str:
        """The file that says how a text's tokens are pooled, if the model has one."""
        return f"{[*self._pooling_folders, '1_Pooling'][0]}/{CONFIG}"

    @property
    def lists_pooling(self) -> bool:
        """Whether its `modules.json` names a pooling module of sentence-transformers."""
        return bool(self._pooling_folders)

    @cached_property
    def config(self) -> dict[str, Any]:
        """The content of `config.json`."""
        return self.settings(CONFIG)

    @property
    def architecture(self) -> str:
        """The name of the model's class, such as `ViTForImageClassification`."""
        return str((self.config.get("architectures") or [""])[0])

    @property
    def labels(self) -> list[str]:
        """The names of a classifier's outputs, in order."""
        # A configuration leaves out the labels when there are two without names.
        named = self.config.get("id2label") or {0: "LABEL_0", 1: "LABEL_1"}
        return [str(named[key]) for key in sorted(named, key=int)]

    def position_of(self, label: str | int | None) -> int:
        """Return where a label, given by name or by number, is among the model's outputs."""
        labels = self.labels
        shown = ", ".join(map(repr, labels[:10])) + (", ..." if len(labels) > 10 else "")
        if label is None and len(labels) > 1:
            raise UsageError(f"set label to one of those of '{self.name}': {shown}")
        if label is None:
            return 0
        if isinstance(label, int) and 0 <= label < len(labels):
            return label
        for spelling in (str, str.casefold):
            if spelling(str(label)) in (spelt := list(map(spelling, labels))):
                return spelt.index(spelling(str(label)))
        hint = did_you_mean(str(label), labels) or f" It has {shown}."
        raise UsageError(f"'{self.name}' has no label {label!r}.{hint}")

    def require(self, suits: bool, kind: str) -> None:
        """Unless the model `suits`, raise a `UsageError` that says it is not `kind`."""
        if not suits:
            found = self.architecture or self.config.get("model_type")
            raise UsageError(f"'{self.name}' is a {found}, not {kind}; choose another model")

    def weight_files(self) -> list[Path]:
        """Return the files of the weights, or an empty list unless all of them are there."""
        for name in _WEIGHTS:
            shards = self.settings(f"{name}.index.json").get("weight_map", {}).values()
            files = [self.folder / shard for shard in sorted(set(shards)) or [name]]
            if all(file.is_file() for file in files):
                return files
        return []

    def fingerprint(self) -> str:
        """Return text that changes when one of the model's files does."""
        return assets.describe_files([*sorted(self.folder.glob("*.json")), *self.weight_files()])


def find(name: str, model_dir: str | None) -> Checkpoint:
    """Find a model: as a folder, as a folder on the search path, or else on Hugging Face."""
    folders = assets.search_path(model_dir)
    for folder in [Path(name).expanduser(), *(folder / name for folder in folders)]:
        if os.path.isfile(folder / CONFIG):
            return _complete(Checkpoint(name, folder.absolute()))
    if os.path.isdir(name) or name.startswith(("/", ".", "~")):
        raise UsageError(f"{name} has no {CONFIG}; name a folder that save_pretrained() wrote")
    try:
        folder = snapshot(name.removeprefix(assets.HUB_PREFIX))
    except Exception as error:
        cause = describe_error(error).partition("\n")[0]
        raise UsageError(
            f"could not get '{name}' from Hugging Face ({cause}); "
            f"put its files in {folders[0] / name}, or name a folder that has them"
        ) from error
    return _complete(Checkpoint(name, folder))


def _complete(checkpoint: Checkpoint) -> Checkpoint:
    """Return the checkpoint, unless it lacks a file that its other files call for."""
    folder = checkpoint.folder
    if not (weights := checkpoint.weight_files()):
        raise UsageError(
            f"{folder} lacks {' or '.join(_WEIGHTS)}, or one of its parts; download the model again"
        )
    assets.refuse_pointers(weights)
    if checkpoint.lists_pooling and not (folder / checkpoint.pooling_file).is_file():
        raise UsageError(f"{folder} lacks {checkpoint.pooling_file}; download the model again")
    return checkpoint
