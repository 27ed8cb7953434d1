"""Implements `dj pack`. Each action imports what it needs when it runs."""

import json
import os
import shlex
from argparse import ArgumentParser, Namespace, _SubParsersAction
from collections import Counter
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from dj_core.cli.pack_commands import fill_parser
from dj_core.cli.table import format_table
from dj_core.contracts.errors import UsageError
from dj_core.contracts.terminal import printable
from dj_core.packs.command_list import added_commands, as_help
from dj_core.packs.commands import load_command

_KINDS = ("filter", "mapper", "deduplicator", "inter-var", "image", "model", "llm")
_UV_INSTALLS_NOTHING = (
    "`uv run` installs nothing for this pack, so use it with this environment active; "
    "see `managed` in pyproject.toml."
)


def add_arguments(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(metavar="ACTION", required=True)

    def action(name: str, run: Callable[[Namespace], int], *options: Any) -> ArgumentParser:
        summary = run.__doc__ or ""
        sub = actions.add_parser(
            name, help=as_help(summary), description=summary, allow_abbrev=False
        )
        sub.set_defaults(run=run)
        for add_option in options:
            add_option(sub)
        return sub

    new = action("new", _new, _shares_option)
    new.add_argument("name", metavar="NAME", help="the folder to make, and the pack's name")
    new.add_argument("--kind", choices=_KINDS, help="what the pack starts with (default: filter)")
    new.add_argument("--op", metavar="OP", help="its name (default: after the pack)")
    new.add_argument("--no-input", action="store_true", help="take the defaults without asking")

    add = action("add", _add, _shares_option)
    add.add_argument("kind", choices=_KINDS, metavar="KIND", help=", ".join(_KINDS))
    add.add_argument("name", metavar="NAME", help="its name in recipes, such as url_filter")
    add.add_argument("--path", type=Path, help="the pack's folder")

    sync = action("sync", _sync)
    sync.add_argument("path", nargs="?", type=Path, metavar="PATH", help="the pack's folder")

    check = action("check", _check, _json_option)
    check.add_argument("pack", nargs="?", metavar="PATH", help="a folder, wheel or installed pack")
    help = "check only this op, inter-var or format"
    check.add_argument("--op", action="append", default=[], help=help)
    check.add_argument("--download", action="store_true", help="let ops fetch their models")

    listing = action("list", _list, _json_option)
    listing.add_argument("--no-import", action="store_true", help="do not try to import the packs")

    # These are only listed here. `dj_core.cli.main` imports and runs the one that is asked for.
    for name, summary in added_commands("pack").items():
        actions.add_parser(name, help=printable(summary).replace("%", "%%"), allow_abbrev=False)


def load_added_actions(parser: ArgumentParser) -> None:
    """Import the actions that packs add, and add their arguments. Skip the broken ones."""
    (actions,) = (action for action in parser._actions if isinstance(action, _SubParsersAction))
    for name in added_commands("pack"):
        with suppress(UsageError):
            fill_parser(actions.choices[name], load_command(name, "pack"))


def _shares_option(parser: ArgumentParser) -> None:
    help = "installed inter-vars to share, with commas, or 'none' (default: words)"
    parser.add_argument("--shares", "--inter-vars", metavar="NAMES", help=help)


def _json_option(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def main(arguments: Namespace, overrides: list[str]) -> int:
    status: int = arguments.run(arguments)
    return status


def _say(text: str) -> None:
    print(printable(text), flush=True)


def _say_written(files: list[Path]) -> None:
    _say("\n".join(f"Wrote {os.path.relpath(file)}" for file in files) or "Up to date.")
    if any(file.name == "pyproject.toml" for file in files):
        _say("The entry points changed: if the pack is installed, install it again.")


def _current_pack() -> Path:
    from dj_core.sdk.project import Project

    return Project.around(Path()).folder


def _new(arguments: Namespace) -> int:
    """Make a new, working pack."""
    from dj_core.cli.questions import ask_kind, ask_shares
    from dj_core.sdk.installer import editable_install_hint
    from dj_core.sdk.project import Project
    from dj_core.sdk.scaffold.environment import is_made_by_uv
    from dj_core.sdk.scaffold.pack import check_new_folder, new_pack

    folder, kind, shares = Path(arguments.name), arguments.kind, arguments.shares
    check_new_folder(folder)
    if not arguments.no_input:
        kind = kind or ask_kind(_KINDS)
        shares = shares or ask_shares(kind)
    module = new_pack(folder, kind or _KINDS[0], arguments.op, shares)
    commands = [f"cd {shlex.quote(str(folder))}", editable_install_hint(), "dj run recipe.yaml"]
    _say("\n  ".join([f"Made {folder}. To try it:", *commands]))
    _say(f"Edit {module}, then run `dj pack sync` and `dj pack check`.")
    if not is_made_by_uv(Project.at(folder)):
        _say(_UV_INSTALLS_NOTHING)
    return 0


def _add(arguments: Namespace) -> int:
    """Add an op or an inter-var to a pack, with a test."""
    from dj_core.sdk.project import Project
    from dj_core.sdk.scaffold.environment import is_made_by_uv
    from dj_core.sdk.scaffold.pack import add_member

    folder = arguments.path or _current_pack()
    was_made_by_uv = is_made_by_uv(Project.at(folder))
    _say_written(add_member(folder, arguments.kind, arguments.name, arguments.shares))
    if was_made_by_uv and not is_made_by_uv(Project.at(folder)):
        _say(_UV_INSTALLS_NOTHING)
    return 0


def _sync(arguments: Namespace) -> int:
    """Write a pack's entry points and manifest from its classes."""
    from dj_core.sdk.sync import sync

    _say_written(sync(arguments.path or _current_pack()))
    return 0


def _check(arguments: Namespace) -> int:
    """Run the conformance kit on a pack."""
    from dj_core.sdk.kit.checks import Kit
    from dj_core.sdk.kit.verdicts import summary_of

    verdicts = []
    reference = arguments.pack or _current_pack()
    with closing(Kit(reference, arguments.download)) as kit:
        for found in kit.verdicts(arguments.op):
            verdicts += found
            if not arguments.json:
                _say(summary_of(found))
    counts = Counter(verdict.status for verdict in verdicts)
    if arguments.json:
        print(json.dumps(list(map(asdict, verdicts)), indent=2))
    else:
        _say(f"\n{counts['passed']} passed, {counts['failed']} failed, {counts['skipped']} skipped")
    return 1 if counts["failed"] else 0


def _list(arguments: Namespace) -> int:
    """List the installed packs and their state."""
    from dj_core.packs.states import pack_states

    states = pack_states(imports=not arguments.no_import)
    if arguments.json:
        print(json.dumps(list(map(asdict, states)), indent=2))
        return 0
    rows = [[s.name, s.version, s.state, *map(str, (s.ops, s.inter_vars, s.hooks))] for s in states]
    print(format_table(["pack", "version", "state", "ops", "inter-vars", "hooks"], rows, left=3))
    for state in states:
        for problem in state.problems:
            _say(f"\n{state.name}: {problem}")
    return 0
