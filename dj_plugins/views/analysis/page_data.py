"""A stretch's visits, packed for the page."""

from typing import Any

import numpy as np

from dj_core import Filter
from dj_plugins.views.analysis.duplicates import duplicate_groups
from dj_plugins.views.analysis.filter_data import FilterData
from dj_plugins.views.analysis.packing import packed
from dj_plugins.views.analysis.sheet import NO_VISIT, Spool
from dj_plugins.views.analysis.stretches import Stretch
from dj_plugins.views.plan_details import Json


def stretch_data(stretch: Stretch, spool: Spool, share: float) -> Json:
    """The visits of a random `share` of the rows, and what each op needs to judge them again."""
    judges = stretch.judges
    filters = {s.index: FilterData(s.op) for s in judges if isinstance(s.op, Filter)}
    none = np.empty(0, np.int64)
    steps, previous, verdicts = [none], [none], [none.astype(np.uint8)]
    random, first = np.random.default_rng(0), 0
    for sheet in spool:
        shown = (random.random(len(sheet.origins.lines)) < share)[sheet.records]
        numbers = np.append(first + np.cumsum(shown) - 1, NO_VISIT)
        first += int(shown.sum())
        steps.append(sheet.steps[shown])
        previous.append(numbers[sheet.previous[shown]])
        verdicts.append(np.concatenate([call.verdicts for call in sheet.calls])[shown])
        for call in sheet.calls:
            if call.step in filters:
                filters[call.step].add(call, shown[call.span], sheet.origins)
    ops: list[dict[str, Any]] = []
    for step in judges:
        ops.append({"summary": step.op.summary()})
        if step.index in filters:
            ops[-1] |= filters[step.index].to_json()
        elif share == 1 and (groups := duplicate_groups(step, spool)):
            ops[-1]["groups"] = {"sizes": packed(groups.sizes), "members": packed(groups.members)}
    places = np.searchsorted([step.index for step in judges], np.concatenate(steps))
    # The page takes visits in order, and a deduplicator must come after all that lead to it.
    is_deduplicator = np.array([*(step.index not in filters for step in judges), False])
    phases = 2 * np.cumsum(is_deduplicator) - is_deduplicator
    order = np.argsort(phases[places], kind="stable")
    numbers = np.append(np.argsort(order), NO_VISIT)
    before = numbers[np.concatenate(previous)[order]]
    visits = {
        "ops": packed(places[order]),
        "back": packed(np.where(before == NO_VISIT, 0, np.arange(len(order)) - before)),
        "verdicts": packed(np.concatenate(verdicts)[order]),
    }
    return {"ops": ops, "visits": visits, "share": share}
