"""Filters on the share of words that are in a list."""

from functools import cached_property
from pathlib import Path
from typing import ClassVar

import numpy as np
from pydantic import Field, PositiveInt

from dj_core import Batch, Bounds, StatColumns, Texts
from dj_plugins.assets import describe_files
from dj_plugins.text.base import WordFilter
from dj_plugins.text.ragged import Hashes, Ratios, offsets_of, ratio
from dj_plugins.text.word_lists import DEFAULT_FOLDER, find_lists, read_lists
from dj_plugins.text.words import WordColumn


class WordListFilter(WordFilter):
    """A filter whose stat and folder parameter are named after `list_name`."""

    abstract = True
    list_name: ClassVar[str]
    cost = 4.0

    lang: str = Field(
        default="en",
        description="The language of the list, or `all` to join every language's. It also picks "
        "the SentencePiece model for `tokenization`.",
    )
    use_words_aug: bool = Field(
        default=False,
        description="Whether runs of neighbouring words count as words too, which finds listed "
        "words that tokenization has cut apart.",
    )
    words_aug_group_sizes: list[PositiveInt] = Field(
        default=[2], description="The numbers of words in those runs, for `use_words_aug`."
    )
    words_aug_join_char: str = Field(
        default="", description="The text that joins the words of a run, for `use_words_aug`."
    )

    @cached_property
    def _files(self) -> list[Path]:
        return find_lists(self.list_name, getattr(self, f"{self.list_name}_dir"), self.model_dir)

    @cached_property
    def _listed(self) -> frozenset[str]:
        return read_lists(self._files, self.lang)

    @cached_property
    def _listed_hashes(self) -> Hashes:
        # An entry that lowercasing or stripping would change can equal no word.
        entries = [entry for entry in self._listed if _encodes(entry)]
        words = WordColumn.split(Texts.from_strings(entries), b"").lowercased()
        possible = [(entry,) == word for entry, word in zip(entries, words.to_list(), strict=True)]
        return np.sort(words.take(np.flatnonzero(possible)).lowercase_hashes()[0])

    def preflight(self) -> None:
        _ = self._listed

    def setup(self) -> None:
        _ = self._listed if self.use_words_aug else self._listed_hashes

    def fingerprint(self) -> str:
        return describe_files(self._files)

    def compute_stats_batch(self, batch: Batch) -> StatColumns:
        shares = self._with_groups if self.use_words_aug else self._of_single_words
        return {f"{self.list_name}_ratio": shares(batch[self.words])}

    def _of_single_words(self, words: WordColumn) -> Ratios:
        hashes, offsets = words.lowercase_hashes()
        listed = self._listed_hashes
        if not len(listed):
            return np.zeros(len(words))
        found = offsets_of(listed.take(listed.searchsorted(hashes), mode="clip") == hashes)
        return ratio(np.diff(found[offsets]), np.diff(offsets))

    def _with_groups(self, words: WordColumn) -> Ratios:
        return np.array([self._share(row) for row in words.lowercased().to_list()], np.float64)

    def _share(self, words: tuple[str, ...]) -> float:
        found, total = sum(map(self._listed.__contains__, words)), len(words)
        for size in (size for size in self.words_aug_group_sizes if size <= len(words)):
            groups = zip(*(words[shift:] for shift in range(size)), strict=False)
            found += sum(map(self._listed.__contains__, map(self.words_aug_join_char.join, groups)))
            total += len(words) - size + 1
        return found / total if total else 0.0


def _encodes(text: str) -> bool:
    """False with half of a surrogate pair, which JSON can spell."""
    return text.encode(errors="ignore").decode() == text


class StopwordsFilter(WordListFilter):
    """Keep rows whose share of stop words is in range.

    The stat `stopwords_ratio` is the share of lowercased words that are in the list for `lang`.
    """

    min_ratio: float = Field(
        default=0.3, description="The lowest share of stop words, from 0 to 1."
    )
    max_ratio: float = Field(
        default=1.0, description="The highest share of stop words, from 0 to 1."
    )
    stopwords_dir: str = Field(
        default=DEFAULT_FOLDER,
        description="The folder of the lists, which are JSON files with `stopwords` in their "
        "names. If it has none, Data-Juicer's list is downloaded.",
    )

    list_name = "stopwords"
    bounds = (Bounds("stopwords_ratio", "min_ratio", "max_ratio"),)


class FlaggedWordsFilter(WordListFilter):
    """Keep rows whose share of flagged words is in range.

    The stat `flagged_words_ratio` is the share of lowercased words that are in the list for `lang`.
    """

    min_ratio: float = Field(
        default=0.0, description="The lowest share of flagged words, from 0 to 1."
    )
    max_ratio: float = Field(
        default=0.045, description="The highest share of flagged words, from 0 to 1."
    )
    flagged_words_dir: str = Field(
        default=DEFAULT_FOLDER,
        description="The folder of the lists, which are JSON files with `flagged_words` in their "
        "names. If it has none, Data-Juicer's list is downloaded.",
    )

    list_name = "flagged_words"
    bounds = (Bounds("flagged_words_ratio", "min_ratio", "max_ratio"),)
