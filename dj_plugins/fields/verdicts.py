"""Filters that judge by more than the stats that they export."""

from collections.abc import Mapping
from typing import Any, ClassVar

from dj_core import Filter, Row, Stats


class Verdict(dict[str, Any]):
    """Stats that carry their verdict."""

    def __init__(self, kept: bool, stats: Mapping[str, Any] | None = None) -> None:
        super().__init__(stats or {})
        self.kept = kept


class JudgingFilter(Filter):
    """Write `judge`. It has no batch form, since columns of stats would lose the verdicts."""

    abstract: ClassVar[bool] = True

    def judge(self, row: Row) -> Verdict:
        raise NotImplementedError

    def compute_stats(self, row: Row) -> Stats:
        return self.judge(row)

    def keep(self, stats: Stats) -> bool:
        # Plain stats come back only when a drop is being explained.
        return isinstance(stats, Verdict) and stats.kept
