"""Chooses the values of a stat whose rows the page quotes, so that some lie near any bound."""

from typing import Any, Final, TypeAlias

import numpy as np
from numpy.typing import NDArray

from dj_core import Indices

Floats: TypeAlias = NDArray[np.float64]
Priorities: TypeAlias = NDArray[np.uint64]

ROWS_PER_SIDE: Final = 6
"""How many rows are quoted on each side of the recipe's bounds, and with any one value."""
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def priorities_of(*numbers: Indices) -> Priorities:
    """Return a hash for each position of the arrays. The lowest hashes make a random sample."""
    mixed = np.zeros(len(numbers[0]), np.uint64)
    for array in (*numbers, np.ones_like(numbers[0])):
        mixed = (mixed + array.astype(np.uint64)) * _MIXER
        mixed ^= mixed >> np.uint64(29)
    return mixed


def choose(values: Floats, priorities: Priorities, bounds: list[Any], size: int) -> Indices:
    """Return the positions of about twice `size` values at most, in ascending order of value.

    They are a random sample, both tails, one value in each narrow slice of the axis, and the
    nearest to each bound. Choosing again from the choices of several parts serves as well as
    choosing from the whole.
    """
    order = np.lexsort((priorities, values))
    order = order[np.isfinite(values[order])]
    ordered = values[order]
    is_needed = np.arange(len(order)) - np.searchsorted(ordered, ordered) < ROWS_PER_SIDE
    order, ordered = order[is_needed], ordered[is_needed]
    if len(order) <= 2 * size:
        return order
    tail = np.arange(size // 5 + 1)
    ranks = [np.argpartition(priorities[order], size)[:size], tail, len(order) - 1 - tail]
    unit = np.abs(ordered[ordered != 0]).min(initial=np.inf)
    with np.errstate(all="ignore"):
        for axis in (ordered, np.arcsinh(ordered / unit)):
            slices = np.floor((axis - axis[0]) / (axis[-1] - axis[0]) * (size // 4))
            by_slice = np.lexsort((priorities[order], slices))
            ranks.append(by_slice[np.unique(slices[by_slice], return_index=True)[1]])
    for bound in (float(bound) for bound in bounds if bound is not None):
        for rank in np.searchsorted(ordered, [bound, np.nextafter(bound, np.inf)]).tolist():
            ranks.append(np.arange(rank - ROWS_PER_SIDE, rank + ROWS_PER_SIDE))
    chosen: Indices = order[np.unique(np.concatenate(ranks).clip(0, len(order) - 1))]
    return chosen


class RunningChoice:
    """Remembers a worker's choice so far, so that it quotes ever fewer rows as the input grows."""

    def __init__(self) -> None:
        self._values: Floats = np.empty(0)
        self._priorities: Priorities = np.empty(0, np.uint64)

    def add(self, values: Floats, priorities: Priorities, bounds: list[Any], size: int) -> Indices:
        """Return the positions of the new values that are chosen."""
        held = len(self._values)
        values = np.concatenate([self._values, values])
        priorities = np.concatenate([self._priorities, priorities])
        chosen = choose(values, priorities, bounds, size)
        self._values, self._priorities = values[chosen], priorities[chosen]
        return chosen[chosen >= held] - held
