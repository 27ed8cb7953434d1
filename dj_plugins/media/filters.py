"""Filters whose stats are lists, with one entry for each file of a row."""

from functools import cached_property
from typing import Any, Literal

import numpy as np

from dj_core import ByteSize, Check, Filter, Stats

Range = tuple[str, Any, Any]
"""A stat, with its lower and upper bound."""

Reduction = Literal["avg", "max", "min"]

UNLIMITED = 2**63 - 1


def reduced(scores: Any, mode: Reduction) -> float:
    """One score from a list or array of them; 0 if there are none."""
    if not len(scores):
        return 0.0
    return float(getattr(np, "mean" if mode == "avg" else mode)(scores))


class MediaFilter(Filter):
    """Declare `bounds`. An item passes when all its stats do; a row with no items is kept."""

    abstract = True

    any_or_all: Literal["any", "all"] = "any"

    @cached_property
    def ranges(self) -> list[Range]:
        params = self.params()
        return [(b.stat, params.get(b.low or ""), params.get(b.high or "")) for b in self.bounds]

    def keep(self, stats: Stats) -> bool:
        ranges = self.ranges
        items = len(stats[ranges[0][0]])
        failed = {
            item
            for stat, low, high in ranges
            for item, value in enumerate(stats[stat])
            if not self.in_range(value, low, high)
        }
        return not failed or (self.any_or_all == "any" and len(failed) < items)

    def checks(self, stats: Stats) -> list[Check]:
        return [
            Check(stat, value, low, high)
            for stat, low, high in self.ranges
            for value in stats.get(stat, ())
        ]


class FileSizeFilter(MediaFilter):
    """Bounds on the bytes of each file."""

    abstract = True

    min_size: ByteSize = 0
    max_size: ByteSize = 1 << 40


class ShapeFilter(MediaFilter):
    """Bounds on width and height, which must hold for the same item."""

    abstract = True

    min_width: int | float = 1
    max_width: int | float = UNLIMITED
    min_height: int | float = 1
    max_height: int | float = UNLIMITED


class DurationFilter(MediaFilter):
    """Bounds on the seconds of each file."""

    abstract = True
    cost = 20.0

    min_duration: float = 0
    max_duration: float = UNLIMITED
