"""Filters that run a model on frames of a row's videos."""

from pydantic import Field

from dj_core import Bounds, Row, Shared, Stats
from dj_plugins.media import MediaFilter, Reduction, reduced
from dj_plugins.models.embeddings import FrameEmbeddings
from dj_plugins.models.scores import (
    Aesthetics,
    Classifier,
    ModelFilter,
    Nsfw,
    TextSimilarity,
    Watermark,
    model_of,
)
from dj_plugins.video import Backend, Sampling, UsesFrames


class VideoModelFilter(UsesFrames, ModelFilter, MediaFilter):
    """A filter that gives one score to each video, from what `score` says of its frames."""

    abstract = True

    reduce_mode: Reduction = Field(
        default="avg", description="How the scores of a video's frames become one."
    )

    embeddings = Shared(FrameEmbeddings, hf_model=model_of)
    """The model's results for the sampled frames, which ops on one model share."""

    def compute_stats(self, row: Row) -> Stats:
        videos = [list(map(self.score, frames)) for frames in row[self.embeddings]]
        return {self.stat: [reduced(scores, self.reduce_mode) for scores in videos]}


class VideoNSFWFilter(Nsfw, VideoModelFilter):
    """Drop rows whose videos are not safe for work.

    The probability of the second label of `hf_nsfw_model` must lie from `min_score` to
    `max_score`. `frame_sampling_method` and `frame_num` pick the frames, `reduce_mode` (`avg`,
    `max` or `min`) joins their scores, and `any_or_all` says whether one video must pass, or every
    one. PyAV reads the frames under either `video_backend`.
    """

    bounds = (Bounds("video_nsfw_score", "min_score", "max_score"),)

    video_backend: Backend = Field(
        default="av",
        description="Data-Juicer's choice of a decoder. PyAV reads the frames under either.",
    )


class VideoWatermarkFilter(Watermark, VideoModelFilter):
    """Drop rows whose videos have a watermark.

    The probability of the second label of `hf_watermark_model` must be at most `prob_threshold`.
    `frame_sampling_method` and `frame_num` pick the frames, `reduce_mode` (`avg`, `max` or `min`)
    joins their scores, and `any_or_all` says whether one video must pass, or every one.
    """

    bounds = (Bounds("video_watermark_prob", None, "prob_threshold"),)


class VideoAestheticsFilter(Aesthetics, VideoModelFilter):
    """Keep rows by how good the frames of their videos look.

    The score of `hf_scorer_model`, as in `image_aesthetics_filter`, must lie from `min_score` to
    `max_score`. `frame_sampling_method` and `frame_num` pick the frames, `reduce_mode` (`avg`,
    `max` or `min`) joins their scores, and `any_or_all` says whether one video must pass, or every
    one.
    """

    bounds = (Bounds("video_frames_aesthetics_score", "min_score", "max_score"),)

    min_score: float = 0.4
    frame_sampling_method: Sampling = "uniform"


class VideoClassifierFilter(Classifier, VideoModelFilter):
    """Keep rows by what any Hugging Face image classifier says of the frames of their videos.

    The probability that `hf_model` gives to `label`, a name or a number, must lie from `min_score`
    to `max_score`. The stat is `stat_key`, by default `video_classifier_score`.
    `frame_sampling_method` and `frame_num` pick the frames, `reduce_mode` (`avg`, `max` or `min`)
    joins their scores, and `any_or_all` says whether one video must pass, or every one.
    """


class VideoFramesTextSimilarityFilter(TextSimilarity, VideoModelFilter):
    """Keep rows whose videos fit their text, by CLIP.

    Each chunk of the text gets a score from `hf_clip` with the frames of the videos whose tokens
    it has, joined by `reduce_mode` (`avg`, `max` or `min`). It must lie from `min_score` to
    `max_score`; `any_or_all` says whether one chunk must pass, or every one.
    `frame_sampling_method` and `frame_num` pick the frames, and `horizontal_flip` and
    `vertical_flip` mirror them.
    """

    bounds = (Bounds("video_frames_text_similarity", "min_score", "max_score"),)
    token_parameter = "video_special_token"

    def compute_stats(self, row: Row) -> Stats:
        return {self.stat: self.similarities(row, row[self.embeddings])}
