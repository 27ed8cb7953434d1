"""Defines two kinds of selector that a run decides within `dedup_memory`, from rows' numbers.

Rows are numbered from 0 in the order in which they reach the op, which no executor, number of
workers or size of batches changes.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dj_core.contracts.columns import ColumnLike, Indices
from dj_core.contracts.dataset_ops import Selector
from dj_core.contracts.op import Op
from dj_core.contracts.rows import Batch


class PlacingSelector(Selector):
    """Reorders all rows by their numbers alone, as a shuffle does. Write `places`."""

    abstract = True

    def places(self, rows: Indices, total: int) -> Indices:
        """Return the place in the output of each of some rows. No two rows may get the same."""
        raise NotImplementedError(f"{self.entry_name} needs places()")

    def compute_key_batch(self, batch: Batch) -> ColumnLike:
        return [None] * len(batch)

    def select(self, keys: Sequence[Any]) -> Indices:
        return np.argsort(self.places(np.arange(len(keys)), len(keys)), kind="stable")

    def declared_count(self, total: int) -> int | None:
        return total if selects_as(self, PlacingSelector) else None


class BudgetSelector(Selector):
    """Keeps rows of each group until its budget is spent. The rows stay in their order.

    Write `budget_of`, and a `compute_key` that returns the name of the row's group and its size,
    a whole number. A group takes its rows by their `priorities`, and stops at the first that would
    pass its budget. A row that is larger than the whole budget is passed over.
    """

    abstract = True

    def budget_of(self, group: str) -> int | None:
        """Return the most that the sizes of a group's rows may add up to, or `None` to keep all."""
        raise NotImplementedError(f"{self.entry_name} needs budget_of()")

    def priorities(self, rows: Indices) -> NDArray[np.uint64]:
        """Return a number for each of some rows. The lowest is taken first, then the earliest."""
        return rows.astype(np.uint64)

    def select(self, keys: Sequence[Any]) -> list[int]:
        spent, kept = Counter[str](), []
        for row in np.argsort(self.priorities(np.arange(len(keys))), kind="stable").tolist():
            group, size = keys[row]
            if (budget := self.budget_of(group)) is None:
                kept.append(row)
            elif size <= budget:
                spent[group] += size
                kept += [row] if spent[group] <= budget else []
        return sorted(kept)


def selects_as(op: Op, kind: type[Selector]) -> bool:
    """Return whether the op is of that kind, and has not replaced the kind's `select`."""
    return isinstance(op, kind) and type(op).select is kind.select
