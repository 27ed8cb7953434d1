"""Gopher's rules against repetition."""

from functools import cached_property
from typing import Annotated, Any

import numpy as np
from pydantic import AfterValidator, Field, NonNegativeFloat, PositiveInt

from dj_core import Bounds, Check, Indices, StatColumns, Stats
from dj_plugins.text.ragged import ratio
from dj_plugins.web.rules import repetition_kernels as kernels
from dj_plugins.web.rules.base import Limit, RuleFilter
from dj_plugins.web.splitting.characters import class_table
from dj_plugins.web.splitting.code_points import CodePointColumn
from dj_plugins.web.splitting.hashing import room_for
from dj_plugins.web.splitting.tokens import TokenColumn

_TOP, _DUPLICATED = "top_{}_gram", "duplicated_{}_n_grams"
_TOP_BOUNDS = {n: f"top_{n}_gram_frac" for n in range(2, 5)}
_DUPLICATED_BOUNDS = {n: f"dup_{n}_gram_frac" for n in range(5, 11)}
_PART_STATS = ("dup_para_frac", "dup_para_char_frac", "dup_line_frac", "dup_line_char_frac")


def _each_size_once(pairs: list[tuple[int, float]]) -> list[tuple[int, float]]:
    if len(dict(pairs)) < len(pairs):
        raise ValueError("an n is listed twice; give each n one bound")
    return pairs


_Pairs = Annotated[list[tuple[PositiveInt, NonNegativeFloat]], AfterValidator(_each_size_once)]
_TopBound = Annotated[
    NonNegativeFloat | None,
    Field(
        description="The highest share of characters in the commonest n-gram of this size. Null "
        "takes the bound from `top_n_grams`."
    ),
]
_DuplicatedBound = Annotated[
    NonNegativeFloat | None,
    Field(
        description="The highest share of characters in repeated n-grams of this size. Null takes "
        "the bound from `dup_n_grams`."
    ),
]


def _repeated_parts(texts: CodePointColumn) -> list[Any]:
    """Return a column for each of `_PART_STATS`."""
    most = texts.longest // 2 + 2
    counts, spans = np.empty((2, 3, len(texts)), np.int64), np.empty((most, 2), np.uint32)
    rows = texts.codes, texts.starts, texts.ends
    kernels.count_repeated_parts(*rows, class_table(), spans, room_for(most), counts)
    return [
        column
        for parts, repeats, characters in counts
        for column in (repeats / parts, ratio(characters, texts.lengths))
    ]


def _repeated_ngrams(tokens: TokenColumn, top: list[int], duplicated: list[int]) -> Indices:
    """Return a column of character counts for each size of n-gram."""
    most, sizes = int(tokens.counts.max(initial=0)), np.array([*top, *duplicated], np.int64)
    counts, keys = np.empty((len(sizes), len(tokens)), np.int64), room_for(most)
    scratch = np.empty(most + 1, np.uint64), np.empty(most + 1, np.int64), keys, np.empty_like(keys)
    rows = tokens.spans, tokens.hashes, tokens.firsts, tokens.lasts
    kernels.count_repeated_ngrams(*rows, sizes, len(top), *scratch, counts)
    return counts


