"""Filters on the number and repetition of words."""

from pydantic import PositiveInt

from dj_core import Batch, Bounds, StatColumns
from dj_plugins.text.base import UNBOUNDED, Bound, WordFilter
from dj_plugins.text.repetition import word_repetition


class WordsNumFilter(WordFilter):
    """Keep rows whose number of words is in range.

    `num_words` must lie from `min_num` to `max_num`. Words are cut at spaces, line feeds and tabs;
    one made only of special characters, such as a number, does not count. With `tokenization`
    they are the pieces of the SentencePiece model for `lang`, looked for in `model_dir` first.
    """

    min_num: Bound = 10
    max_num: Bound = UNBOUNDED

    bounds = (Bounds("num_words", "min_num", "max_num"),)

    def compute_stats_batch(self, batch: Batch) -> StatColumns:
        return {"num_words": batch[self.words].counts()}


class WordRepetitionFilter(WordFilter):
    """Keep rows whose share of repeated word n-grams is in range.

    `word_rep_ratio` is the share of runs of `rep_len` lowercased words that occur more than once.
    It must lie from `min_ratio` to `max_ratio`. `tokenization`, `lang` and `model_dir` are as for
    `words_num_filter`.
    """

    rep_len: PositiveInt = 10
    min_ratio: float = 0.0
    max_ratio: float = 0.5

    bounds = (Bounds("word_rep_ratio", "min_ratio", "max_ratio"),)
    cost = 3.0

    def compute_stats_batch(self, batch: Batch) -> StatColumns:
        hashes, offsets = batch[self.words].lowercase_hashes()
        return {"word_rep_ratio": word_repetition(hashes, offsets, self.rep_len)}
