"""Finds the installed packs from their entry points, without importing any of them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from importlib_metadata import Distribution, distributions

from dj_core.contracts.errors import UsageError, did_you_mean
from dj_core.packs import first_release
from dj_core.packs.manifest import Described, Manifest, parse_manifest
from dj_core.packs.names import INTER_VARS as INTER_VARS
from dj_core.packs.names import MANIFEST, OLD_OP_NAMES, OPS, SHARES, canonical_name, package_of

if TYPE_CHECKING:
    from packaging.requirements import Requirement

Groups = dict[str, dict[str, str]]
"""Each entry point's `module:attribute`, by its group and then its name."""


@dataclass
class Pack:
    """Describes a pack, which is a distribution with entry points in a `dj.` group."""

    name: str
    """The name of the distribution."""
    version: str
    """Its version."""
    groups: Groups = field(default_factory=dict)
    """Its entry points, by group and then by name."""
    problem: str | None = None
    """The reason why its entry points cannot be read, if they cannot."""
    distribution: Distribution | None = field(default=None, repr=False)
    """What `importlib.metadata` knows of it, if it is installed."""

    def shares(self, op: str) -> list[str]:
        """Return the inter-vars that an op may share, according to the entry points."""
        return sorted(
            group.removeprefix(SHARES)
            for group, names in self.groups.items()
            if group.startswith(SHARES) and op in names
        )

    def _old_names(self) -> dict[str, str]:
        """Return the present name for each old name of an op, according to the entry points."""
        if not (old_names := self.groups.get(OLD_OP_NAMES)):
            return {}
        by_target = {target: name for name, target in self.groups.get(OPS, {}).items()}
        return {old: by_target[target] for old, target in old_names.items() if target in by_target}

    def op_named(self, name: str) -> str | None:
        """Return the present name of the pack's op that has this name, or once had it."""
        return name if name in self.groups.get(OPS, {}) else self._old_names().get(name)

    def old_names_of(self, op: str) -> list[str]:
        """Return the names that one of the pack's ops had before."""
        return [old for old, name in self._old_names().items() if name == op]

    def yields(self, group: str, name: str) -> bool:
        """Return whether this name gives way to another pack's, as dj-fusion's newer names do."""
        return first_release.yields(self.name, group, name)

    def described(self, name: str, group: str = OPS) -> Described:
        """Return what the manifest says of an op or an inter-var, or an empty description."""
        members = self.manifest.ops if group == OPS else self.manifest.inter_vars
        return members.get(name) or Described()

    @property
    def summary(self) -> str:
        """Its description in one line."""
        return _header(self.distribution, "Summary") if self.distribution else ""

    @property
    def requirements(self) -> "list[Requirement]":
        """The distributions that the pack needs on this platform, without any extras."""
        from dj_core.packs.requirements import applicable_requirements

        try:
            return applicable_requirements((self.distribution and self.distribution.requires) or ())
        except Exception:
            return []

    @cached_property
    def folders(self) -> list[Path]:
        """The folder of each top-level package that the entry points name."""
        folders: list[Path] = []
        for package in packages_of(self.groups):
            try:
                # On a top-level name, find_spec imports nothing.
                spec = find_spec(package)
            except (ImportError, ValueError):
                continue
            folders += map(Path, (spec and spec.submodule_search_locations) or ())
        return folders

    @cached_property
    def manifest(self) -> Manifest:
        """The manifest that `dj pack sync` wrote, or an empty one if it cannot be read."""
        for folder in self.folders:
            try:
                return parse_manifest((folder / MANIFEST).read_bytes())
            except (OSError, ValueError):
                continue
        return Manifest()


def packages_of(groups: Groups) -> list[str]:
    targets = [target for names in groups.values() for target in names.values()]
    return list(dict.fromkeys(map(package_of, targets)))


def groups_of(entry_points: Iterable[Any]) -> Groups:
    groups: Groups = {}
    for entry in entry_points:
        if entry.group.startswith("dj."):
            groups.setdefault(entry.group, {})[entry.name] = entry.value
    return groups


def discover() -> Iterator[Pack]:
    """Yield every installed pack. A malformed distribution does not affect the others."""
    seen: set[str] = set()
    for distribution in cast(Iterable[Distribution], distributions()):
        try:
            name = canonical_name(distribution._normalized_name)
            shadowed = name in seen
            seen.add(name)
            if shadowed or "[dj." not in (distribution.read_text("entry_points.txt") or ""):
                continue
            version = _header(distribution, "Version") or distribution.version
            pack = Pack(name, version, distribution=distribution)
        except Exception:
            continue
        try:
            pack.groups = groups_of(distribution.entry_points)
        except Exception as error:
            pack.problem = f"its entry_points.txt is malformed ({error}); reinstall it"
        yield pack


def installed_pack(name: str) -> Pack:
    packs = {pack.name: pack for pack in discover()}
    if (pack := packs.get(canonical_name(name))) is None:
        raise UsageError(f"no pack '{name}' is installed.{did_you_mean(name, packs)}")
    return pack


def _header(distribution: Distribution, name: str) -> str:
    # Parsing all the metadata, README included, would be most of a listing's time.
    for line in (distribution.read_text("METADATA") or "").partition("\n\n")[0].splitlines():
        if line.startswith(f"{name}:"):
            return line.partition(":")[2].strip()
    return ""
