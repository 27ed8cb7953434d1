"""Removal of near-duplicates by SimHash."""

from functools import cached_property
from itertools import combinations, pairwise
from math import comb
from typing import Final, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PositiveInt

from dj_core import Batch, Buckets, Deduplicator, Indices, Keys, Row, Texts, Update
from dj_plugins.dedup import link_kernels, signature_kernels
from dj_plugins.dedup.shingles import Shingles, Shingling

_MOST_KEYS_PER_ROW: Final = 64
_SORTED_FROM: Final = 8 * link_kernels.LEAF
_BITS: Final = np.arange(64, dtype=np.uint64)


def fingerprints(shingles: Shingles) -> NDArray[np.uint64]:
    """Return the SimHash of each row that has shingles."""
    out = np.empty(len(shingles.rows), np.uint64)
    signature_kernels.sim_hashes(shingles.hashes, shingles.offsets, np.empty(64, np.uint64), out)
    return out


def _order_by_varying_bits(marks: NDArray[np.uint64]) -> Indices:
    """Sort the marks by their bits, taking those that vary most as the most significant."""
    sample = marks[:: -(-len(marks) // 1024)]
    ones = (sample[:, None] >> _BITS & np.uint64(1)).mean(axis=0)
    keys = np.zeros(len(marks), np.uint64)
    for bit in np.argsort(abs(ones - 0.5)):
        if 0 < ones[bit] < 1:
            keys = keys << np.uint64(1) | marks >> _BITS[bit] & np.uint64(1)
    return np.argsort(keys)


class DocumentSimhashDeduplicator(Shingling, Deduplicator):
    """Keep the first of the rows whose 64-bit SimHashes differ in few bits.

    The text is cut into tokens, and a shingle is `window_size` of them. A text with fewer is a
    duplicate only of one with the same tokens.
    """

    tokenization: Literal["space", "punctuation", "character"] = "space"
    window_size: PositiveInt = 6
    num_blocks: int = Field(
        default=6,
        ge=1,
        le=64,
        description="The number of blocks that a hash is cut into. It changes only the speed: more "
        "blocks mean more keys for each row, and fewer candidates for each key.",
    )
    hamming_distance: int = Field(
        default=4,
        ge=0,
        le=63,
        description="The most bits, of 64, in which the hashes of two duplicates may differ.",
    )

    @cached_property
    def masks(self) -> NDArray[np.uint64]:
        """Choose sets of bits such that near hashes agree on every bit of at least one set."""
        distance = self.hamming_distance
        count = max(self.num_blocks, distance + 1)
        while comb(count, distance) > _MOST_KEYS_PER_ROW:
            count -= 1
        edges = [1 << 64 * block // count for block in range(count + 1)]
        blocks = [high - low for low, high in pairwise(edges)]
        return np.array(list(map(sum, combinations(blocks, count - distance))), np.uint64)

    def compute_keys_batch(self, batch: Batch) -> Keys:
        shingles = self.shingles(batch.texts(self.text_key), "md5")
        marks, tables = fingerprints(shingles), len(self.masks)
        masked = (marks[:, None] & self.masks).view(np.uint32)
        hashes = np.empty((len(marks), tables, 2), np.uint64)
        signature_kernels.band_keys(masked, 2, hashes)
        keys = Keys(shingles.rows.repeat(tables), hashes.reshape(-1, 2), marks.repeat(tables))
        return Keys.concat([keys, shingles.short])

    def link(self, buckets: Buckets) -> tuple[Indices, Indices]:
        marks, rows, offsets = buckets.marks.copy(), buckets.rows.copy(), buckets.offsets
        sizes = np.diff(offsets)
        for bucket in np.flatnonzero(sizes >= _SORTED_FROM).tolist():
            span = slice(offsets[bucket], offsets[bucket + 1])
            order = _order_by_varying_bits(marks[span])
            marks[span], rows[span] = marks[span][order], rows[span][order]
        largest = int(sizes.max(initial=0))
        leaves = 1 << (largest // link_kernels.LEAF).bit_length()
        tree, stops = np.zeros((2 * leaves, 2), np.uint64), np.empty(leaves, np.int64)
        waiting, out = np.empty(largest, np.uint64), np.empty((2, len(rows)), np.int64)
        pairs = link_kernels.link_near(
            offsets, marks, rows, self.hamming_distance, tree, stops, waiting, out
        )
        return out[0, :pairs], out[1, :pairs]

    def hash_fields(self, row: Row) -> Update:
        found = fingerprints(self.shingles(Texts.from_strings([row[self.text_key]]), "md5"))
        return {"__dj__simhash": str(found[0] if len(found) else 0)}
