"""Selectors that shuffle the rows, and that sample them to a budget of tokens."""

import os
import re
from decimal import Decimal
from fnmatch import fnmatchcase
from typing import Annotated, Any, Self

import numpy as np
import xxhash
from numpy.typing import NDArray
from pydantic import BeforeValidator, Field, NonNegativeInt, model_validator

from dj_core import (
    Access,
    Batch,
    BudgetSelector,
    Indices,
    PlacingSelector,
    RowErrors,
    Shared,
    count,
    json_text,
)
from dj_plugins.assets import ModelDir
from dj_plugins.fields.values import as_number
from dj_plugins.text.tokens import PYTHIA, HfTokenizer, TokenCount

_ROUNDS = 8
# With fewer bits, some orders of a few rows would be more likely than others.
_FEWEST_BITS_IN_A_HALF = 4
_POWERS = {"": 0, "K": 3, "M": 6, "B": 9, "G": 9, "T": 12}
_MOST_TOKENS_IN_A_ROW = 2**40


def _mixed(numbers: NDArray[np.uint64], salt: str) -> NDArray[np.uint64]:
    """Return SplitMix64's outputs at these positions, which differ wherever the numbers do."""
    mixed = numbers * np.uint64(0x9E3779B97F4A7C15) + np.uint64(
        xxhash.xxh3_64_intdigest(salt.encode())
    )
    mixed = (mixed ^ mixed >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ mixed >> 27) * np.uint64(0x94D049BB133111EB)
    return np.asarray(mixed ^ mixed >> 31, np.uint64)


class ShuffleSelector(PlacingSelector):
    """Put the rows in a random order, within `dedup_memory` however many there are.

    The order depends only on `seed` and on the number of rows.
    """

    seed: int = Field(
        default=0, description="The seed of the random order. Another number gives another order."
    )

    def places(self, rows: Indices, total: int) -> Indices:
        # A Feistel network permutes the numbers below a power of four. Applying it again to those
        # that land past the last row leaves a permutation of the rows.
        bits = max(_FEWEST_BITS_IN_A_HALF, (total.bit_length() + 1) // 2)
        places, outside, mask = rows.astype(np.uint64), np.arange(len(rows)), np.uint64(2**bits - 1)
        while len(outside):
            left: NDArray[Any] = places[outside] >> bits
            right: NDArray[Any] = places[outside] & mask
            for number in range(_ROUNDS):
                # Adding, unlike the usual XOR, can give odd permutations too.
                left += _mixed(right, f"shuffle {self.seed} {number}")
                left, right = right, left & mask
            places[outside] = left << bits | right
            outside = outside[places[outside] >= total]
        return places.astype(np.int64)


def _token_count(value: Any) -> Any:
    if isinstance(value, str) and (
        match := re.fullmatch(r"(\d+(?:\.\d+)?(?:E\+?\d\d?)?) ?([KMBGT]?)", value.upper())
    ):
        return Decimal(match[1]).scaleb(_POWERS[match[2]])
    return value


def _group_name(value: Any) -> str:
    """Return a value as text, so that 2024 in a recipe names the group of "2024" in a CSV file."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return value if isinstance(value, str) else json_text("the group", value)


Budget = Annotated[NonNegativeInt, BeforeValidator(_token_count)]
GroupName = Annotated[str, BeforeValidator(_group_name)]


class TokenBudgetSelector(BudgetSelector):
    """Keep a random sample of each group's rows, up to a number of tokens.

    A budget may be written like `1.5B` or `200M`, and is never passed. Rows keep their order.
    """

    tokens: Budget | None = Field(
        default=None,
        description="The budget of each group that `group_tokens` does not name, or of the whole "
        "dataset if there are no groups. With null, those groups stay whole.",
    )
    group_tokens: dict[GroupName, Budget] = Field(
        default={},
        description="The budgets of some groups, by their value in `group_key` or, with `by_file`, "
        "by file, folder or glob.",
    )
    group_key: str | None = Field(
        default=None,
        description="The field whose value names a row's group. Null makes no groups by value.",
    )
    by_file: bool = Field(
        default=False, description="Whether rows are grouped by their input file."
    )
    count_key: str | None = Field(
        default=None,
        description="A field or stat that holds each row's number of tokens. With null, "
        "`hf_tokenizer` counts them.",
    )
    hf_tokenizer: HfTokenizer = PYTHIA
    model_dir: ModelDir = None
    seed: int = Field(
        default=0, description="The seed of the random sample. Another number gives another sample."
    )

    token_count = Shared(TokenCount, when=lambda op: op.count_key is None)

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if self.tokens is None and not self.group_tokens:
            raise ValueError("give a number in tokens, or one for each group in group_tokens")
        if self.group_key and self.by_file:
            raise ValueError("set group_key or by_file, not both")
        if self.group_tokens and not (self.group_key or self.by_file):
            raise ValueError("group_tokens needs groups; set group_key, or by_file: true")
        return self

    def declared_access(self) -> Access:
        return super().declared_access() | Access.of(optional=self.expected_fields())

    def expected_fields(self) -> list[str]:
        return list(filter(None, (self.group_key, self.count_key)))

    def budget_of(self, group: str) -> int | None:
        return self.group_tokens.get(group, self.tokens)

    def priorities(self, rows: Indices) -> NDArray[np.uint64]:
        return _mixed(rows.astype(np.uint64), f"budget {self.seed}")

    def compute_key_batch(self, batch: Batch) -> list[tuple[str, int]]:
        keys = list(zip(self._groups(batch), self._sizes(batch), strict=True))
        totals = dict.fromkeys(self.group_tokens, 0)
        for group, size in keys:
            if group in totals:
                totals[group] += size
        count("tokens in", sum(size for _, size in keys))
        for group, total in totals.items():
            count(f"tokens in {group}", total)
        return keys

    def _groups(self, batch: Batch) -> list[str]:
        if self.group_key:
            return list(map(_group_name, batch.values(self.group_key)))
        if not self.by_file:
            return [""] * len(batch)
        files = list(map(batch.file, range(len(batch))))
        sources = {file: self._source_of(file) for file in set(files)}
        return [sources[file] for file in files]

    def _source_of(self, file: str) -> str:
        """Return the first key of `group_tokens` that covers the file, or else the file."""
        path = _absolute(file)
        for source in self.group_tokens:
            pattern = _absolute(source)
            if f"{path}/".startswith(f"{pattern}/") or fnmatchcase(path, pattern):
                return source
        return file

    def _sizes(self, batch: Batch) -> list[int]:
        if self.count_key is None:
            return [int(size) for size in batch[self.token_count]]
        sizes, errors = [], dict[int, Exception]()
        for row, value in enumerate(batch.values(self.count_key)):
            number = None if isinstance(value, bool) else as_number(value)
            if number is not None and 0 <= number < _MOST_TOKENS_IN_A_ROW and number == int(number):
                sizes.append(int(number))
            else:
                errors[row] = ValueError(f"'{self.count_key}' holds {value!r:.40}, not a count")
        if errors:
            raise RowErrors(errors)
        return sizes


def _absolute(path: str) -> str:
    return path.rstrip("/") if "://" in path else os.path.abspath(path)
