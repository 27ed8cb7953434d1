"""Parts finished rows from their stats."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import msgspec
import numpy as np

from dj_core.contracts.errors import RowErrors
from dj_core.contracts.fields import ABSENT, META, STATS
from dj_core.contracts.records import JSON_ENCODER, Rows
from dj_core.runtime.frame import Frame

SIDE_FIELDS = (STATS, META)


def output_rows(frame: Frame, keep_stats: bool) -> Rows:
    """The rows to export. What ops wrote to the stats and the meta stays out, unless kept."""
    edits = frame.edits
    if keep_stats:
        edits = dict(edits)
        for slot, stats in enumerate(frame.stats_of(np.arange(len(frame)))):
            edits[slot] = {**edits.get(slot, {}), STATS: stats}
    elif any(STATS in edit or META in edit for edit in edits.values()):
        edits = {
            slot: kept
            for slot, edit in edits.items()
            if (kept := {name: value for name, value in edit.items() if name not in SIDE_FIELDS})
        }
    return Rows(frame.records, edits)


def side_rows(frame: Frame) -> list[dict[str, Any]]:
    """For each row, its line of the stats file."""
    stats, metas = frame.stats_of(np.arange(len(frame))), frame.field(META).values.tolist()
    return [
        {STATS: row} if meta is ABSENT else {STATS: row, META: meta}
        for row, meta in zip(stats, metas, strict=True)
    ]


def stats_lines(frame: Frame) -> bytes:
    """The stats file's share of a frame. Raises `RowErrors` for stats that JSON cannot hold."""
    try:
        if frame.came_with_stats() or frame.field(META).types != {type(ABSENT)}:
            return JSON_ENCODER.encode_lines(side_rows(frame))
        columns = frame.stat_columns()
        stats, line = _line_types(tuple(columns))
        if not columns:
            return JSON_ENCODER.encode_lines([line(stats())]) * len(frame)
        rows = map(stats, *(column.tolist() for column in columns.values()))
        return JSON_ENCODER.encode_lines(map(line, rows))
    except (TypeError, ValueError, RecursionError):
        return _line_by_line(side_rows(frame))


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
