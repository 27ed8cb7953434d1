"""The entry point of `dj`. It imports only the command that is run, so that `dj` starts fast."""

import gc
import os
import signal
import sys
from argparse import ArgumentParser
from collections.abc import Sequence
from importlib import import_module

from dj_core.contracts.errors import DjError
from dj_core.contracts.terminal import printable
from dj_core.packs.command_list import CORE_COMMANDS, CORE_PACK_ACTIONS, added_commands

_INTERRUPTED = 130


def __getattr__(name: str) -> dict[str, str]:
    # `COMMANDS` is computed on use, because it depends on the installed packs.
    if name == "COMMANDS":
        return summaries()
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def summaries() -> dict[str, str]:
    """Return the summary of every command by its name: first the core's, then the packs'."""
    return CORE_COMMANDS | added_commands()


def parser_for(command: str) -> ArgumentParser:
    """Return a command's complete parser, importing the packs that have a part in it."""
    if command not in CORE_COMMANDS:
        from dj_core.cli.pack_commands import load_with_parser

        return load_with_parser(command)[1]
    parser = _core_parser(command)
    if command == "pack":
        import_module("dj_core.cli.pack").load_added_actions(parser)
    return parser


def usage() -> str:
    commands = summaries()
    width = max(map(len, commands)) + 2
    lines = [printable(f"  {name:<{width}}{summary}") for name, summary in commands.items()]
    return "\n".join(["usage: dj COMMAND [--help]", "", "Curate training data.", "", *lines])


def main(argv: Sequence[str] | None = None) -> int:
    command, *rest = (sys.argv[1:] if argv is None else argv) or ["--help"]
    if command in ("-h", "--help"):
        print(usage())
        return 0
    if command == "--version":
        print(f"dj-fusion {import_module('importlib_metadata').version('dj-fusion')}")
        return 0
    try:
        return _dispatch(command, rest)
    except DjError as error:
        if os.environ.get("DJ_DEBUG"):
            raise
        for message in (str(error), *getattr(error, "__notes__", ())):
            print(f"dj: {printable(message)}", file=sys.stderr)
        return error.exit_status
    except KeyboardInterrupt:
        again = " The same command continues the run." if command == "run" else ""
        print(f"dj: interrupted.{again}", file=sys.stderr)
        return _INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1


def _dispatch(command: str, argv: list[str]) -> int:
    from dj_core.cli.recipes import split_overrides

    if command not in CORE_COMMANDS:
        return _run_added(command, argv)
    if command == "pack" and argv and argv[0] not in CORE_PACK_ACTIONS and argv[0][:1] != "-":
        return _run_added(argv[0], argv[1:], parent="pack")
    module, parser = import_module(f"dj_core.cli.{command}"), _core_parser(command)
    overrides: list[str] = []
    if getattr(module, "TAKES_OVERRIDES", False):
        argv, overrides = split_overrides(parser, argv)
    status: int = module.main(parser.parse_args(argv), overrides)
    return status


def _run_added(name: str, argv: list[str], parent: str = "") -> int:
    from dj_core.cli.pack_commands import load_with_parser, run_command

    return run_command(*load_with_parser(name, parent), argv)


def _core_parser(command: str) -> ArgumentParser:
    # The command's module has `add_arguments(parser)` and `main(arguments, overrides)`.
    description = f"{CORE_COMMANDS[command].capitalize()}."
    parser = ArgumentParser(prog=f"dj {command}", description=description, allow_abbrev=False)
    import_module(f"dj_core.cli.{command}").add_arguments(parser)
    return parser


def console() -> None:
    """Run `dj` as a program: set up its messages and signals, and exit with its status."""
    # The list of commands logs nothing, and importing `logging` would be a fifth of its time.
    if sys.argv[1:] not in ([], ["-h"], ["--help"]):
        import_module("dj_core.cli.messages").log_to_stderr()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Otherwise pydantic reads the entry points of every distribution, and fails on a malformed one.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    status = main()
    # Freezing spares the process a last garbage collection when it exits.
    gc.freeze()
    sys.exit(status)
