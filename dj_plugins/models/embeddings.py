"""Embeddings as inter-vars, so that all ops on one model cost one forward pass."""

from collections.abc import Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Generic, TypeVar

from pydantic import Field

from dj_core import Batch, Reads, Row
from dj_plugins.image import LoadedImage, UsesImages
from dj_plugins.media import TokenParams
from dj_plugins.models.devices import Tensors
from dj_plugins.models.network import Embedding
from dj_plugins.models.passes import MINILM, PicturePass, TextPass
from dj_plugins.video import FrameSample, KeyedBySampling, UsesFrames

T = TypeVar("T")


class ImagePass(UsesImages, PicturePass[tuple[T, ...]], Generic[T]):
    """Runs `hf_model` on a row's decoded images, and gives a result for each. Write `forward`."""

    abstract = True

    def sources(self, row: Row) -> Sequence[LoadedImage]:
        return row[self.images]

    def inputs(self, source: LoadedImage, row: Row) -> Iterator[Tensors]:
        yield self.pixels(source.image(), source.path or source.name)


class ImageEmbeddings(ImagePass[Embedding]):
    """The vector and logits that the model `hf_model` gives for each of a row's images."""


class FrameEmbeddings(KeyedBySampling, UsesFrames, PicturePass[tuple[tuple[Embedding, ...], ...]]):
    """For each of a row's videos, the vector and logits that `hf_model` gives for each frame."""

    def sources(self, row: Row) -> Sequence[FrameSample]:
        return row[self.frames]

    def inputs(self, source: FrameSample, row: Row) -> Iterator[Tensors]:
        return (self.pixels(frame.image(), source.name) for frame in source)

    def collect(self, row: Row, results: list[Embedding]) -> tuple[tuple[Embedding, ...], ...]:
        return tuple(map(tuple, self.by_source(results)))


class TextEmbeddings(TextPass[Embedding]):
    """The vector and logits that the model `hf_model` gives for as much of the text as it takes."""

    text_key: Reads[str] = Field(default="text", description="The field with the text.")
    hf_model: str = MINILM

    def compute_batch(self, batch: Batch) -> list[Embedding]:
        texts = batch.texts(self.text_key).to_list()
        embeddings = self.embed(texts)
        return [embeddings[text] for text in texts]


class CaptionEmbeddings(TokenParams, TextPass[Mapping[str, Embedding]]):
    """The embedding of each chunk of the text that has `token`, by the chunk without its tokens."""

    text_key: Reads[str] = Field(default="text", description="The field with the text.")
    token: str = Field(
        default="<__dj__image>",
        min_length=1,
        description="The token that marks a chunk as a caption.",
    )

    def compute_batch(self, batch: Batch) -> list[Mapping[str, Embedding]]:
        rows = [self.captions(text, self.token) for text in batch.texts(self.text_key).to_list()]
        embeddings = self.embed(caption.text for captions in rows for caption in captions)
        return [MappingProxyType({c.text: embeddings[c.text] for c in row}) for row in rows]
