"""Tells uv where a new pack gets dj-fusion and other packs, none of which may be on PyPI.

Each is named by the folder, wheel or commit that it was installed from, and never by its bare name.
"""

import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit
from urllib.request import url2pathname

import tomlkit
from packaging.requirements import Requirement

from dj_core.packs.discovery import Pack, discover
from dj_core.packs.lock import installer_url
from dj_core.packs.names import ENGINE, canonical_name
from dj_core.sdk.project import Project
from dj_core.sdk.scaffold.template import answers_for


class _Origin(NamedTuple):
    url: str
    editable_folder: str | None = None


def start_environment(project: Project) -> None:
    """Fill in a new pack, whose template leaves uv to the environment that is active."""
    del project.document["tool"]["uv"]["managed"]
    _name_origins(project, _dev_group(project), project.package_folder.glob("*.py"))


def extend_environment(project: Project, module: Path) -> None:
    """Add what a new module needs, unless the author provides dj-fusion in another way."""
    if _position_of(ENGINE, group := _dev_group(project)) is not None:
        _name_origins(project, group, [module])


def is_made_by_uv(project: Project) -> bool:
    """Return whether `uv run` makes the pack's environment, and does not use the active one."""
    return bool(project.document.get("tool", {}).get("uv", {}).get("managed", True))


def _name_origins(project: Project, group: Any, modules: Iterable[Path]) -> None:
    template, code = answers_for({}), "".join(module.read_text("utf-8") for module in modules)
    extras = {extra for package, extra in template["_extras"].items() if f"from {package}" in code}
    packs = {pack.name: pack for pack in discover()}
    needed = map(Requirement, [ENGINE, *project.document["project"].get("dependencies", ())])
    origins = {pack.name: _origin_of(pack) for pack in _with_their_packs(needed, packs)}
    uv = project.document.setdefault("tool", {}).setdefault("uv", tomlkit.table())
    for name, origin in origins.items():
        if (at := _position_of(name, group)) is not None:
            listed = Requirement(group[at])
        elif origin is not None:
            listed, at = Requirement(f"{name} @ {origin.url}"), len(group)
            group.append("")
            if origin.editable_folder:
                source = tomlkit.inline_table()
                source.update(path=origin.editable_folder, editable=True)
                source.trivia.trail = "\n\n"
                uv.setdefault("sources", tomlkit.table())[name] = source
        else:
            continue
        listed.extras |= extras if name == ENGINE else set()
        group[at] = str(listed)
    is_unknown = any(_position_of(name, group) is None for name in origins)
    # These extras bring a library of which each machine needs its own build.
    if is_unknown or not extras.isdisjoint(template["_extras_by_machine"]):
        uv["managed"] = False
    project.save()


def _dev_group(project: Project) -> Any:
    return project.document.get("dependency-groups", {}).get("dev", ())


def _position_of(name: str, group: Any) -> int | None:
    lines = ((at, line) for at, line in enumerate(group) if isinstance(line, str))
    return next((at for at, line in lines if canonical_name(Requirement(line).name) == name), None)


def _with_their_packs(needed: Iterable[Requirement], packs: Mapping[str, Pack]) -> Iterator[Pack]:
    names = [canonical_name(requirement.name) for requirement in needed]
    for name in names:
        if name in packs:
            yield packs[name]
            further = (canonical_name(it.name) for it in packs[name].requirements)
            names += [other for other in further if other not in names]


def _origin_of(pack: Pack) -> _Origin | None:
    """Return where the installer says that it got a pack (PEP 610), if that is still there."""
    text = pack.distribution and pack.distribution.read_text("direct_url.json")
    if not (url := (record := json.loads(text or "{}")).get("url")):
        return None
    path = url2pathname(urlsplit(url).path)
    if url.startswith("file:") and not Path(path).exists():
        return None
    if record.get("dir_info", {}).get("editable"):
        return _Origin(url, path)
    return _Origin(installer_url(record))
