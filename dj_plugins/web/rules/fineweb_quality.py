"""The rules that FineWeb adds to those of Gopher and C4."""

from functools import cached_property

import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt

from dj_core import Bounds, Check, Indices, StatColumns, Stats, kernel
from dj_plugins.text.ragged import ratio
from dj_plugins.web.rules.base import RuleFilter
from dj_plugins.web.rules.line_kernels import NEWLINE, count_duplicates, find, stripped
from dj_plugins.web.splitting.characters import TERMINAL_PUNCTUATION, Codes, class_table
from dj_plugins.web.splitting.hashing import (
    Hashes,
    Table,
    hash_span,
    hash_text,
    look_up,
    room_for,
    tables_of,
)
from dj_plugins.web.splitting.tokens import TokenColumn


@kernel
def _count_lines(
    codes: Codes,
    starts: Indices,
    ends: Indices,
    classes: Codes,
    endings: Table,
    longest_ending: int,
    short_length: int,
    spans: Codes,
    keys: Hashes,
    counts: Indices,
) -> None:
    """Count each row's newlines, its lines that are not blank, and three things about those.

    They are the lines with one of the `endings`, the short ones, and the characters of repeats.
    """
    for row in range(len(starts)):
        text = codes[starts[row] : ends[row]]
        start, newlines, lines, ended, short = 0, -1, 0, 0, 0
        while start <= len(text):
            end = find(text, start, len(text), NEWLINE)
            first, last = stripped(text, start, end, classes)
            if first < last:
                spans[lines, 0], spans[lines, 1] = start, end
                lines, short = lines + 1, short + (end - start <= short_length)
                for length in range(min(longest_ending, end - start) + 1):
                    if look_up(endings, hash_span(text, end - length, end)):
                        ended += 1
                        break
            start, newlines = end + 1, newlines + 1
        counts[0, row], counts[1, row] = newlines, lines
        counts[2, row], counts[3, row] = ended, short
        counts[4, row] = count_duplicates(text, spans, lines, keys)[1]


class FineWebQualityFilter(RuleFilter):
    """Drop texts whose lines look like lists or boilerplate, by FineWeb's own rules.

    Blank lines do not count, and a text whose stat `filled_lines` is 0 is dropped.
    """

    entry_name = "fineweb_quality_filter"

    line_punct_thr: NonNegativeFloat | None = Field(
        default=0.12,
        description="The lowest `line_punct_ratio`, the share of lines that end with one of "
        "`stop_chars`. Null switches the rule off.",
    )
    line_punct_exclude_zero: bool = Field(
        default=False,
        description="Whether a text in which no line ends with one of `stop_chars` is excused from "
        "`line_punct_thr`.",
    )
    stop_chars: list[str] | None = Field(
        default=None,
        description="The marks that end a line properly. Null means the sentence-final marks of "
        "all scripts.",
    )
    short_line_thr: NonNegativeFloat | None = Field(
        default=0.67,
        description="The highest `short_line_ratio`, the share of lines that are short. Null "
        "switches the rule off.",
    )
    short_line_length: NonNegativeInt = Field(
        default=30, description="The most characters that a line may have to count as short."
    )
    char_duplicates_ratio: NonNegativeFloat | None = Field(
        default=0.01,
        description="The highest `char_dup_ratio`, the share of characters in repeated lines. Null "
        "switches the rule off.",
    )
    new_line_ratio: NonNegativeFloat | None = Field(
        default=0.3,
        description="The highest `list_ratio`, the number of newlines for each token. Null "
        "switches the rule off.",
    )

    bounds = (
        Bounds("line_punct_ratio", low="line_punct_thr"),
        Bounds("short_line_ratio", high="short_line_thr"),
        Bounds("char_dup_ratio", high="char_duplicates_ratio"),
        Bounds("list_ratio", high="new_line_ratio"),
    )
    cost = 2.0

    @cached_property
    def _endings(self) -> tuple[Table, int]:
        """The table of what may end a line, and the length of its longest entry."""
        endings = TERMINAL_PUNCTUATION if self.stop_chars is None else self.stop_chars
        table = tables_of(dict.fromkeys(map(hash_text, endings), 1))[0]
        return table, max(map(len, endings), default=0)

    def stats_of(self, tokens: TokenColumn) -> StatColumns:
        texts, counts = tokens.texts, np.empty((5, len(tokens)), np.int64)
        most = texts.longest // 2 + 1
        rows = texts.codes, texts.starts, texts.ends
        scratch = np.empty((most, 2), np.uint32), room_for(most)
        _count_lines(*rows, class_table(), *self._endings, self.short_line_length, *scratch, counts)
        newlines, lines, ended, short, repeated = counts
        return {
            "filled_lines": lines,
            "line_punct_ratio": ratio(ended, lines),
            "short_line_ratio": ratio(short, lines),
            "char_dup_ratio": ratio(repeated, texts.lengths - newlines),
            "list_ratio": ratio(newlines, tokens.counts),
        }

    def checks(self, stats: Stats) -> list[Check]:
        punctuation, *others = super().checks(stats)
        is_excused = self.line_punct_exclude_zero and punctuation.value == 0
        has_lines = Check("filled_lines", stats["filled_lines"], low=1)
        return [has_lines, *others] if is_excused else [has_lines, punctuation, *others]
