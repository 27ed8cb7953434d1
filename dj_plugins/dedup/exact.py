"""Removal of exact duplicates."""

import hashlib
from typing import Any, Literal

import numpy as np
from pydantic import Field

from dj_core import Batch, Deduplicator, Keys, Reads, Row, Update
from dj_plugins.dedup.aliases import same_op_as
from dj_plugins.dedup.cleaning import NON_CHARACTER, clean, clean_batch, exact_keys
from dj_plugins.text.strip import stripped


class DocumentDeduplicator(Deduplicator):
    """Keep the first of the rows that have the same text.

    Whitespace at the ends of a text never counts.
    """

    text_key: Reads[str] = "text"
    lowercase: bool = Field(
        default=False, description="Whether texts that differ only in case are the same."
    )
    ignore_non_character: bool = Field(
        default=False,
        description="Whether texts are compared without whitespace, digits and ASCII punctuation.",
    )

    @property
    def _removed(self) -> str | None:
        return NON_CHARACTER if self.ignore_non_character else None

    def compute_keys(self, row: Row) -> bytes:
        return clean(row[self.text_key], self.lowercase, self._removed).strip().encode()

    def compute_keys_batch(self, batch: Batch) -> Keys:
        cleaned = clean_batch(batch.texts(self.text_key), self.lowercase, self._removed)
        return exact_keys(stripped(cleaned), np.arange(len(batch)))

    def hash_fields(self, row: Row) -> Update:
        digest = hashlib.md5(self.compute_keys(row), usedforsecurity=False)
        return {"__dj__hash": digest.hexdigest()}


class RayDocumentDeduplicator(DocumentDeduplicator):
    """`document_deduplicator` under the name that Data-Juicer's Ray recipes use.

    It runs on every executor, which exchanges the keys itself.
    """

    backend: Literal["ray_actor", "redis"] = Field(
        default="ray_actor", description="Where Data-Juicer keeps the keys. It has no effect here."
    )
    redis_address: str = Field(
        default="redis://localhost:6379",
        description="Data-Juicer's Redis server. It has no effect here, and no server is "
        "contacted.",
    )
    dedup_set_num: int | str = Field(
        default="auto",
        description="The number of Data-Juicer's actors that hold keys. It has no effect here.",
    )

    def index_parameters(self) -> dict[str, Any]:
        return same_op_as(DocumentDeduplicator, self).index_parameters()
