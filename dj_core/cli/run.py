"""`dj run`."""

import faulthandler
import gc
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from dj_core.cli.recipes import add_recipe_argument, recipe_from
from dj_core.contracts.errors import DjError
from dj_core.contracts.terminal import printable

TAKES_OVERRIDES = True
_STDERR = 2


def add_arguments(parser: ArgumentParser) -> None:
    add_recipe_argument(parser)
    help = "run in one process, where breakpoint() works, and stop at the first error"
    parser.add_argument("--debug", action="store_true", help=help)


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
    with _showing_tracebacks() if arguments.debug or recipe.debugging else nullcontext():
        report = run(recipe, progress=True, debug=arguments.debug)
    print(summarize(report), file=sys.stderr if recipe.settings.export_path == "-" else sys.stdout)
    return report.exit_status


@contextmanager
def _showing_tracebacks() -> Iterator[None]:
    """Prints the traceback of what stops the run, even if that is a crash in native code."""
    from dj_core.runtime.tracebacks import traceback_of

    faulthandler.enable(_STDERR)
    try:
        yield
    except DjError as error:
        print(printable(traceback_of(error)), end="", file=sys.stderr)
        raise
