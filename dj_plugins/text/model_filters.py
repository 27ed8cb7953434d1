"""Filters that ask a model: language, perplexity and the number of tokens."""

from functools import cached_property
from typing import Any

from dj_core import Batch, Bounds, Row, Shared, StatColumns, Stats
from dj_plugins.assets import ModelFile
from dj_plugins.text.base import UNBOUNDED, Bound, TextFilter
from dj_plugins.text.models import kenlm_model, language_model
from dj_plugins.text.tokens import PYTHIA, TokenCount
from dj_plugins.text.words import Words


class ModelFilter(TextFilter):
    """A filter with one model file of its own."""

    abstract = True

    model_dir: str | None = None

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

    The stats are `lang`, the likeliest language, and `lang_score`, which must be at least
    `min_score`. The parameter `lang` is one code or a list; empty allows any. The model is
    `lid.176.bin` or `lid.176.ftz`, looked for in `model_dir` first.
    """

    lang: str | list[str] | None = ""
    min_score: float = 0.8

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

    The text is cut into pieces by `LANG.sp.model` and scored by `LANG.arpa.bin`, where LANG is
    `lang`; both are looked for in `model_dir` first. `perplexity`, rounded to one decimal, must
    lie from `min_ppl` to `max_ppl`.
    """

    lang: str = "en"
    min_ppl: Bound = 0
    max_ppl: Bound = 1500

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

    `num_token` must lie from `min_num` to `max_num`. `hf_tokenizer` is a Hugging Face name, a
    folder or a `tokenizer.json`. A name is looked for as a folder under `model_dir` first.
    """

    hf_tokenizer: str = PYTHIA
    min_num: Bound = 10
    max_num: Bound = UNBOUNDED
    model_dir: str | None = None

    bounds = (Bounds("num_token", "min_num", "max_num"),)
    cost = 300.0
    tokens = Shared(TokenCount)

    def compute_stats_batch(self, batch: Batch) -> StatColumns:
        return {"num_token": batch[self.tokens]}
