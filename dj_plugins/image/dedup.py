"""Duplicate images, by perceptual hash."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from dj_core import Mask, Row
from dj_plugins.image.loaded import UsesImages
from dj_plugins.media import MediaDeduplicator, distinct, require

if TYPE_CHECKING:
    from PIL.Image import Image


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


class ImageDeduplicator(UsesImages, MediaDeduplicator):
    """Keep the first of the rows whose images look the same.

    `method` is the perceptual hash: `phash`, `dhash`, `whash` or `ahash`. With `consider_text`,
    the trimmed texts must be equal too. Rows with no image all stay, unless `consider_text` is on.
    """

    cost = 100.0
    max_batch_rows = 32
    hash_field = "__dj__imagehash"

    method: Literal["phash", "dhash", "whash", "ahash"] = "phash"

    def preflight(self) -> None:
        require(self.entry_name, "media", "scipy")

    def media_hash(self, row: Row) -> str:
        return "".join(perceptual_hash(i.image(), self.method) for i in distinct(row[self.images]))
