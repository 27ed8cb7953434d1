"""Gathers finished rows by column, keeping apart what ops wrote and what they left alone."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from dj_core import ABSENT, DjError, Indices, Rows
from dj_plugins.formats.arrow_derived import DerivedRecords
from dj_plugins.formats.arrow_records import ArrowRecords
from dj_plugins.formats.arrow_types import Clash
from dj_plugins.frames.arrays import closest_array, overwritten
from dj_plugins.frames.records import FrameRecords


@dataclass
class FinishedColumn:
    name: str
    count: int
    records: ArrowRecords | None = None
    """The rows as they were read, if they had this column."""
    earlier: pa.Field | None = None
    """The column as it was in Arrow."""
    written: dict[int, Any] = field(default_factory=dict)
    """By row, the values that replace those of `records`."""

    def values(self) -> list[Any]:
        cells = list(self.records.column(self.name)) if self.records else [None] * self.count
        for row, value in self.written.items():
            cells[row] = value
        return cells

    def array(self) -> pa.ChunkedArray:
        """Returns the column, in its earlier type if that holds it. Raises `Clash`."""
        if self.records is not None and self.earlier is not None:
            stored = self.records.table.column(self.name)
            if (array := overwritten(stored, self.written)) is not None:
                return array
        earlier = pa.null() if self.earlier is None else self.earlier.type
        return pa.chunked_array([closest_array(self.name, self.values(), earlier)])

    def array_for(self, holder: str) -> pa.ChunkedArray:
        """Does what `array` does, for a library that has no column of mixed values."""
        try:
            return self.array()
        except Clash as clash:
            raise DjError(
                f"{holder} cannot hold these rows: {clash}. Give the field one type, or use "
                "`rows` or `to_pandas()`."
            ) from None


@dataclass(frozen=True)
class FinishedRows:
    count: int
    columns: dict[str, FinishedColumn]
    records: ArrowRecords | None = None
    """The rows as they were read, if they all come from one Arrow schema."""

    def positions_in(self, library: str) -> Indices | None:
        """Returns each row's place in the table that was given, if that was this library's."""
        records = self.records
        if isinstance(records, FrameRecords) and records.library == library:
            return records.positions
        return None


def gather(batches: Sequence[Rows]) -> FinishedRows:
    parts = [rows.records for rows in batches if isinstance(rows.records, ArrowRecords)]
    joined = parts[0].concat(parts) if parts and len(parts) == len(batches) else None
    return _of_columns(joined, batches) if isinstance(joined, ArrowRecords) else _of_dicts(batches)


def _of_columns(records: ArrowRecords, batches: Sequence[Rows]) -> FinishedRows:
    count, columns = len(records), {}
    for earlier in records.table.schema:
        typed = None if earlier.name in records.object_fields else earlier
        columns[earlier.name] = FinishedColumn(earlier.name, count, records, typed)
    starts = np.cumsum([0, *map(len, batches)]).tolist()
    for start, rows in zip(starts, batches, strict=False):
        for row in sorted(rows.edits):
            for name, value in rows.edits[row].items():
                if name not in columns:
                    columns[name] = FinishedColumn(name, count)
                columns[name].written[start + row] = value
    for name, column in list(columns.items()):
        removed = [row for row, value in column.written.items() if value is ABSENT]
        if removed and len(removed) == (count if column.records else len(column.written)):
            del columns[name]
        column.written.update(dict.fromkeys(removed))
    return FinishedRows(count, columns, records)


def _of_dicts(batches: Sequence[Rows]) -> FinishedRows:
    earlier: dict[str, pa.Field] = {}
    for records in (rows.records for rows in batches):
        if isinstance(records, ArrowRecords | DerivedRecords):
            schema = records.table.schema if isinstance(records, ArrowRecords) else records.schema
            earlier = {it.name: it for it in schema if not pa.types.is_null(it.type)} | earlier
    count, columns = sum(map(len, batches)), dict[str, FinishedColumn]()
    for at, row in enumerate(row for rows in batches for row in rows.to_dicts()):
        for name, value in row.items():
            if name not in columns:
                columns[name] = FinishedColumn(name, count, earlier=earlier.get(name))
            columns[name].written[at] = value
    return FinishedRows(count, columns)
