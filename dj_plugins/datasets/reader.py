"""Reads a dataset of the Hub by its name, or a local folder that `datasets` can load."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import datasets
from huggingface_hub import constants

from dj_core import Piece, Reader, UsageError, describe_error, did_you_mean
from dj_plugins.assets import is_offline
from dj_plugins.datasets.source import source_of

_OPTIONS = ("split", "name", "data_files", "data_dir", "revision", "streaming", "limit")
_SAVED_MARKS = ("state.json", "dataset_dict.json")


class NamedReader(Reader):
    def __init__(self, path: str, options: dict[str, Any]) -> None:
        for key in options.keys() - set(_OPTIONS):
            raise UsageError(
                f"'{path}' takes no '{key}'; it takes {', '.join(_OPTIONS)}."
                + did_you_mean(key, _OPTIONS)
            )
        limit = options.pop("limit", None)
        if limit is not None and (type(limit) is not int or limit < 0):
            raise UsageError(f"the limit of '{path}' must be a number of rows, not {limit!r}")
        dataset = _one_split(path, _load(path, options))
        if limit is not None:
            whole = isinstance(dataset, datasets.Dataset)
            dataset = dataset.take(min(limit, len(dataset)) if whole else limit)
        source = source_of(dataset, os.path.join(path, "") if os.path.isdir(path) else path)
        assert source is not None
        self._source = source

    def split(self, file: str, piece_bytes: int) -> Iterator[Piece]:
        return self._source.pieces(piece_bytes)

    def size(self, file: str) -> int:
        return self._source.size()

    def fingerprint(self, file: str) -> str | None:
        return self._source.fingerprint()


def _load(path: str, options: dict[str, Any]) -> Any:
    try:
        if not any(os.path.exists(os.path.join(path, mark)) for mark in _SAVED_MARKS):
            with _offline(is_offline() or os.path.isdir(path)):
                return datasets.load_dataset(path, **options)
        saved, split = datasets.load_from_disk(path), options.pop("split", None)
        if options:
            raise ValueError(f"a saved dataset takes no {', '.join(options)}")
        if split is None or not isinstance(saved, dict):
            return saved
        if split not in saved:
            raise ValueError(f"it has no split '{split}', only {', '.join(saved)}")
        return saved[split]
    except Exception as error:
        off = " Downloads are off (DJ_OFFLINE or HF_HUB_OFFLINE)." if is_offline() else ""
        raise UsageError(
            f"cannot load the Hugging Face dataset '{path}': {describe_error(error).rstrip('.')}."
            + ("" if os.path.isdir(path) else off)
        ) from error


def _one_split(path: str, loaded: Any) -> Any:
    if not isinstance(loaded, dict):
        return loaded
    if len(loaded) != 1:
        raise UsageError(f"'{path}' has the splits {', '.join(loaded)}; name one with split:")
    return next(iter(loaded.values()))


@contextmanager
def _offline(wanted: bool) -> Iterator[None]:
    """Even a local folder is reported to the Hub's download counter, unless this is set."""
    before = [(module, module.HF_HUB_OFFLINE) for module in (datasets.config, constants)]
    for module, was in before:
        module.HF_HUB_OFFLINE = was or wanted
    try:
        yield
    finally:
        for module, was in before:
            module.HF_HUB_OFFLINE = was
