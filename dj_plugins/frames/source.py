"""What the sources of all tables have in common."""

import pickle
from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
import xxhash

from dj_core import Chunk, Piece, ReadyPiece, Rows, Source, UsageError
from dj_plugins.frames.finished import FinishedRows, gather
from dj_plugins.frames.records import FrameRecords

_BYTES_TO_HASH_AT_ONCE = 16 << 20


class TableSource(Source):
    is_table = True

    def __init__(self, records: FrameRecords) -> None:
        self.records = records

    @abstractmethod
    def table_of(self, rows: FinishedRows) -> Any:
        """Returns the library's table of these rows, which may come from any source."""

    def rebuild(self, batches: Callable[[], Iterator[Rows]], fingerprint: str | None) -> Any:
        return self.table_of(gather(list(batches()) or [Rows(self.records.slice(0, 0))]))

    def pieces(self, piece_bytes: int) -> Iterator[Piece]:
        row_bytes = max(1, self._size // max(1, len(self.records)))
        count = max(1, piece_bytes // row_bytes)
        for start in range(0, max(1, len(self.records)), count):
            some = self.records.slice(start, count)
            chunk = Chunk(some, np.arange(1, len(some) + 1), len(some))
            yield ReadyPiece("", len(some) * row_bytes, start > 0, chunk)

    def row_count(self) -> int:
        return len(self.records)

    def size(self) -> int:
        return self._size

    def fingerprint(self) -> str:
        return self._fingerprint

    @cached_property
    def _size(self) -> int:
        return self.records.memory_size()

    @cached_property
    def _fingerprint(self) -> str:
        hashed = xxhash.xxh3_128()
        for piece in self.pieces(_BYTES_TO_HASH_AT_ONCE):
            try:
                hashed.update(pickle.dumps(piece, pickle.HIGHEST_PROTOCOL))
            except (pickle.PicklingError, TypeError, AttributeError) as error:
                raise UsageError(
                    f"a cell of the table cannot be sent to a worker: {error}. Leave out its "
                    "column, or use Pipeline.process, which needs no worker."
                ) from None
        return hashed.hexdigest()


def refuse_equal_names(names: Iterable[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise UsageError(
                f"the table has {count} columns named '{name}', which ops could not tell apart; "
                "rename or drop all but one"
            )
