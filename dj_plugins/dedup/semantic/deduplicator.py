"""Removal of near-duplicates by the cosine of their embeddings."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from pydantic import Field, PositiveInt

from dj_core import FieldError, Reads, Round, Row, SearchDeduplicator, SearchSize, Shared
from dj_plugins.dedup.semantic.search import NeighbourSearch, Vectors
from dj_plugins.media import require
from dj_plugins.models import ModelParams, TextEmbeddings


class SemanticDeduplicator(ModelParams, SearchDeduplicator):
    """Keep the first of the rows whose embeddings have a cosine of at least `threshold`.

    A large dataset is divided into cells of similar rows, and each row is compared with those of
    its nearest cells.
    """

    threshold: float = Field(
        default=0.9,
        gt=0,
        le=1,
        description="The lowest cosine of two rows' embeddings at which they are duplicates.",
    )
    hf_model: str = Field(
        default="sentence-transformers/all-MiniLM-L6-v2",
        description="Any text encoder, as a Hugging Face name or a folder. It embeds as much of "
        "the text as it takes.",
    )
    embedding_key: Reads[str | None] = Field(
        default=None,
        description="A field that holds each row's embedding as a list of numbers, so that no "
        "model runs. With null, `hf_model` embeds the text.",
    )
    num_probes: PositiveInt = Field(
        default=32,
        description="The number of nearest cells that each row is compared with. More miss fewer "
        "pairs, and take longer.",
    )

    embedding = Shared(TextEmbeddings, when=lambda op: op.embedding_key is None)

    def preflight(self) -> None:
        require(self.entry_name, "semantic", "faiss")

    def compute_value(self, row: Row) -> bytes:
        if self.embedding_key is None:
            return _unit_vector(row[self.embedding].vector, "the model's embedding").tobytes()
        return _unit_vector(row[self.embedding_key], f"the field '{self.embedding_key}'").tobytes()

    def rounds(self, size: SearchSize) -> Mapping[str, Round]:
        return NeighbourSearch(self.threshold, self.num_probes, size).rounds()


def _unit_vector(value: Any, name: str) -> Vectors:
    """Scale a vector to length 1. One of zeros stays as it is, and is similar to no other."""
    try:
        vector = np.asarray(value, np.float64)
    except (TypeError, ValueError, OverflowError):
        vector = np.empty(0)
    if vector.ndim == 2 and len(vector) == 1:
        # An embedding mapper writes this for a list of one file.
        vector = vector[0]
    if vector.ndim != 1 or not len(vector) or not np.isfinite(square := vector @ vector):
        raise FieldError(f"{name} is not a list of finite numbers")
    return (vector / np.sqrt(square) if square else vector).astype(np.float32)
