"""Filters on a text's sentences."""

from dj_core import Bounds, Filter, Reads, Row, Shared, Stats
from pydantic import Field

from dj_sentences.sentences import Sentences, Wrapped


class SentenceCountFilter(Filter):
    """Keep rows whose number of sentences is in range."""

    text_key: Reads[str] = "text"
    wrapped: Wrapped = False
    min_num: int = Field(default=3, description="The fewest sentences that a text may have.")
    max_num: int | None = Field(
        default=None, description="The most sentences that a text may have. Null sets no bound."
    )

    sentences = Shared(Sentences)

    bounds = (Bounds("num_sentences", "min_num", "max_num"),)

    def compute_stats(self, row: Row) -> Stats:
        return {"num_sentences": len(row[self.sentences])}


class SentenceLengthFilter(Filter):
    """Keep rows that are neither fragments, such as menus, nor run-on, such as keyword lists."""

    text_key: Reads[str] = "text"
    wrapped: Wrapped = False
    min_mean: float = Field(
        default=15, description="The lowest mean length of a sentence, in characters."
    )
    max_mean: float | None = Field(
        default=None,
        description="The highest mean length of a sentence, in characters. Null sets no bound.",
    )
    max_longest: int | None = Field(
        default=1000,
        description="The most characters that any sentence may have. Null sets no bound.",
    )

    sentences = Shared(Sentences)

    bounds = (
        Bounds("mean_sentence_length", "min_mean", "max_mean"),
        Bounds("max_sentence_length", high="max_longest"),
    )

    def compute_stats(self, row: Row) -> Stats:
        lengths = list(map(len, row[self.sentences]))
        return {
            "mean_sentence_length": sum(lengths) / max(len(lengths), 1),
            "max_sentence_length": max(lengths, default=0),
        }
