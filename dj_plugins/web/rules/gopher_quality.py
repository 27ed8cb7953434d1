"""Gopher's rules on the words and lines of a text."""

from functools import cached_property

import numpy as np
from pydantic import Field, NonNegativeFloat

from dj_core import Bounds, Check, Indices, StatColumns, Stats, kernel
from dj_plugins.text.ragged import ratio
from dj_plugins.web.rules.base import CountLimit, Limit, RuleFilter
from dj_plugins.web.rules.line_kernels import ends_with_three_dots, line_end, stripped
from dj_plugins.web.splitting.characters import ANY_LETTER, SYMBOL, Codes, class_table
from dj_plugins.web.splitting.hashing import Hashes, Table, at, hash_text, i64, look_up, tables_of
from dj_plugins.web.splitting.tokens import TokenColumn

_ELLIPSIS = ord("…")


@kernel
def _count_words(
    codes: Codes,
    starts: Indices,
    spans: Codes,
    hashes: Hashes,
    firsts: Indices,
    lasts: Indices,
    classes: Codes,
    stop_words: Table,
    last_rows: Indices,
    counts: Indices,
) -> None:
    """Count each row's words, their characters, its tokens with a letter, and its stop words.

    `stop_words` numbers them from 1, and `last_rows` notes the row in which each was last seen.
    """
    for row in range(len(starts)):
        text = codes[starts[row] :]
        words = characters = with_letter = distinct = 0
        for token in range(firsts[row], lasts[row]):
            start, end = i64(spans[token, 0]), i64(spans[token, 1])
            some, every, position = 0, SYMBOL, start
            while position < end and not some & ANY_LETTER:
                own = at(classes, at(text, position))
                some, every, position = some | own, every & own, position + 1
            words, characters = words + (every == 0), characters + (end - start) * (every == 0)
            with_letter += some & ANY_LETTER != 0
            number = look_up(stop_words, hashes[token])
            distinct += (last_rows[number] != row) & (number != 0)
            last_rows[number] = row
        counts[0, row], counts[1, row] = words, characters
        counts[2, row], counts[3, row] = with_letter, distinct


@kernel
def _count_marks(
    codes: Codes, starts: Indices, ends: Indices, classes: Codes, counts: Indices
) -> None:
    """Count each row's hash signs, ellipses, lines, bullet lines and lines that trail off."""
    for row in range(len(starts)):
        text = codes[starts[row] : ends[row]]
        signs = ellipses = dots = lines = bullets = trailing = following = 0
        for position in range(len(text)):
            code = at(text, position)
            dots = dots + 1 if code == ord(".") else 0
            signs, ellipses = signs + (code == ord("#")), ellipses + (code == _ELLIPSIS)
            if dots == 3:
                ellipses, dots = ellipses + 1, 0
        while following < len(text):
            start = following
            end, following = line_end(text, start, classes)
            start, end = stripped(text, start, end, classes)
            lines += 1
            if start < end:
                bullets += at(text, start) in (ord("•"), ord("-"))
                trailing += at(text, end - 1) == _ELLIPSIS or ends_with_three_dots(text, start, end)
        counts[0, row], counts[1, row], counts[2, row] = signs, ellipses, lines
        counts[3, row], counts[4, row] = bullets, trailing


class GopherQualityFilter(RuleFilter):
    """Drop texts that do not look like prose, by the rules of Gopher as datatrove applies them.

    A word is a token that is not only punctuation. A bound of 0 or null switches its rule off.
    """

    min_doc_words: CountLimit = Field(
        default=50,
        description="The fewest words that a text may have, as the stat `doc_words` counts them.",
    )
    max_doc_words: CountLimit = Field(
        default=100_000,
        description="The most words that a text may have, as the stat `doc_words` counts them.",
    )
    min_avg_word_length: Limit = Field(
        default=3, description="The lowest `avg_word_length`, in characters."
    )
    max_avg_word_length: Limit = Field(
        default=10, description="The highest `avg_word_length`, in characters."
    )
    max_symbol_word_ratio: Limit = Field(
        default=0.1,
        description="The highest `hash_word_ratio` and `ellipsis_word_ratio`, the number of `#` "
        "and of ellipses for each token.",
    )
    max_bullet_lines_ratio: Limit = Field(
        default=0.9,
        description="The highest `bullet_lines_ratio`, the share of lines that start with a "
        "bullet.",
    )
    max_ellipsis_lines_ratio: Limit = Field(
        default=0.3,
        description="The highest `ellipsis_lines_ratio`, the share of lines that end with an "
        "ellipsis.",
    )
    max_non_alpha_words_ratio: NonNegativeFloat | None = Field(
        default=0.8,
        description="Despite its name, this is the lowest `alpha_words_ratio`, the share of tokens "
        "that have a letter.",
    )
    min_stop_words: CountLimit = Field(
        default=2,
        description="The lowest `distinct_stop_words`, the number of different `stop_words` in the "
        "text.",
    )
    stop_words: list[str] | None = Field(
        default=None,
        description="The words that `min_stop_words` counts, in their exact case. Null means eight "
        "common English words, such as `the` and `with`.",
    )

    bounds = (
        Bounds("doc_words", "min_doc_words", "max_doc_words"),
        Bounds("avg_word_length", "min_avg_word_length", "max_avg_word_length"),
        Bounds("hash_word_ratio", high="max_symbol_word_ratio"),
        Bounds("ellipsis_word_ratio", high="max_symbol_word_ratio"),
        Bounds("bullet_lines_ratio", high="max_bullet_lines_ratio"),
        Bounds("ellipsis_lines_ratio", high="max_ellipsis_lines_ratio"),
        Bounds("alpha_words_ratio", low="max_non_alpha_words_ratio"),
        Bounds("distinct_stop_words", low="min_stop_words"),
    )
    cost = 4.0

    @cached_property
    def _stop_words(self) -> list[str]:
        english = ["the", "be", "to", "of", "and", "that", "have", "with"]
        return english if self.stop_words is None else self.stop_words

    @cached_property
    def _stop_word_numbers(self) -> Table:
        table: Table = tables_of({hash_text(w): n for n, w in enumerate(self._stop_words, 1)})[0]
        return table

    def stats_of(self, tokens: TokenColumn) -> StatColumns:
        texts, counts = tokens.texts, np.empty((9, len(tokens)), np.int64)
        rows = texts.codes, texts.starts, tokens.spans, tokens.hashes, tokens.firsts, tokens.lasts
        last_rows = np.full(len(self._stop_words) + 1, -1)
        _count_words(*rows, class_table(), self._stop_word_numbers, last_rows, counts[:4])
        _count_marks(texts.codes, texts.starts, texts.ends, class_table(), counts[4:])
        words, characters, with_letter, distinct, signs, ellipses, lines, bullets, trailing = counts
        return {
            "doc_words": words,
            "avg_word_length": ratio(characters, words),
            "hash_word_ratio": ratio(signs, tokens.counts),
            "ellipsis_word_ratio": ratio(ellipses, tokens.counts),
            "bullet_lines_ratio": ratio(bullets, lines),
            "ellipsis_lines_ratio": ratio(trailing, lines),
            "alpha_words_ratio": ratio(with_letter, tokens.counts),
            "distinct_stop_words": distinct,
        }

    def checks(self, stats: Stats) -> list[Check]:
        # A text without words has no mean length that could fail.
        checks = super().checks(stats)
        return [c for c in checks if stats["doc_words"] or c.stat != "avg_word_length"]
