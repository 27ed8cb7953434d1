"""The arguments of every command that takes a recipe."""

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING, Any

from dj_core.contracts.errors import UsageError

if TYPE_CHECKING:
    from dj_core.recipe.recipe import Recipe


def add_recipe_argument(parser: ArgumentParser) -> None:
    parser.add_argument("recipe", nargs="?", metavar="RECIPE", help="a recipe or a saved plan")
    parser.add_argument("--config", metavar="RECIPE", help="the same, as Data-Juicer takes it")
    parser.epilog = "Override the recipe with --KEY VALUE and --OP.PARAM VALUE."


def parse_overrides(words: list[str]) -> dict[str, Any]:
    """`--KEY VALUE` or `--KEY=VALUE`; a switch alone is true."""
    from dj_core.recipe.validation import Typed

    overrides: dict[str, Any] = {}
    key = ""
    for word in words:
        if word.startswith("--"):
            key, equals, value = word[2:].partition("=")
            overrides[key] = Typed(value) if equals else Typed("true", alone=True)
        else:
            overrides[key] = Typed(word)
    return overrides


def recipe_from(arguments: Namespace, overrides: list[str]) -> "Recipe":
    from dj_core.recipe.recipe import load_recipe

    if bool(arguments.recipe) == bool(arguments.config):
        raise UsageError("name one recipe, as in: dj run recipe.yaml")
    return load_recipe(arguments.recipe or arguments.config, parse_overrides(overrides))
