"""Sorts a release's requirements for display, and finds the packs that an index lacks."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from dj_core import applicable_requirements
from dj_plugins.market.catalogue import Release, latest
from dj_plugins.market.installed import ENGINE, installed_packs
from dj_plugins.market.releases import release_of_pack

_PACK_PREFIX = "dj-"
_EXTRA = re.compile(r'(?: and | or )?extra == "([^"]+)"')


@dataclass(frozen=True)
class Requirements:
    """Holds a release's requirements as text, in the groups that the page shows."""

    packs: list[tuple[str, str]] = field(default_factory=list)
    """The name of each required pack, and its requirement."""
    libraries: list[str] = field(default_factory=list)
    extras: dict[str, list[str]] = field(default_factory=dict)


def grouped_requirements(release: Release, packs: Collection[str]) -> Requirements:
    """Group the requirements. `packs` are the names that are known to be packs."""
    groups = Requirements()
    for line in release.requires:
        with suppress(InvalidRequirement):
            requirement = Requirement(line)
            marker, requirement.marker = str(requirement.marker or ""), None
            condition = _EXTRA.sub("", marker).removeprefix(" and ").removesuffix(" and ()")
            text = f"{requirement} if {condition}" if condition.strip("()") else str(requirement)
            if extras := _EXTRA.findall(marker):
                for extra in extras:
                    groups.extras.setdefault(extra, []).append(text)
            elif (name := canonicalize_name(requirement.name)) in packs or name == ENGINE:
                groups.packs.append((name, text))
            else:
                groups.libraries.append(text)
    return groups


@dataclass(frozen=True)
class Missing:
    """Describes something that a pack needs and its index lacks."""

    message: str
    blocks_install: bool
    """Whether the pack cannot be installed and used from this index alone."""


def missing_packs(releases: Sequence[Release]) -> dict[str, list[Missing]]:
    """Return what the newest release of each pack needs, directly or not, and the index lacks."""
    offered = defaultdict[str, list[Release]](list)
    for release in releases:
        offered[release.name].append(release)
    engines = [release_of_pack(installed_packs()[ENGINE]), *offered.pop(ENGINE, ())]
    built_in = {name for engine in engines for name in engine.inter_vars}
    return {
        pack.name: missing
        for pack in latest(releases)
        if pack.is_pack and (missing := list(dict.fromkeys(_missing(pack, offered, built_in))))
    }


def _missing(
    pack: Release, offered: dict[str, list[Release]], built_in: set[str]
) -> Iterator[Missing]:
    needed = [(pack, frozenset[str]())]
    for release, extras in needed:
        subject = pack.name if release is pack else f"{pack.name} needs {release.name}, which"
        for need in applicable_requirements(release.requires, extras):
            name = str(canonicalize_name(need.name))
            there = offered.get(name, [])
            if fitting := [r for r in there if need.specifier.contains(r.version, True)]:
                if (found := (latest(fitting)[0], frozenset(need.extras))) not in needed:
                    needed.append(found)
            elif there:
                versions = ", ".join(dict.fromkeys(other.version for other in there))
                message = f"{subject} needs {need}, but this index has only {versions}."
                yield Missing(message, blocks_install=True)
            elif name.startswith(_PACK_PREFIX) and name != ENGINE:
                # Only its name suggests a pack: an installer's registry may have it as a library.
                message = f"{subject} needs {need}, and this index lacks it."
                yield Missing(message, blocks_install=False)
    defined = built_in.union(*(release.inter_vars for release, _ in needed))
    members = [m for r, _ in needed for m in (*r.ops.values(), *r.inter_vars.values())]
    for name in sorted({name for member in members for name in member.shares} - defined):
        if not name.startswith("_"):
            yield Missing(
                f"{pack.name} uses the inter-var '{name}', and requires no pack of this index "
                "that defines it.",
                blocks_install=True,
            )
