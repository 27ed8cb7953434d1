"""The `english_tokens` inter-var."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import accumulate
from typing import Self

import numpy as np

from dj_core import Batch, Column, Indices, InterVar, Shared, Texts
from dj_plugins.text.parameters import TextKey
from dj_plugins.web.splitting import token_kernels as kernels
from dj_plugins.web.splitting.characters import Codes, class_table
from dj_plugins.web.splitting.code_points import CodePointColumn, CodePoints, packed
from dj_plugins.web.splitting.exceptions import exceptions, units
from dj_plugins.web.splitting.hashing import Hashes, Table, hash_text, tables_of


@dataclass(frozen=True, eq=False)
class TokenColumn(Column[tuple[str, ...]]):
    """Holds the tokens of a batch. Row i has those from `firsts[i]` up to `lasts[i]`."""

    texts: CodePointColumn
    """The texts that were cut."""
    spans: Codes
    """Each token's start and end, in characters from the start of its text."""
    hashes: Hashes
    """A hash of each token's characters."""
    firsts: Indices
    """The number of each row's first token."""
    lasts: Indices
    """The number just after each row's last token."""

    def __post_init__(self) -> None:
        for array in (self.spans, self.hashes, self.firsts, self.lasts):
            array.flags.writeable = False

    @classmethod
    def split(cls, texts: CodePointColumn, tables: Table | None = None) -> Self:
        """Cut the texts into tokens. `tables` takes the place of `english_tables()`."""
        tables, room = english_tables() if tables is None else tables, int(texts.lengths.sum())
        spans, hashes = np.empty((room, 2), np.uint32), np.empty(room, np.uint64)
        scratch = np.empty((texts.longest, 2), np.uint32)
        offsets = np.zeros(len(texts) + 1, np.int64)
        rows = texts.codes, texts.starts, texts.ends
        kernels.tokenize_rows(*rows, class_table(), tables, spans, hashes, scratch, offsets)
        return cls(texts, spans[: offsets[-1]], hashes[: offsets[-1]], offsets[:-1], offsets[1:])

    @property
    def counts(self) -> Indices:
        """The number of tokens in each text."""
        return self.lasts - self.firsts

    def __len__(self) -> int:
        return len(self.texts)

    def to_list(self) -> list[tuple[str, ...]]:
        rows = zip(self.texts.to_list(), self.firsts.tolist(), self.lasts.tolist(), strict=True)
        return [
            tuple(text[start:end] for start, end in self.spans[first:last].tolist())
            for text, first, last in rows
        ]

    def take(self, rows: Indices) -> Self:
        firsts, lasts = self.firsts[rows], self.lasts[rows]
        return type(self)(self.texts.take(rows), self.spans, self.hashes, firsts, lasts)

    @classmethod
    def concat(cls, parts: Sequence[Self]) -> Self:
        spans, offsets = packed([(part.spans, part.firsts, part.lasts) for part in parts])
        hashes, _ = packed([(part.hashes, part.firsts, part.lasts) for part in parts])
        texts = CodePointColumn.concat([part.texts for part in parts])
        return cls(texts, spans, hashes, offsets[:-1], offsets[1:])


@cache
def english_tables() -> Table:
    """Return the exceptions, units and sequences that the splitter's kernels look up."""
    words = exceptions()
    cuts = {
        hash_text(word): sum(1 << end for end in accumulate(map(len, tokens)))
        for word, tokens in words.items()
    }
    endings = dict.fromkeys(map(hash_text, units()), 1)
    texts = CodePointColumn.decode(Texts.from_strings(words))
    generic = TokenColumn.split(texts, tables_of({}, endings, {}))
    hashes, sequences = generic.hashes.tolist(), dict[int, int]()
    for first, last in zip(generic.firsts.tolist(), generic.lasts.tolist(), strict=True):
        # spaCy looks inside words only for the exceptions that the general rules would cut.
        if last - first > 1:
            states = list(accumulate(hashes[first:last], kernels.next_sequence_hash))
            sequences.update({s: sequences.get(s, kernels.BEGUN) for s in states[:-1]})
            sequences[states[-1]] = kernels.WHOLE
    return tables_of(cuts, endings, sequences)


class EnglishTokens(InterVar[tuple[str, ...]]):
    """The text's words and punctuation marks, as spaCy's blank English pipeline cuts them.

    Whitespace is left out. A row-wise op gets a tuple of strings, and a batch op a `TokenColumn`.
    """

    text_key: TextKey = "text"

    cost = 5.0
    code_points = Shared(CodePoints)
    """The characters of the text, which other ops may share too."""

    def compute_batch(self, batch: Batch) -> TokenColumn:
        return TokenColumn.split(batch[self.code_points])
