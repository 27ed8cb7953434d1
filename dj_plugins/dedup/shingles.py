"""Shingles: the overlapping windows of tokens from which near-duplicates are found."""

import hashlib
import re
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any, ClassVar, Final, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PositiveInt

from dj_core import Indices, Keys, Op, Reads, RowErrors, Texts
from dj_plugins.dedup import digest_kernels, text_kernels
from dj_plugins.dedup.cleaning import clean_batch, exact_keys, members
from dj_plugins.patterns import DEFAULT_TIME_LIMIT, Regex, TimeLimit, UserPattern
from dj_plugins.text.utf8 import BLOCK

# A longer shingle would leave the other lanes idle, and hashlib is as quick on it.
_LONGEST_IN_A_LANE: Final = 1024
_ONE_CLASS: Final = re.compile(r"(\\[pP]\{\w+\}|\\[dDsSwW]|\[(?!\^\])(?:\\.|[^\[\]\\])+\])\+?")


@dataclass(frozen=True)
class Tokens:
    """The tokens of a batch, copied into one buffer.

    Row r has tokens `offsets[r]:offsets[r + 1]`, and token i is `data[edges[i]:edges[i + 1]]`.
    Each token ends in `gap` bytes that join it to the next, so a window is one span of `data`.
    """

    data: NDArray[np.uint8]
    edges: Indices
    offsets: Indices
    gap: int

    @classmethod
    def cut(cls, texts: Texts, tokenization: str) -> Self:
        room = int((texts.ends - texts.starts).sum()) + len(texts) + BLOCK + 1
        # A word takes two bytes with its space. Smaller arrays are reused from batch to batch.
        edges = np.empty(room // 2 + BLOCK + 2 if tokenization == "space" else room, np.int64)
        out = np.empty(room, np.uint8), edges, np.empty(len(texts) + 1, np.int64)
        arguments = texts.data, texts.starts, texts.ends, *out
        if tokenization == "space":
            text_kernels.cut_words(*arguments)
        elif tokenization == "punctuation":
            text_kernels.cut_at(*arguments, members(r"\p{P}"))
        else:
            text_kernels.cut_characters(*arguments)
        return cls(*out, gap=int(tokenization != "character"))

    @classmethod
    def of(cls, rows: list[list[str]]) -> Self:
        pieces = Texts.from_strings(chain.from_iterable(rows))
        offsets = np.cumsum([0, *map(len, rows)])
        return cls(pieces.data.copy(), np.append(0, pieces.ends), offsets, gap=0)


@dataclass(frozen=True)
class Shingles:
    """The hashed shingles of a batch. Row `rows[r]` has `hashes[offsets[r]:offsets[r + 1]]`."""

    rows: Indices
    offsets: Indices
    hashes: NDArray[np.uint64]
    short: Keys
    """Each row that is too short for a shingle has a key here, which only equal tokens share."""


def digests(data: NDArray[np.uint8], starts: Indices, ends: Indices, md5: bool) -> NDArray[Any]:
    """Return for each span 8 bytes of its MD5, big-endian, or 4 of its SHA-1, little-endian."""
    long = np.flatnonzero(ends - starts > _LONGEST_IN_A_LANE)
    in_lanes = ends.copy() if len(long) else ends
    in_lanes[long] = starts[long]
    out = np.empty(len(starts), np.uint64)
    state, block = np.zeros((2, digest_kernels.SCRATCH_WORDS), np.uint32)
    lanes = np.zeros((2, digest_kernels.LANES), np.int64)
    counts = lanes.astype(np.int32)
    if len(data) < ends.max(initial=0) + digest_kernels.PADDING:
        data = np.pad(data, (0, digest_kernels.PADDING))
    digest_kernels.digest_spans(data, starts, in_lanes, md5, state, block, lanes, counts, out)
    for at in long.tolist():
        span = data[starts[at] : ends[at]].data
        digest = hashlib.new("md5" if md5 else "sha1", span, usedforsecurity=False).digest()
        out[at] = int.from_bytes(digest[:8], "big") if md5 else int.from_bytes(digest[:4], "little")
    return out


class Shingling(Op):
    """The parameters that turn a text into shingles."""

    abstract: ClassVar[bool] = True
    cache_ignores: ClassVar[tuple[str, ...]] = ("time_limit",)

    text_key: Reads[str] = "text"
    tokenization: str = Field(
        default="space",
        description="How the text is cut into tokens: at whitespace (`space`), at `punctuation`, "
        "or into each `character`.",
    )
    window_size: PositiveInt = Field(
        default=5, description="The number of consecutive tokens in a shingle."
    )
    lowercase: bool = Field(
        default=True, description="Whether the text is lowercased before it is cut into tokens."
    )
    ignore_pattern: Regex | None = Field(
        default=None,
        description="A regular expression whose matches are left out of the comparison. Null "
        "leaves out nothing.",
    )
    time_limit: TimeLimit = Field(
        default=DEFAULT_TIME_LIMIT,
        description="The seconds that `ignore_pattern` may take on one row before the row fails.",
    )

    @cached_property
    def _ignored(self) -> UserPattern:
        return UserPattern(self.ignore_pattern or "", self.time_limit)

    def cleaned(self, texts: Texts) -> Texts:
        if not self.ignore_pattern:
            return clean_batch(texts, self.lowercase, None)
        if one_class := _ONE_CLASS.fullmatch(self.ignore_pattern):
            return clean_batch(texts, self.lowercase, one_class[1])
        cleaned: list[str] = []
        errors: dict[int, Exception] = {}
        for row, text in enumerate(clean_batch(texts, self.lowercase, None).to_list()):
            try:
                cleaned.append(self._ignored.sub("", text))
            except TimeoutError as error:
                errors[row] = error
        if errors:
            raise RowErrors(errors)
        return Texts.from_strings(cleaned)

    def tokens(self, texts: Texts) -> Tokens:
        return Tokens.cut(texts, self.tokenization)

    def shingles(self, texts: Texts, digest: Literal["md5", "sha1"]) -> Shingles:
        tokens, window = self.tokens(self.cleaned(texts)), self.window_size
        edges, bounds = tokens.edges, tokens.offsets
        counts = np.diff(bounds) - (window - 1)
        rows, short = np.flatnonzero(counts > 0), np.flatnonzero(counts <= 0)
        offsets = np.append(0, np.cumsum(counts[rows]))
        starts, ends = np.empty((2, offsets[-1]), np.int64)
        text_kernels.locate_windows(edges, bounds, window, tokens.gap, starts, ends)
        hashes = digests(tokens.data, starts, ends, digest == "md5")
        whole = Texts(tokens.data, edges[bounds[short]], edges[bounds[short + 1]])
        return Shingles(rows, offsets, hashes, exact_keys(whole, short))
