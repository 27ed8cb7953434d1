"""Implements the hooks of the views pack."""

from argparse import Namespace
from collections.abc import Callable
from typing import Any

from dj_core import hookimpl


@hookimpl
def dj_draw_graph(history: list[tuple[str, dict[str, Any]]]) -> str:
    from dj_plugins.views.viewer import history_page

    return history_page(history)


@hookimpl
def dj_draw_report(report: dict[str, Any]) -> str:
    from dj_plugins.views.viewer import saved_page

    return saved_page(report, "the report")


@hookimpl
def dj_command(name: str) -> Callable[[Namespace, dict[str, Any]], int] | None:
    from dj_plugins.views import command_bodies

    return {"view": command_bodies.view, "analyze": command_bodies.analyze}.get(name)
