"""Defines filters, which compute a row's stats and then decide from the stats alone."""

from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property
from math import inf
from typing import Any, ClassVar, TypeAlias

import numpy as np
from pydantic import Field

from dj_core.contracts.columns import ColumnLike, Mask, to_list
from dj_core.contracts.fields import same_value
from dj_core.contracts.op import Op
from dj_core.contracts.rows import Batch, Row

Stats: TypeAlias = Mapping[str, Any]
"""The values that a filter computes for one row, by their names."""
StatColumns: TypeAlias = Mapping[str, ColumnLike]
"""The values that a filter computes for a batch: a column for each stat, by its name."""

_recorded_ranges: ContextVar[list[tuple[Any, Any, Any]] | None] = ContextVar("ranges", default=None)


@dataclass(frozen=True)
class Bounds:
    """Names a filter's stat, and the parameters that hold its lower and upper bound.

    For example, `Bounds("text_len", "min_len", "max_len")`. An end without a parameter is open.
    """

    stat: str
    """The stat's name, as `compute_stats` returns it."""
    low: str | None = None
    """The name of the parameter that holds the minimum."""
    high: str | None = None
    """The name of the parameter that holds the maximum."""


@dataclass(frozen=True)
class Check:
    """Records one comparison of a stat's value with a range."""

    stat: str
    """The name of the stat."""
    value: Any
    """The row's value of the stat."""
    low: Any = None
    """The lower bound, or `None` if there is none."""
    high: Any = None
    """The upper bound, or `None` if there is none."""


class Filter(Op):
    """A filter keeps or drops each row, by the stats that it computes for the row.

    Write `compute_stats` or `compute_stats_batch`. For the verdict, declare `bounds`, or write
    `keep` or `keep_batch`.
    """

    kind: ClassVar[str] = "filter"
    bounds: ClassVar[tuple[Bounds, ...]] = ()
    """The ranges that stats must lie in. Ranges of stats that a row lacks are passed over."""

    min_closed_interval: bool = Field(
        default=True, description="Whether a value equal to the minimum passes."
    )
    max_closed_interval: bool = Field(
        default=True, description="Whether a value equal to the maximum passes."
    )
    reversed_range: bool = Field(
        default=False,
        description="Whether to keep the values outside the range instead, along with those on a "
        "closed end of it.",
    )

    def compute_stats(self, row: Row) -> Stats:
        """Return the row's stats by name."""
        raise NotImplementedError(
            f"{self.entry_name} needs compute_stats() or compute_stats_batch()"
        )

    def compute_stats_batch(self, batch: Batch) -> StatColumns:
        """Return a column for each stat."""
        rows = [self.compute_stats(row) for row in batch]
        return {name: [stats[name] for stats in rows] for name in (rows[0] if rows else ())}

    def keep(self, stats: Stats) -> bool:
        """Return whether a row with these stats is kept."""
        for stat, low, high in self._ranges:
            if stat in stats and not self.in_range(stats[stat], low, high):
                return False
        return True

    def keep_batch(self, stats: StatColumns) -> Mask:
        """Return whether each row is kept."""
        columns = {name: to_list(column) for name, column in stats.items()}
        rows = zip(*columns.values(), strict=True)
        return np.array([self.keep(dict(zip(columns, row, strict=True))) for row in rows], bool)

    def in_range(self, value: Any, low: Any = None, high: Any = None) -> Any:
        """Return whether a number, or each number of an array, passes. `None` means no bound.

        `reversed_range` passes what is outside the range or on a closed end of it.
        """
        if (recorded := _recorded_ranges.get()) is not None:
            recorded.append((value, low, high))
        low = -inf if low is None else low
        high = inf if high is None else high
        outside, low_closed, high_closed = self._ends
        if outside:
            under = value <= low if low_closed else value < low
            return under | (value >= high if high_closed else value > high)
        above = value >= low if low_closed else value > low
        return above & (value <= high if high_closed else value < high)

    @cached_property
    def _ends(self) -> tuple[bool, bool, bool]:
        # One look-up for three, since a model's attributes are slow and this runs for each row.
        return self.reversed_range, self.min_closed_interval, self.max_closed_interval

    def checks(self, stats: Stats) -> list[Check]:
        """Return the range tests that decide a row, by recording `keep`'s calls to `in_range`."""
        if self.bounds and type(self).keep is Filter.keep:
            return self._bounded(stats)
        recorded: list[tuple[Any, Any, Any]] = []
        token = _recorded_ranges.set(recorded)
        try:
            if not self.prefers_batch("keep") or type(self).keep is not Filter.keep:
                self.keep(stats)
        finally:
            _recorded_ranges.reset(token)
        return [Check(self._stat_of(stats, *call), *call) for call in recorded]

    def reason(self, stats: Stats) -> dict[str, Any]:
        """Return why a row is dropped: the stat, its value and the bound that it failed."""
        for check in self.checks(stats):
            if not self.in_range(check.value, check.low, check.high):
                return {"stat": check.stat, "value": check.value, "bound": self._failed(check)}
        if len(stats) == 1:
            ((stat, value),) = stats.items()
            return {"stat": stat, "value": value, "bound": None}
        return {"stat": ", ".join(stats) or None, "value": dict(stats) or None, "bound": None}

    def _failed(self, check: Check) -> dict[str, Any]:
        if self.reversed_range:
            return {"outside": [check.low, check.high]}
        if check.low is not None and not self.in_range(check.value, check.low, None):
            return {"min": check.low}
        return {"max": check.high}

    @cached_property
    def _ranges(self) -> list[tuple[str, Any, Any]]:
        if not self.bounds:
            raise NotImplementedError(f"{self.entry_name} needs bounds, keep() or keep_batch()")
        return [(b.stat, self._bound(b.low), self._bound(b.high)) for b in self.bounds]

    def _bounded(self, stats: Stats) -> list[Check]:
        return [Check(stat, stats[stat], *ends) for stat, *ends in self._ranges if stat in stats]

    def _bound(self, param: str | None) -> Any:
        return getattr(self, param) if param else None

    def _stat_of(self, stats: Stats, value: Any, low: Any, high: Any) -> str:
        def holds(stat: Any) -> bool:
            items = stat if isinstance(stat, list | tuple) else [stat]
            return any(same_value(item, value) for item in items)

        names = [name for name, stat in stats.items() if holds(stat)] or list(stats) or [""]
        for b in self.bounds:
            if b.stat in names and (self._bound(b.low), self._bound(b.high)) == (low, high):
                return b.stat
        return names[0]
