"""Defines columns, which hold one value for each row of a batch."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Self, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import pyarrow as pa

T_co = TypeVar("T_co", covariant=True)

Indices: TypeAlias = NDArray[np.int64]
"""A NumPy array of 64-bit integers, such as the positions of some rows in a batch."""
Mask: TypeAlias = NDArray[np.bool_]
"""A NumPy array with one boolean for each row."""
Objects: TypeAlias = NDArray[np.object_]
ColumnLike: TypeAlias = "Column[Any] | Sequence[Any] | NDArray[Any] | pa.Array"
"""One value for each row of a batch, as a list, a NumPy or Arrow array, or a `Column`."""


class Column(ABC, Generic[T_co]):
    """Holds a batch's values in a custom layout, such as offsets into one buffer.

    Batch methods get the column itself; row-wise methods get its entries.
    """

    @abstractmethod
    def __len__(self) -> int:
        """Return the number of rows."""

    @abstractmethod
    def to_list(self) -> list[T_co]:
        """Return the value of each row, as a row-wise op sees it."""

    @abstractmethod
    def take(self, rows: Indices) -> Self:
        """Return a column of the given rows, in that order."""

    @classmethod
    @abstractmethod
    def concat(cls, parts: Sequence[Self]) -> Self:
        """Return one column with the rows of all parts, in order."""


@dataclass(frozen=True, eq=False)
class Texts(Column[str]):
    """Holds strings as valid UTF-8 in one read-only buffer. Row i is `data[starts[i]:ends[i]]`.

    Rows need not be adjacent or ordered in the buffer, so `take` copies no text. At least
    `PADDING` bytes follow every row, so a kernel may load whole words at its end.
    """

    data: NDArray[np.uint8]
    """The buffer of bytes."""
    starts: Indices
    """The offset of each row's first byte."""
    ends: Indices
    """The offset just after each row's last byte."""

    PADDING: ClassVar[int] = 16
    """The number of bytes that may be read after the end of any row."""

    def __post_init__(self) -> None:
        for array in (self.data, self.starts, self.ends):
            array.flags.writeable = False

    @classmethod
    def from_strings(cls, strings: Iterable[str]) -> Self:
        """Encode strings into a new buffer."""
        return cls.from_utf8(list(map(str.encode, strings)))

    @classmethod
    def from_utf8(cls, encoded: Sequence[bytes | memoryview]) -> Self:
        """Copy texts that are valid UTF-8 already into a new buffer."""
        sizes = np.fromiter(map(len, encoded), np.int64, len(encoded))
        ends = np.cumsum(sizes)
        data = b"".join([*encoded, bytes(cls.PADDING)])
        return cls(np.frombuffer(data, np.uint8), ends - sizes, ends)

    def __len__(self) -> int:
        return len(self.starts)

    def utf8(self) -> list[memoryview]:
        """Return each row's bytes without copying them."""
        view = self.data.data
        return [view[a:b] for a, b in zip(self.starts.tolist(), self.ends.tolist(), strict=True)]

    def to_list(self) -> list[str]:
        return [str(row, "utf-8") for row in self.utf8()]

    def to_arrow(self) -> "pa.Array":
        """Return the texts as an Arrow array of strings."""
        import pyarrow as pa

        adjacent = np.array_equal(self.starts[1:], self.ends[:-1])
        packed = self if adjacent else self.from_utf8(self.utf8())
        offsets = np.concatenate([packed.starts[:1] if len(self) else [0], packed.ends])
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(packed.data)]
        return pa.Array.from_buffers(pa.large_string(), len(self), buffers)

    def take(self, rows: Indices) -> Self:
        return type(self)(self.data, self.starts[rows], self.ends[rows])

    @classmethod
    def concat(cls, parts: Sequence[Self]) -> Self:
        return cls.from_utf8([row for part in parts for row in part.utf8()])


def _is_arrow(column: Any) -> bool:
    return hasattr(column, "to_pylist")


def to_list(column: ColumnLike) -> list[Any]:
    """Convert any kind of column to a list of plain Python values."""
    if isinstance(column, Column):
        return column.to_list()
    if isinstance(column, np.ndarray):
        return column.tolist() if column.ndim == 1 else list(column)
    if _is_arrow(column):
        return list(column.to_pylist())  # type: ignore[union-attr]
    return list(column)


def to_objects(values: Sequence[Any]) -> Objects:
    """Return a flat array of objects, even if the values are themselves lists."""
    return np.fromiter(values, object, len(values))


def take(column: ColumnLike, rows: Indices) -> ColumnLike:
    if isinstance(column, np.ndarray):
        return column[rows]
    if isinstance(column, Column) or _is_arrow(column):
        return column.take(rows)  # type: ignore[union-attr]
    return [column[row] for row in rows.tolist()]


def concat(parts: Sequence[Any]) -> ColumnLike:
    first = parts[0]
    if len(parts) == 1:
        return first
    if isinstance(first, Column):
        return first.concat(parts)
    if isinstance(first, np.ndarray):
        return np.concatenate(parts)
    if _is_arrow(first):
        import pyarrow as pa

        return pa.concat_arrays(parts)
    return list(chain.from_iterable(parts))
