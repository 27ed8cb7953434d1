"""ftfy's result, with ftfy called only on the lines that need more than simple replacements.

ftfy cuts a text into lines, and repeats a round of fixes on each until it stops changing. On a
line with no entity, mojibake or terminal escape, a round only replaces single characters and
normalises. Such rounds run here for the whole batch; ftfy takes a line over at any other.
"""

import unicodedata
from functools import cache, cached_property
from itertools import compress
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field

from dj_core import Indices, Mask, RowErrors, Texts
from dj_plugins.patterns import DEFAULT_TIME_LIMIT, TimeLimit, limited
from dj_plugins.text.mappers.edit_kernels import DAMAGED, ENTITY, MARKUP, REPLACEABLE, UNSTABLE
from dj_plugins.text.mappers.edits import BufferMapper, Rewritten, latest, spanned, splice
from dj_plugins.text.mappers.ftfy_tables import Form, FtfyTables

KNOWN_FTFY = "6.3."
"""The releases whose rounds this module follows. Any other gets every text whole."""

_tables = cache(FtfyTables)


def _upper_case(name: Any) -> Any:
    return (name.upper() or None) if isinstance(name, str) else name


class FixUnicodeMapper(BufferMapper):
    """Repair mojibake and other Unicode faults with ftfy.

    It also decodes HTML entities, straightens quotes, splits ligatures, narrows full-width letters,
    drops control characters and turns CRLF into LF.
    """

    normalization: Annotated[Form | None, BeforeValidator(_upper_case)] = Field(
        default=None, description="The Unicode normal form to put the text in. Null means `NFC`."
    )
    time_limit: TimeLimit = Field(
        default=DEFAULT_TIME_LIMIT,
        description="The seconds that ftfy may spend on one line before the row fails.",
    )

    @cached_property
    def _form(self) -> Form:
        return self.normalization or "NFC"

    def rewrite(self, texts: Texts) -> Rewritten:
        import ftfy

        config = ftfy.TextFixerConfig(normalization=self._form, explain=False)
        if not ftfy.__version__.startswith(KNOWN_FTFY):
            fixed = Texts.from_strings(ftfy.fix_text(text, config) for text in texts.to_list())
            return Rewritten(np.arange(len(texts)), fixed)
        spans = _tables(self._form).find_lines(texts, config.max_decode_length)
        try:
            fixed = self._fixed(spanned(texts, spans), spans[:, 3], spans[:, 3] & MARKUP == 0)
        except RowErrors as failed:
            rows = {int(spans[line, 0]): error for line, error in failed.errors.items()}
            raise RowErrors(rows) from None
        return splice(texts, spans, fixed)

    def _fixed(self, lines: Texts, flags: Indices, unescape: Mask) -> Texts:
        """Repeat ftfy's round of fixes on each line until it stops changing."""
        tables = _tables(self._form)
        numbers = np.arange(len(lines))
        versions = [Rewritten(numbers, lines)]
        while len(numbers):
            is_hard = (flags & DAMAGED != 0) | (flags & ENTITY != 0) & unescape[numbers]
            hard, simple = np.flatnonzero(is_hard), np.flatnonzero(~is_hard)
            by_ftfy = self._by_ftfy(lines.take(hard), numbers[hard], unescape)
            changed, lines = self._simple_round(lines.take(simple), flags[simple])
            versions.append(Rewritten(numbers[hard], by_ftfy))
            numbers = numbers[simple[changed]]
            versions.append(Rewritten(numbers, lines))
            spans = tables.find_lines(lines, None)
            numbers, lines, flags = numbers[spans[:, 0]], spanned(lines, spans), spans[:, 3]
        return latest(versions).texts

    def _simple_round(self, lines: Texts, flags: Indices) -> Rewritten:
        """Replace single characters and normalise, and return the lines that this changes."""
        unstable = flags & UNSTABLE != 0
        rows, replaced = _tables(self._form).simple_fixes(lines, also=unstable)
        candidates = np.flatnonzero(unstable[rows])
        before = replaced.take(candidates).to_list()
        after = [unicodedata.normalize(self._form, line) for line in before]
        differs = np.fromiter(map(str.__ne__, before, after), bool, len(after))
        normalised = Texts.from_strings(compress(after, differs))
        kept = np.flatnonzero(flags[rows] & REPLACEABLE)
        return latest(
            [
                Rewritten(rows[kept], replaced.take(kept)),
                Rewritten(rows[candidates[differs]], normalised),
            ]
        )

    def _by_ftfy(self, lines: Texts, numbers: Indices, unescape: Mask) -> Texts:
        import ftfy

        fixed, errors = [], {}
        for number, line in zip(numbers.tolist(), lines.to_list(), strict=True):
            config = ftfy.TextFixerConfig(
                unescape_html=bool(unescape[number]), normalization=self._form, explain=False
            )
            try:
                with limited("ftfy", self.time_limit):
                    fixed.append(ftfy.fix_and_explain(line, config).text)
            except Exception as error:
                errors[number] = error
        if errors:
            raise RowErrors(errors)
        return Texts.from_strings(fixed)
