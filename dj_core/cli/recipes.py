"""Adds and parses the arguments of every command that takes a recipe."""

from argparse import ArgumentParser, Namespace
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from dj_core.contracts.errors import UsageError

if TYPE_CHECKING:
    from dj_core.recipe.recipe import Recipe


def add_recipe_argument(parser: ArgumentParser) -> None:
    parser.add_argument("recipe", nargs="?", metavar="RECIPE", help="a recipe or a saved plan")
    parser.add_argument("--config", metavar="RECIPE", help="the same, as Data-Juicer takes it")
    parser.epilog = "Override the recipe with --KEY VALUE and --OP.PARAM VALUE."


def parse_overrides(words: list[str]) -> dict[str, Any]:
    """Parse `--KEY VALUE` and `--KEY=VALUE` pairs. A key without a value means true."""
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


def split_overrides(parser: ArgumentParser, argv: list[str]) -> tuple[list[str], list[str]]:
    """Separate the command's own arguments from the `--KEY VALUE` pairs that it does not know.

    `parse_known_args` cannot do this, because it would take such a VALUE for the recipe.
    """
    own: list[str] = []
    overrides: list[str] = []
    wants_value = False
    for word, following in pairwise([*argv, ""]):
        if word.startswith("--"):
            unknown = word.partition("=")[0] not in parser._option_string_actions
            unknown |= _is_debug_with_a_value(word, following)
            (overrides if unknown else own).append(word)
            wants_value = unknown and "=" not in word
        else:
            (overrides if wants_value else own).append(word)
            wants_value = False
    return own, overrides


def _is_debug_with_a_value(word: str, following: str) -> bool:
    """`--debug` is a switch of `dj run`, and also a key that Data-Juicer's users override."""
    has_value = following.lower() in ("true", "false", "yes", "no", "on", "off", "1", "0")
    return word.startswith("--debug=") or (word == "--debug" and has_value)


def recipe_path(arguments: Namespace, command: str = "dj run") -> str:
    """Return the one recipe that the command line names."""
    if bool(arguments.recipe) == bool(arguments.config):
        raise UsageError(f"name one recipe, as in: {command} recipe.yaml")
    return str(arguments.recipe or arguments.config)


def recipe_from(arguments: Namespace, overrides: list[str]) -> "Recipe":
    """Load the recipe that the command line names, with its overrides."""
    from dj_core.recipe.recipe import load_recipe

    return load_recipe(recipe_path(arguments), parse_overrides(overrides))
