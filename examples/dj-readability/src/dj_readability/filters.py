"""Filters on how hard a text's sentences and words are."""

import re
from statistics import fmean

from dj_core import Bounds, Filter, Reads, Row, Shared, Stats
from dj_plugins.text import Words
from dj_sentences import Sentences
from pydantic import Field, PositiveInt

_VOWELS = re.compile("[aeiouy]+")
_SILENT_ENDING = re.compile("(?<=[^aeiouyl])e$|(?<=[aeiouy]l)e$|(?<=[^aeiouytd])ed$")


def syllables(word: str) -> int:
    """Estimate a word's syllables by its groups of vowels, without a silent `e` or `ed`."""
    return max(1, len(_VOWELS.findall(_SILENT_ENDING.sub("", word.lower()))))


class ReadingEaseFilter(Filter):
    """Keep rows that are about as hard to read as wanted, by Flesch's formulas for English.

    The stats are `reading_ease`, on which plain English scores 60 to 70 and higher is easier, and
    `reading_grade`, the school year in the United States that the text suits. A text without words
    scores 0 on both.
    """

    text_key: Reads[str] = "text"
    min_ease: float | None = Field(
        default=30, description="The lowest reading ease to keep. Null sets no bound."
    )
    max_ease: float | None = Field(
        default=None, description="The highest reading ease to keep. Null sets no bound."
    )
    min_grade: float | None = Field(
        default=None, description="The lowest school year to keep. Null sets no bound."
    )
    max_grade: float | None = Field(
        default=None, description="The highest school year to keep. Null sets no bound."
    )

    words = Shared(Words)
    sentences = Shared(Sentences)

    cost = 20.0
    bounds = (
        Bounds("reading_ease", "min_ease", "max_ease"),
        Bounds("reading_grade", "min_grade", "max_grade"),
    )

    def compute_stats(self, row: Row) -> Stats:
        if not (words := row[self.words]):
            return {"reading_ease": 0.0, "reading_grade": 0.0}
        sentence_length = len(words) / max(1, len(row[self.sentences]))
        word_length = fmean(map(syllables, words))
        return {
            "reading_ease": 206.835 - 1.015 * sentence_length - 84.6 * word_length,
            "reading_grade": 0.39 * sentence_length + 11.8 * word_length - 15.59,
        }


class VocabularyFilter(Filter):
    """Keep rows whose words are varied enough.

    The stat `word_variety` is the mean share of different words, in any case, in each stretch of
    the text. A shorter text is one stretch, and the words after the last whole stretch do not
    count.
    """

    text_key: Reads[str] = "text"
    window_size: PositiveInt = Field(default=50, description="The number of words in a stretch.")
    min_variety: float | None = Field(
        default=0.5, description="The lowest variety to keep, from 0 to 1. Null sets no bound."
    )
    max_variety: float | None = Field(
        default=None, description="The highest variety to keep, from 0 to 1. Null sets no bound."
    )

    words = Shared(Words)

    cost = 5.0
    bounds = (Bounds("word_variety", "min_variety", "max_variety"),)

    def compute_stats(self, row: Row) -> Stats:
        if not (words := [word.lower() for word in row[self.words]]):
            return {"word_variety": 0.0}
        size = min(self.window_size, len(words))
        starts = range(0, len(words) - size + 1, size)
        return {"word_variety": fmean(len(set(words[at : at + size])) / size for at in starts)}
