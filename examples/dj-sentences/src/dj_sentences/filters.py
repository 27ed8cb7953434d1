"""Filters on a text's sentences."""

from dj_core import Bounds, Filter, Reads, Row, Shared, Stats

from dj_sentences.sentences import Sentences


class SentenceCountFilter(Filter):
    """Keep rows whose number of sentences is in range.

    With `wrapped`, a single line break ends no sentence.
    """

    text_key: Reads[str] = "text"
    wrapped: bool = False
    min_num: int = 3
    max_num: int | None = None

    sentences = Shared(Sentences)

    bounds = (Bounds("num_sentences", "min_num", "max_num"),)

    def compute_stats(self, row: Row) -> Stats:
        return {"num_sentences": len(row[self.sentences])}


class SentenceLengthFilter(Filter):
    """Keep rows that are neither fragments, such as menus, nor run-on, such as keyword lists.

    Lengths are in characters. `min_mean` and `max_mean` bound the mean sentence, and `max_longest`
    the longest. With `wrapped`, a single line break ends no sentence.
    """

    text_key: Reads[str] = "text"
    wrapped: bool = False
    min_mean: float = 15
    max_mean: float | None = None
    max_longest: int | None = 1000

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
