"""Perceptual hashes, of one picture and of several."""

from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from dj_core import Mask

if TYPE_CHECKING:
    from PIL.Image import Image

HASH_DIGITS = 16


def _low_frequencies(grey: NDArray[Any]) -> Mask:
    from scipy.fft import dct

    low = dct(dct(grey, axis=0), axis=1)[:8, :8]
    return np.asarray(low >= np.median(low.ravel()[1:]))


def _haar_approximation(grey: NDArray[Any]) -> Mask:
    # Five levels of the Haar transform leave the sums of 32 x 32 blocks, up to a factor.
    blocks = grey.reshape(8, 32, 8, 32).sum(axis=(1, 3))
    return np.asarray(blocks >= np.median(blocks))


_METHODS: dict[str, tuple[tuple[int, int], Callable[[NDArray[Any]], Mask]]] = {
    "phash": ((32, 32), _low_frequencies),
    "ahash": ((8, 8), lambda grey: grey >= grey.mean()),
    "dhash": ((9, 8), lambda grey: grey[:, 1:] > grey[:, :-1]),
    "whash": ((256, 256), _haar_approximation),
}


def perceptual_hash(image: "Image", method: str) -> str:
    """Return the same 64-bit hash as the imagededup library, in hex."""
    from PIL.Image import Resampling

    size, bits = _METHODS[method]
    grey = np.asarray(image.resize(size, Resampling.LANCZOS).convert("L"))
    return np.packbits(bits(grey)).tobytes().hex()


def merged_hash(hashes: str) -> int:
    """Merge the hex hashes of a row's pictures into one of 64 bits.

    Two results differ in no more bits than the pictures' hashes do together, and in about half of
    them if one picture is another. Each position shuffles the bits in its own way, so that order
    counts and similar pictures do not cancel each other.
    """
    merged = int(hashes[:HASH_DIGITS] or "0", 16)
    for position in range(1, len(hashes) // HASH_DIGITS):
        bits = f"{int(hashes[position * HASH_DIGITS :][:HASH_DIGITS], 16):064b}"
        merged ^= int("".join(bits[at] for at in _shuffle(position)), 2)
    return merged


@cache
def _shuffle(position: int) -> list[int]:
    # Saved indexes depend on this order, which a random generator may change between versions.
    return sorted(range(64), key=lambda bit: xxhash.xxh3_64_intdigest(bytes([bit]), position))
