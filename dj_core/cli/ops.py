"""`dj ops`. It reads entry points and manifests, and imports no pack."""

import json
from argparse import ArgumentParser, Namespace
from typing import Any

from dj_core.cli.table import format_table
from dj_core.contracts.errors import UsageError, did_you_mean
from dj_core.contracts.terminal import printable
from dj_core.packs.discovery import OPS, Pack, discover


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", metavar="NAME", help="an op to describe")
    parser.add_argument("--json", action="store_true", help="print JSON")


def main(arguments: Namespace, overrides: list[str]) -> int:
    ops = [_describe(pack, name) for pack in discover() for name in pack.groups.get(OPS, {})]
    ops.sort(key=lambda op: (op["name"], op["pack"]))
    if arguments.name:
        names = [op["name"] for op in ops]
        ops = [op for op in ops if arguments.name in (op["name"], f"{op['pack']}/{op['name']}")]
        if not ops:
            raise UsageError(f"unknown op '{arguments.name}'.{did_you_mean(arguments.name, names)}")
    if arguments.json:
        print(json.dumps(ops, indent=2))
    elif arguments.name:
        print(printable("\n\n".join(map(_page, ops))))
    else:
        rows = [[op["name"], op["kind"], op["pack"], ", ".join(op["inter_vars"])] for op in ops]
        print(format_table(["op", "kind", "pack", "inter-vars"], rows, left=4))
    return 0


def _describe(pack: Pack, name: str) -> dict[str, Any]:
    described = pack.manifest.get("ops", {}).get(name, {})
    return {
        "name": name,
        "pack": pack.name,
        "version": pack.version,
        "kind": described.get("kind", "unknown"),
        "inter_vars": pack.shares(name),
        "summary": described.get("summary", ""),
        "doc": described.get("doc", ""),
        "params": described.get("params", {}),
    }


def _page(op: dict[str, Any]) -> str:
    shares = f", shares {', '.join(op['inter_vars'])}" if op["inter_vars"] else ""
    params = [
        f"  {name}: {json.dumps(schema['default']) if 'default' in schema else '(required)'}"
        for name, schema in op["params"].items()
    ]
    head = f"{op['name']} ({op['kind']} from {op['pack']} {op['version']}{shares})"
    return "\n\n".join(filter(None, [head, op["doc"], "\n".join(params)]))
