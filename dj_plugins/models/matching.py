"""BLIP's judgement of whether a text describes an image. It reads the two together."""

from collections.abc import Iterator, Sequence

from pydantic import Field

from dj_core import Bounds, Reads, Row, Shared, Stats
from dj_plugins.image import LoadedImage, UsesImages
from dj_plugins.media import MediaFilter, TokenParams, reduced
from dj_plugins.models.devices import Tensors
from dj_plugins.models.loading import MATCHER
from dj_plugins.models.passes import PicturePass
from dj_plugins.models.scores import Captioned, model_of

BLIP = "Salesforce/blip-itm-base-coco"

Pair = tuple[Tensors, str]


class ImageTextMatches(UsesImages, TokenParams, PicturePass[tuple[tuple[float, ...], ...]]):
    """For each chunk of the text, the probability under `hf_model` that it fits each image."""

    text_key: Reads[str] = Field(default="text", description="The field with the text.")
    hf_model: str = BLIP

    def preflight(self) -> None:
        self.checkpoint.require(self.checkpoint.architecture == MATCHER, f"a {MATCHER}")

    def setup(self) -> None:
        _ = self.network.image_processor

    def setup_device(self) -> None:
        _ = self.model, self.network.tokenizer

    def sources(self, row: Row) -> Sequence[LoadedImage]:
        return [image for _, images in self._chunks(row) for image in images]

    def inputs(self, source: LoadedImage, row: Row) -> Iterator[Pair]:
        text = next(text for text, images in self._chunks(row) if source in images)
        yield self.pixels(source.image(), source.path or source.name), text

    def tensors(self, one_input: Pair) -> Tensors:
        return one_input[0]

    def forward(self, inputs: Sequence[Pair]) -> list[float]:
        return self.network.match(inputs)

    def collect(self, row: Row, results: list[float]) -> tuple[tuple[float, ...], ...]:
        scores = iter(results)
        return tuple(tuple(next(scores) for _ in images) for _, images in self._chunks(row))

    def _chunks(self, row: Row) -> list[tuple[str, Sequence[LoadedImage]]]:
        return self.captioned(row[self.text_key], self.image_special_token, row[self.images])


class ImageTextMatchingFilter(UsesImages, Captioned, MediaFilter):
    """Keep rows whose images fit their text, by BLIP.

    Each chunk of the text gets a probability from `hf_blip` with the images whose tokens it has,
    joined by `reduce_mode` (`avg`, `max` or `min`). It must lie from `min_score` to `max_score`;
    `any_or_all` says whether one chunk must pass, or every one. `horizontal_flip` and
    `vertical_flip` mirror the images first.
    """

    bounds = (Bounds("image_text_matching_score", "min_score", "max_score"),)
    model_parameter = "hf_blip"

    hf_blip: str = Field(
        default=BLIP, description="The BLIP model, as a Hugging Face repository or a folder."
    )
    min_score: float = 0.003

    matches = Shared(ImageTextMatches, hf_model=model_of)

    def compute_stats(self, row: Row) -> Stats:
        return {self.stat: [reduced(chunk, self.reduce_mode) for chunk in row[self.matches]]}
