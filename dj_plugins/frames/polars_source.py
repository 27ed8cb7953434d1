"""Takes and returns Polars DataFrames. Columns that no op wrote are taken from the original."""

from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from dj_plugins.frames.finished import FinishedColumn, FinishedRows
from dj_plugins.frames.records import Cells, FrameRecords
from dj_plugins.frames.source import TableSource


class PolarsSource(TableSource):
    def __init__(self, frame: Any) -> None:
        self._frame: pl.DataFrame = frame.clone()
        columns = {series.name: _read(series) for series in self._frame}
        super().__init__(FrameRecords.of(columns, len(frame), "polars"))

    def table_of(self, rows: FinishedRows) -> pl.DataFrame:
        positions = rows.positions_in("polars")
        return pl.DataFrame(
            {
                name: self._built(column)
                if positions is None or column.written
                else self._frame[name].gather(positions)
                for name, column in rows.columns.items()
            }
        )

    def _built(self, column: FinishedColumn) -> pl.Series:
        dtype = self._frame.schema.get(column.name)
        if dtype == pl.Object:
            return pl.Series(column.name, column.values(), pl.Object)
        array = column.array_for("a Polars DataFrame")
        series = pl.Series(column.name, array)
        if dtype is None or column.earlier is None or array.type != column.earlier.type:
            return series
        if isinstance(dtype, pl.Enum):
            series = series.cast(pl.String)
            used = series.drop_nulls().unique(maintain_order=True)
            dtype = pl.Enum(list(dict.fromkeys([*dtype.categories, *used])))
        return series.cast(dtype)


def _read(series: pl.Series) -> pa.ChunkedArray | Cells:
    if series.dtype != pl.Object:
        # Arrow has no type for 128-bit integers.
        with suppress(pa.ArrowException):
            return pa.chunked_array([series.to_arrow()])
    return np.fromiter(series.to_list(), object, len(series))
