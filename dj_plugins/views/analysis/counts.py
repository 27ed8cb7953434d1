"""How many rows each op drops, with the recipe's own bounds. `tally.js` does this on the page."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from dj_plugins.views.analysis.sheet import DROPPED, FAILED, NOBODY, Sheet
from dj_plugins.views.analysis.stretches import Stretch


@dataclass
class OpCounts:
    name: str
    index: int
    kind: str
    rows_in: int = 0
    """As in the report of a run in recipe order, like `dropped` and `failed`."""
    dropped: int = 0
    failed: int = 0
    rejected: int = 0
    """The rows that it would drop if no op before it dropped any."""
    only: int = 0
    """The rows that it drops and no other filter would."""
    error: str = ""
    """The first error among the `failed`."""


def count(stretch: Stretch, sheets: Iterable[Sheet]) -> tuple[list[OpCounts], int]:
    """The counts of each filter and deduplicator, and the rows that get through."""
    ops = {step.index: OpCounts(step.name, step.index, step.op.kind) for step in stretch.judges}
    kept = 0
    for sheet in sheets:
        reached, ends = sheet.reached(), np.flatnonzero(sheet.steps == stretch.end)
        kept += int(reached[ends].sum())
        blamed = sheet.rejected_by()[ends]
        for step, only in zip(*np.unique(blamed[blamed > NOBODY], return_counts=True), strict=True):
            ops[int(step)].only += int(only)
        for call in sheet.calls:
            if op := ops.get(call.step):
                verdicts = call.verdicts[reached[call.span]]
                op.rows_in += len(verdicts)
                op.dropped += int((verdicts == DROPPED).sum())
                op.failed += int((verdicts == FAILED).sum())
                op.rejected += int((call.verdicts == DROPPED).sum())
                op.error = op.error or (call.error if len(verdicts) else "")
    return list(ops.values()), kept
