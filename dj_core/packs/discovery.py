"""What is installed, read from entry points without importing any pack."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import importlib_metadata
from packaging.utils import canonicalize_name

OPS = "dj.ops"
INTER_VARS = "dj.inter_vars"
HOOKS = "dj.hooks"
SHARES = "dj.shares."
MANIFEST = "dj_manifest.json"


@dataclass
class Pack:
    """A distribution with entry points in a `dj.` group."""

    name: str
    version: str
    groups: dict[str, dict[str, str]] = field(default_factory=dict)
    """By group and name, each entry point's `module:attribute`."""
    problem: str | None = None
    """Why its entry points cannot be read."""

    def shares(self, op: str) -> list[str]:
        """The inter-vars that the entry points say an op may share."""
        return sorted(
            group.removeprefix(SHARES)
            for group, names in self.groups.items()
            if group.startswith(SHARES) and op in names
        )

    @cached_property
    def manifest(self) -> dict[str, Any]:
        """The static description that `dj pack sync` wrote; empty if there is none."""
        targets = [target for names in self.groups.values() for target in names.values()]
        for package in dict.fromkeys(
            target.partition(":")[0].partition(".")[0] for target in targets
        ):
            try:
                # On a top-level name, find_spec imports nothing.
                spec = find_spec(package)
                for folder in (spec.submodule_search_locations or ()) if spec else ():
                    if isinstance(found := json.loads(Path(folder, MANIFEST).read_bytes()), dict):
                        return found
            except (OSError, ValueError):
                continue
        return {}


def discover() -> Iterator[Pack]:
    """Every installed pack. A malformed distribution costs only itself."""
    seen: set[str] = set()
    for distribution in importlib_metadata.distributions():
        try:
            name = canonicalize_name(distribution._normalized_name)  # type: ignore[attr-defined]
            shadowed = name in seen
            seen.add(name)
            if shadowed or "[dj." not in (distribution.read_text("entry_points.txt") or ""):
                continue
            pack = Pack(name, distribution.version)
        except Exception:
            continue
        try:
            for entry in distribution.entry_points:
                if entry.group.startswith("dj."):
                    pack.groups.setdefault(entry.group, {})[entry.name] = entry.value
        except Exception as error:
            pack.problem = f"its entry_points.txt is malformed ({error}); reinstall it"
        yield pack
