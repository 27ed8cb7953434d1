"""Defines the plan, an immutable tree. Behaviour lives in visitors, so a new pass edits no node."""

from dataclasses import dataclass, field
from typing import TypeAlias

from dj_core.contracts.expression import Condition
from dj_core.contracts.op import Op


@dataclass(frozen=True)
class Step:
    """A step is one use of an op. Ops and control blocks are numbered together, in recipe order."""

    index: int
    op: Op
    name: str
    pack: str = ""
    version: str = ""
    keys_only: bool = False
    """Makes a whole-dataset op drop no row. A deduplicator gives its keys to the `Watcher`."""


@dataclass(frozen=True)
class Fused:
    """A fused group is a run of nodes that share their inter-vars."""

    body: "Block"
    explicit: bool = False
    """Whether the recipe asked for it, with `general_fused_op`."""


@dataclass(frozen=True)
class If:
    """A branch sends each row through `then` if it meets the condition, or else `otherwise`."""

    index: int
    condition: Condition
    then: "Block"
    otherwise: "Block" = ()


@dataclass(frozen=True)
class While:
    """A loop repeats its body on each row while the row meets its condition, up to a limit."""

    index: int
    condition: Condition
    max_iterations: int
    body: "Block"


Node: TypeAlias = Step | Fused | If | While
"""A node is one element of a plan: an op, a fused group, a branch or a loop."""
Block: TypeAlias = tuple[Node, ...]
"""A block is a sequence of a plan's nodes, which rows pass through in order."""


@dataclass(frozen=True)
class Note:
    """Says why a pass did or did not act. `by` names the pass, and `index` the node, if any."""

    by: str
    text: str
    index: int | None = None


@dataclass(frozen=True)
class Plan:
    """A plan is the tree of a recipe's ops. It never changes: a pass returns a new one.

    `source` and `sink` name the input and the output for display.
    """

    body: Block
    source: str = ""
    sink: str = ""
    notes: tuple[Note, ...] = field(default=(), compare=False)
