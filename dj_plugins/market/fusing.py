"""Finds the ops that fuse with each other, from their manifests alone."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from dj_core import Described
from dj_plugins.market.catalogue import Release

# A fused group ends at its first whole-dataset step, so it never holds two.
_WHOLE_DATASET_KINDS = frozenset({"deduplicator", "selector", "grouper"})


@dataclass(frozen=True)
class ListedOp:
    pack: str
    name: str


@dataclass(frozen=True)
class Partners:
    certain: list[ListedOp]
    """The ops that the planner fuses with this one, when both have their default parameters."""
    possible: list[ListedOp]
    """The ops that may fuse with it. One of the two manifests names only the inter-var."""


class Fusing:
    """Answers which ops of some packs use an inter-var, and which of them share its value."""

    def __init__(self, releases: Sequence[Release]) -> None:
        self._builds_on = {n: v.shares for r in releases for n, v in r.inter_vars.items()}
        self._users: defaultdict[str, dict[ListedOp, Described]] = defaultdict(dict)
        for release in releases:
            for name, op in release.ops.items():
                for inter_var in self.used_by(op):
                    self._users[inter_var][ListedOp(release.name, name)] = op

    def used_by(self, member: Described) -> list[str]:
        """Return the inter-vars that a member declares, and those that they build on."""
        used = list(member.shares)
        for name in used:
            used += [below for below in self._builds_on.get(name, ()) if below not in used]
        return used

    def users_of(self, inter_var: str) -> list[ListedOp]:
        return list(self._users.get(inter_var, ()))

    def partners(self, pack: str, name: str, op: Described) -> Partners:
        others = {
            listed: other
            for inter_var in self.used_by(op)
            for listed, other in self._users[inter_var].items()
            if listed != ListedOp(pack, name) and not {op.kind, other.kind} <= _WHOLE_DATASET_KINDS
        }
        found = Partners([], [])
        for listed, other in others.items():
            if op.default_inter_vars is None or other.default_inter_vars is None:
                if self._with_default_parameters(op) & self._with_default_parameters(other):
                    found.possible.append(listed)
            elif set(op.default_inter_vars) & set(other.default_inter_vars):
                found.certain.append(listed)
        return found

    def _with_default_parameters(self, op: Described) -> set[str]:
        """Return the inter-vars that the op is not known to leave out, or to give parameters."""
        if op.default_inter_vars is None:
            return set(self.used_by(op))
        return {key.partition(":")[0] for key in op.default_inter_vars if key.count(":") == 1}
