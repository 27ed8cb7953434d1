"""Answers the questions that passes, executors and viewers ask about a plan's nodes."""

from collections import Counter
from typing import Any

from dj_core.contracts.dataset_ops import DatasetOp
from dj_core.contracts.expression import Condition
from dj_core.contracts.fields import STATS, Access
from dj_core.contracts.filter import Filter
from dj_core.contracts.inter_var import InterVar
from dj_core.contracts.paths import as_list
from dj_core.plan.nodes import Block, Fused, If, Node, Step, While
from dj_core.plan.text_key import undeclared_reads
from dj_core.plan.visitor import steps, walk

CHANGED = "changed"


def condition_fields(condition: Condition) -> dict[str, str]:
    """Return the field that each name in a condition reads. `stats.NAME` reads a stat.

    A condition sees the matches of a path as a list, so that `in` tests for one of them.
    """
    return {
        name: as_list(STATS + name.removeprefix("stats") if name.startswith("stats.") else name)
        for name in condition.names
    }


def access_of(block: Block) -> Access:
    """Return the fields that the nodes read and write. A filter writes the stats."""
    access = Access()
    for node in walk(block):
        if isinstance(node, Step):
            access |= node.op.access
            if isinstance(node.op, Filter):
                access |= Access.of(optional=undeclared_reads(node.op), writes=[STATS])
        elif isinstance(node, If | While):
            access |= Access.of(optional=condition_fields(node.condition).values())
    return access


def inter_vars_of(block: Block) -> list[InterVar[Any]]:
    """Return the inter-vars that the nodes use, each after those that it builds on."""
    return list(dict.fromkeys(var for step in steps(block) for var in step.op.inter_vars))


def shared_in(block: Block) -> list[InterVar[Any]]:
    """Return the inter-vars that more than one op of the block uses."""
    users = Counter(var for step in steps(block) for var in step.op.inter_vars)
    return [var for var, count in users.items() if count > 1]


def is_filter(node: Node) -> bool:
    return isinstance(node, Step) and isinstance(node.op, Filter)


def dataset_step(block: Block) -> Step | None:
    """Return the whole-dataset step that a block ends with, or `None`."""
    last = next(reversed(steps(block)), None)
    return last if last and isinstance(last.op, DatasetOp) and not last.keys_only else None


def stages(block: Block) -> list[Block]:
    """Cut the block after each whole-dataset step. The last stage has none, and may be empty."""
    found: list[Block] = [()]
    for node in block:
        found[-1] += (node,)
        if dataset_step((node,)):
            found.append(())
    return found


def unfused(block: Block) -> list[Step | If | While]:
    """Return the block's nodes, with each fused group replaced by its members."""
    return [
        member
        for node in block
        for member in (unfused(node.body) if isinstance(node, Fused) else [node])
    ]


def label(node: Node) -> str:
    """Return a node's short name for messages."""
    match node:
        case Step():
            return node.name
        case Fused():
            return "general_fused_op" if node.explicit else "a fused group"
        case If():
            return "if"
        case While():
            return "while"
