"""The ops that an analysis puts into a plan. They are in no registry."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import xxhash

from dj_core import (
    STATS,
    Batch,
    Filter,
    Indices,
    Mask,
    Reads,
    Row,
    Selector,
    StatColumns,
)

_TICKET = "__dj__ticket"


class End(Filter):
    """Drops every row, so that nothing is exported. Watched, it sees the rows that got through."""

    abstract = True

    def compute_stats_batch(self, batch: Batch) -> StatColumns:
        return {"end": np.zeros(len(batch), bool)}

    def keep_batch(self, stats: StatColumns) -> Mask:
        return np.zeros(len(stats["end"]), bool)


class Raffle(Filter):
    """Gives each row a random ticket, and drops those that `size` others have already beaten."""

    abstract = True
    side_effect_free = False

    size: int

    @cached_property
    def _best(self) -> list[Any]:
        return [np.empty(0)]

    def compute_stats_batch(self, batch: Batch) -> StatColumns:
        # Seeded by the data, so that the draw repeats whichever worker gets the batch.
        rows = (batch.to_dict(at) for at in {0, len(batch) // 2, len(batch) - 1})
        seed = xxhash.xxh64_intdigest(ascii(list(rows)).encode())
        return {_TICKET: np.random.default_rng(seed).random(len(batch))}

    def keep_batch(self, stats: StatColumns) -> Mask:
        tickets = np.asarray(stats[_TICKET])
        best = np.concatenate([self._best[0], tickets])
        self._best[0] = best = np.sort(best, kind="stable")[: self.size]
        kept: Mask = tickets <= best[-1]
        return kept


class Winners(Selector):
    """Keeps the rows with the lowest tickets, in their order."""

    abstract = True

    size: int
    ticket_key: Reads[str] = f"{STATS}.{_TICKET}"

    def compute_key(self, row: Row) -> Any:
        return row[self.ticket_key]

    def select(self, keys: Sequence[Any]) -> Indices:
        return np.sort(np.argsort(keys, kind="stable")[: self.size])
