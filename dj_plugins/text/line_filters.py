"""Filters on the length of lines."""

from pydantic import Field

from dj_core import Batch, Bounds, Shared, StatColumns
from dj_plugins.text.base import UNBOUNDED, Bound, TextFilter
from dj_plugins.text.characters import lengths
from dj_plugins.text.lines import Lines
from dj_plugins.text.ragged import ratio


class AverageLineLengthFilter(TextFilter):
    """Keep rows whose average line length is in range.

    The stat `avg_line_length` is the text's characters, line breaks included, over its lines.
    """

    min_len: Bound = Field(
        default=10, description="The lowest average length of a line, in characters."
    )
    max_len: Bound = Field(
        default=UNBOUNDED, description="The highest average length of a line, in characters."
    )

    bounds = (Bounds("avg_line_length", "min_len", "max_len"),)
    lines = Shared(Lines)

    def compute_stats_batch(self, batch: Batch) -> StatColumns:
        lines = batch[self.lines]
        return {"avg_line_length": ratio(lengths(lines.texts), lines.counts)}


class MaximumLineLengthFilter(TextFilter):
    """Keep rows whose longest line is in range.

    The stat `max_line_length` is the characters of the longest line, without its break.
    """

    min_len: Bound = Field(
        default=10, description="The fewest characters that the longest line may have."
    )
    max_len: Bound = Field(
        default=UNBOUNDED, description="The most characters that any line may have."
    )

    bounds = (Bounds("max_line_length", "min_len", "max_len"),)
    lines = Shared(Lines)

    def compute_stats_batch(self, batch: Batch) -> StatColumns:
        return {"max_line_length": batch[self.lines].longest}
