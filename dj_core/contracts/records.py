"""Rows as their source holds them, and the edits that ops have made on top."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any, Self

from dj_core.contracts.columns import Indices, Texts
from dj_core.contracts.errors import RowErrors
from dj_core.contracts.fields import ABSENT
from dj_core.contracts.json_values import JSON_ENCODER as JSON_ENCODER
from dj_core.contracts.json_values import encode_fields, loosened

Edits = Mapping[int, Mapping[str, Any]]
"""Maps a row's position to the top-level fields that ops wrote. `ABSENT` removes a field."""


def edited(row: dict[str, Any], edit: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the row with an edit applied."""
    if not edit:
        return row
    return {key: value for key, value in {**row, **edit}.items() if value is not ABSENT}


class Records(ABC):
    """Holds the untouched rows of a batch, in any form that suits the reader. It must pickle."""

    @abstractmethod
    def __len__(self) -> int:
        """Return the number of rows."""

    @abstractmethod
    def column(self, name: str) -> Sequence[Any]:
        """Returns a top-level field as Python values, with `ABSENT` where a row lacks it."""

    def texts(self, name: str) -> Texts | None:
        """Returns a field as UTF-8, if every row has a string there and `column` costs more."""
        return None

    @abstractmethod
    def to_dict(self, row: int) -> dict[str, Any]:
        """Returns a new copy of one row."""

    def view(self, row: int) -> dict[str, Any]:
        """Returns one row, which need not be a copy and so must not be changed."""
        return self.to_dict(row)

    def names(self) -> list[str]:
        """Returns the fields that the source states, as in a header, even if there is no row."""
        return []

    @abstractmethod
    def take(self, rows: Indices) -> Self:
        """Return the rows at these positions, in that order. A position may repeat."""

    def with_defaults(self, values: Mapping[str, Any]) -> "Records":
        """Returns the rows with these fields added at the end of each row that lacks them.

        The values are strings, integers, booleans or `None`, as those of Hive partitions are.
        """
        rows = map(self.view, range(len(self)))
        return DictRecords({**row, **values, **row} for row in rows)

    def derived(self, rows: Iterable[Mapping[str, Any]]) -> "Records":
        """Returns new rows that a grouper has made of these. They may remember the types."""
        return DictRecords(rows)

    @classmethod
    def concat(cls, parts: Sequence[Self]) -> "Records":
        """Returns the rows of several batches of this class."""
        return DictRecords.of(parts)

    def can_join(self, other: "Records") -> bool:
        """Whether `concat` keeps all that both hold, so that small files may share a batch."""
        return False

    def memory_size(self) -> int:
        """Estimates the rows' size in bytes. It is asked only of records that can be joined."""
        return 0

    def as_read(self, row: int) -> str:
        """Returns one row as a string, for `errors.jsonl`. It must not raise."""
        values = self.view(row)
        try:
            return JSON_ENCODER.encode(values).decode()
        except (TypeError, ValueError, RecursionError):
            return ascii(values)

    def json_line(self, row: int, edit: Mapping[str, Any]) -> bytes:
        """Returns one row as JSON, with an edit applied."""
        return encode_fields(edited(self.view(row), edit))

    def json_lines(self, edits: Edits) -> list[bytes]:
        """Returns every row as JSON. Raises `RowErrors` for rows that JSON cannot hold."""
        return self._encode_into([b""] * len(self), range(len(self)), edits)

    def _encode_into(self, lines: list[bytes], rows: Iterable[int], edits: Edits) -> list[bytes]:
        errors: dict[int, Exception] = {}
        for row in rows:
            try:
                lines[row] = self.json_line(row, edits.get(row, {}))
            except (TypeError, ValueError, RecursionError) as error:
                errors[row] = error
        if errors:
            raise RowErrors(errors)
        return lines


class DictRecords(Records):
    """Holds a batch's rows as Python dicts, which is the simplest kind of `Records`."""

    def __init__(self, rows: Iterable[Mapping[str, Any]]) -> None:
        self.rows = list(rows)
        """The dict of each row."""

    @classmethod
    def of(cls, parts: Sequence[Records]) -> Self:
        """Copy the rows of any records into dicts."""
        return cls(part.to_dict(row) for part in parts for row in range(len(part)))

    def __len__(self) -> int:
        return len(self.rows)

    def column(self, name: str) -> list[Any]:
        return [row.get(name, ABSENT) for row in self.rows]

    def to_dict(self, row: int) -> dict[str, Any]:
        return {k: v if type(v) is str else deepcopy(v) for k, v in self.rows[row].items()}

    def view(self, row: int) -> dict[str, Any]:
        values = self.rows[row]
        return values if type(values) is dict else dict(values)

    def take(self, rows: Indices) -> Self:
        return type(self)(self.rows[row] for row in rows.tolist())

    def can_join(self, other: Records) -> bool:
        return type(self) is type(other) is DictRecords

    def memory_size(self) -> int:
        return sum(map(_size_of, self.rows))


def _size_of(value: Any) -> int:
    if isinstance(value, str | bytes):
        return len(value) + 8
    if isinstance(value, dict):
        return sum(map(_size_of, value.values())) + 8
    return sum(map(_size_of, value)) + 8 if isinstance(value, list) else 8


@dataclass(frozen=True)
class Rows:
    """Holds the finished rows that a writer gets: the records as read, and what ops changed."""

    records: Records
    """The rows as they were read."""
    edits: Edits = field(default_factory=dict)
    """The fields that ops changed, by the row's position. `ABSENT` marks a removed one."""
    children: Mapping[int, tuple[int, ...]] = field(default_factory=dict)
    """For each row that came of a split, its number among its siblings, once for every split."""

    def __len__(self) -> int:
        """Return the number of rows."""
        return len(self.records)

    def json_lines(self, binary: str = "error", non_finite: str = "error") -> list[bytes]:
        """Returns each row as JSON, or raises `RowErrors`. See `export_extra_args`."""
        try:
            return self.records.json_lines(self.edits)
        except RowErrors as failed:
            if binary == non_finite == "error":
                raise
            edits = dict(self.edits)
            for row in failed.errors:
                values = {**self.records.view(row), **edits.get(row, {})}
                edits[row] = loosened(values, binary, non_finite)
            return self.records.json_lines(edits)

    def to_dicts(self) -> list[dict[str, Any]]:
        """Return each row as a dict, with its changes."""
        return [edited(self.records.to_dict(i), self.edits.get(i, {})) for i in range(len(self))]

    def views(self) -> list[dict[str, Any]]:
        """Returns the rows, which need not be copies and so must not be changed."""
        return [edited(self.records.view(i), self.edits.get(i, {})) for i in range(len(self))]
