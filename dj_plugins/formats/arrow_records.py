"""Keeps rows in their Arrow columns, and turns any rows into an Arrow table."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from operator import itemgetter
from typing import Any, Self

import numpy as np
import pyarrow as pa

from dj_core import ABSENT, Edits, Indices, Records, RowErrors, Rows, Texts, Unwritable, json_text
from dj_plugins.formats.arrow_derived import DerivedRecords, column_like
from dj_plugins.formats.arrow_json_lines import json_objects
from dj_plugins.formats.arrow_metadata import revised_schema
from dj_plugins.formats.arrow_types import Clash, common_type, conform, to_array
from dj_plugins.formats.arrow_values import (
    TablePickle,
    python_values,
    repeated,
    take_rows,
    utf8_texts,
)

_WIDE = 200


class ArrowRecords(Records):
    """Holds rows as an Arrow table. Only the columns that are asked for become Python values."""

    object_fields: Sequence[str] = ()
    """The columns that a subclass holds as Python objects. In the table they are all null."""

    def __init__(self, table: pa.Table) -> None:
        self.table = table
        self._columns: dict[str, list[Any]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (TablePickle(self.table),)

    def __len__(self) -> int:
        return int(self.table.num_rows)

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {name: at for at, name in enumerate(self.table.schema.names)}

    @cached_property
    def _all_columns(self) -> list[list[Any]]:
        return list(map(self.column, self._positions))

    def column(self, name: str) -> list[Any]:
        if name not in self._columns:
            if name not in self._positions:
                return [ABSENT] * len(self)
            self._columns[name] = python_values(self.table.column(self._positions[name]))
        return self._columns[name]

    def texts(self, name: str) -> Texts | None:
        at = self._positions.get(name)
        return None if at is None else utf8_texts(self.table.column(at))

    def to_dict(self, row: int) -> dict[str, Any]:
        return {name: _copied(value) for name, value in self.view(row).items()}

    def view(self, row: int) -> dict[str, Any]:
        return dict(zip(self._positions, map(itemgetter(row), self._all_columns), strict=True))

    def json_lines(self, edits: Edits) -> list[bytes]:
        if len(self._positions) >= _WIDE and len(self):
            # A row that fails is found row by row, as are rows that differ in their fields.
            with suppress(Unwritable):
                if (replaced := self._edited_columns(edits)) is not None:
                    return json_objects(self.table, replaced)
        return super().json_lines(edits)

    def _edited_columns(self, edits: Edits) -> dict[str, list[Any]] | None:
        """Returns the columns that ops wrote, or `None` unless all rows have the same fields."""
        added = {tuple(name for name in e if name not in self._positions) for e in edits.values()}
        columns = {
            name: [edits.get(row, {}).get(name, old) for row, old in enumerate(self.column(name))]
            for name in dict.fromkeys(name for edit in edits.values() for name in edit)
        }
        has_gaps = any(cell is ABSENT for column in columns.values() for cell in column)
        return None if has_gaps or len(added) > 1 else columns

    def names(self) -> list[str]:
        return list(self._positions)

    def take(self, rows: Indices) -> Self:
        if len(rows) == len(self) and np.array_equal(rows, np.arange(len(rows))):
            return type(self)(self.table)
        return type(self)(take_rows(self.table, rows))

    def derived(self, rows: Iterable[Mapping[str, Any]]) -> Records:
        return DerivedRecords(rows, self.table.schema)

    def with_defaults(self, values: Mapping[str, Any]) -> Self:
        table = self.table
        for name, value in values.items():
            if name not in self._positions:
                table = table.append_column(name, repeated(value, len(self)))
        return type(self)(table)

    @classmethod
    def concat(cls, parts: Sequence[Self]) -> Records:
        tables = [part.table for part in parts]
        if all(table.schema == tables[0].schema for table in tables):
            return cls(pa.concat_tables(tables))
        return super().concat(parts)

    def can_join(self, other: Records) -> bool:
        # Arrow forgets the rows of tables without columns when it joins them.
        if type(other) is not type(self) or not self.table.num_columns:
            return False
        assert isinstance(other, ArrowRecords)
        return bool(self.table.schema.equals(other.table.schema, check_metadata=True))

    def memory_size(self) -> int:
        return int(self.table.nbytes)


def _copied(value: Any) -> Any:
    if type(value) is dict:
        return {key: _copied(item) for key, item in value.items()}
    return [_copied(item) for item in value] if type(value) is list else value


def to_table(rows: Rows, json_fields: Collection[str] = ()) -> pa.Table:
    """Makes one table. Columns that no op wrote keep their type, and the schema its metadata.

    `json_fields` become JSON text. Raises `RowErrors` for rows that Arrow cannot hold, or whose
    types clash with those of the rows before.
    """
    tables = to_tables(rows, json_fields)
    if len(tables) == 1:
        return tables[0]
    schema, errors, start = tables[0].schema, {}, 0
    for table in tables:
        try:
            schema = common_schema([schema, table.schema])
        except Clash:
            for at in range(len(table)):
                try:
                    schema = common_schema([schema, _slice_of(rows, start + at, json_fields)])
                except Clash as clash:
                    errors[start + at] = Unwritable(str(clash))
        start += len(table)
    if errors:
        raise RowErrors(errors)
    return pa.concat_tables(conform_table(table, schema) for table in tables)


def _slice_of(rows: Rows, row: int, json_fields: Collection[str]) -> pa.Schema:
    return _Columns(rows, json_fields, range(row, row + 1)).table(0, 1).schema


def to_tables(rows: Rows, json_fields: Collection[str] = ()) -> list[pa.Table]:
    """Makes one table of the rows, or several in order if the rows' types clash.

    Raises `RowErrors` only for rows that no table can hold, so the batching does not matter.
    """
    columns = _Columns(rows, json_fields, range(len(rows)))
    tables, errors, waiting = [], {}, [(0, len(rows))]
    while waiting:
        start, stop = waiting.pop()
        try:
            tables.append(columns.table(start, stop))
        except (Clash, Unwritable) as error:
            if stop - start == 1:
                errors[start] = Unwritable(str(error))
            else:
                waiting += [((start + stop) // 2, stop), (start, (start + stop) // 2)]
    if errors:
        raise RowErrors(errors)
    return tables


class _Columns:
    """Builds tables from the Arrow columns that no op wrote, and Python values for the rest."""

    def __init__(self, rows: Rows, json_fields: Collection[str], chosen: range) -> None:
        self.json_fields = json_fields
        self.values: dict[str, list[Any]] = {}
        self.source: pa.Table | None = None
        records = rows.records
        self.earlier = records.schema if isinstance(records, DerivedRecords) else pa.schema([])
        written: list[Mapping[str, Any]] = [rows.edits.get(row, {}) for row in chosen]
        if isinstance(records, ArrowRecords):
            self.source = records.table.slice(chosen.start, len(chosen))
            present = [name for name in json_fields if name in self.source.column_names]
            present += records.object_fields
            for name in dict.fromkeys([*present, *(name for edit in written for name in edit)]):
                old = records.column(name)[chosen.start : chosen.stop]
                self.values[name] = [e.get(name, v) for e, v in zip(written, old, strict=True)]
        else:
            dicts = [{**records.view(r), **edit} for r, edit in zip(chosen, written, strict=True)]
            for name in dict.fromkeys(name for row in dicts for name in row):
                self.values[name] = [row.get(name, ABSENT) for row in dicts]

    def table(self, start: int, stop: int) -> pa.Table:
        source = None if self.source is None else self.source.slice(start, stop - start)
        if source is not None and source.num_columns and not self.values:
            return source
        fields = {field.name: field for field in source.schema} if source is not None else {}
        arrays = dict(zip(fields, source.columns, strict=True)) if source is not None else {}
        for name, values in self.values.items():
            cells = values[start:stop]
            if cells and all(cell is ABSENT for cell in cells):
                fields.pop(name, None)
                continue
            cells = [None if cell is ABSENT else cell for cell in cells]
            if name in self.json_fields:
                cells = [None if cell is None else json_text(name, cell) for cell in cells]
            if name in self.earlier.names:
                old, array = column_like(self.earlier.field(name), cells)
            else:
                old = fields.get(name)
                array = to_array(name, cells, None if old is None else old.type)
            arrays[name] = array
            field = pa.field(name, array.type) if old is None else old.with_type(array.type)
            fields[name] = field.with_nullable(True) if array.null_count else field
        if not fields:
            return pa.table([pa.nulls(stop - start)], names=[""]).select([])
        schema = revised_schema(pa.schema([]) if source is None else source.schema, fields.values())
        # The metadata describes the earlier types, so it holds only once the groups are split.
        if source is None and schema == self.earlier:
            schema = self.earlier
        return pa.Table.from_arrays([arrays[name] for name in fields], schema=schema)


def common_schema(schemas: Sequence[pa.Schema]) -> pa.Schema:
    """Returns the schema that holds the rows of all. Raises `Clash`, which names the field."""
    merged = schemas[0]
    for schema in schemas[1:]:
        if schema != merged:
            both = common_type("", pa.struct(merged), pa.struct(schema))
            merged = revised_schema(merged if merged.metadata else schema, both)
    return merged


def conform_table(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """Casts a table to a schema from `common_schema`. Raises `Clash` if a value would change."""
    if table.schema == schema:
        return table.replace_schema_metadata(schema.metadata)
    names = set(table.column_names)
    arrays = [
        conform(field.name, table.column(field.name), field.type)
        if field.name in names
        else pa.nulls(len(table), field.type)
        for field in schema
    ]
    return pa.Table.from_arrays(arrays, schema=schema)
