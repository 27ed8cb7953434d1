"""Mappers that replace or remove single characters."""

import re
from functools import cached_property

from pydantic import Field

from dj_core import TextMapper, Texts
from dj_plugins.text.mappers.edits import BufferMapper, Rewritten, Translation
from dj_plugins.text.strip import stripped

PUNCTUATION = {
    **dict.fromkeys("„”“«»１」「《》", '"'),
    **dict(zip("，、。´’∶：？！（）；–━►～〈〉【】％", ",,.''::?!();---~<>[]%", strict=True)),
    "—": " - ",
    "．": ". ",
    "…": "...",
}
SPACES = "\t\x84\xa0\u202f\u205f\u2060\u3000\ufffc" + "".join(map(chr, range(0x2000, 0x200E)))

_CHINESE_PUNCTUATION = ".， ,-。%《*》/•、&＆(—)（+）：？!！“”·"


class PunctuationNormalizationMapper(BufferMapper):
    """Replace Chinese and typographic punctuation with ASCII.

    An em dash gets a space on each side. As in Data-Juicer, `‘` stays and the full-width digit
    one becomes a double quote.
    """

    @cached_property
    def _translation(self) -> Translation:
        return Translation(PUNCTUATION)

    def rewrite(self, texts: Texts) -> Rewritten:
        return self._translation(texts)


class WhitespaceNormalizationMapper(BufferMapper):
    """Trim the text, and turn each tab, no-break, wide or zero-width space into a plain space.

    Line breaks stay, and runs of spaces are not collapsed.
    """

    @cached_property
    def _translation(self) -> Translation:
        return Translation(dict.fromkeys(SPACES, " "))

    def rewrite(self, texts: Texts) -> Rewritten:
        inner = stripped(texts)
        trimmed = (inner.starts != texts.starts) | (inner.ends != texts.ends)
        return self._translation(inner, also=trimmed)


class RemoveSpecificCharsMapper(BufferMapper):
    """Remove the given characters."""

    chars_to_remove: str | tuple[str, ...] | None = Field(
        default="◆●■►▼▲▴∆▻▷❖♡□",
        description="A string or a list of strings, of which every character is removed. Null "
        "removes none.",
    )

    @cached_property
    def _translation(self) -> Translation:
        # A lone surrogate has no UTF-8, so no text holds one.
        chars = "".join(self.chars_to_remove or "").encode(errors="ignore").decode()
        return Translation(dict.fromkeys(chars, ""))

    def rewrite(self, texts: Texts) -> Rewritten:
        return self._translation(texts)


class RemoveNonChineseCharacterMapper(TextMapper):
    """Remove everything but Chinese characters (U+4E00 to U+9FA5), line breaks included."""

    keep_alphabet: bool = Field(default=True, description="Whether ASCII letters stay too.")
    keep_number: bool = Field(default=True, description="Whether ASCII digits stay too.")
    keep_punc: bool = Field(
        default=True,
        description="Whether spaces and common Chinese and ASCII punctuation stay too.",
    )

    @cached_property
    def _unwanted(self) -> re.Pattern[str]:
        kept = "A-Za-z" * self.keep_alphabet + "0-9" * self.keep_number
        return re.compile(
            f"[^\u4e00-\u9fa5{kept}{re.escape(_CHINESE_PUNCTUATION) * self.keep_punc}]+"
        )

    def transform(self, text: str) -> str:
        return self._unwanted.sub("", text)
