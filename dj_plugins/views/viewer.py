"""Builds the viewer's page for a recipe, a saved plan, a report or a graph that a pack reads."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from dj_core import (
    Graph,
    OutputGuard,
    Pipeline,
    Recipe,
    Registry,
    Report,
    Settings,
    UsageError,
    load_recipe,
)
from dj_plugins.views.page import build_page
from dj_plugins.views.plan_details import Json
from dj_plugins.views.plan_graph import plan_graph

_FORMAT_VERSION = 1
_TAB_NAMES = {"recipe": "As written", "saved": "As saved"}
_INPUT_SETTINGS = ("dataset_path", "dataset", "suffixes")


def save_page(
    subject: Pipeline | Recipe | Report | Graph | str | os.PathLike[str],
    path: str | os.PathLike[str],
) -> None:
    """Write the viewer's page for a pipeline, a run's report, a graph, or what `dj view` opens."""
    match subject:
        case Pipeline():
            page, guard = _recipe_page(subject.recipe), OutputGuard(subject.recipe)
        case Recipe():
            page, guard = _recipe_page(subject), OutputGuard(subject)
        case Report():
            saved = subject.to_json()
            page, guard = saved_page(saved, "the report"), OutputGuard(_input_settings(saved))
        case Graph():
            page, guard = _page(subject.name, [subject]), OutputGuard()
        case _:
            page, guard = file_page(Path(subject))
    guard.write(Path(path), page, ".html", "choose another path")


def history_page(history: Sequence[tuple[str, Json]], title: str = "") -> str:
    """Return a page with a tab for the plan as written and one for each pass."""
    graphs = [plan_graph(_TAB_NAMES.get(name, f"After {name}"), plan) for name, plan in history]
    return _page(title or history[0][1].get("settings", {}).get("project_name", "Plan"), graphs)


def file_page(path: Path, overrides: Mapping[str, Any] | None = None) -> tuple[str, OutputGuard]:
    """Return the page for a file, and a guard for the file and for the datasets that it names."""
    file = path / "report.json" if path.is_dir() else path
    if not file.exists():
        hint = "name the work folder of a finished run" if path.is_dir() else "check the path"
        raise UsageError(f"{file} does not exist; {hint}")
    saved, registry = _our_json(file), Registry()
    graph = None if saved else registry.ask("dj_read_graph", path=file)
    if overrides and (graph or (saved and saved["format"] != "dj-plan")):
        raise UsageError(f"{file} is no recipe, so it takes no --{next(iter(overrides))}")
    if graph:
        return _page(file.name, [graph]), OutputGuard(file)
    if saved and not overrides:
        return saved_page(saved, str(file)), OutputGuard(file, _input_settings(saved))
    try:
        recipe = load_recipe(file, overrides, registry)
        return _recipe_page(recipe, file.name), OutputGuard(recipe)
    except UsageError as error:
        raise UsageError(f"{error}{registry.broken_plugins('dj_read_graph')}") from None


def _input_settings(saved: Json) -> Settings:
    """Return the settings that name the input of a saved plan or a report."""
    settings = saved.get("plan", saved).get("settings", {})
    try:
        return Settings(**{key: settings[key] for key in _INPUT_SETTINGS if key in settings})
    except ValueError:
        return Settings()


def _our_json(file: Path) -> Json | None:
    """Return the content of a saved plan or a report, or `None` for any other file."""
    try:
        with file.open("rb") as stream:
            start = stream.read(4096)
            if not start.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{"):
                return None
            ours = b'"dj-plan"' in start or b'"dj-report"' in start
            data = json.loads(start + stream.read()) if ours or file.suffix == ".json" else {}
    except OSError as error:
        raise UsageError(f"cannot read {file}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        if ours:
            raise UsageError(f"{file} is damaged ({error}); write it again") from None
        return None
    return data if data.get("format") in ("dj-plan", "dj-report") else None


def _recipe_page(recipe: Recipe, title: str = "") -> str:
    return history_page([(name, recipe.to_json(plan)) for name, plan in recipe.history()], title)


def saved_page(saved: Json, name: str) -> str:
    """Return the page for a saved plan or a report. Errors call it by `name`."""
    report = saved if saved["format"] == "dj-report" else None
    try:
        plan = saved["plan"] if report else saved
        if versions := {saved["format_version"], plan["format_version"]} - {_FORMAT_VERSION}:
            raise UsageError(
                f"{name} has format version {versions.pop()}, and this release reads "
                f"{_FORMAT_VERSION}; upgrade dj-fusion"
            )
        graphs = [
            plan_graph("As written", {**plan, "body": _as_written(plan["body"]), "notes": []}),
            plan_graph("As run" if report else "As saved", plan, report),
        ]
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        raise UsageError(f"{name} is damaged ({error!r}); write it again") from None
    return _page(plan.get("settings", {}).get("project_name", Path(name).name), graphs)


def _as_written(nodes: list[Json]) -> list[Json]:
    """Return the nodes in recipe order, without the groups that the fuse pass made."""
    opened: list[Json] = []
    for node in nodes:
        blocks = {key: _as_written(node[key]) for key in ("body", "then", "else") if key in node}
        if node["node"] != "fused":
            opened.append({**node, **blocks})
        elif node["explicit"]:
            opened.append({**node, **blocks, "index": blocks["body"][0]["index"]})
        else:
            opened += blocks["body"]
    return sorted(opened, key=lambda node: node["index"])


def _page(title: str, graphs: Sequence[Graph]) -> str:
    data = {"title": title, "graphs": [asdict(graph) for graph in graphs]}
    scripts = ("graph-layout", "graph-drawing", "camera", "viewer")
    return build_page("viewer", title, data, scripts, with_layout=True)