class GopherRepetitionFilter(RuleFilter):
    """Drop texts that repeat themselves, by the rules of Gopher as datatrove applies them.

    Each rule is an upper bound. The four on lines and paragraphs have stats of their own names. A
    text whose `text_len` is 0 is dropped. To change one bound of `top_n_grams` or `dup_n_grams` and
    leave the list alone, as `dj analyze` does, set a parameter such as `top_2_gram_frac`.
    """

    dup_line_frac: Limit = Field(
        default=0.3,
        description="The highest share of lines that repeat an earlier one. 0 or null switches the "
        "rule off.",
    )
    dup_para_frac: Limit = Field(
        default=0.3,
        description="The highest share of paragraphs that repeat an earlier one. 0 or null "
        "switches the rule off.",
    )
    dup_line_char_frac: Limit = Field(
        default=0.2,
        description="The highest share of characters in lines that repeat an earlier one. 0 or "
        "null switches the rule off.",
    )
    dup_para_char_frac: Limit = Field(
        default=0.2,
        description="The highest share of characters in paragraphs that repeat an earlier one. 0 "
        "or null switches the rule off.",
    )
    top_n_grams: _Pairs = Field(
        default=[(2, 0.2), (3, 0.18), (4, 0.16)],
        description="Pairs of an n and the highest `top_N_gram`, the share of characters in the "
        "commonest n-gram of words.",
    )
    dup_n_grams: _Pairs = Field(
        default=[(5, 0.15), (6, 0.14), (7, 0.13), (8, 0.12), (9, 0.11), (10, 0.1)],
        description="Pairs of an n and the highest `duplicated_N_n_grams`, the share of characters "
        "in n-grams of words that repeat.",
    )
    top_2_gram_frac: _TopBound = None
    top_3_gram_frac: _TopBound = None
    top_4_gram_frac: _TopBound = None
    dup_5_gram_frac: _DuplicatedBound = None
    dup_6_gram_frac: _DuplicatedBound = None
    dup_7_gram_frac: _DuplicatedBound = None
    dup_8_gram_frac: _DuplicatedBound = None
    dup_9_gram_frac: _DuplicatedBound = None
    dup_10_gram_frac: _DuplicatedBound = None

    bounds = (
        *(Bounds(stat, high=stat) for stat in _PART_STATS),
        *(Bounds(_TOP.format(n), high=name) for n, name in _TOP_BOUNDS.items()),
        *(Bounds(_DUPLICATED.format(n), high=name) for n, name in _DUPLICATED_BOUNDS.items()),
    )
    cost = 10.0

    def model_post_init(self, context: Any) -> None:
        # Each single bound shows the value that is in force, which `dj analyze` starts from.
        lists = (self.top_n_grams, _TOP_BOUNDS), (self.dup_n_grams, _DUPLICATED_BOUNDS)
        for pairs, names in lists:
            unset = {n: name for n, name in names.items() if getattr(self, name) is None}
            vars(self).update({unset[n]: bound for n, bound in pairs if n in unset})

    def _limits(self, pairs: list[tuple[int, float]], names: dict[int, str]) -> dict[int, float]:
        limits = dict(pairs) | {n: getattr(self, name) for n, name in names.items()}
        return {n: limit for n, limit in limits.items() if limit is not None}

    @cached_property
    def _top_limits(self) -> dict[int, float]:
        return self._limits(self.top_n_grams, _TOP_BOUNDS)

    @cached_property
    def _duplicated_limits(self) -> dict[int, float]:
        return self._limits(self.dup_n_grams, _DUPLICATED_BOUNDS)

    @cached_property
    def _upper_bounds(self) -> dict[str, float | None]:
        """The bound of each stat, in the order in which datatrove tests them."""
        return {
            **{stat: getattr(self, stat) for stat in _PART_STATS},
            **{_TOP.format(n): limit for n, limit in self._top_limits.items()},
            **{_DUPLICATED.format(n): limit for n, limit in self._duplicated_limits.items()},
        }

    def stats_of(self, tokens: TokenColumn) -> StatColumns:
        lengths = tokens.texts.lengths
        ngrams = _repeated_ngrams(tokens, list(self._top_limits), list(self._duplicated_limits))
        columns = [*_repeated_parts(tokens.texts), *(ratio(count, lengths) for count in ngrams)]
        return {"text_len": lengths, **dict(zip(self._upper_bounds, columns, strict=True))}

    def checks(self, stats: Stats) -> list[Check]:
        bounded = self._upper_bounds.items()
        shares = [Check(stat, stats[stat], high=high) for stat, high in bounded if stat in stats]
        return [Check("text_len", stats["text_len"], low=1), *shares]
