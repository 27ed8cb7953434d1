"""Filters whose stats are lists, with one entry for each file of a row."""

from functools import cached_property
from typing import Any, Literal

import numpy as np
from pydantic import Field

from dj_core import ByteSize, Check, Filter, Stats

Range = tuple[str, Any, Any]
"""Holds a stat's name, its lower bound and its upper bound."""

Reduction = Literal["avg", "max", "min"]
"""The ways to make one score of several: their mean, the highest or the lowest."""

UNLIMITED = 2**63 - 1
"""The default of an upper bound that nothing exceeds."""


def reduced(scores: Any, mode: Reduction) -> float:
    """Reduce a list or array of scores to one, which is 0 if there are none."""
    if not len(scores):
        return 0.0
    return float(getattr(np, "mean" if mode == "avg" else mode)(scores))


class MediaFilter(Filter):
    """A filter that judges each file of a row. A subclass declares `bounds`.

    A file passes when all its stats do, and a row with no files is kept.
    """

    abstract = True

    any_or_all: Literal["any", "all"] = Field(
        default="any", description="Whether one of a row's files must pass, or all of them."
    )

    @cached_property
    def ranges(self) -> list[Range]:
        """The name of each stat in `bounds`, with the values of its lower and upper bound."""
        params = self.params()
        return [(b.stat, params.get(b.low or ""), params.get(b.high or "")) for b in self.bounds]

    def keep(self, stats: Stats) -> bool:
        ranges = self.ranges
        items = len(stats[ranges[0][0]])
        if items == 1:  # Nearly every row has one file, which needs no set.
            for stat, low, high in ranges:
                for value in stats[stat]:
                    if not self.in_range(value, low, high):
                        return False
            return True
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
    """A filter with bounds on each file's size in bytes."""

    abstract = True

    min_size: ByteSize = Field(
        default=0,
        description="The smallest file that passes, in bytes or as a size such as `10KB`.",
    )
    max_size: ByteSize = Field(
        default=1 << 40,
        description="The largest file that passes, in bytes or as a size such as `5MB`.",
    )


class ShapeFilter(MediaFilter):
    """A filter with bounds on width and height, which must hold for the same file."""

    abstract = True

    min_width: int | float = Field(default=1, description="The least width that passes, in pixels.")
    max_width: int | float = Field(
        default=UNLIMITED, description="The greatest width that passes, in pixels."
    )
    min_height: int | float = Field(
        default=1, description="The least height that passes, in pixels."
    )
    max_height: int | float = Field(
        default=UNLIMITED, description="The greatest height that passes, in pixels."
    )


class DurationFilter(MediaFilter):
    """A filter with bounds on each file's length in seconds."""

    abstract = True
    cost = 20.0

    min_duration: float = Field(
        default=0, description="The shortest length that passes, in seconds."
    )
    max_duration: float = Field(
        default=UNLIMITED, description="The longest length that passes, in seconds."
    )
