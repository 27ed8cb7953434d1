"""`dj analyze`. The body is a pack's, behind the hook `dj_command`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from dj_core.cli.recipes import add_recipe_argument
from dj_core.cli.view import delegate
from dj_core.contracts.errors import UsageError

TAKES_OVERRIDES = True


def add_arguments(parser: ArgumentParser) -> None:
    add_recipe_argument(parser)
    parser.add_argument(
        "--out",
        metavar="FOLDER",
        type=Path,
        help="where the page and the stats go (default: out/res.analysis for out/res.jsonl)",
    )
    parser.add_argument("--sample", metavar="N", type=int, help="analyse N rows, drawn at random")
    parser.add_argument(
        "--page-rows",
        metavar="N",
        type=int,
        default=200_000,
        help="the most rows whose stats the page holds; past it, counts are estimates "
        "(default: %(default)s)",
    )


def main(arguments: Namespace, overrides: list[str]) -> int:
    if bool(arguments.recipe) == bool(arguments.config):
        raise UsageError("name one recipe, as in: dj analyze recipe.yaml")
    arguments.recipe = arguments.recipe or arguments.config
    return delegate("analyze", arguments, overrides)
