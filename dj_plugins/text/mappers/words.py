"""Mappers that remove words."""

import sys
from abc import abstractmethod
from functools import cached_property
from typing import Any

from pydantic import Field

from dj_core import TextMapper
from dj_plugins.assets import ModelDir, ModelFile
from dj_plugins.text.charsets import SPECIAL_CHARACTERS
from dj_plugins.text.models import sentencepiece_model
from dj_plugins.text.parameters import PiecesLanguage, UsesPieces

_SPECIAL = "".join(sorted(SPECIAL_CHARACTERS))
_WORD_START = "▁"


class WordRemover(TextMapper):
    """Drops words, and with them repeated spaces and the lines and cells that are left empty."""

    abstract = True

    @abstractmethod
    def kept(self, cell: str) -> list[str]:
        """Return the words to keep of a text that has no tab or line break."""

    def transform(self, text: str) -> str:
        return "\n".join(filter(None, map(self._line, text.split("\n"))))

    def _line(self, line: str) -> str:
        if "\t" in line:
            return "\t".join(filter(None, map(self._line, line.split("\t"))))
        return " ".join(filter(None, self.kept(line)))


class RemoveLongWordsMapper(WordRemover):
    """Remove words that are shorter than `min_len` or longer than `max_len` characters.

    A long word stays if it fits without the special characters at its ends. Repeated spaces and
    blank lines are always removed.
    """

    min_len: int | float = Field(
        default=1, description="The fewest characters that a word may have."
    )
    max_len: int | float = Field(
        default=sys.maxsize, description="The most characters that a word may have."
    )

    def kept(self, cell: str) -> list[str]:
        low, high = self.min_len, self.max_len
        return [
            word
            for word in cell.split(" ")
            if low <= (size := len(word))
            if size <= high or low <= len(word.strip(_SPECIAL)) <= high
        ]


class RemoveWordsWithIncorrectSubstringsMapper(WordRemover):
    """Remove words that contain one of `substrings`, by default the telltale parts of links.

    Special characters at the ends of a word do not count. Repeated spaces and blank lines are
    removed too. With `tokenization`, only a text that loses a piece changes, and its pieces are
    joined without spaces.
    """

    lang: PiecesLanguage = "en"
    tokenization: UsesPieces = False
    substrings: tuple[str, ...] | None = Field(
        default=None,
        description="A word that contains one of these is removed. Null means `http`, `www`, "
        "`.com`, `href` and `//`.",
    )
    model_dir: ModelDir = None

    @cached_property
    def _substrings(self) -> tuple[str, ...]:
        return ("http", "www", ".com", "href", "//") if self.substrings is None else self.substrings

    @cached_property
    def _model(self) -> ModelFile[Any]:
        return sentencepiece_model(self.lang, self.model_dir)

    @cached_property
    def _tokenizer(self) -> Any:
        return self._model.load()

    def preflight(self) -> None:
        if self.tokenization:
            self._model.fetch()

    def fingerprint(self) -> str:
        return self._model.fingerprint() if self.tokenization else ""

    def _without_incorrect(self, words: list[str], text: str) -> list[str]:
        for part in filter(text.__contains__, self._substrings):
            words = [word for word in words if part not in word or part not in word.strip(_SPECIAL)]
        return words

    def kept(self, cell: str) -> list[str]:
        return self._without_incorrect(cell.split(" "), cell)

    def transform(self, text: str) -> str:
        if not self.tokenization:
            return super().transform(text)
        pieces = [
            piece.replace(_WORD_START, "") for piece in self._tokenizer.encode_as_pieces(text)
        ]
        kept = self._without_incorrect(pieces, "".join(pieces))
        return text if len(kept) == len(pieces) else "".join(kept)
