"""The `lines` inter-var."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from dj_core import Batch, Column, Indices, InterVar, Texts
from dj_plugins.text import character_kernels
from dj_plugins.text.parameters import TextKey
from dj_plugins.text.ragged import Spans, offsets_of


@dataclass(frozen=True, eq=False)
class LineColumn(Column[tuple[str, ...]]):
    """Holds the lines of a batch: how many each text has, and the characters in its longest."""

    texts: Texts
    """The texts that were split."""
    counts: Indices
    """The number of lines in each text."""
    longest: Indices
    """The number of characters in each text's longest line."""

    def __post_init__(self) -> None:
        self.counts.flags.writeable = self.longest.flags.writeable = False

    @classmethod
    def split(cls, texts: Texts) -> Self:
        """Measure the lines of the texts."""
        counts, longest = np.empty((2, len(texts)), np.int64)
        character_kernels.measure_lines(texts.data, texts.starts, texts.ends, counts, longest)
        return cls(texts, counts, longest)

    def spans(self) -> Spans:
        """Return where each line lies in the batch's buffer, without its break."""
        texts, offsets = self.texts, offsets_of(self.counts)
        starts, ends = np.empty((2, offsets[-1]), np.int64)
        character_kernels.locate_lines(texts.data, texts.starts, texts.ends, starts, ends)
        return Spans(texts.data, starts, ends, offsets)

    def __len__(self) -> int:
        return len(self.texts)

    def to_list(self) -> list[tuple[str, ...]]:
        return [tuple(text.splitlines()) for text in self.texts.to_list()]

    def take(self, rows: Indices) -> Self:
        return type(self)(self.texts.take(rows), self.counts[rows], self.longest[rows])

    @classmethod
    def concat(cls, parts: Sequence[Self]) -> Self:
        return cls(
            Texts.concat([part.texts for part in parts]),
            np.concatenate([part.counts for part in parts]),
            np.concatenate([part.longest for part in parts]),
        )


class Lines(InterVar[tuple[str, ...]]):
    """The text's lines, without their breaks, as `str.splitlines` cuts them.

    A row-wise op gets a tuple of strings, and a batch op a `LineColumn`.
    """

    text_key: TextKey = "text"

    def compute_batch(self, batch: Batch) -> LineColumn:
        return LineColumn.split(batch.texts(self.text_key))
