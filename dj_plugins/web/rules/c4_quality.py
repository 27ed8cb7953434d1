"""The rules of C4, which remove lines and may drop the whole text."""

import sys
from functools import cached_property
from typing import Annotated

import numpy as np
from pydantic import Field

from dj_core import STATS, Access, Batch, Drop, Mapper, Patch, Reads, Shared, Writes
from dj_plugins.web.rules import c4_kernels as kernels
from dj_plugins.web.rules.base import EnglishRules
from dj_plugins.web.splitting.characters import class_table
from dj_plugins.web.splitting.code_points import CodePointColumn, CodePoints
from dj_plugins.web.splitting.tokens import english_tables

_OFF = -1
_SENTENCES = "kept_sentences"
_FAULTS = {
    kernels.LOREM_IPSUM: Drop("lorem_ipsum", True),
    kernels.CURLY_BRACKET: Drop("curly_bracket", True),
}

_Count = Annotated[int, Field(ge=_OFF, le=sys.maxsize)]


class C4QualityMapper(EnglishRules, Mapper):
    """Remove the lines that are no prose and drop poor texts, by C4's rules as datatrove has them.

    Lines are stripped. The rules that drop a whole row look only at the lines that are long enough
    and end as required. The stat `kept_sentences` counts the sentences that are left.
    """

    text_key: Reads[Writes[str]] = Field(
        default="text", description="The field whose text is rewritten. It may be a dotted path."
    )
    split_paragraph: bool = Field(
        default=True,
        description="Whether the rules apply to lines. If not, each sentence counts as a line, and "
        "the kept ones are joined by spaces.",
    )
    remove_citations: bool = Field(
        default=True,
        description="Whether `[1]`, `[edit]` and `[citation needed]` are taken out of lines.",
    )
    filter_no_terminal_punct: bool = Field(
        default=True,
        description="Whether to remove the lines that end with an ellipsis, or with no `.`, `?`, "
        "`!` or straight quote.",
    )
    min_num_sentences: _Count = Field(
        default=5,
        description="The fewest sentences that must be left for the row to stay. -1 switches the "
        "rule off.",
    )
    min_words_per_line: _Count = Field(
        default=3,
        description="A line with fewer words than this is removed. -1 switches the rule off.",
    )
    max_word_length: _Count = Field(
        default=1000,
        description="A line with a word of more characters than this is removed. -1 switches the "
        "rule off.",
    )
    filter_lorem_ipsum: bool = Field(
        default=True, description='Whether a line with "lorem ipsum" drops the row.'
    )
    filter_javascript: bool = Field(
        default=True, description="Whether to remove the lines that mention JavaScript."
    )
    filter_curly_bracket: bool = Field(
        default=True, description="Whether a line with `{` drops the row."
    )
    filter_policy: bool = Field(
        default=True,
        description="Whether to remove the lines about cookies, privacy policies or terms of use.",
    )

    cost = 8.0
    code_points = Shared(CodePoints)

    def declared_access(self) -> Access:
        return super().declared_access() | Access.of(writes=[f"{STATS}.{_SENTENCES}"])

    @cached_property
    def _options(self) -> int:
        switches = {
            kernels.BY_LINE: self.split_paragraph,
            kernels.CITATIONS: self.remove_citations,
            kernels.TERMINAL_PUNCTUATION: self.filter_no_terminal_punct,
            kernels.LOREM_IPSUM: self.filter_lorem_ipsum,
            kernels.JAVASCRIPT: self.filter_javascript,
            kernels.CURLY_BRACKET: self.filter_curly_bracket,
            kernels.POLICY: self.filter_policy,
        }
        return sum(bit for bit, is_on in switches.items() if is_on)

    def process_batch(self, batch: Batch) -> Patch:
        return self.clean(batch[self.code_points])

    def clean(self, texts: CodePointColumn) -> Patch:
        """Return the texts that change, the rows to drop, and each text's kept sentences."""
        room = texts.longest + 1
        out = np.empty(2 * int((texts.lengths + 1).sum()), np.uint32)
        results = np.empty((5, len(texts)), np.int64)
        (written_view := out.view()).flags.writeable = False
        spans, spare_spans = np.empty((2, room, 2), np.uint32)
        rows = texts.codes, texts.starts, texts.ends, class_table(), english_tables()
        hashes, sentence_ends = np.empty(room, np.uint64), np.empty(room, np.uint32)
        longest_word = sys.maxsize if self.max_word_length == _OFF else self.max_word_length
        kernels.clean_rows(
            *rows, self._options, self.min_words_per_line, longest_word,
            spans, hashes, spare_spans, sentence_ends, out, written_view, results,
        )  # fmt: skip
        starts, ends, sentences, faults, changed = results
        is_dropped = (faults != 0) | (sentences < self.min_num_sentences)
        drops = {
            row: _FAULTS.get(faults[row])
            or Drop(_SENTENCES, int(sentences[row]), {"min": self.min_num_sentences})
            for row in np.flatnonzero(is_dropped).tolist()
        }
        edited = np.flatnonzero((changed != 0) & ~is_dropped)
        cleaned = CodePointColumn(out, starts[edited], ends[edited]).encode()
        return Patch(edited, {self.text_key: cleaned}, drops, {_SENTENCES: sentences})
