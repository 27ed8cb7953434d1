"""The sources that the core knows, and any source as the input of a job."""

import os
import pickle
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Protocol

import numpy as np
import xxhash

from dj_core.contracts.errors import UsageError
from dj_core.contracts.formats import Chunk, Piece, ReadyPiece
from dj_core.contracts.records import DictRecords, Rows
from dj_core.contracts.source import Source
from dj_core.io.inputs import Inputs
from dj_core.io.selection import DataFile
from dj_core.packs.registry import Registry

_ROWS_TO_WEIGH = 256


def checked_rows(rows: Iterable[Any]) -> list[Mapping[str, Any]]:
    listed = list(rows)
    for row in listed:
        if not isinstance(row, Mapping):
            raise UsageError(f"a row is a dict such as {{'text': ...}}, not {row!r:.60}")
    return listed


def source_of(data: Any) -> Source:
    if isinstance(data, list | tuple):
        return Dicts(data)
    source: Source | None = (registry := Registry()).ask("dj_source", data=data)
    if source is None and not isinstance(data, Iterable):
        raise UsageError(
            f"a Dataset takes a path, rows or a Hugging Face dataset, not {type(data).__name__}. "
            "The rows may be dicts, or a pandas, Polars or Arrow table."
            + registry.broken_plugins("dj_source")
        )
    return source or Dicts(data)


def table_source(data: Any, registry: Registry) -> Source | None:
    """Returns the source of a table in memory, and `None` for anything else."""
    if data is None or isinstance(data, str | os.PathLike | list | tuple):
        return None
    source: Source | None = registry.ask("dj_source", data=data)
    return source if source is not None and source.is_table else None


class Dicts(Source):
    """Rows in memory."""

    def __init__(self, rows: Iterable[Any]) -> None:
        self.rows = checked_rows(rows)

    def pieces(self, piece_bytes: int) -> Iterator[Piece]:
        weight = self._row_bytes()
        count = max(1, piece_bytes // weight)
        for start in range(0, len(self.rows), count):
            rows = self.rows[start : start + count]
            chunk = Chunk(DictRecords(rows), np.arange(1, len(rows) + 1), len(rows))
            yield ReadyPiece("", len(rows) * weight, start > 0, chunk)

    def rebuild(self, batches: Callable[[], Iterator[Rows]], fingerprint: str | None) -> Any:
        return [row for rows in batches() for row in rows.to_dicts()]

    def row_count(self) -> int:
        return len(self.rows)

    def size(self) -> int:
        return len(self.rows) * self._row_bytes()

    def fingerprint(self) -> str:
        hashed = xxhash.xxh3_128()
        for start in range(0, len(self.rows), _ROWS_TO_WEIGH):
            hashed.update(_pickled(self.rows[start : start + _ROWS_TO_WEIGH]))
        return hashed.hexdigest()

    def _row_bytes(self) -> int:
        sample = self.rows[:: max(1, len(self.rows) // _ROWS_TO_WEIGH)]
        try:
            size = len(_pickled(sample))
        except UsageError:
            # Rows that no worker can be sent may still be looked at.
            size = DictRecords(sample).memory_size()
        return max(1, size // max(1, len(sample)))


def _pickled(rows: list[Mapping[str, Any]]) -> bytes:
    try:
        return pickle.dumps(rows, pickle.HIGHEST_PROTOCOL)
    except (pickle.PicklingError, TypeError, AttributeError) as error:
        raise UsageError(
            f"a row cannot be sent to a worker: {error}. Use Pipeline.process, which needs none."
        ) from None


class Feed(Protocol):
    """What a job needs of a source, or of the link of a chain that comes before it."""

    def pieces(self, piece_bytes: int) -> Iterator[Piece]: ...
    def size(self) -> int: ...
    def fingerprint(self) -> str | None: ...


class FeedInputs(Inputs):
    """Stands in for the files that a recipe names."""

    def __init__(self, feed: Feed) -> None:
        self.feed = feed
        self.files, self.formats, self.listings, self.size = [], set(), [], feed.size()
        self.own_files, self.own_size = [], self.size

    def fingerprint(self) -> Any:
        return self.feed.fingerprint()

    def pieces(self, piece_bytes: int) -> Iterator[Piece]:
        return self.feed.pieces(piece_bytes)

    def files_and_pieces(self, piece_bytes: int) -> Iterator[Piece]:
        return self.pieces(piece_bytes)

    @property
    def worker_files(self) -> list[DataFile]:
        return []

    def close(self) -> None:
        pass
