"""Removal of near-duplicates by SimHash."""

from functools import cached_property
from math import comb
from typing import Final, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PositiveInt

from dj_core import Batch, Buckets, Deduplicator, Indices, Keys, Row, Texts, Update
from dj_plugins.dedup import signature_kernels
from dj_plugins.dedup.hamming import HammingSearch
from dj_plugins.dedup.shingles import Shingles, Shingling

_MOST_KEYS_PER_ROW: Final = 64


def fingerprints(shingles: Shingles) -> NDArray[np.uint64]:
    """Return the SimHash of each row that has shingles."""
    out = np.empty(len(shingles.rows), np.uint64)
    signature_kernels.sim_hashes(shingles.hashes, shingles.offsets, np.empty(64, np.uint64), out)
    return out


class DocumentSimhashDeduplicator(Shingling, Deduplicator):
    """Keep one of each group of near duplicates, whose 64-bit SimHashes differ in few bits.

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
    def _search(self) -> HammingSearch:
        distance = self.hamming_distance
        count = max(self.num_blocks, distance + 1)
        while comb(count, distance) > _MOST_KEYS_PER_ROW:
            count -= 1
        return HammingSearch(distance, count)

    @property
    def masks(self) -> NDArray[np.uint64]:
        """Sets of bits such that near hashes agree on every bit of at least one set."""
        return self._search._masks

    def compute_keys_batch(self, batch: Batch) -> Keys:
        shingles = self.shingles(batch.texts(self.text_key), "md5")
        keys = self._search.keys(shingles.rows, fingerprints(shingles))
        return Keys.concat([keys, shingles.short])

    def link(self, buckets: Buckets) -> tuple[Indices, Indices]:
        return self._search.link(buckets)

    def hash_fields(self, row: Row) -> Update:
        found = fingerprints(self.shingles(Texts.from_strings([row[self.text_key]]), "md5"))
        return {"__dj__simhash": str(found[0] if len(found) else 0)}
