"""Writes the text of a plan's nodes and side panel, from the saved plan and a run's report."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

Json = Mapping[str, Any]
Details = dict[str, dict[str, str]]

_CAPTION_LENGTH = 44


def nodes_in(nodes: list[Json]) -> Iterator[Json]:
    for node in nodes:
        yield node
        for key in ("body", "then", "else"):
            yield from nodes_in(node.get(key, []))


def ops_in(nodes: list[Json]) -> Iterator[Json]:
    return (node for node in nodes_in(nodes) if node["node"] == "op")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def duration(seconds: float) -> str:
    return f"{seconds:,.2f} s" if seconds >= 0.9995 else f"{round(seconds * 1000, 3):.3g} ms"


def field_name(path: str) -> str:
    return {"*": "all fields"}.get(path, path.replace("__dj__stats__", "stats", 1))


def _shown(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def caption_of(op: Json) -> str:
    """Return as many of an op's parameters as fit on one line."""
    shown: list[str] = []
    for name, value in op["params"].items():
        if len(", ".join([*shown, item := f"{name}={_shown(value)}"])) <= _CAPTION_LENGTH:
            shown.append(item)
    if not (more := len(op["params"]) - len(shown)):
        return ", ".join(shown)
    return ", ".join([*shown, f"{more} more"]) if shown else counted(more, "parameter")


def notes_on(plan: Json, index: int | None) -> dict[str, str]:
    """Return what each pass said about a node, or about the whole plan."""
    notes: dict[str, str] = {}
    for note in plan.get("notes", ()):
        if note["index"] == index:
            notes[note["by"]] = "\n".join(filter(None, (notes.get(note["by"]), note["text"])))
    return notes


def _figures(counts: Json, names: tuple[str, ...]) -> dict[str, str]:
    return {name.replace("_", " "): f"{counts[name]:,}" for name in names if name in counts}


def node_figures(counts: Json) -> dict[str, str]:
    names = ("rows_in", "entered", "rows_out", "dropped", "added", "failed", "changed")
    return _figures(counts, names)


def op_details(op: Json, plan: Json, counts: Json) -> Details:
    about = {
        "does": op["summary"],
        "pack": f"{op['pack']} {op['version']}".strip() or "none: defined in Python",
        "reads": ", ".join(map(field_name, op["reads"])),
        "writes": ", ".join(map(field_name, op["writes"])),
        "inter-vars": ", ".join(var["label"] for var in op["inter_vars"]),
        "tags": ", ".join(op["tags"]),
    }
    params = {name: _shown(value) for name, value in op["params"].items()}
    if defaults := op.get("default_params"):
        params["at their defaults"] = ", ".join(defaults)
    return {
        "Op": {name: text for name, text in about.items() if text},
        "Parameters": params,
        "Passes": notes_on(plan, op["index"]),
        "Run": node_figures(counts),
    }


def plan_details(plan: Json, report: Json) -> Details:
    about = {"ops": str(len(list(ops_in(plan["body"])))), **notes_on(plan, None)}
    return {
        "Plan": about,
        "Run": _figures(report, ("rows_in", "rows_out", "rows_failed", "rows_resumed")),
        "Inter-vars": {
            name: f"{var['computed']:,} computed, {var['reused']:,} reused"
            for name, var in report.get("inter_vars", {}).items()
        },
        "Packs": dict(report.get("packs", {})),
    }
