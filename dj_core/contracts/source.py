"""What a pack implements so that `Dataset` takes and returns another library's objects."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any

from dj_core.contracts.formats import Piece
from dj_core.contracts.records import Records, Rows


class Source(ABC):
    """Lets `Dataset` take a library's objects, and give them back. Write `pieces` and `rebuild`."""

    is_stream: bool = False
    """Whether it is read as it is iterated, and may have no end. A stream needs `mapped`."""
    is_table: bool = False
    """Whether it is a table in memory, which `Pipeline` takes too and `Dataset.head` returns.

    A table without rows still has one piece, and its `rebuild` takes rows from any source.
    """

    @abstractmethod
    def pieces(self, piece_bytes: int) -> Iterator[Piece]:
        """The rows in order, in pieces of about that size, cut the same way every time."""

    @abstractmethod
    def rebuild(self, batches: Callable[[], Iterator[Rows]], fingerprint: str | None) -> Any:
        """An object of the same kind, of the rows that each call of `batches` yields.

        `fingerprint` is the same only for the same rows, or `None` where that is unknown.
        """

    def mapped(self, process: Callable[[Records], Rows], keeps_types: bool) -> Any:
        """A stream that calls `process` on each batch as it is read.

        Unless `keeps_types`, that may add, remove or retype fields.
        """
        raise NotImplementedError(f"{type(self).__name__} is a stream, and needs mapped()")

    def row_count(self) -> int | None:
        """The number of rows, or `None` if they have to be read to be counted."""
        return None

    def size(self) -> int:
        """In bytes, or 0 if unknown."""
        return 0

    def fingerprint(self) -> str | None:
        """What changes when the rows do. Without it, a run cannot be resumed."""
        return None
