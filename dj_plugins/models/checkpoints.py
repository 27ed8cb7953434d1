"""Finding a model's folder, and what its files say about it. Nothing here imports torch."""

import json
import logging
import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from dj_core import UsageError, describe_error, did_you_mean
from dj_plugins import assets

CONFIG = "config.json"

_WEIGHTS = ("model.safetensors", "pytorch_model.bin")
_SMALL_FILES = ["*.json", "*.txt", "*.model", "*.py"]
_log = logging.getLogger("dj")


@dataclass(frozen=True)
class Checkpoint:
    """A model in the layout of the transformers library."""

    name: str
    folder: Path

    def settings(self, file: str) -> dict[str, Any]:
        """One of its JSON files; empty if it has no such file."""
        path = self.folder / file
        try:
            return dict(json.loads(path.read_bytes())) if path.is_file() else {}
        except (OSError, TypeError, ValueError) as error:
            raise UsageError(f"{path} cannot be read ({error}); replace it") from error

    @cached_property
    def config(self) -> dict[str, Any]:
        return self.settings(CONFIG)

    @property
    def architecture(self) -> str:
        return str((self.config.get("architectures") or [""])[0])

    @property
    def labels(self) -> list[str]:
        # A configuration leaves out the labels when there are two without names.
        named = self.config.get("id2label") or {0: "LABEL_0", 1: "LABEL_1"}
        return [str(named[key]) for key in sorted(named, key=int)]

    def position_of(self, label: str | int | None) -> int:
        """Where a label, given by name or by number, is among the model's outputs."""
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
        if not suits:
            found = self.architecture or self.config.get("model_type")
            raise UsageError(f"'{self.name}' is a {found}, not {kind}; choose another model")

    def weight_files(self) -> list[Path]:
        """Empty unless all are there."""
        for name in _WEIGHTS:
            shards = self.settings(f"{name}.index.json").get("weight_map", {}).values()
            files = [self.folder / shard for shard in sorted(set(shards)) or [name]]
            if all(file.is_file() for file in files):
                return files
        return []

    def fingerprint(self) -> str:
        return assets.describe_files([*sorted(self.folder.glob("*.json")), *self.weight_files()])


def find(name: str, model_dir: str | None) -> Checkpoint:
    """A folder, a folder of that name on the search path, or else a model of the Hub."""
    folders = assets.search_path(model_dir)
    for folder in [Path(name).expanduser(), *(folder / name for folder in folders)]:
        if os.path.isfile(folder / CONFIG):
            return _complete(Checkpoint(name, folder.absolute()))
    if os.path.isdir(name) or name.startswith(("/", ".", "~")):
        raise UsageError(f"{name} has no {CONFIG}; name a folder that save_pretrained() wrote")
    try:
        folder = _from_hub(name.removeprefix(assets.HUB_PREFIX))
    except Exception as error:
        cause = describe_error(error).partition("\n")[0]
        raise UsageError(
            f"could not get '{name}' from Hugging Face ({cause}); "
            f"put its files in {folders[0] / name}, or name a folder that has them"
        ) from error
    return _complete(Checkpoint(name, folder))


def _complete(checkpoint: Checkpoint) -> Checkpoint:
    if not checkpoint.weight_files():
        raise UsageError(
            f"{checkpoint.folder} lacks {' or '.join(_WEIGHTS)}, or one of its parts; "
            "download the model again"
        )
    return checkpoint


def _from_hub(repository: str) -> Path:
    from huggingface_hub import snapshot_download, try_to_load_from_cache

    cached = try_to_load_from_cache(repository, CONFIG)
    if isinstance(cached, str) and Checkpoint(repository, Path(cached).parent).weight_files():
        return Path(cached).parent
    if assets.is_offline():
        raise UsageError("downloads are off: DJ_OFFLINE or HF_HUB_OFFLINE")
    _log.info("Downloading %s from Hugging Face", repository)
    # The weights come last, so a cache that has them has everything.
    folder = Path(snapshot_download(repository, allow_patterns=_SMALL_FILES))
    for weights in _WEIGHTS:
        if not Checkpoint(repository, folder).weight_files():
            pattern = weights.replace(".", "*.")
            folder = Path(snapshot_download(repository, allow_patterns=[pattern]))
    return folder
