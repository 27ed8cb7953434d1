"""The two ends of a worker's task: a piece becomes a frame, and a frame becomes output."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Self, TypeVar

import numpy as np

from dj_core.contracts.columns import Indices, Objects
from dj_core.contracts.errors import RowErrors
from dj_core.contracts.fields import EVERY_FIELD, STATS, prefixes
from dj_core.contracts.formats import Chunk, Piece, WantedFields
from dj_core.contracts.op import Op
from dj_core.plan.analysis import access_of
from dj_core.plan.nodes import Block
from dj_core.plan.visitor import steps
from dj_core.runtime.books import Books
from dj_core.runtime.finish import SIDE_FIELDS
from dj_core.runtime.frame import Frame, Origins
from dj_core.runtime.options import RunOptions
from dj_core.runtime.outcome import Incident, Outcome

T = TypeVar("T")


@dataclass(frozen=True)
class CarriedChunk(Chunk):
    """Rows that an earlier run of a chain left, with what its ops wrote, the stats included."""

    edits: dict[int, dict[str, Any]] = field(default_factory=dict)
    files: Objects | None = None
    """Each row's data file, where that is not the piece's."""

    @classmethod
    def of(cls, frame: Frame, lines: Indices) -> Self:
        """The rows of a frame that `take` made, which stand on those lines of their files."""
        edits = dict(frame.edits)
        for slot, stats in enumerate(frame.stats_of(np.arange(len(frame))) if frame.stats else ()):
            edits[slot] = {**edits.get(slot, {}), STATS: stats}
        return cls(frame.records, lines, 0, edits=edits, files=frame.origins.files)


def fields_used(block: Block) -> list[str]:
    """The top-level fields worth decoding as a piece is read."""
    access = access_of(block)
    paths = (access.reads | access.writes) - {EVERY_FIELD}
    names = sorted({*SIDE_FIELDS, *(name for path in paths for name in prefixes(path))})
    texts = {step.op.text_key for step in steps(block) if _reads_text_in_batches(step.op)}
    return WantedFields(names, texts.intersection(names))


def _reads_text_in_batches(op: Op) -> bool:
    return (
        op.text_key in op.access.required
        and "." not in op.text_key
        and any(
            part.prefers_batch(method)
            for part in (op, *op.inter_vars)
            for method in ("compute", "compute_stats", "compute_keys", "process")
        )
    )


def read_piece(piece: Piece, number: int, fields: Sequence[str], outcome: Outcome) -> Frame:
    """The rows of the run's piece with that number. Bad ones go to the outcome."""
    chunk = piece.read(fields)
    outcome.rows_in += len(chunk.records) + len(chunk.bad)
    outcome.spans[number] = (chunk.span, piece.continues)
    outcome.truncated |= chunk.truncated
    outcome.errors += [
        Incident(piece.file, number, bad.line, "read", {"error": bad.error, "row": bad.as_read})
        for bad in chunk.bad
    ]
    frame = Frame(chunk.records, Origins.of(piece.file, number, chunk.lines))
    if isinstance(chunk, CarriedChunk):
        frame.edits = dict(chunk.edits)
        if chunk.files is not None:
            frame.origins.files[:] = chunk.files
    return frame


def export_frame(frame: Frame, write: Callable[[Frame], T], outcome: Outcome) -> T | None:
    """Call `write` on the rows that it can hold, if any. The others are recorded as errors."""
    while len(frame):
        try:
            written = write(frame)
        except RowErrors as failed:
            Books(frame, outcome, RunOptions(), Counter()).fail("export", None, failed.errors)
            frame = frame.take(np.delete(np.arange(len(frame)), list(failed.errors)))
        else:
            outcome.rows_out += len(frame)
            return written
    return None
