"""Filters on the number, kinds and repetition of characters."""

from pydantic import PositiveInt

from dj_core import Batch, Bounds, Shared, StatColumns
from dj_plugins.text.base import UNBOUNDED, Bound, TextFilter
from dj_plugins.text.characters import CharacterCounts, lengths
from dj_plugins.text.ragged import ratio
from dj_plugins.text.repetition import character_repetition
from dj_plugins.text.tokens import PYTHIA, TokenCount


class TextLengthFilter(TextFilter):
    """Keep rows whose text length is in range.

    `text_len`, the number of characters, must lie from `min_len` to `max_len`.
    """

    min_len: Bound = 10
    max_len: Bound = UNBOUNDED

    bounds = (Bounds("text_len", "min_len", "max_len"),)
    cost = 0.2

    def compute_stats_batch(self, batch: Batch) -> StatColumns:
        return {"text_len": lengths(batch.texts(self.text_key))}


class AlphanumericFilter(TextFilter):
    """Keep rows whose share of letters and digits is in range.

    `alnum_ratio` is letters and numeric characters over all characters. With `tokenization` the
    stat is `alpha_token_ratio` instead: letters over the tokens of `hf_tokenizer`, which is as for
    `token_num_filter`, as is `model_dir`. The stat must lie from `min_ratio` to `max_ratio`.
    """

    tokenization: bool = False
    min_ratio: float = 0.25
    max_ratio: Bound = UNBOUNDED
    hf_tokenizer: str = PYTHIA
    model_dir: str | None = None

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

    `special_char_ratio` is punctuation, digits, whitespace, emoji and some other symbols over all
    characters. It must lie from `min_ratio` to `max_ratio`.
    """

    min_ratio: float = 0.0
    max_ratio: float = 0.25

    bounds = (Bounds("special_char_ratio", "min_ratio", "max_ratio"),)
    characters = Shared(CharacterCounts)

    def compute_stats_batch(self, batch: Batch) -> StatColumns:
        counts = batch[self.characters]
        return {"special_char_ratio": ratio(counts["special"], counts["total"])}


class CharacterRepetitionFilter(TextFilter):
    """Keep rows whose share of repeated character n-grams is in range.

    Of a text's D distinct runs of `rep_len` characters, take the √D commonest that occur more than
    once. `char_rep_ratio` is their occurrences over all runs. It must lie from `min_ratio` to
    `max_ratio`.
    """

    rep_len: PositiveInt = 10
    min_ratio: float = 0.0
    max_ratio: float = 0.5

    bounds = (Bounds("char_rep_ratio", "min_ratio", "max_ratio"),)
    cost = 5.0

    def compute_stats_batch(self, batch: Batch) -> StatColumns:
        return {"char_rep_ratio": character_repetition(batch.texts(self.text_key), self.rep_len)}
