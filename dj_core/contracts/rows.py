"""The read-only views through which an op sees its input."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from itertools import repeat
from typing import TYPE_CHECKING, Any, TypeVar, overload

import msgspec

from dj_core.contracts.columns import Texts
from dj_core.contracts.errors import FieldError
from dj_core.contracts.fields import ABSENT

if TYPE_CHECKING:
    import pyarrow as pa

    from dj_core.contracts.inter_var import InterVar

T = TypeVar("T")


class Unavailable:
    """Stands in a row's cell for a value that is absent or could not be computed."""

    __slots__ = ("error",)

    def __init__(self, error: Exception) -> None:
        self.error = error


class Batch(ABC):
    """Several rows, by column. Only the columns that an op asks for are decoded."""

    cells: dict[Any, list[Any]]
    """What rows read: a list for each field or inter-var, filled when first indexed."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def values(self, field: str) -> list[Any]:
        """A field as Python values; absent is `None`."""

    @abstractmethod
    def texts(self, field: str) -> Texts:
        """A string field as one UTF-8 buffer. Rows that hold anything else fail."""

    @abstractmethod
    def shared(self, inter_var: "InterVar[Any]") -> Any:
        """An inter-var as its `compute_batch` returned it, or a list. Same as `batch[var]`."""

    @abstractmethod
    def arrow(self, field: str) -> "pa.Array":
        """A field as an Arrow array. Same as `batch[field]`."""

    @abstractmethod
    def file(self, position: int) -> str:
        """The data file that a row came from; empty for rows from memory."""

    @abstractmethod
    def to_dict(self, position: int) -> dict[str, Any]:
        """A copy of one whole row, safe to change."""

    def __getitem__(self, key: "str | InterVar[Any]") -> Any:
        return self.arrow(key) if isinstance(key, str) else self.shared(key)

    def __iter__(self) -> Iterator["Row"]:
        return map(Row, repeat(self), repeat(self.cells), range(len(self)))


class Row(msgspec.Struct, eq=False, gc=False):
    """One row. Index it with a field name, a dotted path or a shared inter-var."""

    # A Struct, because one is built for every row and op, and that is done in C.
    _batch: Batch
    _cells: dict[Any, list[Any]]
    _position: int

    def __repr__(self) -> str:
        return f"<row {self._position} of its batch>"

    @overload
    def __getitem__(self, key: str) -> Any: ...
    @overload
    def __getitem__(self, key: "InterVar[T]") -> T: ...
    def __getitem__(self, key: Any) -> Any:
        value = self._cells[key][self._position]
        if value is ABSENT:
            raise FieldError(f"the row has no field '{key}'")
        if value.__class__ is Unavailable:
            raise value.error
        return value

    def get(self, field: str, default: Any = None) -> Any:
        value = self._cells[field][self._position]
        return default if value is ABSENT else value

    def __contains__(self, field: str) -> bool:
        return self._cells[field][self._position] is not ABSENT

    @property
    def file(self) -> str:
        """The data file that the row came from; empty for a row from memory."""
        return self._batch.file(self._position)

    def to_dict(self) -> dict[str, Any]:
        """A copy of the whole row, safe to change. This reads every field."""
        return self._batch.to_dict(self._position)
