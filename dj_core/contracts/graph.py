"""Defines the graph that the hook `dj_read_graph` returns. The viewer shows its strings as text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class GraphNode:
    """A node is drawn as a box. With children it is a group, which collapses and expands."""

    id: str
    """It must be unique in the whole graph."""
    label: str
    """The text on the box."""
    kind: str = "op"
    """Picks the colour. A `branch` opens with its parent; a `join` is drawn small."""
    caption: str = ""
    """A second line of text, under the label."""
    details: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """The tables that the side panel shows for this node, by their headings."""
    children: Sequence["GraphNode"] = ()
    """The nodes inside it, if it is a group."""
    cost: str = ""
    """A measurement to show on the box, such as its time."""
    share: float = 0.0
    """That measurement's part of the whole, from 0 to 1."""
    cost_parts: Sequence[str] = ()
    """Lines under the cost, which say what it mostly went on."""
    note: str = ""
    """A line that stands out, such as the number of rows that the node dropped."""
    warning: str = ""
    """A line in red, such as the number of rows that the node failed on."""


@dataclass(frozen=True)
class GraphEdge:
    """An edge is one value that passes between nodes at any depth. Parallel edges are merged."""

    source: str
    """The `id` of the node that it leaves."""
    target: str
    """The `id` of the node that it enters."""
    label: str = ""
    """The value's name. Edges with the same label count as one value."""
    kind: Literal["flow", "field", "shared", "condition", "back"] = "flow"
    """`back` closes a loop; the other edges should form no cycle."""
    note: str = ""
    """A remark, such as a number of rows."""


@dataclass(frozen=True)
class Graph:
    """Describes any graph for the viewer to draw. The hook `dj_read_graph` returns one."""

    name: str
    """The title of the page."""
    nodes: Sequence[GraphNode]
    """The outermost nodes, which hold any others."""
    edges: Sequence[GraphEdge]
    """The edges between nodes of any depth."""
    details: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """The tables that the side panel shows while no node is selected."""
