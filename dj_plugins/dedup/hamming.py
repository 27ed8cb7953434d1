"""Finds the 64-bit hashes that differ in few bits, without comparing all pairs."""

from itertools import combinations, pairwise
from math import comb
from typing import Final

import numpy as np
from numpy.typing import NDArray

from dj_core import Buckets, Indices, Keys
from dj_plugins.dedup import link_kernels, signature_kernels

_ENOUGH_KEY_BITS: Final = 24
_MOST_KEYS_PER_ROW: Final = 70
_SORTED_FROM: Final = 8 * link_kernels.LEAF
_BITS: Final = np.arange(64, dtype=np.uint64)


class HammingSearch:
    """Gives a `Deduplicator` the keys and links for 64-bit hashes at most `distance` bits apart.

    A hash is cut into `blocks`. Two near hashes agree on all but `distance` of them, so a row gets
    a key for each choice of the others, and only rows with an equal key are compared. The number
    of blocks changes the keys and the speed, but not the groups.
    """

    def __init__(self, distance: int, blocks: int | None = None) -> None:
        count = _block_count(distance) if blocks is None else blocks
        if not 0 <= distance < count <= 64:
            raise ValueError("there must be more blocks than the distance, and at most 64")
        edges = [1 << 64 * block // count for block in range(count + 1)]
        bits = [high - low for low, high in pairwise(edges)]
        self._distance = distance
        self._masks = np.array(list(map(sum, combinations(bits, count - distance))), np.uint64)

    def keys(
        self, rows: Indices, hashes: NDArray[np.uint64], classes: NDArray[np.uint64] | None = None
    ) -> Keys:
        """Return the keys for `compute_keys_batch`, given one hash for each of a batch's `rows`.

        With `classes`, which has a number for each hash, only rows with equal numbers are linked.
        """
        tables = len(self._masks)
        words = np.empty((len(hashes), tables, 1 if classes is None else 2), np.uint64)
        words[:, :, 0] = hashes[:, None] & self._masks
        if classes is not None:
            words[:, :, 1] = classes[:, None]
        width = 2 * words.shape[2]
        keys = np.empty((len(hashes), tables, 2), np.uint64)
        halves = words.view(np.uint32).reshape(len(hashes), tables * width)
        signature_kernels.band_keys(halves, width, keys)
        return Keys(rows.repeat(tables), keys.reshape(-1, 2), hashes.repeat(tables))

    def link(self, buckets: Buckets) -> tuple[Indices, Indices]:
        """Return the pairs for `Deduplicator.link`, which join all rows whose hashes are near."""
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
            offsets, marks, rows, self._distance, tree, stops, waiting, out
        )
        return out[0, :pairs], out[1, :pairs]


def _block_count(distance: int) -> int:
    """Return the fewest blocks whose keys are long enough to be rare, unless they are too many."""
    count = distance + 1
    while (
        64 * (count - distance) < _ENOUGH_KEY_BITS * count
        and comb(count + 1, distance) <= _MOST_KEYS_PER_ROW
        and count < 64
    ):
        count += 1
    return count


def _order_by_varying_bits(marks: NDArray[np.uint64]) -> Indices:
    """Sort the marks by their bits, taking those that vary most as the most significant."""
    sample = marks[:: -(-len(marks) // 1024)]
    ones = (sample[:, None] >> _BITS & np.uint64(1)).mean(axis=0)
    keys = np.zeros(len(marks), np.uint64)
    for bit in np.argsort(abs(ones - 0.5)):
        if 0 < ones[bit] < 1:
            keys = keys << np.uint64(1) | marks >> _BITS[bit] & np.uint64(1)
    return np.argsort(keys)
