"""Adds `dj index`, and the actions of `dj pack` that work with indexes.

Each command imports what it needs when it runs, so that the others stay quick.
"""

import json
from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from dj_core import Command, DjError, Lock, UsageError, format_table, printable

if TYPE_CHECKING:
    from dj_plugins.market.install import Change

_KINDS = ("filter", "mapper", "deduplicator", "inter-var", "selector", "grouper", "hook", "command")


class Index(Command):
    """Build a static marketplace."""

    name = "index"

    def add_arguments(self, parser: ArgumentParser) -> None:
        actions = parser.add_subparsers(metavar="ACTION", required=True)
        help = "write a static site from a folder of wheels, running none of their code"
        build = actions.add_parser("build", help=help, allow_abbrev=False)
        build.add_argument("wheels", type=Path, metavar="WHEEL_DIR", help="every wheel to offer")
        build.add_argument(
            "--out", type=Path, required=True, metavar="SITE", help="the site's folder"
        )
        build.add_argument("--title", default="dj-fusion packs", help="the page's heading")

    def run(self, arguments: Namespace) -> None:
        from dj_plugins.market.site import build_site

        catalogue = build_site(arguments.wheels, arguments.out, arguments.title)
        packs = len({release.name for release in catalogue.packs})
        wheels = len(catalogue.packs) + len(catalogue.libraries)
        _say(f"Wrote {arguments.out}: {packs} pack(s), {wheels} wheel(s).")


class Search(Command):
    """Find ops by name, summary or parameter, in the installed packs and in indexes."""

    name = "pack search"

    def add_arguments(self, parser: ArgumentParser) -> None:
        _add_index_option(parser)
        parser.add_argument("--json", action="store_true", help="print JSON")
        parser.add_argument("words", nargs="*", metavar="WORD", help="all of them must match")
        parser.add_argument("--kind", choices=_KINDS, help="only this kind")
        parser.add_argument("--inter-var", metavar="NAME", help="only what shares or defines it")
        help = "also list what has the words only in its documentation, or inside other words"
        parser.add_argument("--all", action="store_true", help=help)

    def run(self, arguments: Namespace) -> None:
        from dj_plugins.market.search import search

        hits, others = search(arguments.words, arguments.kind, arguments.inter_var, arguments.index)
        if arguments.all or not hits:
            hits, others = hits + others, []
        if arguments.json:
            print(json.dumps(list(map(asdict, hits)), indent=2))
        elif hits:
            rows = [
                [h.name, h.kind, f"{h.pack} {h.version}", h.index or "installed", h.summary]
                for h in hits
            ]
            print(format_table(["name", "kind", "pack", "from", "summary"], rows, left=5))
            if others:
                _say(f"{len(others)} more only mention it; --all lists them too.")
            for command in dict.fromkeys(hit.install for hit in hits if hit.install):
                _say(f"To install: {command}")
        else:
            _say("Nothing matches.")


class Install(Command):
    """Install packs from an index, or those that a recipe's lock pins."""

    name = "pack install"

    def add_arguments(self, parser: ArgumentParser) -> None:
        _add_index_option(parser)
        _add_yes_option(parser)
        parser.add_argument(
            "names", nargs="*", metavar="NAME", help="such as dj-acme or 'dj-acme<2'"
        )
        parser.add_argument(
            "--locked", nargs="?", const="", metavar="RECIPE", help="restore its lock"
        )

    def run(self, arguments: Namespace) -> None:
        from dj_plugins.market.choose import choices_for, locked_choices
        from dj_plugins.market.install import installation

        if arguments.locked is not None:
            if len(recipes := list(filter(None, [arguments.locked, *arguments.names]))) > 1:
                raise UsageError("--locked takes one recipe, and no pack")
            lock = Lock.path_for(Path(recipes[0])) if recipes else _only("lock", "*.lock.json")
            choices = locked_choices(lock, arguments.index)
        elif arguments.names:
            choices = choices_for(arguments.names, arguments.index)
        else:
            raise UsageError("name a pack, or a recipe as --locked RECIPE")
        if not choices:
            _say("Already installed.")
            return
        _confirm_and_run(installation(choices), "Install?", arguments.yes)
        _say(f"Installed {', '.join(f'{choice.name} {choice.version}' for choice in choices)}.")


class Remove(Command):
    """Uninstall packs."""

    name = "pack remove"

    def add_arguments(self, parser: ArgumentParser) -> None:
        _add_yes_option(parser)
        parser.add_argument("names", nargs="+", metavar="NAME", help="an installed pack")

    def run(self, arguments: Namespace) -> None:
        from dj_plugins.market.install import removal

        _confirm_and_run(removal(arguments.names), "Remove?", arguments.yes)
        _say(f"Removed {', '.join(arguments.names)}.")


class WriteLock(Command):
    """Pin the packs that a recipe uses, in a file beside it."""

    name = "pack lock"

    def add_arguments(self, parser: ArgumentParser) -> None:
        _add_index_option(parser)
        parser.add_argument(
            "recipe", nargs="?", metavar="RECIPE", help="by default, the folder's only one"
        )

    def run(self, arguments: Namespace) -> None:
        from dj_plugins.market.pins import lock_recipe

        recipe = Path(arguments.recipe) if arguments.recipe else _only("recipe", "*.yaml")
        lock = lock_recipe(recipe, arguments.index)
        rows = [[name, pin.version, pin.url or ""] for name, pin in lock.packs.items()]
        print(format_table(["pack", "version", "from"], rows, left=3))
        _say(f"Wrote {Lock.path_for(recipe)}")


def _add_index_option(parser: ArgumentParser) -> None:
    help = "an index's URL or folder; may be repeated (default: DJ_INDEX, or the config file)"
    parser.add_argument("--index", action="append", default=[], metavar="URL", help=help)


def _add_yes_option(parser: ArgumentParser) -> None:
    parser.add_argument("--yes", "-y", action="store_true", help="do not ask first")


def _say(text: str) -> None:
    print(printable(text), flush=True)


def _confirm_and_run(change: "Change", question: str, confirmed: bool) -> None:
    _say(change.description)
    try:
        answer = "yes" if confirmed else input(f"{question} [y/N] ")
    except EOFError:
        print()
        raise UsageError("nothing was changed, as no answer came; --yes gives it") from None
    if answer.strip().lower() not in ("y", "yes"):
        raise DjError("nothing was changed")
    change.run()


def _only(what: str, pattern: str) -> Path:
    if len(found := list(Path().glob(pattern))) != 1:
        raise UsageError(f"name the recipe: this folder has {len(found)} {what}s ({pattern})")
    return found[0]
