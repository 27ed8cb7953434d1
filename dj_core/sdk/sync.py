"""Writes a pack's entry points and manifest from its classes."""

import json
from collections.abc import Iterable, Mapping
from inspect import cleandoc, get_annotations
from pathlib import Path
from typing import Any

import msgspec
import tomlkit

from dj_core.contracts.command import Command
from dj_core.contracts.filter import Filter
from dj_core.contracts.op import CONTRACT_VERSION, Op
from dj_core.packs.classes import classes_in, commands_in, entry_points_for, is_op, shared_names
from dj_core.packs.discovery import Groups
from dj_core.packs.manifest import Described, Manifest
from dj_core.packs.names import COMMANDS, INTER_VARS, MANIFEST, OLD_OP_NAMES, OPS, SHARES
from dj_core.sdk.default_inter_vars import default_inter_vars
from dj_core.sdk.model_schemas import field_schemas
from dj_core.sdk.project import Project, import_modules


def sync(folder: Path) -> list[Path]:
    """Bring `pyproject.toml` and the manifest up to date. Returns the files that changed."""
    project = Project.at(folder)
    modules = import_modules(project.package_folder)
    classes, commands = classes_in(modules), commands_in(modules)
    groups, changed = entry_points_for(classes, commands), []
    if derived(project.groups) != groups:
        _replace_tables(project, groups)
        changed.append(project.folder / "pyproject.toml")
    file = project.package_folder / MANIFEST
    content = msgspec.to_builtins(manifest_for(classes, commands))
    if not commands:
        del content["commands"]
    text = json.dumps(content, indent=1) + "\n"
    if not file.is_file() or file.read_bytes() != text.encode():
        file.write_text(text, "utf-8")
        changed.append(file)
    return changed


def derived(groups: Groups) -> Groups:
    """Return the groups that `sync` writes. The author writes `dj.hooks` and `dj.settings`."""
    return {
        group: names
        for group, names in groups.items()
        if names
        and (group in (OPS, OLD_OP_NAMES, INTER_VARS, COMMANDS) or group.startswith(SHARES))
    }


def _replace_tables(project: Project, groups: Groups) -> None:
    if "entry-points" not in project.document["project"]:
        project.document["project"]["entry-points"] = tomlkit.table(is_super_table=True)
    tables = project.document["project"]["entry-points"]
    for group in derived(project.groups):
        del tables[group]
    for group, names in groups.items():
        table = tomlkit.table()
        table.update(names)
        tables[group] = table.add(tomlkit.nl())
    project.save()


def manifest_for(
    classes: Iterable[Any], commands: Mapping[str, type[Command]] | None = None
) -> Manifest:
    summaries = {name: cls.summary() for name, cls in (commands or {}).items()}
    manifest = Manifest(contract_version=CONTRACT_VERSION, commands=summaries)
    for cls in classes:
        (manifest.ops if is_op(cls) else manifest.inter_vars)[cls.entry_name] = describe(cls)
    return manifest


def describe(cls: Any) -> Described:
    base = Filter if issubclass(cls, Filter) else Op
    common = base.model_fields if is_op(cls) else {}
    params = {}
    schemas = field_schemas(cls)
    for name in _own_fields_first(cls):
        field, schema = cls.model_fields[name], schemas[name]
        if name not in common or field.default != common[name].default:
            is_computed = "default" not in schema and not field.is_required()
            params[name] = {**schema, "optional": True} if is_computed else schema
            if old_names := [old for old, new in cls.old_param_names.items() if new == name]:
                params[name]["old_names"] = old_names
    doc = cleandoc(cls.__doc__ or "")
    keys = default_inter_vars(cls) if is_op(cls) else None
    return Described(cls.kind, cls.summary(), doc, params, sorted(shared_names(cls)), keys)


def _own_fields_first(cls: Any) -> list[str]:
    """Pydantic lists inherited fields first, but a reader looks for the op's own."""
    declared = (name for base in cls.__mro__ for name in get_annotations(base))
    names = dict.fromkeys([*declared, *cls.model_fields])
    return [name for name in names if name in cls.model_fields]
