"""Removal of later copies of long passages."""

from collections.abc import Mapping, Sequence

from pydantic import Field

from dj_core import (
    Batch,
    PartDeduplicator,
    Reads,
    Round,
    Row,
    RowErrors,
    SearchDeduplicator,
    SearchSize,
    Update,
    Writes,
    count,
)
from dj_plugins.dedup.substrings.search import LONGEST_TEXT, PassageSearch, spans_of


class SubstringDeduplicator(PartDeduplicator, SearchDeduplicator):
    """Remove every later copy of a passage of at least `min_length` bytes, and keep the first.

    Passages are compared as UTF-8, exactly, between rows and within a row. A copy is later when it
    starts after another has ended. A character is never cut, and nothing shorter than `min_length`
    is removed. A row that loses all its text stays, with an empty text.
    """

    text_key: Reads[Writes[str]] = Field(
        default="text",
        description="The field whose passages are compared and removed. It may be a dotted path.",
    )
    min_length: int = Field(
        default=200,
        ge=1,
        le=LONGEST_TEXT,
        description="The length, in bytes of UTF-8, of the shortest passage that is removed.",
    )

    def compute_value_batch(self, batch: Batch) -> Sequence[memoryview]:
        texts = batch.texts(self.text_key).utf8()
        if too_long := [row for row, text in enumerate(texts) if len(text) > LONGEST_TEXT]:
            error = ValueError("the text has 2 GiB or more; split it into several rows")
            raise RowErrors(dict.fromkeys(too_long, error))
        return texts

    def rounds(self, size: SearchSize) -> Mapping[str, Round]:
        return PassageSearch(self.min_length, size).rounds()

    def remove_parts(self, row: Row, marks: Sequence[int]) -> Update:
        text: bytes = row[self.text_key].encode()
        kept, kept_from = [], 0
        for start, end in spans_of(marks):
            while _is_inside_character(text, start):
                start += 1
            while _is_inside_character(text, end):
                end -= 1
            if end - start >= self.min_length:
                kept.append(text[kept_from:start])
                kept_from = end
        left = b"".join([*kept, text[kept_from:]])
        count("bytes_removed", len(text) - len(left))
        return {self.text_key: left.decode()}


def _is_inside_character(text: bytes, at: int) -> bool:
    return at < len(text) and text[at] & 0xC0 == 0x80
