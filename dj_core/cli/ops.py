"""Implements `dj ops`, which lists ops from entry points and manifests without importing them."""

import json
import sys
import textwrap
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from typing import Any

from dj_core.cli.table import format_table
from dj_core.contracts.terminal import printable
from dj_core.packs.discovery import Pack, discover
from dj_core.packs.manifest import Described
from dj_core.packs.names import INTER_VARS, OPS

_TEXT_WIDTH = 92


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", metavar="NAME", help="an op or an inter-var to describe")
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print JSON")
    form.add_argument("--markdown", metavar="PACK", help="print a pack's op reference")


def main(arguments: Namespace, overrides: list[str]) -> int:
    if arguments.markdown:
        from dj_core.sdk.reference import reference_of

        print(printable(reference_of(arguments.markdown)), end="")
        return 0
    ops = [_listed(pack, name) for pack in discover() for name in pack.groups.get(OPS, {})]
    ops.sort(key=lambda op: (op["name"], op["pack"]))
    if arguments.name:
        ops = _named(ops, arguments.name)
    if arguments.json:
        print(json.dumps(ops, indent=2))
    elif arguments.name:
        print(printable("\n\n".join(map(_page, ops))))
    else:
        rows = [[op["name"], op["kind"], op["pack"], ", ".join(op["inter_vars"])] for op in ops]
        print(format_table(["op", "kind", "pack", "inter-vars"], rows, left=4))
    for pack in sorted({op["pack"] for op in ops if op["kind"] == Described().kind}):
        note = f"{pack} has ops that no manifest describes; `dj pack sync` in the pack writes one."
        print(f"dj: {printable(note)}", file=sys.stderr)
    return 0


def _named(ops: list[dict[str, Any]], name: str) -> list[dict[str, Any]]:
    """Return the ops of this name, or else the inter-vars, or else the op that a hook provides."""
    inter_vars = (
        _listed(pack, it, INTER_VARS)
        for pack in discover()
        for it in pack.groups.get(INTER_VARS, {})
    )
    prefix, _, bare = name.rpartition("/")
    for members in (ops, inter_vars):
        offered = (it for it in members if prefix in ("", it["pack"]))
        if found := [it for it in offered if bare in (it["name"], *it["old_names"])]:
            for op in (op for op in found if op["name"] != bare):
                note = f"the op '{bare}' of {op['pack']} is now called '{op['name']}'."
                print(f"dj: {printable(note)}", file=sys.stderr)
            return found
    from dj_core.packs.registry import Registry

    registry = Registry()
    entry = registry.op(name)
    from dj_core.sdk.sync import describe

    described = describe(entry.cls)
    return [_as_json(registry.packs[entry.pack], entry.name, described, described.shares)]


def _listed(pack: Pack, name: str, group: str = OPS) -> dict[str, Any]:
    described = pack.described(name, group)
    return _as_json(pack, name, described, pack.shares(name) if group == OPS else described.shares)


def _as_json(pack: Pack, name: str, described: Described, shares: list[str]) -> dict[str, Any]:
    return {
        "name": name,
        "old_names": pack.old_names_of(name),
        "pack": pack.name,
        "version": pack.version,
        "kind": described.kind,
        "inter_vars": shares,
        "summary": described.summary,
        "doc": described.doc,
        "params": described.params,
    }


def _page(op: dict[str, Any]) -> str:
    shares = f", shares {', '.join(op['inter_vars'])}" if op["inter_vars"] else ""
    head = f"{op['name']} ({op['kind']} from {op['pack']} {op['version']}{shares})"
    params = "\n".join(_parameter_lines(Described(params=op["params"])))
    return "\n\n".join(filter(None, [head, op["doc"], params, _old_names(op)]))


def _old_names(op: dict[str, Any]) -> str:
    renamed = [(old, op["name"]) for old in op["old_names"]]
    renamed += [(old, new) for new, it in op["params"].items() for old in it.get("old_names", ())]
    return "\n".join(f"{old} is an old name of {new}." for old, new in renamed)


def _parameter_lines(op: Described) -> Iterator[str]:
    """Yield a table of the parameters, with each one's description under its row."""
    if not op.params:
        return
    rows = [[name, default, type_] for name, type_, default in op.parameters()]
    header, *lines = format_table(["parameter", "default", "type"], rows, left=3).split("\n")
    yield header
    for name, line in zip(op.params, lines, strict=True):
        yield line
        yield from (f"    {part}" for part in textwrap.wrap(op.description_of(name), _TEXT_WIDTH))
