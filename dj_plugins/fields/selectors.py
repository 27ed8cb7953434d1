"""Selectors: they pick and order rows. Each leaves a dataset of one row as it is."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import Field, NonNegativeInt, model_validator

from dj_core import Access, Indices, Ranking, Row, Selector, as_list
from dj_plugins.fields.values import as_rank, identity

Ratio = Annotated[float, Field(ge=0, le=1)]


def _how_many(total: int, ratio: float | None, count: int | None) -> int | None:
    """The lesser of a share of the total and a count. Zero is as good as not given."""
    limits = [int(ratio * total)] if ratio else []
    return min([*limits, count] if count else limits, default=None)


class FieldSelector(Selector):
    """Selects by one field. With no field named, it selects everything."""

    abstract: ClassVar[bool] = True

    field_key: str = Field(
        default="",
        description="The field to select by, or a dotted path such as `__dj__stats__.text_len`. "
        "With none, every row stays.",
    )

    @cached_property
    def _field(self) -> str:
        return as_list(self.field_key)

    def declared_access(self) -> Access:
        return Access.of(optional=[self._field] if self.field_key else [])

    def expected_fields(self) -> list[str]:
        return [self._field] if self.field_key else []

    def compute_key(self, row: Row) -> Any:
        return self.key_of(row.get(self._field)) if self.field_key else None

    def key_of(self, value: Any) -> Any:
        return as_rank(value)

    def pick(self, keys: Sequence[Any]) -> list[int] | None:
        """The rows to output, or `None` for all."""
        ranking = self._ranking()
        return None if ranking is None else ranking.select(keys)

    def _ranking(self) -> Ranking | None:
        return None

    def declared_ranking(self) -> Ranking | None:
        cls = type(self)
        as_written = (cls.pick, cls.key_of) == (FieldSelector.pick, FieldSelector.key_of)
        if not (as_written and self.field_key and (ranking := self._ranking())):
            return None
        ranks = ranking.ranks
        return replace(ranking, ranks=lambda total: ranks(total) if total > 1 else range(total))

    def select(self, keys: Sequence[Any]) -> Sequence[int]:
        picked = self.pick(keys) if len(keys) > 1 and self.field_key else None
        return range(len(keys)) if picked is None else picked


class TopkSpecifiedFieldSelector(FieldSelector):
    """Keep the rows with the largest values of a field, in that order.

    Strings are read as numbers, lists are averaged, and rows without a number come last. Of
    `top_ratio` and `topk`, the one that keeps fewer rows wins.
    """

    top_ratio: Ratio | None = Field(
        default=None,
        description="The share of the rows to keep, from 0 to 1. Null or 0 sets no limit.",
    )
    topk: NonNegativeInt | None = Field(
        default=None, description="The number of rows to keep. Null or 0 sets no limit."
    )
    reverse: bool = Field(
        default=True, description="True keeps the largest values, and false the smallest."
    )

    def _ranking(self) -> Ranking | None:
        if not (self.top_ratio or self.topk):
            return None
        return Ranking(self.reverse, self._kept_ranks, self.topk or None)

    def _kept_ranks(self, total: int) -> range:
        return range(_how_many(total, self.top_ratio, self.topk) or 0)


class RangeSpecifiedFieldSelector(FieldSelector):
    """Keep the rows between two ranks of a field, largest first.

    Strings are read as numbers, lists are averaged, and rows without a number are the smallest.
    Where an end has both a rank and a percentile, the narrower wins. Unless both ends are given,
    every row stays.
    """

    lower_percentile: Ratio | None = Field(
        default=None,
        description="Where the range starts, as a share of the rows from 0 (the smallest value) to "
        "1. Null leaves it to `lower_rank`.",
    )
    upper_percentile: Ratio | None = Field(
        default=None,
        description="Where the range ends, as a share of the rows from 0 (the smallest value) to "
        "1. Null leaves it to `upper_rank`.",
    )
    lower_rank: NonNegativeInt | None = Field(
        default=None,
        description="The first rank to keep, counted from 0 at the smallest value. Null leaves it "
        "to `lower_percentile`.",
    )
    upper_rank: NonNegativeInt | None = Field(
        default=None,
        description="The rank before which the range ends, counted from 0 at the smallest value. "
        "Null leaves it to `upper_percentile`.",
    )

    @staticmethod
    def _ranks(total: int, percentile: float | None, rank: int | None) -> list[int]:
        ranks = [rank, None if percentile is None else int(percentile * total)]
        return [rank for rank in ranks if rank is not None]

    def _ranking(self) -> Ranking | None:
        lower = self._ranks(0, self.lower_percentile, self.lower_rank)
        upper = self._ranks(0, self.upper_percentile, self.upper_rank)
        return Ranking(True, self._kept_ranks) if lower and upper else None

    def _kept_ranks(self, total: int) -> range:
        lower = max(self._ranks(total, self.lower_percentile, self.lower_rank))
        upper = min(total, *self._ranks(total, self.upper_percentile, self.upper_rank))
        return range(total - upper, total - lower)


class FrequencySpecifiedFieldSelector(FieldSelector):
    """Keep the rows that hold the most frequent values of a field, grouped by value.

    Null is a value. Of `top_ratio` and `topk`, the one that keeps fewer values wins.
    """

    top_ratio: Ratio | None = Field(
        default=None,
        description="The share of the distinct values to keep, from 0 to 1. Null or 0 sets no "
        "limit.",
    )
    topk: NonNegativeInt | None = Field(
        default=None, description="The number of distinct values to keep. Null or 0 sets no limit."
    )
    reverse: bool = Field(
        default=True, description="True keeps the most frequent values, and false the rarest."
    )

    def key_of(self, value: Any) -> bytes:
        return identity(value)

    def pick(self, keys: Sequence[Any]) -> list[int] | None:
        groups: dict[bytes, list[int]] = {}
        for row, key in enumerate(keys):
            groups.setdefault(key, []).append(row)
        if (count := _how_many(len(groups), self.top_ratio, self.topk)) is None:
            return None
        by_size = sorted(groups.values(), key=len, reverse=self.reverse)
        return list(chain.from_iterable(by_size[:count]))


class TagsSpecifiedFieldSelector(FieldSelector):
    """Keep the rows whose field holds one of the `target_tags`.

    The field must hold one value, not a list or an object.
    """

    target_tags: list[str | int | float | bool | None] | None = Field(
        default=None, description="The values to keep. They must be given whenever `field_key` is."
    )

    @model_validator(mode="after")
    def _has_tags(self) -> Self:
        if self.field_key and self.target_tags is None:
            raise ValueError("list the values to keep in target_tags")
        return self

    def key_of(self, value: Any) -> bool:
        if isinstance(value, list | dict):
            raise TypeError(
                f"the field '{self.field_key}' holds a {type(value).__name__}, not one tag; "
                "specified_field_filter takes lists"
            )
        return value in (self.target_tags or ())

    def pick(self, keys: Sequence[Any]) -> list[int]:
        return [row for row, tagged in enumerate(keys) if tagged]


class RandomSelector(Selector):
    """Keep a random sample of the rows, the same on every run.

    Of `select_ratio` and `select_num`, the one that keeps fewer rows wins.
    """

    select_ratio: Ratio | None = Field(
        default=None,
        description="The share of the rows to keep, from 0 to 1. Null or 0 sets no limit.",
    )
    select_num: NonNegativeInt | None = Field(
        default=None,
        description="The number of rows to keep. One above the size of the dataset repeats rows. "
        "Null or 0 sets no limit.",
    )

    def select(self, keys: Sequence[Any]) -> Indices:
        if (count := self._count(len(keys))) == len(keys):
            return np.arange(len(keys))
        return np.resize(np.random.default_rng(42).permutation(len(keys)), count)

    def declared_count(self, total: int) -> int | None:
        return self._count(total) if type(self).select is RandomSelector.select else None

    def _count(self, total: int) -> int:
        count = _how_many(total, self.select_ratio, self.select_num)
        return total if total <= 1 or count is None else count
