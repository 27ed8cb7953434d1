"""Filters that run a model on a row's images."""

from pydantic import Field

from dj_core import Bounds, Row, Shared, Stats
from dj_plugins.image import UsesImages
from dj_plugins.media import MediaFilter
from dj_plugins.models.embeddings import ImageEmbeddings
from dj_plugins.models.passes import CLIP
from dj_plugins.models.scores import (
    Aesthetics,
    Classifier,
    ModelFilter,
    Nsfw,
    TextSimilarity,
    Watermark,
    cosine,
    model_of,
)


class ImageModelFilter(UsesImages, ModelFilter, MediaFilter):
    """A filter that gives one score to each image. Give it `hf_model`, `bounds` and `score`."""

    abstract = True

    embeddings = Shared(ImageEmbeddings, hf_model=model_of)
    """The model's result for each of the row's images, which ops on one model share."""

    def compute_stats(self, row: Row) -> Stats:
        return {self.stat: list(map(self.score, row[self.embeddings]))}


class ImageNSFWFilter(Nsfw, ImageModelFilter):
    """Drop rows whose images are not safe for work.

    The probability of the second label of `hf_nsfw_model` must lie from `min_score` to
    `max_score`. `any_or_all` says whether one image must pass, or every one.
    """

    bounds = (Bounds("image_nsfw_score", "min_score", "max_score"),)


class ImageWatermarkFilter(Watermark, ImageModelFilter):
    """Drop rows whose images have a watermark.

    The probability of the second label of `hf_watermark_model` must be at most `prob_threshold`.
    `any_or_all` says whether one image must pass, or every one.
    """

    bounds = (Bounds("image_watermark_prob", None, "prob_threshold"),)


class ImageAestheticsFilter(Aesthetics, ImageModelFilter):
    """Keep rows by how good their images look.

    The score of `hf_scorer_model` (by default LAION's second predictor) must lie from `min_score`
    to `max_score`. It is divided by ten if the model has `aesthetics-predictor` in its name.
    `any_or_all` says whether one image must pass, or every one.
    """

    bounds = (Bounds("image_aesthetics_scores", "min_score", "max_score"),)


class ImageClassifierFilter(Classifier, ImageModelFilter):
    """Keep rows by what any Hugging Face image classifier says of their images.

    The probability that `hf_model` gives to `label`, a name or a number, must lie from `min_score`
    to `max_score`. The stat is `stat_key`, by default `image_classifier_score`. `any_or_all` says
    whether one image must pass, or every one.
    """


class ImageTextSimilarityFilter(TextSimilarity, ImageModelFilter):
    """Keep rows whose images fit their text, by CLIP.

    Each chunk of the text gets a score from `hf_clip` with the images whose tokens it has, joined
    by `reduce_mode` (`avg`, `max` or `min`). It must lie from `min_score` to `max_score`;
    `any_or_all` says whether one chunk must pass, or every one. `horizontal_flip` and
    `vertical_flip` mirror the images first.
    """

    bounds = (Bounds("image_text_similarity", "min_score", "max_score"),)
    token_parameter = "image_special_token"

    def compute_stats(self, row: Row) -> Stats:
        return {self.stat: self.similarities(row, [[image] for image in row[self.embeddings]])}


class ImagePairSimilarityFilter(ImageModelFilter):
    """Keep rows by how alike their two images are.

    The cosine of their embeddings under `hf_clip`, which may be any image model such as DINOv2,
    must lie from `min_score` to `max_score`. A row without exactly two images is an error.
    """

    bounds = (Bounds("image_pair_similarity", "min_score", "max_score"),)
    model_parameter = "hf_clip"

    hf_clip: str = Field(
        default=CLIP, description="Any image encoder, as a Hugging Face repository or a folder."
    )
    min_score: float = Field(default=0.1, description="The lowest cosine that is kept.")
    max_score: float = Field(default=1.0, description="The highest cosine that is kept.")

    def compute_stats(self, row: Row) -> Stats:
        if len(embeddings := row[self.embeddings]) != 2:
            raise ValueError(f"a pair is two images, but '{self.image_key}' has {len(embeddings)}")
        return {self.stat: [cosine(*embeddings)]}
