"""Write a pack's entry points and manifest from its classes."""

import json
import pkgutil
import sys
from collections.abc import Iterator
from importlib import import_module
from inspect import cleandoc
from pathlib import Path
from typing import Any

import tomlkit

from dj_core.contracts.filter import Filter
from dj_core.contracts.inter_var import InterVar
from dj_core.contracts.op import CONTRACT_VERSION, Op
from dj_core.packs.discovery import INTER_VARS, MANIFEST, OPS, SHARES
from dj_core.packs.registry import shared_names

MANIFEST_FORMAT_VERSION = 1


def classes_in(package: str) -> Iterator[Any]:
    """The ops and inter-vars that a package defines. `abstract = True` hides a base class."""
    root = import_module(package)
    names = [found.name for found in pkgutil.walk_packages(root.__path__, f"{package}.")]
    for module in map(import_module, [package, *names]):
        for name, cls in vars(module).items():
            defined_here = isinstance(cls, type) and cls.__module__ == module.__name__
            public = defined_here and name.isidentifier() and not name.startswith("_")
            if public and issubclass(cls, Op | InterVar) and not vars(cls).get("abstract"):
                yield cls


def _describe(cls: Any) -> dict[str, Any]:
    common = Filter.model_fields if issubclass(cls, Op) else {}
    properties = cls.model_json_schema(by_alias=False).get("properties", {})
    params = {
        name: {key: value for key, value in schema.items() if key != "title"}
        for name, schema in properties.items()
        if name not in common
    }
    return {
        "kind": cls.kind,
        "summary": cls.summary(),
        "doc": cleandoc(cls.__doc__ or ""),
        "params": params,
        "shares": sorted(shared_names(cls)),
    }


def sync(folder: Path) -> None:
    """Rewrite the `dj.` tables of `pyproject.toml`, and the manifest, of the pack in a folder."""
    project_file = folder / "pyproject.toml"
    project: Any = tomlkit.parse(project_file.read_text("utf-8"))
    package = project["tool"]["dj"]["package"]
    sys.path.insert(0, str(folder))
    groups: dict[str, dict[str, str]] = {}
    manifest: dict[str, Any] = {
        "format_version": MANIFEST_FORMAT_VERSION,
        "contract_version": CONTRACT_VERSION,
        "ops": {},
        "inter_vars": {},
    }
    for cls in sorted(set(classes_in(package)), key=lambda cls: str(cls.entry_name)):
        is_op = issubclass(cls, Op)
        shares = [SHARES + name for name in shared_names(cls)] if is_op else []
        for group in (OPS if is_op else INTER_VARS, *shares):
            groups.setdefault(group, {})[cls.entry_name] = f"{cls.__module__}:{cls.__name__}"
        manifest["ops" if is_op else "inter_vars"][cls.entry_name] = _describe(cls)
    tables = project["project"]["entry-points"]
    for group in [g for g in tables if g in (OPS, INTER_VARS) or g.startswith(SHARES)]:
        del tables[group]
    for group in sorted(groups):
        tables[group] = groups[group]
    project_file.write_text(tomlkit.dumps(project), "utf-8")
    Path(folder, package, MANIFEST).write_text(json.dumps(manifest, indent=1) + "\n", "utf-8")
