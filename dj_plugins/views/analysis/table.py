"""The stats as a Parquet file: one row for each row, one column for each stat of each filter."""

import json
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Final

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from dj_core import ABSENT, Indices
from dj_plugins.views.analysis.sheet import NO_VISIT, NOBODY, Sheet, Spool
from dj_plugins.views.analysis.stretches import Stretch

FORMAT_VERSION: Final = 1

_OWN_COLUMNS = {
    "file": pa.string(),
    "line": pa.int64(),
    "kept": pa.bool_(),
    "dropped_by": pa.string(),
}
_ROWS_PER_GROUP = 1 << 17
_UNFIT = (pa.ArrowException, TypeError, ValueError, OverflowError)

_Stat = tuple[int, str]


def to_arrow(values: list[Any]) -> pa.Array:
    """A stat's values. Those of no one plain type become text."""
    try:
        array = pa.array([None if value is ABSENT else value for value in values])
    except _UNFIT:
        return _as_text(values)
    return _as_text(values) if "struct<" in str(array.type) else array


def _as_text(values: list[Any]) -> pa.Array:
    return pa.array([None if v is None or v is ABSENT else _text(v) for v in values], pa.string())


def _text(value: Any) -> str:
    try:
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    except (TypeError, ValueError):
        text = str(value)
    return text.encode(errors="backslashreplace").decode()


def _common(first: pa.DataType, second: pa.DataType) -> pa.DataType:
    try:
        schemas = [pa.schema({"": kind}) for kind in (first, second)]
        return pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except _UNFIT:
        return pa.string()


def _cast(array: pa.Array, kind: pa.DataType) -> pa.Array:
    if kind == pa.string() and array.type != kind:
        return _as_text(array.to_pylist())
    return array.cast(kind, safe=False)


def write_stats(stretch: Stretch, spool: Spool, path: Path) -> None:
    op_names = stretch.names
    types: dict[_Stat, pa.DataType] = {}
    for call in (call for sheet in spool for call in sheet.calls):
        for name, array in call.stats.items():
            known = types.setdefault((call.step, name), array.type)
            types[call.step, name] = known if known == array.type else _common(known, array.type)
    types = dict(sorted(types.items(), key=lambda item: item[0][0]))
    uses = Counter([*_OWN_COLUMNS, *(name for _, name in types)])
    fields = [
        pa.field(
            name if uses[name] == 1 else f"{name}@{step}", kind, metadata={"op": op_names[step]}
        )
        for (step, name), kind in types.items()
    ]
    about = {"format": "dj-stats", "format_version": str(FORMAT_VERSION)}
    schema = pa.schema([*_OWN_COLUMNS.items(), *fields], about)
    with pq.ParquetWriter(path, schema) as writer:
        waiting = schema.empty_table()
        for sheet in spool:
            table = pa.table(_columns(stretch, sheet, types), schema=schema)
            if len(waiting := pa.concat_tables([waiting, table])) >= _ROWS_PER_GROUP:
                writer.write_table(waiting)
                waiting = schema.empty_table()
        if len(waiting):
            writer.write_table(waiting)


def _columns(stretch: Stretch, sheet: Sheet, types: Mapping[_Stat, pa.DataType]) -> list[pa.Array]:
    last = np.flatnonzero(sheet.children == 0)
    last = last[np.argsort(sheet.records[last], kind="stable")]
    origins, visits = sheet.origins.take(sheet.records[last]), _latest_visits(sheet, last)
    names, stopped_by = stretch.names, sheet.stopped_by()[last]
    columns = [
        to_arrow(origins.files.tolist()).cast(pa.string()),
        pa.array(origins.lines, pa.int64()),
        pa.array((stopped_by == NOBODY) & (sheet.steps[last] == stretch.end)),
        pa.array(list(map(names.get, stopped_by.tolist())), pa.string()),
    ]
    for (step, name), kind in types.items():
        parts = [
            _cast(call.stats.get(name, pa.nulls(len(call.previous))), kind)
            for call in sheet.of_step(step)
        ]
        own = visits.get(step, np.full(len(last), NO_VISIT))
        positions = pa.array(np.cumsum(sheet.steps == step)[own] - 1, mask=own == NO_VISIT)
        columns.append(pa.concat_arrays([pa.nulls(0, kind), *parts]).take(positions))
    return columns


def _latest_visits(sheet: Sheet, last: Indices) -> dict[int, Indices]:
    """By step, each row's latest visit to it."""
    steps, places = np.unique(sheet.steps, return_inverse=True)
    latest = np.full((len(steps), len(last)), NO_VISIT)
    rows, visits = np.arange(len(last)), last
    while len(rows):
        cells = places[visits], rows
        latest[cells] = np.maximum(latest[cells], visits)
        visits = sheet.previous[visits]
        rows, visits = rows[visits != NO_VISIT], visits[visits != NO_VISIT]
    return dict(zip(steps.tolist(), latest, strict=True))
