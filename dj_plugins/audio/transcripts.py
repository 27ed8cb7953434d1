"""Compares what a speech model heard with what a row's text says."""

import unicodedata
from collections.abc import Sequence
from typing import Literal

import regex
from pydantic import Field, NonNegativeFloat

from dj_core import Bounds, FieldError, Reads, ReadsOptional, Row, Stats
from dj_plugins.media import MediaFilter, TokenParams, listed, require

_WITHOUT_SPACES = (
    r"[\p{Han}\p{Hiragana}\p{Katakana}\N{KATAKANA-HIRAGANA PROLONGED SOUND MARK}"
    r"\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]"
)
_WORD = regex.compile(rf"{_WITHOUT_SPACES}\p{{M}}*|(?:(?!{_WITHOUT_SPACES})\S)+")
_OPTIONAL_SPACE = regex.compile(rf"(?<={_WITHOUT_SPACES}) | (?={_WITHOUT_SPACES})")
_BETWEEN_WORDS = regex.compile(r"[\p{P}\p{S}\N{ZERO WIDTH SPACE}]")
_WITHIN_WORDS = regex.compile(
    r"(?<=\w)['\N{RIGHT SINGLE QUOTATION MARK}](?=\w)|\N{MODIFIER LETTER APOSTROPHE}"
    r"|(?<=\d),(?=\d{3}\b)|(?!\N{ZERO WIDTH SPACE})\p{Default_Ignorable_Code_Point}"
)


class TranscriptErrorRateFilter(TokenParams, MediaFilter):
    """Keep rows whose transcript agrees with their text.

    The error rate is the fewest words to replace, insert or delete that turn the text into the
    transcript, over the number of words in the text, or over 1 if it has none. It can be above 1.
    In scripts without spaces, such as Chinese, Japanese and Thai, each character is a word.

    A list of transcripts is joined and compared with the whole text. If the text has audio tokens,
    each chunk with some is compared with the transcripts of its own recordings instead.
    """

    cost = 50.0
    bounds = (Bounds("transcript_error_rate", "min_rate", "max_rate"),)

    text_key: Reads[str] = Field(
        default="text", description="The field with the text that the audio should say."
    )
    transcript_key: ReadsOptional[str] = Field(
        default="transcript",
        description="The field with the transcript, or with a list of one for each recording.",
    )
    audio_key: ReadsOptional[str] = Field(
        default="audios",
        description="The field with the audio. A row with none stays if its transcript is null.",
    )
    unit: Literal["word", "character"] = Field(
        default="word", description="Whether errors are counted in words or in characters."
    )
    normalize: bool = Field(
        default=True,
        description="Whether to ignore case, punctuation, symbols and the different Unicode forms "
        "of a character. Numbers are not spelled out.",
    )
    min_rate: NonNegativeFloat = Field(default=0, description="The lowest error rate that passes.")
    max_rate: NonNegativeFloat = Field(
        default=0.3, description="The highest error rate that passes."
    )

    def preflight(self) -> None:
        require(self.entry_name, "media", "rapidfuzz")

    def compute_stats(self, row: Row) -> Stats:
        from rapidfuzz.distance.Levenshtein import distance

        units = [(self._units(text), self._units(heard)) for text, heard in self._pairs(row)]
        rates = [distance(text, heard) / max(len(text), 1) for text, heard in units]
        return {"transcript_error_rate": rates}

    def _pairs(self, row: Row) -> list[tuple[str, str]]:
        """Return each text with the transcript that should match it."""
        value = row[self.transcript_key]
        if value is None and not listed(row.get(self.audio_key)):
            return []
        transcripts = value if isinstance(value, list | tuple) else [value]
        if not all(isinstance(transcript, str) for transcript in transcripts):
            raise FieldError(
                f"{self.transcript_key} is {value!r:.60}, not a string or a list of strings"
            )
        text = self._with_spaced_tokens(row[self.text_key])
        chunks = self.captioned(text, self.audio_special_token, transcripts)
        return [(chunk, " ".join(heard)) for chunk, heard in chunks]

    def _with_spaced_tokens(self, text: str) -> str:
        """Keep the words on both sides of a token apart once it is removed."""
        for name in TokenParams.model_fields:
            text = text.replace(getattr(self, name), f" {getattr(self, name)}")
        return text

    def _units(self, text: str) -> Sequence[str]:
        if self.normalize:
            text = unicodedata.normalize("NFKC", text).casefold()
            text = _BETWEEN_WORDS.sub(" ", _WITHIN_WORDS.sub("", text))
        if self.unit == "word":
            return _WORD.findall(text)
        return _OPTIONAL_SPACE.sub("", " ".join(text.split()))
