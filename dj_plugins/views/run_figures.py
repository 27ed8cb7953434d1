"""Puts a run's times, and the rows that it dropped or failed on, on the nodes of a plan."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

from dj_core import GraphNode
from dj_plugins.views.plan_details import Details, Json, duration, nodes_in, ops_in

_PART_NAMES = {
    "op": "its own code",
    "set_up": "setting up",
    "dataset_step": "storing and deciding",
    "probe": "set-up and probe",
    "other": "the rest",
}
_KIND_NAMES = {**_PART_NAMES, "op": "ops", "dataset_step": "whole-dataset steps"}
# A smaller part of the time is named in the side panel only.
_LEAST_SHARE_OF_NODE = 0.05
_LEAST_SHARE_OF_RUN = 0.002


class RunFigures:
    """The figures of a report. For a plan that has not run, the report is empty."""

    def __init__(self, report: Json) -> None:
        self._report = report
        self._counts = {
            it["index"]: it for it in (*report.get("ops", ()), *report.get("blocks", ()))
        }
        self._times: list[Json] = report.get("times") or list(_times_of_ops(report))
        self._total = sum(part["seconds"] for part in self._times)
        self._by_node: defaultdict[int | None, list[Json]] = defaultdict(list)
        for part in self._times:
            self._by_node[part["index"]].append(part)

    def counts(self, node: Json) -> Json:
        found: Json = self._counts.get(node["index"], {})
        return found

    def on_node(self, drawn: GraphNode, node: Json) -> GraphNode:
        """Adds the figures of an op, or of a block's condition."""
        return self._with_rows(self._with_parts(drawn, self._by_node[node["index"]]), [node])

    def on_group(self, drawn: GraphNode, nodes: list[Json]) -> GraphNode:
        """Adds the sums over these nodes and all inside them."""
        members = [node for node in nodes_in(nodes) if node["node"] != "fused"]
        parts = [part for node in members for part in self._by_node[node["index"]]]
        return self._with_rows(self._with_parts(drawn, parts), members)

    def on_end(self, drawn: GraphNode, kind: str, failed: int) -> GraphNode:
        """Adds the figures of reading or of writing."""
        parts = [part for part in self._by_node[None] if part["kind"] == kind]
        drawn = self._with_parts(drawn, parts) if parts else drawn
        return replace(drawn, warning=_listed({"failed": failed}))

    def overhead(self) -> list[GraphNode]:
        """Returns a node for the time that went on no step, if the report has that."""
        parts = [part for part in self._by_node[None] if part["kind"] not in ("read", "write")]
        drawn = GraphNode("overhead", "start-up and the rest", "overhead")
        return [self._with_parts(drawn, parts)] if parts else []

    def details(self) -> Details:
        """Returns the side panel's table of the whole run's time."""
        times = _summed(self._times, _KIND_NAMES) | ({"total": self._total} if self._times else {})
        return {"Time": {name: self._with_share(seconds) for name, seconds in times.items()}}

    def _with_share(self, seconds: float) -> str:
        return f"{duration(seconds)} · {seconds / (self._total or 1):.0%}"

    def _with_parts(self, drawn: GraphNode, parts: list[Json]) -> GraphNode:
        if not self._report:
            return drawn
        times = _summed(parts, _PART_NAMES)
        seconds = sum(times.values())
        least = max(_LEAST_SHARE_OF_NODE * seconds, _LEAST_SHARE_OF_RUN * self._total)
        named = [name for name, part in times.items() if part > least and name != _PART_NAMES["op"]]
        return replace(
            drawn,
            cost=duration(seconds),
            cost_parts=[f"{name}: {duration(times[name])}" for name in named if len(times) > 1],
            share=seconds / (self._total or 1),
            details={**drawn.details, "Time": {k: self._with_share(v) for k, v in times.items()}},
        )

    def _with_rows(self, drawn: GraphNode, nodes: list[Json]) -> GraphNode:
        def sums(*names: str) -> dict[str, int]:
            return {name: sum(self.counts(node).get(name, 0) for node in nodes) for name in names}

        return replace(
            drawn, note=_listed(sums("dropped", "added")), warning=_listed(sums("failed"))
        )


def _listed(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items() if count)


def _summed(parts: Iterable[Json], names: dict[str, str]) -> dict[str, float]:
    sums: defaultdict[str, float] = defaultdict(float)
    for part in parts:
        kind: str = part["kind"]
        sums[part["name"] or names.get(kind, kind)] += part["seconds"]
    return dict(sums)


def _times_of_ops(report: Json) -> Iterator[Json]:
    """A report of the first release has only these. An inter-var goes to its first user."""
    for op in report.get("ops", ()):
        yield {"kind": "op", "index": op["index"], "name": "", "seconds": op["seconds"]}
    for name, counts in report.get("inter_vars", {}).items():
        ops = ops_in(report["plan"]["body"])
        users = (op["index"] for op in ops if name in (var["name"] for var in op["inter_vars"]))
        yield {**counts, "kind": "inter_var", "index": next(users, None), "name": name}
