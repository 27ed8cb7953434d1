"""Mappers that write a model's embeddings into the rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from pydantic import Field

from dj_core import Mapped, Mapper, Reads, Row, Shared, Writes
from dj_plugins.image import UsesImages
from dj_plugins.models.embeddings import FrameEmbeddings, ImageEmbeddings, TextEmbeddings
from dj_plugins.models.network import Floats
from dj_plugins.models.passes import CLIP, MINILM, MODEL_NAME, ModelParams
from dj_plugins.video import UsesFrames


class EmbeddingMapper(ModelParams, Mapper):
    abstract = True

    hf_model: str = Field(default=CLIP, description=MODEL_NAME)
    output_key: Writes[str] = Field(
        default="embedding", min_length=1, description="The field that gets the embedding."
    )

    def _one_for_each_file(self, files: Any, vectors: Sequence[Floats]) -> Mapped:
        if isinstance(files, list | tuple) or len(vectors) > 1:
            return {self.output_key: list(vectors)}
        return {self.output_key: vectors[0] if vectors else None}


class TextEmbeddingMapper(EmbeddingMapper):
    """Write the embedding of a row's text to `output_key`, as a unit vector.

    The model reads as much of the text as it can take.
    """

    text_key: Reads[str] = "text"
    hf_model: str = MINILM

    embedding = Shared(TextEmbeddings)

    def process(self, row: Row) -> Mapped:
        return {self.output_key: row[self.embedding].vector}


class ImageEmbeddingMapper(UsesImages, EmbeddingMapper):
    """Write the embedding of each of a row's images to `output_key`.

    A single image gives one unit vector, and a list of images gives a list of them.
    """

    embeddings = Shared(ImageEmbeddings)

    def process(self, row: Row) -> Mapped:
        vectors = [embedding.vector for embedding in row[self.embeddings]]
        files = row.get(self.image_key)
        return self._one_for_each_file(
            row.get(self.image_bytes_key) if files is None else files, vectors
        )


class VideoEmbeddingMapper(UsesFrames, EmbeddingMapper):
    """Write the mean embedding of the sampled frames of each of a row's videos to `output_key`.

    A single video gives one unit vector, and a list of videos gives a list of them.
    """

    embeddings = Shared(FrameEmbeddings)

    def process(self, row: Row) -> Mapped:
        if not all(videos := row[self.embeddings]):
            raise ValueError("a video has no frames to embed")
        sums = [np.sum([frame.vector for frame in frames], axis=0) for frames in videos]
        vectors = [total / np.linalg.norm(total) for total in sums]
        return self._one_for_each_file(row.get(self.video_key), vectors)
