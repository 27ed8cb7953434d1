"""Dispatches to a command. Only that command's module is imported, so that `dj` starts fast."""

import gc
import logging
import os
import signal
import sys
from argparse import ArgumentParser
from collections.abc import Sequence
from importlib import import_module

from dj_core.contracts.errors import DjError, did_you_mean
from dj_core.contracts.terminal import printable

COMMANDS = {
    "run": "run a recipe",
    "explain": "check a recipe and show its plan",
    "analyze": "compute every filter's stats, to tune its bounds",
    "view": "draw a recipe, a saved plan, a report or a graph",
    "prefetch": "fetch the models and word lists that a recipe needs",
    "ops": "list the installed ops, or describe one",
    "pack": "write, check, find and install packs",
    "index": "build a static marketplace",
}

_INTERRUPTED = 130


def parser_for(command: str) -> ArgumentParser:
    """A command's module has `add_arguments(parser)` and `main(arguments, overrides)`."""
    description = f"{COMMANDS[command].capitalize()}."
    parser = ArgumentParser(prog=f"dj {command}", description=description, allow_abbrev=False)
    import_module(f"dj_core.cli.{command}").add_arguments(parser)
    return parser


def usage() -> str:
    lines = [f"  {name:<10}{summary}" for name, summary in COMMANDS.items()]
    return "\n".join(["usage: dj COMMAND [--help]", "", "Curate training data.", "", *lines])


def main(argv: Sequence[str] | None = None) -> int:
    command, *rest = (sys.argv[1:] if argv is None else argv) or ["--help"]
    if command in ("-h", "--help"):
        print(usage())
        return 0
    if command == "--version":
        print(f"dj-fusion {import_module('importlib_metadata').version('dj-fusion')}")
        return 0
    if command not in COMMANDS:
        hint = did_you_mean(command, COMMANDS)
        print(f"dj: unknown command '{printable(command)}'.{hint}\n\n{usage()}", file=sys.stderr)
        return 2
    try:
        return _dispatch(command, rest)
    except DjError as error:
        if os.environ.get("DJ_DEBUG"):
            raise
        print(f"dj: {printable(str(error))}", file=sys.stderr)
        return error.exit_status
    except KeyboardInterrupt:
        again = " The same command continues the run." if command == "run" else ""
        print(f"dj: interrupted.{again}", file=sys.stderr)
        return _INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1


def _dispatch(command: str, argv: list[str]) -> int:
    module, parser = import_module(f"dj_core.cli.{command}"), parser_for(command)
    overrides: list[str] = []
    if getattr(module, "TAKES_OVERRIDES", False):
        argv, overrides = _split_overrides(parser, argv)
    status: int = module.main(parser.parse_args(argv), overrides)
    return status


def _split_overrides(parser: ArgumentParser, argv: list[str]) -> tuple[list[str], list[str]]:
    """Set aside each `--KEY VALUE` that is not the command's, lest VALUE pass for the recipe."""
    own: list[str] = []
    overrides: list[str] = []
    wants_value = False
    for word in argv:
        if word.startswith("--"):
            foreign = word.partition("=")[0] not in parser._option_string_actions
            (overrides if foreign else own).append(word)
            wants_value = foreign and "=" not in word
        else:
            (overrides if wants_value else own).append(word)
            wants_value = False
    return own, overrides


class _Plain(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return f"dj: {printable(record.getMessage())}"


def console() -> None:
    """The `dj` script."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Plain())
    log = logging.getLogger("dj")
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Or pydantic reads the entry points of every distribution, and fails on a malformed one.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    status = main()
    # Spares the exit a last collection.
    gc.freeze()
    sys.exit(status)
