"""Runs the optimisation passes in order."""

from collections.abc import Sequence
from dataclasses import replace

from dj_core.plan.nodes import Fused, Node, Note, Plan
from dj_core.plan.passes.context import Pass, PassContext
from dj_core.plan.passes.fuse import fuse
from dj_core.plan.passes.reorder import reorder, unmoved_notes
from dj_core.plan.visitor import Rewriter

# Fusing comes last, because a fused group is a run of neighbours in the final order.
PASSES: tuple[Pass, ...] = (reorder, fuse)


def optimize(
    plan: Plan, context: PassContext, extra: Sequence[Pass] = ()
) -> list[tuple[str, Plan]]:
    """Return the plan as written and after each named pass. A pack's passes run before ours."""
    history = [("recipe", plan)]
    for run_pass in (*extra, *(PASSES if context.level else (unfuse,))):
        plan = run_pass(plan, context)
        history.append((run_pass.__name__, plan))
    return history


def unfuse(plan: Plan, context: PassContext) -> Plan:
    """Make the plan of level 0, which shares nothing, even inside `general_fused_op`."""
    note = Note("unfuse", "level 0: recipe order, nothing shared")
    notes = (*plan.notes, note, *unmoved_notes(plan, "unfuse", "level 0 keeps the recipe's order"))
    return replace(plan, body=_Unfuse().rewrite(plan.body), notes=notes)


class _Unfuse(Rewriter):
    def rewrite(self, block: tuple[Node, ...]) -> tuple[Node, ...]:
        nodes = super().rewrite(block)
        return tuple(m for n in nodes for m in (n.body if isinstance(n, Fused) else (n,)))
