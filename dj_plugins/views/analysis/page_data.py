"""A stretch's visits, packed for the page."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np

from dj_core import Deduplicator, Filter, Indices, Mask
from dj_plugins.views.analysis.duplicates import duplicate_groups, preference_ranks
from dj_plugins.views.analysis.example_data import examples_within
from dj_plugins.views.analysis.filter_data import FilterData
from dj_plugins.views.analysis.packing import packed, packed_steps
from dj_plugins.views.analysis.sheet import DROPPED, NO_VISIT, Sheet, Spool
from dj_plugins.views.analysis.stretches import CountedNode, Stretch
from dj_plugins.views.plan_details import Json


def nodes_that_count(stretch: Stretch, sheets: Iterable[Sheet]) -> list[CountedNode]:
    """Return the filters and deduplicators, and the other nodes that lose or add any row."""
    indices = {step.index for step in stretch.judges}
    for sheet in sheets:
        is_event = (sheet.verdicts == DROPPED) | (sheet.children > 1)
        indices.update(np.unique(sheet.steps[is_event]).tolist())
        indices.update(call.step for call in sheet.calls if call.failures)
    return [node for node in stretch.nodes if node.index in indices]


def stretch_data(
    stretch: Stretch, nodes: list[CountedNode], spool: Spool, share: float, example_bytes: int
) -> Json:
    """The visits of a random `share` of the rows, and what each op needs to judge them again."""
    judges = {step.index: step for step in stretch.judges}
    filters = {index: FilterData(s.op) for index, s in judges.items() if isinstance(s.op, Filter)}
    indices = [node.index for node in nodes]
    visits, random = _Visits([*indices, stretch.end]), np.random.default_rng(0)
    for sheet in spool:
        shown = (random.random(len(sheet.origins.lines)) < share)[sheet.records]
        visits.add(sheet, shown)
        for call in sheet.calls:
            if call.step in filters:
                filters[call.step].add(call, shown[call.span], sheet.origins)
    ops: list[dict[str, Any]] = []
    for node in nodes:
        ops.append({"stopsRun": node.stops_run})
        if node.index in filters:
            ops[-1] |= filters[node.index].to_json()
        elif node.index in judges and share == 1:
            groups = duplicate_groups(judges[node.index], spool)
            if groups:
                ops[-1]["groups"] = {
                    "sizes": packed(groups.sizes),
                    "members": packed(groups.members),
                    "ranks": packed_steps(preference_ranks(judges[node.index], spool)),
                }
    return {
        "ops": ops,
        "visits": visits.to_json([node.kind == Deduplicator.kind for node in nodes]),
        "examples": examples_within(
            [(it.examples, it.ranges) for it in filters.values()], example_bytes
        ),
        "share": share,
    }


class _Visits:
    """Gathers the visits to some steps, of which the last is the stretch's end."""

    def __init__(self, indices: list[int]) -> None:
        self._indices = indices
        self._size = self._records = 0
        self._arrays: defaultdict[str, list[Any]] = defaultdict(lambda: [np.empty(0, np.int32)])

    def add(self, sheet: Sheet, shown: Mask) -> None:
        shown = shown & np.isin(sheet.steps, self._indices)
        numbers = np.append(self._size + np.cumsum(shown) - 1, NO_VISIT)
        for name, array in {
            "steps": sheet.steps[shown],
            "previous": numbers[_previous_among(sheet, self._indices)[shown]],
            "round_before": numbers[sheet.round_before[shown]],
            "verdicts": sheet.verdicts[shown],
            "sources": self._records + sheet.records[shown & (sheet.steps == self._indices[-1])],
        }.items():
            self._arrays[name].append(array)
        self._size += int(shown.sum())
        self._records += len(sheet.origins.lines)

    def to_json(self, are_deduplicators: list[bool]) -> Json:
        def joined(name: str) -> Indices:
            return np.concatenate(self._arrays[name])

        places = np.searchsorted(self._indices, joined("steps"))
        # The page takes visits in order, and a deduplicator must come after all that lead to it.
        is_deduplicator = np.array([*are_deduplicators, False])
        phases = 2 * np.cumsum(is_deduplicator) - is_deduplicator
        order = np.argsort(phases[places], kind="stable")
        numbers = np.append(np.argsort(order), NO_VISIT)

        def distances(name: str) -> Json:
            before = numbers[joined(name)[order]]
            return packed(np.where(before == NO_VISIT, 0, np.arange(len(order)) - before))

        return {
            "ops": packed(places[order]),
            "back": distances("previous"),
            "roundBack": distances("round_before"),
            "verdicts": packed(joined("verdicts")[order].astype(np.uint8)),
            "opensSource": packed((np.diff(joined("sources"), prepend=-1) != 0).astype(np.uint8)),
        }


def _previous_among(sheet: Sheet, indices: Collection[int]) -> Indices:
    """For each visit, its row's latest earlier visit to one of these steps."""
    latest = np.append(np.arange(len(sheet)), NO_VISIT)
    for call in sheet.calls:
        if call.step not in indices:
            latest[call.span] = latest[call.previous]
    return latest[sheet.previous]
