"""What the rule sets have in common."""

import logging
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from dj_core import Batch, Check, Filter, Op, Reads, Shared, StatColumns, Stats
from dj_plugins.web.splitting.tokens import EnglishTokens, TokenColumn

_ENGLISH = ("en", "eng", "en_Latn", "eng_Latn")


def _off_if_zero(bound: Any) -> Any:
    return bound or None


Limit = Annotated[Annotated[float, Field(ge=0)] | None, AfterValidator(_off_if_zero)]
"""A bound that is switched off by `None` or, as in datatrove, by 0."""
CountLimit = Annotated[Annotated[int, Field(ge=0)] | None, AfterValidator(_off_if_zero)]


class EnglishRules(Op):
    """An op that takes datatrove's parameter `language`, and cuts every language like English."""

    abstract = True

    text_key: Reads[str] = "text"
    language: str = Field(
        default="eng",
        description="The language of the texts, as datatrove names it. Any but English gives a "
        "warning, because words and sentences are always cut by the rules for English.",
    )

    def preflight(self) -> None:
        if self.language not in _ENGLISH:
            logging.getLogger("dj").warning(
                "%s cuts '%s' into words by the rules for English. That is close for languages "
                "that put spaces between words, and useless for the others.",
                self.entry_name,
                self.language,
            )


class RuleFilter(EnglishRules, Filter):
    """A filter that keeps the rows which pass all its `checks`. The first to fail is the reason."""

    abstract = True

    tokens = Shared(EnglishTokens)

    def stats_of(self, tokens: TokenColumn) -> StatColumns:
        """Return a column for each stat of these texts."""
        raise NotImplementedError

    def compute_stats_batch(self, batch: Batch) -> StatColumns:
        return self.stats_of(batch[self.tokens])

    def checks(self, stats: Stats) -> list[Check]:
        return [
            Check(
                bounds.stat,
                stats[bounds.stat],
                getattr(self, bounds.low) if bounds.low else None,
                getattr(self, bounds.high) if bounds.high else None,
            )
            for bounds in self.bounds
            if bounds.stat in stats
        ]

    def keep(self, stats: Stats) -> bool:
        passed = [self.in_range(check.value, check.low, check.high) for check in self.checks(stats)]
        return all(passed)
