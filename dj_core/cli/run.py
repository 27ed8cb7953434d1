"""`dj run`."""

import gc
import sys
from argparse import ArgumentParser, Namespace

from dj_core.cli.recipes import add_recipe_argument, recipe_from

TAKES_OVERRIDES = True


def add_arguments(parser: ArgumentParser) -> None:
    add_recipe_argument(parser)


def main(arguments: Namespace, overrides: list[str]) -> int:
    # Start-up makes many objects and no garbage.
    gc.disable()
    try:
        from dj_core.api.pipeline import run
        from dj_core.cli.summary import summarize

        recipe = recipe_from(arguments, overrides)
        gc.freeze()
    finally:
        gc.enable()
    report = run(recipe, progress=True)
    print(summarize(report), file=sys.stderr if recipe.settings.export_path == "-" else sys.stdout)
    return report.exit_status
