"""Picks the rows that the page quotes: those next to a bound, and others across the whole range."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dj_core import ABSENT, EVERY_FIELD, STATS, Filter, Indices, Verdicts
from dj_plugins.views.analysis.rules import Range, Rules

_BESIDE_A_BOUND = 3
_SPREAD_PER_CALL = 8
_EXCERPT_LENGTH = 400

Topic = Range | bool
"""What an example is of: a range, or a verdict."""


class Example(NamedTuple):
    value: float
    record: int
    text: str


def telling(values: NDArray[np.float64], ends: list[Any], spread: int) -> Indices:
    """The positions of the values around each end, and of some spread by rank and by value."""
    order = np.argsort(values, kind="stable")
    order = order[np.isfinite(values[order])]
    if len(order) <= 2 * spread:
        return order
    ordered = values[order]
    ranks = [
        np.linspace(0, len(order) - 1, spread).astype(np.int64),
        np.searchsorted(ordered, np.linspace(ordered[0], ordered[-1], spread)),
    ]
    for end in (float(end) for end in ends if end is not None):
        for rank in np.searchsorted(ordered, [end, np.nextafter(end, np.inf)]).tolist():
            ranks.append(np.arange(rank - _BESIDE_A_BOUND, rank + _BESIDE_A_BOUND))
    chosen: Indices = order[np.unique(np.concatenate(ranks).clip(0, len(order) - 1))]
    return chosen


def examples_of(verdicts: Verdicts, rules: Rules | None) -> Iterator[tuple[Topic, Example]]:
    op = verdicts.step.op
    assert isinstance(op, Filter)
    for kept in (False, True):
        for row in np.flatnonzero(verdicts.keep == kept)[:_BESIDE_A_BOUND].tolist():
            yield kept, _example(verdicts, row, 0.0)
    for number, span in enumerate(rules.stats if rules else ()):
        assert rules is not None
        rows, values = (array[rules.ranges == number] for array in (rules.rows, rules.values))
        for at in telling(values, span.ends(op), _SPREAD_PER_CALL).tolist():
            yield span, _example(verdicts, rows[at], float(values[at]))


def _example(verdicts: Verdicts, row: int, value: float) -> Example:
    """It quotes the fields that the filter reads, as the mappers before it left them."""
    frame, slot = verdicts.frame, int(verdicts.slots[row])
    paths = sorted(verdicts.step.op.access.reads)
    if EVERY_FIELD in paths or any(path.startswith(STATS) for path in paths):
        fields = frame.to_dict(slot)
    else:
        fields = {path: frame.field(path).values[slot] for path in paths}
    shown = {name: _cut(str(field)) for name, field in fields.items() if field is not ABSENT}
    lines = shown.values() if len(shown) == 1 else map(": ".join, shown.items())
    return Example(value, int(frame.record_of[slot]), _cut("\n".join(lines)))


def _cut(text: str) -> str:
    return text if len(text) <= _EXCERPT_LENGTH else f"{text[:_EXCERPT_LENGTH]}…"
