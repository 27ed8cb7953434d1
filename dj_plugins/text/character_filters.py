"""Filters on the number, kinds and repetition of characters."""

from pydantic import Field, PositiveInt

from dj_core import Batch, Bounds, Shared, StatColumns
from dj_plugins.assets import ModelDir
from dj_plugins.text.base import UNBOUNDED, Bound, TextFilter
from dj_plugins.text.characters import CharacterCounts, lengths
from dj_plugins.text.ragged import ratio
from dj_plugins.text.repetition import character_repetition
from dj_plugins.text.tokens import PYTHIA, HfTokenizer, TokenCount


class TextLengthFilter(TextFilter):
    """Keep rows whose text length is in range.

    The stat `text_len` is the number of characters.
    """

    min_len: Bound = Field(default=10, description="The fewest characters that a text may have.")
    max_len: Bound = Field(
        default=UNBOUNDED, description="The most characters that a text may have."
    )

    bounds = (Bounds("text_len", "min_len", "max_len"),)
    cost = 0.2

    def compute_stats_batch(self, batch: Batch) -> StatColumns:
        return {"text_len": lengths(batch.texts(self.text_key))}


class AlphanumericFilter(TextFilter):
    """Keep rows whose share of letters and digits is in range.

    The stat `alnum_ratio` is letters and numeric characters over all characters.
    """

    tokenization: bool = Field(
        default=False,
        description="Whether the stat is `alpha_token_ratio` instead, which is the number of "
        "letters over the number of tokens of `hf_tokenizer`.",
    )
    min_ratio: float = Field(
        default=0.25,
        description="The lowest share of letters and digits, from 0 to 1. With `tokenization`, it "
        "is the fewest letters for each token.",
    )
    max_ratio: Bound = Field(
        default=UNBOUNDED,
        description="The highest share of letters and digits. With `tokenization`, it is the most "
        "letters for each token.",
    )
    hf_tokenizer: HfTokenizer = PYTHIA
    model_dir: ModelDir = None

    bounds = (
        Bounds("alnum_ratio", "min_ratio", "max_ratio"),
        Bounds("alpha_token_ratio", "min_ratio", "max_ratio"),
    )
    characters = Shared(CharacterCounts)
    tokens = Shared(TokenCount, when=lambda op: op.tokenization)

    def compute_stats_batch(self, batch: Batch) -> StatColumns:
        counts = batch[self.characters]
        if self.tokenization:
            return {"alpha_token_ratio": ratio(counts["letters"], batch[self.tokens])}
        return {"alnum_ratio": ratio(counts["alphanumeric"], counts["total"])}


class SpecialCharactersFilter(TextFilter):
    """Keep rows whose share of special characters is in range.

    The stat `special_char_ratio` is punctuation, digits, whitespace, emoji and some other symbols
    over all characters.
    """

    min_ratio: float = Field(
        default=0.0, description="The lowest share of special characters, from 0 to 1."
    )
    max_ratio: float = Field(
        default=0.25, description="The highest share of special characters, from 0 to 1."
    )

    bounds = (Bounds("special_char_ratio", "min_ratio", "max_ratio"),)
    characters = Shared(CharacterCounts)

    def compute_stats_batch(self, batch: Batch) -> StatColumns:
        counts = batch[self.characters]
        return {"special_char_ratio": ratio(counts["special"], counts["total"])}


class CharacterRepetitionFilter(TextFilter):
    """Keep rows whose share of repeated character n-grams is in range.

    Of a text's D distinct runs of `rep_len` characters, take the √D commonest that occur more than
    once. The stat `char_rep_ratio` is their occurrences over all runs.
    """

    rep_len: PositiveInt = Field(default=10, description="The number of characters in an n-gram.")
    min_ratio: float = Field(
        default=0.0, description="The lowest share of repeated n-grams, from 0 to 1."
    )
    max_ratio: float = Field(
        default=0.5, description="The highest share of repeated n-grams, from 0 to 1."
    )

    bounds = (Bounds("char_rep_ratio", "min_ratio", "max_ratio"),)
    cost = 5.0

    def compute_stats_batch(self, batch: Batch) -> StatColumns:
        return {"char_rep_ratio": character_repetition(batch.texts(self.text_key), self.rep_len)}
