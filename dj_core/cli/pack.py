"""`dj pack`. Each action imports what it needs when it runs."""

import json
import os
import shlex
from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import Any

from dj_core.cli.table import format_table
from dj_core.contracts.errors import UsageError
from dj_core.contracts.terminal import printable
from dj_core.packs.lock import LOCK_SUFFIX, lock_path

_KINDS = ("filter", "mapper", "deduplicator", "inter-var")


def add_arguments(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(metavar="ACTION", required=True)

    def action(name: str, run: Callable[[Namespace], int], *options: Any) -> ArgumentParser:
        summary = run.__doc__ or ""
        help = summary[:1].lower() + summary[1:].rstrip(".")
        sub = actions.add_parser(name, help=help, description=summary, allow_abbrev=False)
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
    add.add_argument("kind", choices=_KINDS)
    add.add_argument("name", metavar="NAME", help="its name in recipes, such as url_filter")
    add.add_argument("--path", type=Path, default=Path(), help="the pack's folder")

    action("sync", _sync).add_argument("path", nargs="?", type=Path, default=Path(), metavar="PATH")

    check = action("check", _check, _json_option)
    check.add_argument("pack", nargs="?", metavar="PATH", help="a folder, wheel or installed pack")
    check.add_argument("--op", action="append", default=[], help="check only this op or inter-var")
    check.add_argument("--download", action="store_true", help="let ops fetch their models")

    listing = action("list", _list, _json_option)
    listing.add_argument("--load", action="store_true", help="also import each pack, to test it")

    search = action("search", _search, _index_option, _json_option)
    search.add_argument("words", nargs="*", metavar="WORD", help="all of them must match")
    search.add_argument("--kind", choices=(*_KINDS, "selector", "grouper"))
    search.add_argument("--inter-var", metavar="NAME", help="only what shares or defines it")

    install = action("install", _install, _index_option, _yes_option)
    install.add_argument("names", nargs="*", metavar="NAME", help="such as dj-acme or 'dj-acme<2'")
    install.add_argument("--locked", nargs="?", const="", metavar="RECIPE", help="restore its lock")

    action("remove", _remove, _yes_option).add_argument("names", nargs="+", metavar="NAME")
    action("lock", _lock, _index_option).add_argument("recipe", nargs="?", metavar="RECIPE")


def _shares_option(parser: ArgumentParser) -> None:
    help = "installed inter-vars to share, with commas, or 'none' (default: words)"
    parser.add_argument("--shares", "--inter-vars", metavar="NAMES", help=help)


def _json_option(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def _index_option(parser: ArgumentParser) -> None:
    help = "an index's URL or folder; may be repeated (default: DJ_INDEX, or the config file)"
    parser.add_argument("--index", action="append", default=[], metavar="URL", help=help)


def _yes_option(parser: ArgumentParser) -> None:
    parser.add_argument("--yes", "-y", action="store_true", help="do not ask first")


def main(arguments: Namespace, overrides: list[str]) -> int:
    status: int = arguments.run(arguments)
    return status


def _say(text: str) -> None:
    print(printable(text), flush=True)


def _new(arguments: Namespace) -> int:
    """Make a pack that works as it stands."""
    from dj_core.cli.questions import ask_about_member
    from dj_core.sdk.scaffold import new_pack, pack_name_for

    folder = Path(arguments.name)
    pack_name_for(folder)
    given = arguments.kind, arguments.op, arguments.shares
    kind, op, shares = given if arguments.no_input else ask_about_member(*given, _KINDS)
    module = new_pack(folder, kind or "filter", op, shares)
    _say(f"Made {folder}. Edit {module}, then:\n\n  cd {shlex.quote(str(folder))}")
    _say("  dj pack sync\n  dj pack check\n  dj run recipe.yaml")
    return 0


def _add(arguments: Namespace) -> int:
    """Add a filter, mapper, deduplicator or inter-var to a pack."""
    from dj_core.sdk.scaffold import add_member

    for file in add_member(arguments.path, arguments.kind, arguments.name, arguments.shares):
        _say(f"Wrote {os.path.relpath(file)}")
    return 0


def _sync(arguments: Namespace) -> int:
    """Write a pack's entry points and manifest from its classes."""
    from dj_core.sdk.project import Project
    from dj_core.sdk.sync import sync

    path = arguments.path
    changed = sync(Project.around(path).folder if path == Path() else path)
    _say("\n".join(f"Wrote {os.path.relpath(file)}" for file in changed) or "Up to date.")
    if any(file.name == "pyproject.toml" for file in changed):
        _say("The entry points changed: if the pack is installed, install it again.")
    return 0


def _check(arguments: Namespace) -> int:
    """Run the conformance kit on a pack."""
    from dj_core.sdk.kit.checks import Kit
    from dj_core.sdk.kit.verdicts import summary_of
    from dj_core.sdk.project import Project

    verdicts = []
    reference = arguments.pack or Project.around(Path()).folder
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

    states = pack_states(arguments.load)
    if arguments.json:
        print(json.dumps(list(map(asdict, states)), indent=2))
        return 0
    rows = [[s.name, s.version, s.state, *map(str, (s.ops, s.inter_vars, s.hooks))] for s in states]
    print(format_table(["pack", "version", "state", "ops", "inter-vars", "hooks"], rows, left=3))
    for state in states:
        for problem in state.problems:
            _say(f"\n{state.name}: {problem}")
    return 0


def _search(arguments: Namespace) -> int:
    """Find ops and inter-vars in the installed packs and in indexes."""
    from dj_core.sdk.market.search import search

    hits = search(arguments.words, arguments.kind, arguments.inter_var, arguments.index)
    if arguments.json:
        print(json.dumps(list(map(asdict, hits)), indent=2))
    elif hits:
        rows = [
            [h.name, h.kind, f"{h.pack} {h.version}", h.index or "installed", h.summary]
            for h in hits
        ]
        print(format_table(["name", "kind", "pack", "from", "summary"], rows, left=5))
        for command in dict.fromkeys(hit.install for hit in hits if hit.install):
            _say(f"To install: {command}")
    else:
        _say("Nothing matches.")
    return 0


def _install(arguments: Namespace) -> int:
    """Install packs from an index, or those that a recipe's lock pins."""
    from dj_core.cli.questions import confirm
    from dj_core.sdk.market.choose import locked_wheels, wheels_for
    from dj_core.sdk.market.install import installation

    if arguments.locked is not None:
        if len(recipes := list(filter(None, [arguments.locked, *arguments.names]))) > 1:
            raise UsageError("--locked takes one recipe, and no pack")
        lock = lock_path(Path(recipes[0])) if recipes else _only("lock", f"*{LOCK_SUFFIX}")
        wheels = locked_wheels(lock, arguments.index)
    elif arguments.names:
        wheels = wheels_for(arguments.names, arguments.index)
    else:
        raise UsageError("name a pack, or a recipe as --locked RECIPE")
    if not wheels:
        _say("Already installed.")
        return 0
    with installation(wheels) as plan:
        _say(plan.description)
        confirm("Install?", arguments.yes)
        plan.run()
    _say(f"Installed {', '.join(f'{wheel.name} {wheel.version}' for wheel in wheels)}.")
    return 0


def _remove(arguments: Namespace) -> int:
    """Uninstall packs."""
    from dj_core.cli.questions import confirm
    from dj_core.sdk.market.install import removal

    plan = removal(arguments.names)
    _say(plan.description)
    confirm("Remove?", arguments.yes)
    plan.run()
    _say(f"Removed {', '.join(arguments.names)}.")
    return 0


def _lock(arguments: Namespace) -> int:
    """Pin the packs that a recipe uses, in a file beside it."""
    from dj_core.sdk.market.pins import lock_recipe

    recipe = Path(arguments.recipe) if arguments.recipe else _only("recipe", "*.yaml")
    lock = lock_recipe(recipe, arguments.index)
    rows = [[name, pin.version, pin.url or ""] for name, pin in lock.packs.items()]
    print(format_table(["pack", "version", "from"], rows, left=3))
    _say(f"Wrote {lock_path(recipe)}")
    return 0


def _only(what: str, pattern: str) -> Path:
    if len(found := list(Path().glob(pattern))) != 1:
        raise UsageError(f"name the recipe: this folder has {len(found)} {what}s ({pattern})")
    return found[0]
