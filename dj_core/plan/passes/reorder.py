"""Run cheap, selective filters first.

    fix_unicode_mapper(text)                suffix_filter
    character_repetition_filter      =>     fix_unicode_mapper(text)
    text_length_filter                      text_length_filter
    suffix_filter                           character_repetition_filter

Only filters move, and only ahead. At level 1 they pass other filters; at level 2 any node whose
writes they do not read. A costly or async filter never moves ahead, so it sees no extra row.
"""

from dataclasses import replace
from typing import Any

from dj_core.contracts.dataset_ops import DatasetOp
from dj_core.contracts.fields import EVERY_FIELD, STATS, overlap
from dj_core.contracts.inter_var import InterVar
from dj_core.plan.analysis import access_of, inter_vars_of, is_filter, label
from dj_core.plan.nodes import Block, Node, Note, Plan, Step
from dj_core.plan.passes.context import PassContext
from dj_core.plan.passes.filter_costs import FilterCost, cost_of
from dj_core.plan.visitor import Rewriter, steps


def reorder(plan: Plan, context: PassContext) -> Plan:
    if context.keep_order:
        note = Note("reorder", f"recipe order kept: {context.keep_order}")
        each = unmoved_notes(plan, "reorder", context.keep_order)
        return replace(plan, notes=(*plan.notes, note, *each))
    rewriter = _Reorder(context, plan.body)
    body = rewriter.rewrite(plan.body)
    return replace(plan, body=body, notes=(*plan.notes, *rewriter.notes))


def unmoved_notes(plan: Plan, by: str, setting: str) -> list[Note]:
    """Return a note for each filter, which says that a setting keeps it in its place."""
    text = f"not moved, because {setting}"
    return [Note(by, text, step.index) for step in steps(plan.body) if is_filter(step)]


def _barrier(step: Step) -> str | None:
    if isinstance(step.op, DatasetOp):
        return f"{step.name} needs the whole dataset"
    if not step.op.side_effect_free:
        return f"{step.name} has side effects"
    if not step.op.declares_fields:
        return f"{step.name} declares no fields"
    if not step.op.skip_op_error:
        return f"{step.name} stops the run at its first error"
    return None


def obstacle(moving: Step, earlier: Node, level: int) -> str | None:
    """Return why a filter cannot run before an earlier node, or `None` if it can."""
    for step in (moving, *steps((earlier,))):
        if reason := _barrier(step):
            return reason
    if moving.op.is_costly or moving.op.awaits:
        return f"{moving.name} is {'costly' if moving.op.is_costly else 'async'}"
    if level < 2 and not is_filter(earlier):
        return f"at level 1 a filter does not pass {label(earlier)}"
    if EVERY_FIELD in (reads := access_of((earlier,)).reads):
        return f"{label(earlier)} may read any field, the stats among them"
    if any(overlap(read, STATS) for read in reads):
        return f"{label(earlier)} reads the stats"
    for step in steps((earlier,)):
        for read in sorted(access_of((moving,)).reads):
            if any(overlap(read, written) for written in access_of((step,)).writes):
                if read == EVERY_FIELD:
                    return f"it may read any field, and so what {step.name} writes"
                return f"it reads '{read}', which {step.name} may write"
        if not is_filter(step) and any(overlap(w, STATS) for w in step.op.access.writes):
            return f"{step.name} may write the stats"
    return None


class _Reorder(Rewriter):
    def __init__(self, context: PassContext, top: Block) -> None:
        self.context = context
        self.notes: list[Note] = []
        self._top = top

    def rewrite(self, block: Block) -> Block:
        nodes = super().rewrite(block)
        filters = {at: it for at, it in enumerate(nodes) if isinstance(it, Step) and is_filter(it)}
        blockers = {at: self._blocker(step, nodes[:at]) for at, step in filters.items()}
        waiting = list(range(len(nodes)))
        # In the new order: each node, with the costs of the filters that could have run there.
        choices: dict[int, dict[int, FilterCost]] = {}
        computed: set[InterVar[Any]] = set()
        while waiting:
            costs = {
                at: cost_of(filters[at], computed, self.context.profile)
                for at in waiting
                if at in filters and blockers[at] < waiting[0]
            }
            chosen = min(costs, key=lambda at: costs[at].rank, default=waiting[0])
            if chosen in filters:
                passed = [at for at in waiting if at < chosen]
                texts = _why_ahead(nodes, chosen, passed, costs)
                if reason := self._why_behind(nodes, chosen, blockers[chosen], choices):
                    texts.append(f"not moved {'further' if passed else 'ahead'}: {reason}")
                elif block is not self._top:
                    texts.append("a filter never leaves its branch, loop or general_fused_op")
                elif choices and not passed:
                    texts.append("not moved ahead: it is first in the recipe")
                self.notes += [Note("reorder", text, filters[chosen].index) for text in texts]
            computed.update(inter_vars_of((nodes[chosen],)))
            waiting.remove(chosen)
            choices[chosen] = costs
        return tuple(nodes[at] for at in choices)

    def _blocker(self, moving: Step, earlier: Block) -> int:
        """Return the place of the nearest earlier node that a filter cannot pass, or -1."""
        places = reversed(range(len(earlier)))
        return next((at for at in places if obstacle(moving, earlier[at], self.context.level)), -1)

    def _why_behind(
        self, nodes: Block, own: int, blocker: int, choices: dict[int, dict[int, FilterCost]]
    ) -> str | None:
        """Return why a filter stays behind the last to run of the nodes written before it."""
        if (last := next((at for at in reversed(choices) if at < own), None)) is None:
            return None
        moving, costs, level = nodes[own], choices[last], self.context.level
        assert isinstance(moving, Step)
        if reason := obstacle(moving, nodes[last], level):
            return reason
        if own in costs:
            return costs[own].compared_with(costs[last], label(nodes[last]))
        reason = obstacle(moving, nodes[blocker], level)
        return f"it stays behind all that the recipe has up to {label(nodes[blocker])}: {reason}"


def _why_ahead(
    nodes: Block, own: int, passed: list[int], costs: dict[int, FilterCost]
) -> list[str]:
    """Say why a filter passes the filters that could have run in its place, and why the rest."""

    def moved(places: list[int]) -> str:
        return f"moved ahead of {', '.join(label(nodes[at]) for at in places)}"

    texts = []
    if others := [at for at in passed if at not in costs]:
        texts.append(f"{moved(others)}: it reads nothing that is written there")
    if rivals := [at for at in passed if at in costs]:
        best = min(rivals, key=lambda at: costs[at].rank)
        texts.append(
            f"{moved(rivals)}: {costs[own].compared_with(costs[best], label(nodes[best]))}"
        )
    return texts
