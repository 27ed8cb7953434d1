"""Filters that ask a model: language, perplexity and the number of tokens."""

from functools import cached_property
from typing import Any

from pydantic import Field

from dj_core import Batch, Bounds, Row, Shared, StatColumns, Stats
from dj_plugins.assets import ModelDir, ModelFile
from dj_plugins.text.base import UNBOUNDED, Bound, TextFilter
from dj_plugins.text.models import kenlm_model, language_model
from dj_plugins.text.tokens import PYTHIA, HfTokenizer, TokenCount
from dj_plugins.text.words import Words


class ModelFilter(TextFilter):
    """A filter with one model file of its own."""

    abstract = True

    model_dir: ModelDir = None

    def model_file(self) -> ModelFile[Any]:
        raise NotImplementedError

    @cached_property
    def model(self) -> Any:
        return self.model_file().load()

    def preflight(self) -> None:
        self.model_file().fetch()

    def setup(self) -> None:
        _ = self.model

    def fingerprint(self) -> str:
        return self.model_file().fingerprint()


class LanguageIdScoreFilter(ModelFilter):
    """Keep rows that fastText is sure enough are in a wanted language.

    The stats are `lang`, the likeliest language, and its probability `lang_score`. The model is
    `lid.176.bin` or `lid.176.ftz`.
    """

    lang: str | list[str] | None = Field(
        default="",
        description="The language to keep, as a code such as `en`, or a list of them. Empty or "
        "null keeps any.",
    )
    min_score: float = Field(
        default=0.8,
        description="The lowest probability, from 0 to 1, that the likeliest language must have.",
    )

    bounds = (Bounds("lang_score", "min_score"),)
    cost = 100.0

    def model_file(self) -> ModelFile[Any]:
        return language_model(self.model_dir)

    def compute_stats(self, row: Row) -> Stats:
        labels, scores = self.model.predict(row[self.text_key].lower().replace("\n", " "))
        return {"lang": labels[0].removeprefix("__label__"), "lang_score": float(scores[0])}

    def keep(self, stats: Stats) -> bool:
        return super().keep(stats) and self._is_wanted(stats["lang"])

    def reason(self, stats: Stats) -> dict[str, Any]:
        if self._is_wanted(stats["lang"]):
            return super().reason(stats)
        return {"stat": "lang", "value": stats["lang"], "bound": {"one_of": self._wanted}}

    @cached_property
    def _wanted(self) -> list[str]:
        return [self.lang] if self.lang and isinstance(self.lang, str) else list(self.lang or ())

    def _is_wanted(self, lang: str) -> bool:
        return not self._wanted or lang in self._wanted


class PerplexityFilter(ModelFilter):
    """Keep rows whose perplexity under a KenLM model is in range.

    The stat `perplexity` is rounded to one decimal.
    """

    lang: str = Field(
        default="en",
        description="The language of the models. The text is cut into pieces by `LANG.sp.model` "
        "and scored by `LANG.arpa.bin`.",
    )
    min_ppl: Bound = Field(
        default=0,
        description="The lowest perplexity to keep. Very low values often mean repetitive text.",
    )
    max_ppl: Bound = Field(
        default=1500,
        description="The highest perplexity to keep. The less a text is like the model's training "
        "data, the higher its value.",
    )

    bounds = (Bounds("perplexity", "min_ppl", "max_ppl"),)
    cost = 200.0
    words = Shared(Words, tokenization=True)

    def model_file(self) -> ModelFile[Any]:
        return kenlm_model(self.lang, self.model_dir)

    def compute_stats_batch(self, batch: Batch) -> StatColumns:
        # With tokenization, the column's texts are the whole pieces, joined by spaces.
        return {"perplexity": list(map(self._perplexity, batch[self.words].texts.to_list()))}

    def _perplexity(self, pieces: str) -> float:
        log_probability, length = 0.0, 0
        for line in pieces.splitlines():
            log_probability += self.model.score(line)
            length += len(line.split()) + 1
        return round(float(10.0 ** (-log_probability / length)), 1) if length else 0.0


class TokenNumFilter(TextFilter):
    """Keep rows whose number of tokens is in range.

    The stat `num_token` leaves out the tokens that the tokenizer adds at the ends of a text.
    """

    hf_tokenizer: HfTokenizer = PYTHIA
    min_num: Bound = Field(default=10, description="The fewest tokens that a text may have.")
    max_num: Bound = Field(default=UNBOUNDED, description="The most tokens that a text may have.")
    model_dir: ModelDir = None

    bounds = (Bounds("num_token", "min_num", "max_num"),)
    cost = 300.0
    tokens = Shared(TokenCount)

    def compute_stats_batch(self, batch: Batch) -> StatColumns:
        return {"num_token": batch[self.tokens]}
