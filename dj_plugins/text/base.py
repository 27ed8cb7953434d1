"""What the text filters have in common."""

import sys
from typing import Final

from dj_core import Filter, Reads, Shared
from dj_plugins.assets import ModelDir
from dj_plugins.text.parameters import PiecesLanguage, UsesPieces
from dj_plugins.text.words import Words

UNBOUNDED: Final = sys.maxsize
"""Data-Juicer's default for an upper bound."""

Bound = int | float


class TextFilter(Filter):
    """A filter on one text field."""

    abstract = True

    text_key: Reads[str] = "text"


class WordFilter(TextFilter):
    """A filter on the words of one text field."""

    abstract = True

    lang: PiecesLanguage = "en"
    tokenization: UsesPieces = False
    model_dir: ModelDir = None

    words = Shared(Words)
