"""Separates finished rows from their stats."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import msgspec
import numpy as np

from dj_core.contracts.errors import RowErrors
from dj_core.contracts.fields import ABSENT, META, STATS
from dj_core.contracts.records import JSON_ENCODER, Rows
from dj_core.runtime.row_batch import RowBatch

SIDE_FIELDS = (STATS, META)


def output_rows(batch: RowBatch, keep_stats: bool) -> Rows:
    """The rows to export. What ops wrote to the stats and the meta stays out, unless kept."""
    edits = batch.edits
    if keep_stats:
        edits = dict(edits)
        for slot, stats in enumerate(batch.stats_of(np.arange(len(batch)))):
            edits[slot] = {**edits.get(slot, {}), STATS: stats}
    elif any(STATS in edit or META in edit for edit in edits.values()):
        edits = {
            slot: kept
            for slot, edit in edits.items()
            if (kept := {name: value for name, value in edit.items() if name not in SIDE_FIELDS})
        }
    return Rows(batch.records, edits, batch.children)


def side_rows(batch: RowBatch) -> list[dict[str, Any]]:
    """For each row, its line of the stats file."""
    stats, metas = batch.stats_of(np.arange(len(batch))), batch.field(META).values.tolist()
    return [
        {STATS: row} if meta is ABSENT else {STATS: row, META: meta}
        for row, meta in zip(stats, metas, strict=True)
    ]


def stats_lines(batch: RowBatch) -> bytes:
    """A batch's lines of the stats file. Raises `RowErrors` for stats that JSON cannot hold."""
    try:
        if batch.came_with_stats() or batch.field(META).types != {type(ABSENT)}:
            return JSON_ENCODER.encode_lines(side_rows(batch))
        if (columns := batch.stat_columns()) is None:
            return JSON_ENCODER.encode_lines(side_rows(batch))
        stats, line = _line_types(tuple(columns))
        if not columns:
            return JSON_ENCODER.encode_lines([line(stats())]) * len(batch)
        rows = map(stats, *(column.tolist() for column in columns.values()))
        return JSON_ENCODER.encode_lines(map(line, rows))
    except (TypeError, ValueError, RecursionError):
        return _line_by_line(side_rows(batch))


@lru_cache(maxsize=64)
def _line_types(names: tuple[str, ...]) -> tuple[Any, Any]:
    # Structs are built in C, and leave out a stat that is ABSENT.
    slots = {f"s{at}": name for at, name in enumerate(names)}
    stats = msgspec.defstruct("Stats", list(slots), rename=slots, gc=False)
    return stats, msgspec.defstruct("Line", ["stats"], rename={"stats": STATS}, gc=False)


def _line_by_line(rows: Sequence[dict[str, Any]]) -> bytes:
    lines: list[bytes] = []
    errors: dict[int, Exception] = {}
    for position, row in enumerate(rows):
        try:
            lines.append(JSON_ENCODER.encode(row) + b"\n")
        except (TypeError, ValueError, RecursionError) as error:
            errors[position] = TypeError(f"its stats or meta cannot be written: {error}")
    if errors:
        raise RowErrors(errors)
    return b"".join(lines)
