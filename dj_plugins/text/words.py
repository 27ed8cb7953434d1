"""The `words` inter-var."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Self

import numpy as np
from pydantic import model_validator

from dj_core import Batch, Column, Indices, InterVar, Texts
from dj_plugins.assets import ModelDir
from dj_plugins.text import unicode_tables, word_kernels
from dj_plugins.text.models import sentencepiece_model
from dj_plugins.text.parameters import PiecesLanguage, TextKey, UsesPieces
from dj_plugins.text.ragged import Bytes, Hashes, Small, Spans, offsets_of
from dj_plugins.text.utf8 import BLOCK, byte_ranges
from dj_plugins.text.word_hash_kernels import hash_words

WHITESPACE = b" \n\t"


@dataclass(frozen=True, eq=False)
class WordColumn(Column[tuple[str, ...]]):
    """Holds the tokens of a batch. A word is a token without the special characters at its ends.

    Row i has the tokens from `first[i]` up to `last[i]`. Token j runs from `edges[2 * j]` to
    `edges[2 * j + 1]`, in bytes from the start of its row. Tokens are kept whole because
    lowercasing comes before stripping, and changes what is stripped: π is special, Π is not.
    """

    texts: Texts
    """The texts that were split."""
    separators: bytes
    """The bytes at which they were split."""
    edges: Small
    """The start and the end of each token, one after the other."""
    first: Indices
    """The number of each row's first token."""
    last: Indices
    """The number just after each row's last token."""

    def __post_init__(self) -> None:
        for array in (self.edges, self.first, self.last):
            array.flags.writeable = False

    @classmethod
    def split(cls, texts: Texts, separators: bytes = WHITESPACE) -> Self:
        """Cut texts at these ASCII characters."""
        sizes = texts.ends - texts.starts
        if sizes.max(initial=0) >> 32:
            raise ValueError("a text of 4 GiB or more cannot be split into words")
        edges = np.empty(sizes.sum() + len(texts) + BLOCK, np.uint32)
        offsets = np.zeros(len(texts) + 1, np.int64)
        ranges = byte_ranges(separators)
        word_kernels.split_tokens(texts.data, texts.starts, texts.ends, ranges, edges, offsets)
        return cls(texts, separators, edges[: 2 * offsets[-1]], offsets[:-1], offsets[1:])

    def counts(self) -> Indices:
        """Count the words of each row."""
        counts = np.empty(len(self), np.int64)
        texts, classes = self.texts, unicode_tables.classes(self._table_size)
        separators = byte_ranges(self.separators)
        word_kernels.count_words(texts.data, texts.starts, texts.ends, separators, classes, counts)
        return counts

    def spans(self) -> Spans:
        """Return where each word lies in the buffer."""
        starts, ends = np.empty((2, self._token_count), np.int64)
        offsets = np.zeros(len(self) + 1, np.int64)
        word_kernels.strip_words(
            *self._tokens, unicode_tables.classes(self._table_size), starts, ends, offsets
        )
        return Spans(self.texts.data, starts[: offsets[-1]], ends[: offsets[-1]], offsets)

    def lowercase_hashes(self) -> tuple[Hashes, Indices]:
        """Return a 64-bit hash of each word of `lowercased()`, and where each row's begin."""
        hashes = np.empty(self._token_count, np.uint64)
        offsets = np.zeros(len(self) + 1, np.int64)
        irregular = np.empty((len(hashes), 3), np.int64)
        lower_case = unicode_tables.lower_case(self._table_size)
        seconds = np.empty((self.last - self.first).max(initial=0), np.uint64)
        if noted := hash_words(*self._tokens, lower_case, seconds, hashes, offsets, irregular):
            places, starts, ends = irregular[:noted].T
            tokens = replace(self.texts, starts=starts, ends=ends)
            hashes[places] = self.split(_lower(tokens), b"").lowercase_hashes()[0]
        return hashes[: offsets[-1]], offsets

    def lowercased(self) -> Self:
        """Split the lowercased texts into words."""
        return self.split(_lower(self.texts), self.separators)

    @property
    def _tokens(self) -> tuple[Bytes, Indices, Small, Indices, Indices]:
        return self.texts.data, self.texts.starts, self.edges, self.first, self.last

    @property
    def _token_count(self) -> int:
        return int((self.last - self.first).sum())

    @property
    def _table_size(self) -> int:
        return unicode_tables.size_for(self.texts)

    def __len__(self) -> int:
        return len(self.texts)

    def to_list(self) -> list[tuple[str, ...]]:
        # One `split` a row makes the strings several times faster than one `decode` a word.
        words = self.spans()
        joined = np.empty((words.ends - words.starts).sum() + len(words.starts), np.uint8)
        ends = np.zeros(len(self) + 1, np.int64)
        word_kernels.join_words(*words, joined, ends[1:])
        view, cuts = joined.data, ends.tolist()
        return [
            tuple(str(view[start : end - 1], "utf-8").split(" ")) if end > start else ()
            for start, end in pairwise(cuts)
        ]

    def take(self, rows: Indices) -> Self:
        first, last = self.first[rows], self.last[rows]
        return replace(self, texts=self.texts.take(rows), first=first, last=last)

    @classmethod
    def concat(cls, parts: Sequence[Self]) -> Self:
        rows = [
            part.edges[2 * first : 2 * last]
            for part in parts
            for first, last in zip(part.first.tolist(), part.last.tolist(), strict=True)
        ]
        offsets = offsets_of(np.concatenate([part.last - part.first for part in parts]))
        edges = np.concatenate([np.empty(0, np.uint32), *rows])
        texts = Texts.concat([part.texts for part in parts])
        return cls(texts, parts[0].separators, edges, offsets[:-1], offsets[1:])


def _lower(texts: Texts) -> Texts:
    return Texts.from_strings(map(str.lower, texts.to_list()))


class Words(InterVar[tuple[str, ...]]):
    """The text's words, stripped of special characters at both ends and not lowercased.

    The text is cut at spaces, line feeds and tabs, unless `tokenization` is set. A row-wise op gets
    a tuple of strings, and a batch op a `WordColumn`.
    """

    text_key: TextKey = "text"
    tokenization: UsesPieces = False
    lang: PiecesLanguage = "en"
    model_dir: ModelDir = None

    @model_validator(mode="before")
    @classmethod
    def _forget_unused_model(cls, params: Any) -> Any:
        # Ops that differ only in these must still share one value.
        if isinstance(params, dict) and not params.get("tokenization"):
            return {name: v for name, v in params.items() if name not in ("lang", "model_dir")}
        return params

    def preflight(self) -> None:
        if self.tokenization:
            sentencepiece_model(self.lang, self.model_dir).fetch()

    def setup(self) -> None:
        if self.tokenization:
            sentencepiece_model(self.lang, self.model_dir).load()

    def fingerprint(self) -> str:
        model = sentencepiece_model(self.lang, self.model_dir)
        return model.fingerprint() if self.tokenization else ""

    def compute_batch(self, batch: Batch) -> WordColumn:
        texts = batch.texts(self.text_key)
        if not self.tokenization:
            return WordColumn.split(texts)
        pieces = sentencepiece_model(self.lang, self.model_dir).load().encode_as_pieces
        # SentencePiece writes a space as ▁, so no piece holds one.
        joined = (" ".join(pieces(text)) for text in texts.to_list())
        return WordColumn.split(Texts.from_strings(joined), b" ")
