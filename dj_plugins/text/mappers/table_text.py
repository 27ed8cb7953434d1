"""Removing runs of lines that look like the rows of a table."""

import re
from itertools import groupby, pairwise
from typing import Annotated

from pydantic import Field

from dj_core import TextMapper
from dj_plugins.patterns import WHITE_SPACE

_Columns = Annotated[int, Field(ge=2, le=20)]

_LINE = re.compile(r"[^\n]*+\n++|.+")
_WORDS = re.compile(rf"[^{WHITE_SPACE}]++(?:[ \t][^{WHITE_SPACE}]++)*+\n++")
_INNER_BAR = re.compile(r"[^ \t]\|(?=[^ \t\n])")


def _widths(line: str, most: int) -> int:
    """Return a mask with bit n set if the line can be read as n columns, which may hold bars."""
    fewest = line.count(" ") + line.count("\t") + 1
    if fewest > most or not _WORDS.fullmatch(line):
        return 0
    bars = len(_INNER_BAR.findall(line)) if "|" in line else 0
    return (2 << min(fewest + bars, most)) - (1 << fewest)


class RemoveTableTextMapper(TextMapper):
    """Remove runs of two or more lines that have the same number of columns.

    Columns are parted by one space, tab or `|`. Prose whose lines have equal numbers of words goes
    too. The first line of a text always stays.
    """

    min_col: _Columns = Field(
        default=2, description="The fewest columns that lines must have to count as a table."
    )
    max_col: _Columns = Field(
        default=20, description="The most columns that lines may have to count as a table."
    )

    def transform(self, text: str) -> str:
        first, *rest = _LINE.findall(text) or [""]
        lines = [(line, _widths(line, self.max_col)) for line in rest]
        shared = _shared_widths(lines)
        for columns in range(self.min_col, self.max_col + 1):
            if shared >> columns & 1:
                lines = _without_tables(lines, 1 << columns)
                shared = _shared_widths(lines)
        return "".join([first, *(line for line, _ in lines)])


def _shared_widths(lines: list[tuple[str, int]]) -> int:
    shared = 0
    for (_, above), (_, below) in pairwise(lines):
        shared |= above & below
    return shared


def _without_tables(lines: list[tuple[str, int]], width: int) -> list[tuple[str, int]]:
    runs = ((fits, list(run)) for fits, run in groupby(lines, lambda line: line[1] & width))
    return [line for fits, run in runs if not fits or len(run) == 1 for line in run]
