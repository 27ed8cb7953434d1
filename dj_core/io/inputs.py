"""The files that a recipe reads, and their pieces."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dj_core.contracts.errors import UsageError
from dj_core.contracts.formats import Piece, Reader
from dj_core.io.jsonl import JsonlReader
from dj_core.packs.registry import Registry
from dj_core.recipe.settings import Settings


class Inputs:
    """Raises `UsageError` when there is nothing to read."""

    def __init__(self, settings: Settings, registry: Registry) -> None:
        self.settings = settings
        self.registry = registry
        root = Path(settings.dataset_path)
        if not settings.dataset_path or not root.exists():
            raise UsageError(f"dataset_path '{settings.dataset_path}' does not exist")
        paths = sorted(root.rglob("*.jsonl")) if root.is_dir() else [root]
        self.files = [str(path) for path in paths]
        self.size = sum(path.stat().st_size for path in paths)
        """Bytes in all, which the pieces' sizes add up to."""

    def fingerprint(self) -> Any:
        """JSON data that changes when the input does; `None` if it cannot be read again."""
        return [[file, (s := Path(file).stat()).st_size, s.st_mtime_ns] for file in self.files]

    def pieces(self, piece_bytes: int) -> Iterator[Piece]:
        """The whole input in order. It may be called again, and then starts over."""
        for file in self.files:
            yield from self._reader(file).split(file, piece_bytes)

    def close(self) -> None:
        """Release what reading needed."""

    def _reader(self, file: str) -> Reader:
        reader: Reader | None = self.registry.ask("dj_reader", file=file, settings=self.settings)
        return reader or JsonlReader()
