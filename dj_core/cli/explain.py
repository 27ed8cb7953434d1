"""Implements `dj explain`, which shows a recipe's plan without running it."""

import json
from argparse import ArgumentParser, Namespace
from contextlib import closing
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING

from dj_core.cli.recipes import add_recipe_argument, recipe_from
from dj_core.contracts.errors import UsageError

if TYPE_CHECKING:
    from dj_core.plan.nodes import Plan
    from dj_core.plan.passes.context import Profile
    from dj_core.recipe.recipe import Recipe

TAKES_OVERRIDES = True


def add_arguments(parser: ArgumentParser) -> None:
    add_recipe_argument(parser)
    parser.add_argument("--passes", action="store_true", help="show the plan after each pass")
    parser.add_argument("--probe", action="store_true", help="time the ops on a sample first")
    parser.add_argument(
        "--json", action="store_true", help="print the saved form, which can be run"
    )
    parser.add_argument("--html", metavar="FILE", type=Path, help="write the graph viewer's page")


def main(arguments: Namespace, overrides: list[str]) -> int:
    from dj_core.plan.printer import format_plan
    from dj_core.runtime.probe import worth_probing

    recipe = recipe_from(arguments, overrides)
    history = recipe.history(_probe(recipe) if arguments.probe else None)
    if arguments.html:
        _write_page(recipe, history, arguments.html)
    if arguments.json:
        print(json.dumps(recipe.to_json(history[-1][1]), indent=2))
        return 0
    print(f"== As written\n{format_plan(history[0][1])}")
    if arguments.passes:
        for (_, before), (name, after) in pairwise(history):
            own_notes = replace(after, notes=after.notes[len(before.notes) :])
            print(f"\n== After {name}\n{format_plan(own_notes)}")
    else:
        print(f"\n== Optimised, at level {recipe.settings.level}\n{format_plan(history[-1][1])}")
    # After a pack's pass, a run's probe only sizes the work.
    reorders_by_probe = recipe.may_probe and not recipe.extra_passes
    if not arguments.probe and reorders_by_probe and worth_probing(recipe.plan.body):
        print("\nA run first times the filters and may reorder them; --probe shows how.")
    return 0


def _probe(recipe: "Recipe") -> "Profile":
    from dj_core.execution.sample import head
    from dj_core.io.inputs import Inputs
    from dj_core.runtime.probe import SAMPLE_ROWS, probe

    with closing(Inputs(recipe.settings, recipe.registry)) as inputs:
        recipe.preflight()
        return probe(recipe.plan.body, head(inputs, SAMPLE_ROWS))


def _write_page(recipe: "Recipe", history: "list[tuple[str, Plan]]", path: Path) -> None:
    from dj_core.sdk.outputs import OutputGuard

    saved = [(name, recipe.to_json(plan)) for name, plan in history]
    if (page := recipe.registry.ask("dj_draw_graph", history=saved)) is None:
        raise UsageError(
            f"no installed pack draws plans.{recipe.registry.broken_plugins('dj_draw_graph')}"
        )
    OutputGuard(recipe).write(path, page, ".html", "name another page with --html")
