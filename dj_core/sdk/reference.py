"""Writes a pack's op reference in Markdown, from its manifest."""

from collections.abc import Iterator
from pathlib import Path

from dj_core.packs.discovery import installed_pack
from dj_core.packs.manifest import Described, Manifest
from dj_core.sdk.markdown import code, prose, table
from dj_core.sdk.project import PYPROJECT, Project, import_classes
from dj_core.sdk.sync import manifest_for

_KINDS = ("filter", "mapper", "deduplicator", "selector", "grouper")


def reference_of(name: str) -> str:
    """Return the reference of an installed pack, or of the pack in a folder."""
    if Path(name, PYPROJECT).is_file():
        project = Project.at(Path(name))
        return reference(project.name, manifest_for(import_classes(project.package_folder)))
    pack = installed_pack(name)
    return reference(pack.name, pack.manifest)


def reference(pack: str, manifest: Manifest) -> str:
    kinds = dict.fromkeys([*_KINDS, *(op.kind for op in manifest.ops.values())])
    sections = {
        f"{kind.capitalize()}s": {n: op for n, op in manifest.ops.items() if op.kind == kind}
        for kind in kinds
    } | {"Inter-vars": manifest.inter_vars}
    blocks = [
        "# Op reference",
        f"The {len(manifest.ops)} ops of `{pack}`, and the inter-vars that they share. This page "
        f"is written from the classes by `dj ops --markdown {pack}`. The parameters that all ops "
        "have, such as `text_key`, are left out.",
    ]
    for title, members in sections.items():
        if members:
            blocks += [f"## {title}", _overview(members)]
            blocks += [b for name, member in members.items() for b in _entry(name, member)]
    return "\n\n".join(blocks) + "\n"


def _overview(members: dict[str, Described]) -> str:
    rows = [
        [f"[{code(name)}](#{name})", prose(m.summary), ", ".join(map(code, m.shares))]
        for name, m in members.items()
    ]
    return table(["Name", "Summary", "Shares"], rows)


def _entry(name: str, member: Described) -> Iterator[str]:
    yield f"### {name}"
    if member.doc:
        yield prose(member.doc)
    if member.params:
        rows = [
            [*map(code, (parameter, type_, default)), prose(member.description_of(parameter))]
            for parameter, type_, default in member.parameters()
        ]
        yield table(["Parameter", "Type", "Default", "Meaning"], rows)
