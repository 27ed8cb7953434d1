"""Base classes that turn a model's outputs into scores, for images, frames or text alike."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from dj_core import Filter, Reads, Row, Shared
from dj_plugins.media import Range, Reduction, TokenParams, reduced
from dj_plugins.models.checkpoints import Checkpoint
from dj_plugins.models.embeddings import CaptionEmbeddings
from dj_plugins.models.loading import IMAGE_CLASSIFIER, MATCHER, has_head, is_aesthetics_predictor
from dj_plugins.models.network import Embedding, Floats
from dj_plugins.models.passes import CLIP, FlipParams, ModelParams, ModelPass

AESTHETICS = "shunk031/aesthetics-predictor-v2-sac-logos-ava1-l14-linearMSE"


class ModelFilter(ModelParams, Filter):
    """A filter on the results of the model that its parameter `model_parameter` names."""

    abstract: ClassVar[bool] = True
    model_parameter: ClassVar[str] = "hf_model"
    """The parameter that holds the model's name."""

    @property
    def model_name(self) -> str:
        """The repository or folder of the model."""
        return str(getattr(self, self.model_parameter))

    @cached_property
    def model_pass(self) -> ModelPass[Any]:
        """The inter-var that runs the model."""
        return next(var for var in self.inter_vars if isinstance(var, ModelPass))

    def preflight(self) -> None:
        self.check_model(self.model_pass.checkpoint)

    def check_model(self, checkpoint: Checkpoint) -> None:
        """Raise `UsageError` unless the model is of the kind that the op needs."""

    @property
    def stat(self) -> str:
        """The name of the filter's stat."""
        return self.bounds[0].stat

    def score(self, embedding: Embedding) -> float:
        """Return the score for the model's output on one picture or text."""
        raise NotImplementedError(f"{self.entry_name} needs score()")


def model_of(op: ModelFilter) -> str:
    return op.model_name


def softmax(logits: Floats) -> Floats:
    """Turn a classifier's logits into probabilities."""
    powers = np.exp(logits - logits.max())
    return np.asarray(powers / powers.sum())


def cosine(first: Embedding, second: Embedding) -> float:
    """Return the cosine of two embeddings, from -1 to 1."""
    # Rounding can take a vector's cosine with itself past 1, and so past a bound.
    return float(np.clip(first.vector @ second.vector, -1, 1))


class SecondLabel(ModelFilter):
    """Scores by the probability of the second of a model's labels, whatever it is called."""

    abstract: ClassVar[bool] = True

    def check_model(self, checkpoint: Checkpoint) -> None:
        suits = has_head(checkpoint, IMAGE_CLASSIFIER) and len(checkpoint.labels) > 1
        checkpoint.require(suits, "an image classifier with two labels or more")

    def score(self, embedding: Embedding) -> float:
        return float(softmax(embedding.logits)[1])


class Nsfw(SecondLabel):
    abstract: ClassVar[bool] = True
    model_parameter = "hf_nsfw_model"

    hf_nsfw_model: str = Field(
        default="Falconsai/nsfw_image_detection",
        description="An image classifier whose second label means not safe for work.",
    )
    min_score: float = Field(
        default=0.0, description="The lowest probability of unsafe content that is kept."
    )
    max_score: float = Field(
        default=0.5, description="The highest probability of unsafe content that is kept."
    )


class Watermark(SecondLabel):
    abstract: ClassVar[bool] = True
    model_parameter = "hf_watermark_model"

    hf_watermark_model: str = Field(
        default="amrul-hzz/watermark_detector",
        description="An image classifier whose second label means a watermark.",
    )
    prob_threshold: float = Field(
        default=0.8, description="The highest probability of a watermark that is kept."
    )


