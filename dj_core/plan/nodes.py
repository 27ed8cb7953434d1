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
    """Makes a deduplicator give its keys to the run's `Watcher`, and drop no row."""


@dataclass(frozen=True)
class Fused:
    """A fused group is a run of nodes that share their inter-vars."""

    body: "Block"
    explicit: bool = False
    """Whether the recipe asked for it, with `general_fused_op`."""


@dataclass(frozen=True)
class If:
    index: int
    condition: Condition
    then: "Block"
    otherwise: "Block" = ()


@dataclass(frozen=True)
class While:
    index: int
    condition: Condition
    max_iterations: int
    body: "Block"


Node: TypeAlias = Step | Fused | If | While
Block: TypeAlias = tuple[Node, ...]


@dataclass(frozen=True)
class Note:
    """Says why a pass did or did not act. `index` is the node that it is about, if any."""

    by: str
    text: str
    index: int | None = None


@dataclass(frozen=True)
class Plan:
    body: Block
    source: str = ""
    sink: str = ""
    notes: tuple[Note, ...] = field(default=(), compare=False)
