"""Takes and returns pandas DataFrames. Columns that no op wrote are taken from the original."""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from dj_plugins.formats.arrow_types import Clash
from dj_plugins.frames.finished import FinishedColumn, FinishedRows
from dj_plugins.frames.records import Cells, FrameRecords
from dj_plugins.frames.source import TableSource, refuse_equal_names

_NULLABLE = {
    **{pa.type_for_alias(f"int{bits}"): f"Int{bits}" for bits in (8, 16, 32, 64)},
    **{pa.type_for_alias(f"uint{bits}"): f"UInt{bits}" for bits in (8, 16, 32, 64)},
    pa.bool_(): "boolean",
    pa.float32(): "Float32",
    pa.float64(): "Float64",
}


class PandasSource(TableSource):
    def __init__(self, frame: pd.DataFrame) -> None:
        names = list(map(_field_name, frame.columns))
        refuse_equal_names(names)
        # Arrow shares NumPy's memory, and the caller may go on to change the frame.
        self._frame = frame.copy()
        self._labels = dict(zip(names, frame.columns, strict=True))
        self._dtypes = dict(zip(names, frame.dtypes, strict=True))
        columns = {name: _read(self._frame.iloc[:, at]) for at, name in enumerate(names)}
        typed = {k: self._dtypes[k] for k, it in columns.items() if isinstance(it, pa.ChunkedArray)}
        super().__init__(FrameRecords.of(columns, len(frame), "pandas", _metadata(typed)))

    def table_of(self, rows: FinishedRows) -> pd.DataFrame:
        if (positions := rows.positions_in("pandas")) is None:
            columns = {self._labels.get(k, k): self._built(it) for k, it in rows.columns.items()}
            return pd.DataFrame(columns, index=pd.RangeIndex(rows.count))
        frame = self._frame.take(positions)
        for name in self._labels.keys() - rows.columns.keys():
            del frame[self._labels[name]]
        for name, column in rows.columns.items():
            if column.written:
                frame[self._labels.get(name, name)] = self._built(column).set_axis(frame.index)
        return frame

    def _built(self, column: FinishedColumn) -> pd.Series:
        dtype: Any = self._dtypes.get(column.name)
        if pd.api.types.is_object_dtype(dtype):
            return _objects(column)
        try:
            array = column.array()
        except Clash:
            return _objects(column)
        if isinstance(dtype, pd.ArrowDtype):
            return pd.Series(pd.arrays.ArrowExtensionArray(array))
        if column.earlier is not None and array.type == column.earlier.type:
            if isinstance(dtype, pd.CategoricalDtype):
                return _categorical(array.to_pandas(), dtype)
            if hasattr(dtype, "__from_arrow__"):
                return pd.Series(dtype.__from_arrow__(array))
        if pa.types.is_nested(array.type) or isinstance(array.type, pa.BaseExtensionType):
            return _objects(column)
        # NumPy's integers and booleans have no null, and as floats they could be rounded.
        needs_mask = array.null_count and not pa.types.is_floating(array.type)
        if array.type in _NULLABLE and (needs_mask or str(dtype) in _NULLABLE.values()):
            return pd.Series(pd.api.types.pandas_dtype(_NULLABLE[array.type]).__from_arrow__(array))
        return array.to_pandas().copy()


def _field_name(label: Any) -> str:
    """Returns the name by which ops know a column. The levels of a name are joined by dots."""
    levels = label if isinstance(label, tuple) else (label,)
    return ".".join(str(level) for level in levels if level != "")


def _metadata(dtypes: dict[str, Any]) -> dict[bytes, bytes]:
    """Returns the note from which pandas restores these dtypes when it reads an exported file."""
    if not dtypes:
        return {}
    empty = pd.DataFrame({name: pd.Series(dtype=dtype) for name, dtype in dtypes.items()})
    return dict(pa.Schema.from_pandas(empty, preserve_index=False).metadata)


def _read(series: pd.Series) -> pa.ChunkedArray | Cells:
    if series.dtype != object:
        # Arrow has no type for sparse and complex columns, nor for categories of mixed types.
        with suppress(pa.ArrowException, TypeError, ValueError):
            array = pa.table({"": pa.array(series)}).column(0)
            if pa.types.is_dictionary(type := array.type):
                if isinstance(type.value_type, pa.BaseExtensionType):
                    # Arrow cannot read back such categories, as `pd.cut` makes, from a stream.
                    codes = series.cat.codes.to_numpy()
                    return _read(
                        pd.Series(series.cat.categories.array.take(codes, allow_fill=True))
                    )
                # pandas' codes are as narrow as can be, and ops may add categories.
                array = array.cast(pa.dictionary(pa.int32(), type.value_type, type.ordered))
            return array
    cells: Cells = series.to_numpy(object)
    return cells


def _objects(column: FinishedColumn) -> pd.Series:
    """Builds a column of Python objects, in which the cells that no op wrote are the originals."""
    records = column.records
    if isinstance(records, FrameRecords) and column.name in records.objects:
        cells = records.objects[column.name].copy()
        cells[list(column.written)] = np.fromiter(column.written.values(), object)
    else:
        cells = np.fromiter(column.values(), object, column.count)
    return pd.Series(cells, dtype=object)


def _categorical(series: pd.Series, dtype: pd.CategoricalDtype) -> pd.Series:
    """Gives a column its earlier categories, and after them those that ops have added."""
    found = series.cat.categories
    added = found[~found.isin(dtype.categories)].astype(dtype.categories.dtype)
    return series.cat.set_categories(dtype.categories.append(added), ordered=dtype.ordered)
