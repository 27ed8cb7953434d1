"""Defines the read-only views through which an op sees its input."""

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
    """Takes the place of a row's value that is absent or could not be computed."""

    __slots__ = ("error",)

    def __init__(self, error: Exception) -> None:
        self.error = error


class Batch(ABC):
    """Gives an op several rows by column. Only the columns that it asks for are decoded."""

    cells: dict[Any, list[Any]]
    """The values that its rows read: a list for each field or inter-var, made on first use."""

    @abstractmethod
    def __len__(self) -> int:
        """Return the number of rows."""

    @abstractmethod
    def values(self, field: str) -> list[Any]:
        """Return a field as Python values, with `None` where it is absent."""

    @abstractmethod
    def texts(self, field: str) -> Texts:
        """Return a string field as one UTF-8 buffer. Rows that hold anything else fail."""

    @abstractmethod
    def shared(self, inter_var: "InterVar[Any]") -> Any:
        """Return an inter-var's column or list of values, as `batch[var]` does."""

    @abstractmethod
    def arrow(self, field: str) -> "pa.Array":
        """Return a field as an Arrow array, as `batch[field]` does."""

    @abstractmethod
    def file(self, position: int) -> str:
        """Return the data file that a row came from, or an empty string if it has none."""

    @abstractmethod
    def to_dict(self, position: int) -> dict[str, Any]:
        """Return a copy of one whole row, which is safe to change."""

    def __getitem__(self, key: "str | InterVar[Any]") -> Any:
        """Return `arrow(key)` for a field's name, or `shared(key)` for an inter-var."""
        return self.arrow(key) if isinstance(key, str) else self.shared(key)

    def __iter__(self) -> Iterator["Row"]:
        """Iterate over the batch's rows."""
        return map(Row, repeat(self), repeat(self.cells), range(len(self)))


class Row(msgspec.Struct, eq=False, gc=False):
    """Gives an op one row. Index it with a field name, a path or a shared inter-var."""

    # A Struct, because one is built for every row and op, and that is done in C.
    _batch: Batch
    _cells: dict[Any, list[Any]]
    _position: int

    def __repr__(self) -> str:
        return f"<row {self._position} of its batch; to_dict() shows its fields>"

    @overload
    def __getitem__(self, key: str) -> Any: ...
    @overload
    def __getitem__(self, key: "InterVar[T]") -> T: ...
    def __getitem__(self, key: Any) -> Any:
        """Return a field's value or an inter-var's. An absent field raises `FieldError`."""
        value = self._cells[key][self._position]
        if value is ABSENT:
            raise FieldError(f"the row has no field '{key}'")
        if value.__class__ is Unavailable:
            raise value.error
        return value

    def get(self, field: str, default: Any = None) -> Any:
        """Return a field's value, or `default` if the row lacks the field."""
        value = self._cells[field][self._position]
        return default if value is ABSENT else value

    def __contains__(self, field: str) -> bool:
        """Return whether the row has the field, even if its value is null."""
        return self._cells[field][self._position] is not ABSENT

    @property
    def file(self) -> str:
        """The data file that the row came from; empty for a row from memory."""
        return self._batch.file(self._position)

    def to_dict(self) -> dict[str, Any]:
        """Return a copy of the whole row, which is safe to change. This reads every field."""
        return self._batch.to_dict(self._position)
