"""Writes a pack's entry points and manifest from its classes."""

import json
import math
from collections.abc import Iterable, Mapping
from inspect import cleandoc
from pathlib import Path
from typing import Any

import msgspec
import tomlkit
from pydantic.json_schema import GenerateJsonSchema

from dj_core.contracts.command import Command
from dj_core.contracts.filter import Filter
from dj_core.contracts.op import CONTRACT_VERSION, Op
from dj_core.packs.classes import classes_in, commands_in, entry_points_for, is_op, shared_names
from dj_core.packs.discovery import Groups
from dj_core.packs.manifest import Described, Manifest
from dj_core.packs.names import COMMANDS, INTER_VARS, MANIFEST, OPS, SHARES
from dj_core.sdk.project import Project, import_modules

_MAX_SCHEMA_DEPTH = 12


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
        if names and (group in (OPS, INTER_VARS, COMMANDS) or group.startswith(SHARES))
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


class _Lenient(GenerateJsonSchema):
    """Describes a type that has no JSON schema as "any", and omits defaults that JSON lacks."""

    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}

    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> dict[str, Any]:
        return {}

    def encode_default(self, dft: Any) -> Any:
        if isinstance(dft, set | frozenset):
            dft = sorted(dft, key=repr)
        return super().encode_default(dft)


def describe(cls: Any) -> Described:
    base = Filter if issubclass(cls, Filter) else Op
    common = base.model_fields if is_op(cls) else {}
    schema = cls.model_json_schema(by_alias=False, schema_generator=_Lenient)
    params = {}
    for name, field in cls.model_fields.items():
        if name not in common or field.default != common[name].default:
            params[name] = _plain(schema.get("properties", {}).get(name, {}), schema.get("$defs"))
            params[name].pop("title", None)
            if field.description:
                params[name]["description"] = cleandoc(field.description)
            if "default" not in params[name] and not field.is_required():
                params[name]["optional"] = True
    doc = cleandoc(cls.__doc__ or "")
    return Described(cls.kind, cls.summary(), doc, params, sorted(shared_names(cls)))


def _plain(value: Any, definitions: Any, depth: int = 0) -> Any:
    """Return a schema with its references filled in, and with infinity and NaN as text."""
    if isinstance(value, dict):
        if isinstance(reference := value.get("$ref"), str) and definitions:
            target = definitions.get(reference.rpartition("/")[2], {})
            rest = {key: item for key, item in value.items() if key != "$ref"}
            value = {**target, **rest} if depth < _MAX_SCHEMA_DEPTH else rest
        return {key: _plain(item, definitions, depth + 1) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item, definitions, depth + 1) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return str(value).replace("inf", ".inf").replace("nan", ".nan")
    return value
