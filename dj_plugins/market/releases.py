"""Describes a wheel or an installed pack as a catalogue lists it."""

import hashlib
from pathlib import Path

from msgspec.structs import replace

from dj_core import Described, Pack, Wheel
from dj_plugins.market.catalogue import Release
from dj_plugins.market.installed import COMMANDS, HOOKS, INTER_VARS, OPS


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def release_of_wheel(wheel: Wheel, url: str) -> Release:
    return replace(
        release_of_pack(wheel.pack),
        summary=" ".join(wheel.metadata.get("Summary", "").split()),
        url=url,
        sha256=sha256_of(wheel.path),
        requires_python=wheel.metadata.get("Requires-Python", ""),
        requires=wheel.requires,
    )


def release_of_pack(pack: Pack) -> Release:
    """Describe a pack as a release without a URL or a hash."""

    # The entry points say what can be used; the manifest only describes it.
    def names(group: str) -> list[str]:
        return sorted(pack.groups.get(group, {}))

    manifest = pack.manifest
    return Release(
        name=pack.name,
        version=pack.version,
        summary=pack.summary,
        url="",
        sha256="",
        contract_version=manifest.contract_version,
        ops={name: replace(pack.described(name), shares=pack.shares(name)) for name in names(OPS)},
        old_op_names={old: name for name in names(OPS) for old in pack.old_names_of(name)},
        inter_vars={
            name: manifest.inter_vars.get(name, Described("inter-var"))
            for name in names(INTER_VARS)
        },
        hooks=names(HOOKS),
        commands={
            name.replace(".", " "): manifest.commands.get(name, "") for name in names(COMMANDS)
        },
    )
