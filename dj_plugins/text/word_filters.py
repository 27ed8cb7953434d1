"""Filters on the number and repetition of words."""

from pydantic import Field, PositiveInt

from dj_core import Batch, Bounds, StatColumns
from dj_plugins.text.base import UNBOUNDED, Bound, WordFilter
from dj_plugins.text.repetition import word_repetition


class WordsNumFilter(WordFilter):
    """Keep rows whose number of words is in range.

    The stat is `num_words`. Words are cut at spaces, line feeds and tabs; one made only of special
    characters, such as a number, does not count.
    """

    min_num: Bound = Field(default=10, description="The fewest words that a text may have.")
    max_num: Bound = Field(default=UNBOUNDED, description="The most words that a text may have.")

    bounds = (Bounds("num_words", "min_num", "max_num"),)

    def compute_stats_batch(self, batch: Batch) -> StatColumns:
        return {"num_words": batch[self.words].counts()}


class WordRepetitionFilter(WordFilter):
    """Keep rows whose share of repeated word n-grams is in range.

    The stat `word_rep_ratio` is the share of runs of `rep_len` lowercased words that occur more
    than once.
    """

    rep_len: PositiveInt = Field(default=10, description="The number of words in an n-gram.")
    min_ratio: float = Field(
        default=0.0, description="The lowest share of repeated n-grams, from 0 to 1."
    )
    max_ratio: float = Field(
        default=0.5, description="The highest share of repeated n-grams, from 0 to 1."
    )

    bounds = (Bounds("word_rep_ratio", "min_ratio", "max_ratio"),)
    cost = 3.0

    def compute_stats_batch(self, batch: Batch) -> StatColumns:
        hashes, offsets = batch[self.words].lowercase_hashes()
        return {"word_rep_ratio": word_repetition(hashes, offsets, self.rep_len)}
