"""Filters that run a model on a row's text."""

from pydantic import Field

from dj_core import Bounds, Reads, Row, Shared, Stats
from dj_plugins.media import MediaFilter
from dj_plugins.models.embeddings import TextEmbeddings
from dj_plugins.models.loading import TEXT_CLASSIFIER
from dj_plugins.models.network import Embedding
from dj_plugins.models.passes import CLIP
from dj_plugins.models.scores import Classifier, ModelFilter, cosine, model_of


class TextClassifierFilter(Classifier):
    """Keep rows by what any Hugging Face text classifier says of them.

    The probability that `hf_model` gives to `label`, a name or a number, must lie from `min_score`
    to `max_score`. The output of a model whose `problem_type` is `regression`, such as
    FineWeb-Edu's, is taken as it is. `raw_score` does that for a model that does not say so. The
    stat is `stat_key`, by default `text_classifier_score`. The model reads as much of the text as
    it can take.
    """

    task = TEXT_CLASSIFIER

    raw_score: bool = Field(
        default=False,
        description="Whether the score is the model's output as it is, and no probability.",
    )

    embedding = Shared(TextEmbeddings)

    def score(self, embedding: Embedding) -> float:
        return (
            float(embedding.logits[self._position]) if self.raw_score else super().score(embedding)
        )

    def compute_stats(self, row: Row) -> Stats:
        return {self.stat: self.score(row[self.embedding])}

    def keep(self, stats: Stats) -> bool:
        return bool(self.in_range(stats[self.stat], self.min_score, self.max_score))


class TextPairSimilarityFilter(ModelFilter, MediaFilter):
    """Keep rows by how alike two of their texts are.

    The cosine of the embeddings of `text_key` and `text_key_second` under `hf_clip`, which may be
    any text encoder such as those of sentence-transformers, must lie from `min_score` to
    `max_score`. A row in which either text is empty stays.
    """

    bounds = (Bounds("text_pair_similarity", "min_score", "max_score"),)
    model_parameter = "hf_clip"

    text_key_second: Reads[str] = Field(description="The field with the other text.")
    hf_clip: str = Field(
        default=CLIP, description="Any text encoder, as a Hugging Face repository or a folder."
    )
    min_score: float = Field(default=0.1, description="The lowest cosine that is kept.")
    max_score: float = Field(default=1.0, description="The highest cosine that is kept.")

    first = Shared(TextEmbeddings, hf_model=model_of)
    second = Shared(TextEmbeddings, hf_model=model_of, text_key=lambda op: op.text_key_second)

    def compute_stats(self, row: Row) -> Stats:
        both = row[self.text_key] != "" and row[self.text_key_second] != ""
        return {self.stat: [cosine(row[self.first], row[self.second])] if both else []}
