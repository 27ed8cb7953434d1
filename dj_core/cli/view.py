"""`dj view`. The body is a pack's, behind the hook `dj_command`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from dj_core.cli.recipes import parse_overrides
from dj_core.contracts.errors import UsageError

TAKES_OVERRIDES = True


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "file",
        metavar="FILE",
        type=Path,
        help="a recipe, a saved plan, a report or its folder, or a graph such as a PIR model",
    )
    parser.add_argument(
        "--html",
        metavar="PAGE",
        type=Path,
        help="write the page here and open no browser (default: FILE's name with .html)",
    )


def main(arguments: Namespace, overrides: list[str]) -> int:
    return delegate("view", arguments, overrides)


def delegate(command: str, arguments: Namespace, overrides: list[str]) -> int:
    """Run the body that a pack gives the command."""
    from dj_core.packs.registry import Registry

    registry = Registry()
    if (body := registry.ask("dj_command", name=command)) is None:
        broken = registry.broken_plugins("dj_command")
        raise UsageError(f"no installed pack has `dj {command}`; reinstall dj-fusion.{broken}")
    status: int = body(arguments, parse_overrides(overrides))
    return status
