"""Defines the plan, an immutable tree. Behaviour lives in visitors, so a new pass edits no node."""

from dataclasses import dataclass, field
from typing import TypeAlias

from dj_core.contracts.expression import Condition
from dj_core.contracts.op import Op


@dataclass(frozen=True)
class Step:
    """A step is one use of an op. Ops and control blocks are numbered together, in recipe order."""

    index: int
    """Its number, which stays the same when a pass moves it."""
    op: Op
    """The op, with its parameters."""
    name: str
    """The op's name in tables and logs."""
    pack: str = ""
    """The pack that the op comes from, or an empty text if it has none."""
    version: str = ""
    """The version of that pack."""
    keys_only: bool = False
    """Makes a whole-dataset op drop no row. A deduplicator gives its keys to the `Watcher`."""


@dataclass(frozen=True)
class Fused:
    """A fused group is a run of nodes that share their inter-vars."""

    body: "Block"
    """The nodes of the group, in order."""
    explicit: bool = False
    """Whether the recipe asked for it, with `general_fused_op`."""


@dataclass(frozen=True)
class If:
    """A branch sends each row through `then` if it meets the condition, or else `otherwise`."""

    index: int
    """Its number among the recipe's ops and control blocks."""
    condition: Condition
    """What each row is tested for."""
    then: "Block"
    """The nodes for the rows that meet it."""
    otherwise: "Block" = ()
    """The nodes for the other rows."""


@dataclass(frozen=True)
class While:
    """A loop repeats its body on each row while the row meets its condition, up to a limit."""

    index: int
    """Its number among the recipe's ops and control blocks."""
    condition: Condition
    """What a row is tested for before each round."""
    max_iterations: int
    """The most rounds that one row goes through."""
    body: "Block"
    """The nodes of one round."""


Node: TypeAlias = Step | Fused | If | While
"""A node is one element of a plan: an op, a fused group, a branch or a loop."""
Block: TypeAlias = tuple[Node, ...]
"""A block is a sequence of a plan's nodes, which rows pass through in order."""


@dataclass(frozen=True)
class Note:
    """Says why a pass did or did not act. `by` names the pass, and `index` the node, if any."""

    by: str
    """The name of the pass."""
    text: str
    """The reason, as `dj explain` shows it."""
    index: int | None = None
    """The number of the node, or `None` if it is about the whole plan."""


@dataclass(frozen=True)
class Plan:
    """A plan is the tree of a recipe's ops. It never changes: a pass returns a new one.

    `source` and `sink` name the input and the output for display.
    """

    body: Block
    """The outermost nodes, in order."""
    source: str = ""
    """The name of the input."""
    sink: str = ""
    """The name of the output."""
    notes: tuple[Note, ...] = field(default=(), compare=False)
    """What the passes have said of their work."""
