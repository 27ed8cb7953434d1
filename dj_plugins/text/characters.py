"""Counts of a text's characters."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from dj_core import Batch, Column, Indices, InterVar, Texts
from dj_plugins.text import character_kernels, unicode_tables
from dj_plugins.text.parameters import TextKey


class Counts(NamedTuple):
    total: int
    alphanumeric: int
    letters: int
    special: int


@dataclass(frozen=True, eq=False)
class CountColumn(Column[Counts]):
    """The counts of a batch. `table` has a row for each text and the columns of `Counts`."""

    table: Indices

    def __post_init__(self) -> None:
        self.table.flags.writeable = False

    @classmethod
    def count(cls, texts: Texts) -> Self:
        classes = unicode_tables.classes(unicode_tables.size_for(texts))
        table = np.zeros((len(texts), len(Counts._fields)), np.int64)
        character_kernels.count_classes(texts.data, texts.starts, texts.ends, classes, table)
        return cls(table)

    def __getitem__(self, name: str) -> Indices:
        return self.table[:, Counts._fields.index(name)]

    def __len__(self) -> int:
        return len(self.table)

    def to_list(self) -> list[Counts]:
        return list(map(Counts._make, self.table.tolist()))

    def take(self, rows: Indices) -> Self:
        return type(self)(self.table[rows])

    @classmethod
    def concat(cls, parts: Sequence[Self]) -> Self:
        return cls(np.concatenate([part.table for part in parts]))


class CharacterCounts(InterVar[Counts]):
    """How many characters the text has: `total`, `alphanumeric`, `letters` and `special`.

    A row-wise op gets a named tuple. In the batch form, `counts["letters"]` is an array.
    """

    text_key: TextKey = "text"

    def compute_batch(self, batch: Batch) -> CountColumn:
        return CountColumn.count(batch.texts(self.text_key))


def lengths(texts: Texts) -> Indices:
    """Count the characters of each text."""
    counts = np.empty(len(texts), np.int64)
    character_kernels.count_characters(texts.data, texts.starts, texts.ends, counts)
    return counts
