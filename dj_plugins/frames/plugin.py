"""Registers the tables. A library that the program has not imported cannot have made the data."""

import sys

from dj_core import Source, UsageError, hookimpl


def _is_a(data: object, library: str, name: str) -> bool:
    return isinstance(data, getattr(sys.modules.get(library), name, ()))


@hookimpl
def dj_source(data: object) -> Source | None:
    if _is_a(data, "pandas", "DataFrame"):
        from dj_plugins.frames.pandas_source import PandasSource

        return PandasSource(data)
    if _is_a(data, "polars", "DataFrame"):
        from dj_plugins.frames.polars_source import PolarsSource

        return PolarsSource(data)
    if _is_a(data, "polars", "LazyFrame"):
        raise UsageError("a LazyFrame holds no rows yet; call its collect(), or name its files")
    if _is_a(data, "pyarrow", "Table"):
        from dj_plugins.frames.arrow_source import ArrowSource

        return ArrowSource(data)
    if _is_a(data, "pyarrow", "RecordBatch"):
        from dj_plugins.frames.arrow_source import RecordBatchSource

        return RecordBatchSource(data)
    return None
