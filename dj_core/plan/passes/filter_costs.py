"""Ranks the filters that may run next, and says in words what each rank rests on."""

import math
from collections.abc import Collection
from typing import Any, NamedTuple

from dj_core.contracts.inter_var import InterVar
from dj_core.plan.nodes import Step
from dj_core.plan.passes.context import Profile

_NEVER_DROPS = 1e-4
_SECONDS_PER_COST = 1e-5


class FilterCost(NamedTuple):
    rank: float
    """The seconds spent for each dropped row. The filter with the lowest runs first."""
    basis: str
    """The rest of a sentence about the filter, with the figures behind the rank."""

    def compared_with(self, other: "FilterCost", name: str) -> str:
        if self == other:
            return f"like {name}, it {self.basis}"
        return f"it {self.basis}, while {name} {other.basis}"


def cost_of(step: Step, computed: Collection[InterVar[Any]], profile: Profile | None) -> FilterCost:
    """Return a filter's cost, with that of its inter-vars that are not `computed` already."""
    op = step.op
    if op.is_costly or op.awaits:
        return FilterCost(math.inf, "is costly" if op.is_costly else "is async")
    fresh = [var for var in op.inter_vars if var not in computed]
    if profile is None or step.index not in profile.seconds_per_row:
        cost = op.cost + sum(var.cost for var in fresh)
        basis = f"{'was not timed and ' if profile else ''}has a declared cost of {cost:g}"
        return FilterCost(cost * _SECONDS_PER_COST / _NEVER_DROPS, basis)
    seconds = profile.seconds_per_row[step.index]
    seconds += sum(profile.inter_var_seconds.get(var, 0.0) for var in fresh)
    drop_rate = profile.drop_rate.get(step.index, 0.0)
    basis = f"drops {drop_rate:.0%} of the sample at {seconds * 1e6:,.2f} µs a row"
    return FilterCost(seconds / max(drop_rate, _NEVER_DROPS), basis)
