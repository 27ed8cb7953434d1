"""How many rows each op drops, with the recipe's own bounds. `tally.js` does this on the page."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dj_plugins.views.analysis.sheet import DROPPED, FAILED, NOBODY, Sheet
from dj_plugins.views.analysis.stretches import Stretch


@dataclass
class OpCounts:
    name: str
    index: int
    kind: str
    rows_in: int = 0
    """As in the report of a run in recipe order, like `dropped`, `failed` and `added`."""
    dropped: int = 0
    failed: int = 0
    rejected: int = 0
    """The rows that it would drop if no op before it dropped any."""
    only: int = 0
    """The rows that it drops and no other filter would."""
    error: str = ""
    """The first error among the `failed`."""
    added: int = 0
    guarded_error: str = ""
    """Its first error on a row that an earlier op drops, which other bounds may let through."""


class Totals(NamedTuple):
    ops: list[OpCounts]
    """One for each of the stretch's nodes."""
    rows_out: int
    sources_kept: int
    most_rows_out: int
    """The rows that would get through if no op dropped any."""


def count(stretch: Stretch, sheets: Iterable[Sheet]) -> Totals:
    ops = {node.index: OpCounts(node.name, node.index, node.kind) for node in stretch.nodes}
    kept = sources_kept = most = 0
    for sheet in sheets:
        reached, ends = sheet.reached(), np.flatnonzero(sheet.steps == stretch.end)
        kept += int(reached[ends].sum())
        most += len(ends)
        sources_kept += len(np.unique(sheet.records[ends[reached[ends]]]))
        # A row that is split later counts once, as it does among the dropped.
        blamed = np.unique(sheet.rejected_at()[ends])
        blamed_steps = sheet.steps[blamed[blamed > NOBODY]]
        for step, only in zip(*np.unique(blamed_steps, return_counts=True), strict=True):
            ops[int(step)].only += int(only)
        rejections = sheet.first_rejections()
        for call in sheet.calls:
            if op := ops.get(call.step):
                here = reached[call.span]
                verdicts = call.verdicts[here]
                op.rows_in += len(verdicts)
                op.dropped += int((verdicts == DROPPED).sum())
                op.failed += int((verdicts == FAILED).sum())
                op.added += int((sheet.children[call.span][here] - 1).clip(0).sum())
                op.rejected += int(rejections[call.span].sum())
                for at, failure in call.failures.items():
                    if here[at]:
                        op.error = op.error or failure.error
                    else:
                        op.guarded_error = op.guarded_error or failure.error
    return Totals(list(ops.values()), kept, sources_kept, most)
