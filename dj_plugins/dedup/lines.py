"""Removal of lines that many rows have."""

import re
from collections.abc import Sequence
from typing import Final

import numpy as np
from pydantic import Field, NonNegativeInt

from dj_core import Batch, Keys, PartDeduplicator, Reads, Row, Texts, Update, Writes
from dj_plugins.dedup.cleaning import clean_batch, exact_keys, python_non_character
from dj_plugins.text.strip import stripped

_BRACKETS: Final = "{}[]();"
_LATEX_ENVIRONMENT: Final = ("\\begin{", "\\end{")
_HTML_TAG: Final = re.compile(r"</?[a-z][^>]*>?", re.IGNORECASE)


class DocumentLineDeduplicator(PartDeduplicator):
    """Remove boilerplate: a line that more than `frequency_threshold` rows have goes from all.

    Lines end at LF and are compared without the whitespace at their ends.
    """

    text_key: Reads[Writes[str]] = Field(
        default="text",
        description="The field whose lines are compared and removed. It may be a dotted path.",
    )
    frequency_threshold: NonNegativeInt = Field(
        default=6,
        description="The most rows that may have a line. If more do, it goes from all of them.",
    )
    lowercase: bool = Field(
        default=False, description="Whether lines that differ only in case are the same."
    )
    ignore_special_character: bool = Field(
        default=False,
        description="Whether lines are compared without whitespace, digits and ASCII punctuation.",
    )
    min_line_length: NonNegativeInt = Field(
        default=2, description="A line with fewer characters than this always stays."
    )
    skip_brackets: bool = Field(
        default=True,
        description="Whether a line that has only brackets and semicolons always stays.",
    )
    skip_markdown_headers: bool = Field(
        default=True, description="Whether a line that starts with `#` always stays."
    )
    skip_latex_env: bool = Field(
        default=True,
        description="Whether a line that begins or ends a LaTeX environment always stays.",
    )
    skip_html_tags: bool = Field(
        default=True, description="Whether a line that is one HTML tag always stays."
    )

    @property
    def max_rows(self) -> int:
        return self.frequency_threshold

    def _always_stays(self, line: str) -> bool:
        return (
            len(line) < self.min_line_length
            or (self.skip_brackets and not line.strip(_BRACKETS))
            or (self.skip_markdown_headers and line.startswith("#"))
            or (self.skip_latex_env and line.startswith(_LATEX_ENVIRONMENT))
            or (self.skip_html_tags and _HTML_TAG.fullmatch(line) is not None)
        )

    def compute_keys_batch(self, batch: Batch) -> Keys:
        rows, numbers, lines = [], [], []
        for row, text in enumerate(batch.values(self.text_key)):
            for number, line in enumerate(map(str.strip, text.split("\n"))):
                if not self._always_stays(line):
                    rows.append(row)
                    numbers.append(number)
                    lines.append(line)
        removed = python_non_character() if self.ignore_special_character else None
        cleaned = stripped(clean_batch(Texts.from_strings(lines), self.lowercase, removed))
        keys = exact_keys(cleaned, np.array(rows, np.int64))
        return Keys(keys.rows, keys.hashes, np.array(numbers, np.uint64))

    def remove_parts(self, row: Row, marks: Sequence[int]) -> Update:
        gone, lines = set(marks), row[self.text_key].split("\n")
        return {self.text_key: "\n".join(line for at, line in enumerate(lines) if at not in gone)}