class Aesthetics(ModelFilter):
    abstract: ClassVar[bool] = True

    hf_scorer_model: str = Field(
        default="",
        description="The model that scores pictures. Empty means LAION's second predictor.",
    )
    min_score: float = Field(default=0.5, description="The lowest score that is kept.")
    max_score: float = Field(default=1.0, description="The highest score that is kept.")

    @property
    def model_name(self) -> str:
        return self.hf_scorer_model or AESTHETICS

    def check_model(self, checkpoint: Checkpoint) -> None:
        scorer = has_head(checkpoint, IMAGE_CLASSIFIER) and len(checkpoint.labels) == 1
        kind = "an aesthetics predictor or an image model with one output"
        checkpoint.require(scorer or is_aesthetics_predictor(checkpoint), kind)

    def score(self, embedding: Embedding) -> float:
        out_of = 10 if "aesthetics-predictor" in self.model_name else 1
        return float(embedding.logits[0]) / out_of


class Classifier(ModelFilter):
    """Scores by the probability of one label, as the pipelines of transformers work it out."""

    abstract: ClassVar[bool] = True
    task: ClassVar[str] = IMAGE_CLASSIFIER

    hf_model: str = Field(description="The classifier, as a Hugging Face repository or a folder.")
    label: str | int | None = Field(
        default=None,
        description="The label to score, by name or number. A model with one output needs none.",
    )
    min_score: float | None = Field(
        default=0.5, description="The lowest score that is kept, or null for no limit."
    )
    max_score: float | None = Field(
        default=None, description="The highest score that is kept, or null for no limit."
    )
    stat_key: str | None = Field(
        default=None,
        min_length=1,
        description="The name of the stat, so that two classifiers can each keep theirs.",
    )

    @property
    def stat(self) -> str:
        return self.stat_key or self.entry_name.replace("_filter", "_score")

    @cached_property
    def ranges(self) -> list[Range]:
        return [(self.stat, self.min_score, self.max_score)]

    def check_model(self, checkpoint: Checkpoint) -> None:
        checkpoint.require(has_head(checkpoint, self.task), f"a model {self.task}")
        _ = self._position

    @cached_property
    def _position(self) -> int:
        return self.model_pass.checkpoint.position_of(self.label)

    def score(self, embedding: Embedding) -> float:
        logit = float(embedding.logits[self._position])
        problem = self.model_pass.checkpoint.config.get("problem_type")
        if problem == "regression":
            return logit
        if problem == "multi_label_classification" or len(embedding.logits) == 1:
            return float(np.exp(-np.logaddexp(0, -logit)))
        return float(softmax(embedding.logits)[self._position])


class Captioned(TokenParams, FlipParams, ModelFilter):
    """Gives one score to each chunk of the text, from the files that it is about."""

    abstract: ClassVar[bool] = True

    text_key: Reads[str] = "text"
    min_score: float = Field(default=0.1, description="The lowest score that is kept.")
    max_score: float = Field(default=1.0, description="The highest score that is kept.")
    reduce_mode: Reduction = Field(
        default="avg", description="How the scores of a chunk's pictures become one."
    )


class TextSimilarity(Captioned):
    """Scores a caption and a picture by the logit of a model such as CLIP, divided by 100."""

    abstract: ClassVar[bool] = True
    model_parameter = "hf_clip"
    token_parameter: ClassVar[str]

    hf_clip: str = Field(
        default=CLIP,
        description="A model of both texts and images, as a Hugging Face repository or a folder.",
    )

    caption_embeddings = Shared(
        CaptionEmbeddings, hf_model=model_of, token=lambda op: getattr(op, op.token_parameter)
    )

    def check_model(self, checkpoint: Checkpoint) -> None:
        config = checkpoint.config
        both = {"text_config", "text_config_dict"} & config.keys() and "vision_config" in config
        suits = bool(both) and checkpoint.architecture != MATCHER
        checkpoint.require(suits, "a model of both texts and images, such as CLIP")

    def similarities(self, row: Row, files: Sequence[Sequence[Embedding]]) -> list[float]:
        """Return a score for each caption. `files` has the embeddings of each file's pictures."""
        scale, bias = self.caption_embeddings.model_info.logit_line
        embeddings, scores = row[self.caption_embeddings], []
        for text, about in self.captioned(row[self.text_key], self.caption_embeddings.token, files):
            cosines = [cosine(embeddings[text], picture) for file in about for picture in file]
            scores.append(reduced([(scale * c + bias) / 100 for c in cosines], self.reduce_mode))
        return scores
