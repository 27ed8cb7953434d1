"""Takes and returns Arrow tables and record batches."""

from contextlib import suppress

import numpy as np
import pyarrow as pa

from dj_plugins.formats.arrow_metadata import revised_schema
from dj_plugins.formats.arrow_values import without_views
from dj_plugins.frames.finished import FinishedColumn, FinishedRows
from dj_plugins.frames.records import FrameRecords
from dj_plugins.frames.source import TableSource, refuse_equal_names


class ArrowSource(TableSource):
    def __init__(self, table: pa.Table) -> None:
        refuse_equal_names(table.column_names)
        super().__init__(FrameRecords(without_views(table), {}, np.arange(len(table)), "pyarrow"))
        self._schema = table.schema

    def table_of(self, rows: FinishedRows) -> pa.Table:
        arrays = [self._array(column) for column in rows.columns.values()]
        fields = map(_field, rows.columns.values(), arrays)
        schema = self._schema if rows.records is None else rows.records.table.schema
        if not arrays:
            return pa.table([pa.nulls(rows.count)], [""], metadata=schema.metadata).select([])
        return pa.Table.from_arrays(arrays, schema=revised_schema(schema, fields))

    def _array(self, column: FinishedColumn) -> pa.ChunkedArray:
        array, read = column.array_for("an Arrow table"), self.records.table.schema
        if column.name in read.names and array.type == read.field(column.name).type:
            # Views were read as plain strings. Arrow cannot cast back to every nested one.
            with suppress(pa.ArrowNotImplementedError):
                return array.cast(self._schema.field(column.name).type)
        return array


class RecordBatchSource(ArrowSource):
    def __init__(self, batch: pa.RecordBatch) -> None:
        super().__init__(pa.Table.from_batches([batch]))

    def table_of(self, rows: FinishedRows) -> pa.RecordBatch:
        table = super().table_of(rows)
        arrays = [column.combine_chunks() for column in table.columns]
        return pa.RecordBatch.from_arrays(arrays, schema=table.schema)


def _field(column: FinishedColumn, array: pa.ChunkedArray) -> pa.Field:
    if column.earlier is None:
        return pa.field(column.name, array.type)
    nullable = column.earlier.nullable or array.null_count > 0
    return column.earlier.with_type(array.type).with_nullable(nullable)
