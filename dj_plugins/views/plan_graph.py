"""Converts a saved plan to a graph. It needs only the JSON, and none of the plan's packs.

Rows flow along one chain of edges, each labelled with the fields that its target reads. An
inter-var, or a field that an op created, has edges of its own from each user to the next.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Literal

from dj_core import STATS, Condition, Graph, GraphEdge, GraphNode
from dj_plugins.views.plan_details import (
    Json,
    caption_of,
    counted,
    field_name,
    node_figures,
    notes_on,
    op_details,
    ops_in,
    plan_details,
)
from dj_plugins.views.run_figures import RunFigures


@dataclass
class _Flow:
    """Tracks the last node that was drawn, and the last users of each field and inter-var."""

    node: str
    rows: int = 0
    verdict: str = ""
    """Why rows take the next edge, such as `true` or `false` after a condition."""
    fields: dict[str, list[str]] = field(default_factory=dict)
    shared: dict[str, list[str]] | None = None
    """The last users of each inter-var, or `None` outside a fused group."""

    def fork(self, verdict: str, rows: int) -> "_Flow":
        shared = None if self.shared is None else dict(self.shared)
        return _Flow(self.node, rows, verdict, dict(self.fields), shared)


def _merge(before: dict[str, list[str]], branches: list[dict[str, list[str]]]) -> None:
    """Add the values that first appeared in a branch."""
    for name in dict.fromkeys(name for branch in branches for name in branch if name not in before):
        before[name] = [holder for branch in branches for holder in branch.get(name, ())]


def _written(nodes: list[Json]) -> list[str]:
    return list(dict.fromkeys(path for op in ops_in(nodes) for path in op["writes"]))


def plan_graph(name: str, plan: Json, report: Json | None = None) -> Graph:
    return _Builder(plan, report or {}).graph(name)


class _Builder:
    def __init__(self, plan: Json, report: Json) -> None:
        self.plan = plan
        self.report = report
        self.figures = RunFigures(report)
        self.edges: list[GraphEdge] = []
        self.fused_groups = 0

    def graph(self, name: str) -> Graph:
        body, flow = self.plan["body"], _Flow("source")
        unread, unwritten = (self.report.get(f"failed_{end}", 0) for end in ("reading", "writing"))
        source = GraphNode("source", "read", "source", self.plan["source"])
        sink = GraphNode("sink", "write", "sink", self.plan["sink"])
        nodes = [
            self.figures.on_end(source, "read", unread),
            *self._block(body, flow),
            self.figures.on_end(sink, "write", unwritten),
            *self.figures.overhead(),
        ]
        self._advance(flow, "sink", _written(body), self.report.get("rows_out", 0) + unwritten)
        details = plan_details(self.plan, self.report) | self.figures.details()
        return Graph(name, nodes, self.edges, details)

    def _block(self, nodes: list[Json], flow: _Flow) -> list[GraphNode]:
        draw = {"op": self._op, "fused": self._fused, "if": self._if, "while": self._while}
        return [draw[node["node"]](node, flow) for node in nodes]

    def _count(self, node: Json, name: str) -> int:
        return int(self.figures.counts(node).get(name, 0))

    def _advance(
        self,
        flow: _Flow,
        target: str,
        paths: Iterable[str],
        rows: int | None = None,
        kind: Literal["flow", "back"] = "flow",
    ) -> None:
        """Draw the edges from the last node to `target`, which becomes the last node."""
        flow.rows = flow.rows if rows is None else rows
        count = counted(flow.rows, "row") if self.report else ""
        note = ": ".join(filter(None, (flow.verdict, count)))
        for label in [field_name(path) for path in paths] or [""]:
            self.edges.append(GraphEdge(flow.node, target, label, kind, note))
        flow.node, flow.verdict = target, ""

    def _enter(self, flow: _Flow, target: str, reads: list[str], rows: int) -> None:
        """Draw the edges into a node, including those from ops that created its fields."""
        created = {
            path: [name for name in flow.fields if f"{path}.".startswith(f"{name}.")]
            for path in reads
        }
        self._advance(flow, target, [path for path in reads if not created[path]], rows)
        for name in dict.fromkeys(name for names in created.values() for name in names):
            self._hand_over(flow.fields, name, target, "field")

    def _hand_over(
        self, holders: dict[str, list[str]], name: str, to: str, kind: Literal["field", "shared"]
    ) -> None:
        self.edges += [GraphEdge(holder, to, name, kind) for holder in holders.get(name, ())]
        holders[name] = [to]

    def _op(self, op: Json, flow: _Flow) -> GraphNode:
        node_id = f"op{op['index']}"
        self._enter(flow, node_id, op["reads"], self._count(op, "rows_in"))
        flow.rows = self._count(op, "rows_out")
        for path in op["writes"]:
            if path not in (*op["reads"], "*") and not path.startswith(STATS):
                flow.fields[path] = [node_id]
        if flow.shared is not None:
            for var in op["inter_vars"]:
                self._hand_over(flow.shared, var["label"], node_id, "shared")
        details = op_details(op, self.plan, self.figures.counts(op))
        drawn = GraphNode(node_id, op["name"], op["kind"], caption_of(op), details)
        return self.figures.on_node(drawn, op)

    def _group(self, drawn: GraphNode, nodes: list[Json], children: list[GraphNode]) -> GraphNode:
        ops = counted(len(list(ops_in(nodes))), "op")
        caption = f"{ops}, {drawn.caption}" if drawn.caption else ops
        return self.figures.on_group(replace(drawn, caption=caption, children=children), nodes)

    def _fused(self, group: Json, flow: _Flow) -> GraphNode:
        outer = flow.shared
        flow.shared = {} if outer is None else outer
        self.fused_groups += 1
        shares = ", ".join(group["shares"]) or "nothing"
        origin = "general_fused_op in the recipe" if group["explicit"] else "the fuse pass"
        details = {"Fused group": {"shares": shares, "made by": origin}}
        drawn = GraphNode(
            f"fused{self.fused_groups}", "fused", "fused", f"shares {shares}", details
        )
        children = self._block(group["body"], flow)
        flow.shared = outer
        return self._group(drawn, group["body"], children)

    def _condition(self, node: Json, flow: _Flow) -> tuple[GraphNode, _Flow, _Flow]:
        """Return the condition's node, and the flows for when it is true and when it is false."""
        node_id, rows = f"condition{node['index']}", self._count(node, "rows_in")
        names = Condition(node["condition"]).names
        reads = sorted(n for n in names if (node["node"], n) != ("while", "changed"))
        self._enter(flow, node_id, reads, rows)
        about = {"condition": node["condition"]}
        if "max_iterations" in node:
            about["most rounds"] = str(node["max_iterations"])
        details = {
            "Block": about,
            "Passes": notes_on(self.plan, node["index"]),
            "Run": node_figures(self.figures.counts(node)),
        }
        entered = self._count(node, "entered")
        return (
            self.figures.on_node(
                GraphNode(node_id, node["condition"], "condition", "", details), node
            ),
            flow.fork("true", entered),
            flow.fork("false", rows - entered - self._count(node, "failed")),
        )

    def _branch(self, node: Json, key: str, label: str, flow: _Flow) -> list[GraphNode]:
        drawn = GraphNode(f"{label}{node['index']}", label, "branch")
        return [self._group(drawn, node[key], self._block(node[key], flow))] if node[key] else []

    def _rejoin(self, flow: _Flow, join: GraphNode, rows: int, branches: list[_Flow]) -> None:
        flow.node, flow.rows = join.id, rows
        _merge(flow.fields, [branch.fields for branch in branches])
        if flow.shared is not None:
            _merge(flow.shared, [branch.shared or {} for branch in branches])

    def _if(self, node: Json, flow: _Flow) -> GraphNode:
        condition, taken, others = self._condition(node, flow)
        children, join = [condition], GraphNode(f"join{node['index']}", "output", "join")
        for key, branch in (("then", taken), ("else", others)):
            children += self._branch(node, key, key, branch)
            self._advance(branch, join.id, _written(node[key]))
        self._rejoin(flow, join, taken.rows + others.rows, [taken, others])
        drawn = GraphNode(f"if{node['index']}", "if", "if", node["condition"], condition.details)
        return self._group(drawn, [node], [*children, join])

    def _while(self, node: Json, flow: _Flow) -> GraphNode:
        condition, looping, finished = self._condition(node, flow)
        rounds = counted(node["max_iterations"], "round")
        body = self._branch(node, "body", "do", looping)
        join = GraphNode(f"join{node['index']}", "output", "join")
        capped = looping.fork(f"after {rounds}", self._count(node, "capped"))
        self._advance(
            looping, condition.id, _written(node["body"]), looping.rows - capped.rows, "back"
        )
        if self.report and "capped" not in self.figures.counts(node):
            # A report of the first release does not tell the two ways out apart.
            finished.verdict = f"false, or {capped.verdict}"
        else:
            self._advance(capped, join.id, ())
        self._advance(finished, join.id, (), finished.rows + looping.rows)
        self._rejoin(flow, join, finished.rows + capped.rows, [looping])
        details = condition.details
        drawn = GraphNode(f"while{node['index']}", "while", "while", node["condition"], details)
        return self._group(
            drawn, [node], [replace(condition, caption=f"at most {rounds}"), *body, join]
        )
