"""The `sentences` inter-var."""

import re
from collections.abc import Iterator
from itertools import groupby
from typing import Annotated

from dj_core import InterVar, Reads, Row, Shared
from dj_plugins.text import Lines
from pydantic import Field

_CLOSERS = "\"'”’»)\\]）」』"
_END = re.compile(
    rf"(?<![.!?…؟।])(?P<mark>[.!?…؟।]++)[{_CLOSERS}]*+\s+"
    rf"|[。！？]++[{_CLOSERS}]*+"
)
_ABBREVIATION = re.compile(
    r"(?<![\w'’])(?:[A-HJ-Z]|(?:[A-Za-z]\.)+[A-Za-z]|Mrs?|Ms|Dr|Prof|St|Mt|Fig|Eq|Vol|vs|cf)$"
)
_LONGEST_ABBREVIATION = 8

Wrapped = Annotated[
    bool, Field(description="Whether lines are wrapped, so that one line break ends no sentence.")
]


class Sentences(InterVar[tuple[str, ...]]):
    """The text's sentences, without the space around them.

    A sentence ends at a full stop, question mark, exclamation mark or ellipsis that is followed by
    a space and then no lowercase letter. Initials and common English abbreviations end none.
    Chinese and Japanese marks need no space. A line break ends a sentence too, unless the text is
    `wrapped`: then only a blank line does. What has no letter or digit is no sentence.
    """

    text_key: Reads[str] = Field(default="text", description="The field that holds the text.")
    wrapped: Wrapped = False

    lines = Shared(Lines)

    def compute(self, row: Row) -> tuple[str, ...]:
        blocks = [line.strip() for line in row[self.lines]]
        if self.wrapped:
            blocks = [" ".join(lines) for filled, lines in groupby(blocks, bool) if filled]
        pieces = (piece for block in blocks for piece in _cut(block))
        return tuple(piece.strip() for piece in pieces if any(map(str.isalnum, piece)))


def _cut(block: str) -> Iterator[str]:
    start = 0
    for end in _END.finditer(block):
        if not _goes_on(block, start, end):
            yield block[start : end.end()]
            start = end.end()
    yield block[start:]


def _goes_on(block: str, start: int, end: re.Match[str]) -> bool:
    if end["mark"] is None:
        return False
    if block[end.end() : end.end() + 1].islower():
        return True
    if end["mark"] != ".":
        return False
    window = max(start, end.start() - _LONGEST_ABBREVIATION)
    numbers_an_item = window == start and block[start : end.start()].isdigit()
    return numbers_an_item or bool(_ABBREVIATION.search(block, window, end.start()))
