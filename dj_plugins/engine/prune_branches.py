"""The pass `prune_branches`: blocks with a constant condition give way to what they would run.

    if False                    c
      a               ->
    else
      c

It suits recipes whose parts are switched on and off with `condition: true` or `false`: the ops
that remain are free to fuse with their neighbours and to move past them.
"""

from dataclasses import replace

from dj_core import Block, If, Node, Note, Pass, PassContext, Plan, Rewriter, While, hookimpl


@hookimpl
def dj_pass(name: str) -> Pass | None:
    return prune_branches if name == "prune_branches" else None


def prune_branches(plan: Plan, context: PassContext) -> Plan:
    pruner = _Pruner()
    body = pruner.rewrite(plan.body)
    notes = pruner.notes or [Note("prune_branches", "no condition is constant")]
    return replace(plan, body=body, notes=(*plan.notes, *notes))


class _Pruner(Rewriter):
    def __init__(self) -> None:
        self.notes: list[Note] = []

    def rewrite(self, block: Block) -> Block:
        return tuple(kept for node in super().rewrite(block) for kept in self._pruned(node))

    def _pruned(self, node: Node) -> Block:
        if not isinstance(node, If | While) or (holds := _constant(node)) is None:
            return (node,)
        if isinstance(node, While) and holds:
            return (node,)
        text = f"removed a block whose condition is always {str(holds).lower()}"
        self.notes.append(Note("prune_branches", text))
        return () if isinstance(node, While) else node.then if holds else node.otherwise


def _constant(node: If | While) -> bool | None:
    if node.condition.names:
        return None
    try:
        return bool(node.condition.holds_batch({}, 1)[0])
    except Exception:
        # It fails every row, and must go on doing so.
        return None
