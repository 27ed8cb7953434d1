"""Arrow data as Python values, and as bytes."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from dj_core import Indices
from dj_plugins.formats.arrow_json import decoded, holds_json

_BEYOND_PYTHON = (ValueError, OverflowError, KeyError, pa.ArrowException)


def python_values(column: pa.Array | pa.ChunkedArray) -> list[Any]:
    """Maps become dicts. A time that `datetime` cannot hold becomes its ISO text."""
    try:
        # The option takes a slower path, so it is given only where it matters.
        options = {"maps_as_pydicts": "strict"} if "map<" in str(column.type) else {}
        values: list[Any] = column.to_pylist(**options)
    except _BEYOND_PYTHON:
        values = [_python_value(scalar) for scalar in column]
    return decoded(values, column.type) if holds_json(column.type) else values


def _python_value(scalar: pa.Scalar) -> Any:
    try:
        return scalar.as_py(maps_as_pydicts="strict")
    except _BEYOND_PYTHON:
        if isinstance(scalar, pa.StructScalar):
            return {name: _python_value(scalar[name]) for name in scalar}
        if isinstance(scalar, pa.ListScalar):
            return [_python_value(item) for item in scalar.values]
        if isinstance(scalar, pa.DictionaryScalar | pa.ExtensionScalar):
            return _python_value(scalar.value)
        return scalar.cast(pa.string()).as_py().replace(" ", "T", 1)


def take_rows(table: pa.Table, rows: Indices) -> pa.Table:
    """A compact copy of these rows."""
    if not table.num_columns:
        return pa.table([pa.nulls(len(rows))], names=[""]).select([])
    indices = np.ascontiguousarray(rows, np.int64)
    try:
        # Unlike pa.array, this does not import pandas.
        return table.take(
            pa.Array.from_buffers(pa.int64(), len(indices), [None, pa.py_buffer(indices)])
        )
    except pa.ArrowNotImplementedError:
        slices = [table.slice(row, 1) for row in indices.tolist()] or [table.slice(0, 0)]
        return pa.concat_tables(slices).combine_chunks()


def pack_tables(tables: list[pa.Table]) -> bytes:
    """One Arrow stream for each table, as their schemas may differ."""
    sink = pa.BufferOutputStream()
    for table in tables:
        with pa.ipc.new_stream(sink, table.schema) as stream:
            stream.write_table(table)
    data: bytes = sink.getvalue().to_pybytes()
    return data


def unpack_tables(data: bytes) -> Iterator[pa.Table]:
    source = pa.BufferReader(data)
    while source.tell() < len(data):
        yield pa.ipc.open_stream(source).read_all()


def invalid_cells(table: pa.Table) -> dict[int, tuple[str, str]]:
    """By row, an error and the row as text. Parquet's writers need not check their strings."""
    errors: dict[int, str] = {}
    for name, column in zip(table.column_names, table.columns, strict=True):
        if _is_valid(column):
            continue
        for row in range(len(column)):
            try:
                column[row].as_py()
            except UnicodeDecodeError:
                errors.setdefault(row, f"field '{name}' holds invalid UTF-8")
            except _BEYOND_PYTHON:
                pass
    return {row: (error, _as_text(table, row)) for row, error in errors.items()}


def _is_valid(column: pa.ChunkedArray) -> bool:
    try:
        column.validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


def _as_text(table: pa.Table, row: int) -> str:
    cells: dict[str, Any] = {}
    for name, column in zip(table.column_names, table.columns, strict=True):
        try:
            cells[name] = column[row].as_py()
        except UnicodeDecodeError as error:
            cells[name] = error.object
        except _BEYOND_PYTHON:
            cells[name] = _python_value(column[row])
    return repr(cells)
