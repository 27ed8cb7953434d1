"""A graph for the viewer: what the `dj_read_graph` hook returns. All of it is shown as text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class GraphNode:
    """A box. With children it is a group, which collapses and expands."""

    id: str
    """Unique in the whole graph."""
    label: str
    kind: str = "op"
    """Picks the colour. A `branch` opens with its parent; a `join` is drawn small."""
    caption: str = ""
    """A second line."""
    details: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """For the side panel: tables, by their headings."""
    children: Sequence["GraphNode"] = ()
    cost: str = ""
    """A measurement to show on the box, such as its time."""
    share: float = 0.0
    """That measurement's part of the whole, from 0 to 1."""


@dataclass(frozen=True)
class GraphEdge:
    """One value that passes between nodes at any depth. The viewer merges parallel edges."""

    source: str
    target: str
    label: str = ""
    """The value's name. Edges with the same label count as one value."""
    kind: Literal["flow", "field", "shared", "condition", "back"] = "flow"
    """`back` closes a loop; the other edges should form no cycle."""
    note: str = ""
    """A remark, such as a number of rows."""


@dataclass(frozen=True)
class Graph:
    name: str
    nodes: Sequence[GraphNode]
    edges: Sequence[GraphEdge]
    details: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """For the side panel, while no node is selected."""
