"""Duplicate images, by perceptual hash."""

from functools import cached_property
from typing import Any, Literal

import numpy as np
import xxhash
from pydantic import Field

from dj_core import Batch, Buckets, FieldError, Indices, Keys, Row, RowErrors
from dj_plugins.dedup import HammingSearch
from dj_plugins.image.hashes import merged_hash, perceptual_hash
from dj_plugins.image.loaded import UsesImages
from dj_plugins.media import MediaDeduplicator, MediaError, distinct_files, require

_FILE_SIZE_BITS = 40


class ImageDeduplicator(UsesImages, MediaDeduplicator):
    """Keep one of the rows whose images look the same.

    Images are compared by a 64-bit perceptual hash. With `max_distance: 6`, copies that were
    rescaled or compressed again count too. Rows with several images must have as many, in the same
    order. Rows with no image all stay, unless `consider_text` is on.

    An image from a path is first turned upright by its EXIF tag. One that the row holds, as in a
    shard or a Parquet file, is turned only with `upright_bytes`.
    """

    cost = 100.0
    max_batch_rows = 32
    hash_field = "__dj__imagehash"

    method: Literal["phash", "dhash", "whash", "ahash"] = Field(
        default="phash",
        description="The perceptual hash. It is made from low frequencies (`phash`), gradients "
        "(`dhash`), wavelets (`whash`) or brightness (`ahash`).",
    )
    max_distance: int = Field(
        default=0,
        ge=0,
        le=32,
        description="The most bits, of 64, in which the hashes of two duplicates may differ. The "
        "images of a row share this allowance.",
    )
    prefer: Literal["first", "last", "largest", "longest", "highest", "lowest"] = Field(  # type: ignore[assignment]
        default="first",
        description="Which row of a group of duplicates stays: the `first`, the `last`, the "
        "`largest` by pixels and then by file size, or the one whose `prefer_key` is `longest`, "
        "`highest` or `lowest`.",
    )

    def preflight(self) -> None:
        require(self.entry_name, "media", "scipy")

    def media_hash(self, row: Row) -> str:
        return "".join(
            perceptual_hash(i.image(), self.method) for i in distinct_files(row[self.images])
        )

    @cached_property
    def _search(self) -> HammingSearch:
        return HammingSearch(self.max_distance)

    def prefers_batch(self, method: str) -> bool:
        # Equal hashes need no marks, and row by row a bad image makes no other be hashed again.
        return bool(self.max_distance) and super().prefers_batch(method)

    def compute_keys_batch(self, batch: Batch) -> Keys:
        if not self.max_distance:
            return super().compute_keys_batch(batch)
        rows, merged, classes, errors = [], [], [], {}
        for at, row in enumerate(batch):
            try:
                hashes = self.media_hash(row)
                text = row[self.text_key].strip() if self.consider_text else ""
            except (MediaError, FieldError) as error:
                errors[at] = error
                continue
            if hashes or self.consider_text:
                rows.append(at)
                merged.append(merged_hash(hashes))
                # The seed sets apart the rows that have another number of images.
                encoded = text.encode(errors="surrogatepass")
                classes.append(xxhash.xxh3_64_intdigest(encoded, seed=len(hashes)))
        if errors:
            raise RowErrors(errors)
        return self._search.keys(
            np.array(rows, np.int64), np.array(merged, np.uint64), np.array(classes, np.uint64)
        )

    def link(self, buckets: Buckets) -> tuple[Indices, Indices]:
        return self._search.link(buckets) if self.max_distance else super().link(buckets)

    def compute_preference(self, row: Row) -> float:
        images = distinct_files(row[self.images])
        pixels = sum(image.width * image.height for image in images)
        return (pixels << _FILE_SIZE_BITS) + sum(image.file_size for image in images)

    def index_parameters(self) -> dict[str, Any]:
        # An index that was saved before these parameters existed has their defaults.
        unset = [name for name in ("max_distance", "upright_bytes") if not getattr(self, name)]
        return {name: it for name, it in super().index_parameters().items() if name not in unset}
