"""The filter that drops rows by lists of domains, URLs and words."""

from functools import cached_property
from typing import Annotated, Any, Self
from urllib.parse import unquote

import numpy as np
from pydantic import BeforeValidator, Field, PositiveInt, model_validator

from dj_core import Batch, Filter, Reads, StatColumns, Stats
from dj_plugins.assets import describe_files, require
from dj_plugins.web.urls import lists
from dj_plugins.web.urls.lists import NOT_IN_WORD, BlockList
from dj_plugins.web.urls.normalize import host_of, parse_url

_Entries = Annotated[list[str], BeforeValidator(lambda one: [one] if isinstance(one, str) else one)]

# Each list is a parameter with its entries, and one with `_files` after that name.
_KINDS = {
    "blocked_domains": lists.DOMAINS,
    "blocked_urls": lists.URLS,
    "banned_words": lists.WORDS,
    "soft_banned_words": lists.WORDS,
    "banned_subwords": lists.WORDS,
}
_SOFT_WORDS = "soft_banned_words"
_MATCH_STATS = ("blocked_domain", "blocked_url", "banned_word", "banned_subword")
_MOST_LABELS = 127


def _domains_of(url: str) -> list[str]:
    """List a URL's host and each domain above it. An IP address has none above it."""
    labels = host_of(url).split(".")[-_MOST_LABELS:]
    return [".".join(labels[at:]) for at in range(1 if labels[-1].isdigit() else len(labels))]


def _words_of(url: str) -> list[str]:
    return NOT_IN_WORD.split(unquote(url).lower())


def _firsts(matches: list[list[str]]) -> list[str]:
    return [found[0] if found else "" for found in matches]


class UrlFilter(Filter):
    """Drop rows whose URL, in `url_key`, is on a block list.

    The words of a URL are its runs of ASCII letters and digits, in any case. A file of entries has
    one on each line. It may be compressed and, except for subwords, hold millions of entries.

    For the lists that are given, the stats `blocked_domain`, `blocked_url`, `banned_word` and
    `banned_subword` hold the entry that matched or are empty, and `soft_banned_words` is a count.
    """

    url_key: Reads[str] = Field(
        default="url", description="The field with the URL. It may be a dotted path."
    )
    blocked_domains: _Entries = Field(
        default=[], description="The domains to block, with all their subdomains."
    )
    blocked_domains_files: _Entries = Field(
        default=[], description="Files that list more `blocked_domains`."
    )
    blocked_urls: _Entries = Field(
        default=[], description="Single pages to block, in any spelling of their URL."
    )
    blocked_urls_files: _Entries = Field(
        default=[], description="Files that list more `blocked_urls`."
    )
    banned_words: _Entries = Field(
        default=[], description="Words of which one in the URL drops the row."
    )
    banned_words_files: _Entries = Field(
        default=[], description="Files that list more `banned_words`."
    )
    soft_banned_words: _Entries = Field(
        default=[],
        description="Words that drop a row only when its URL has `soft_word_threshold` of them.",
    )
    soft_banned_words_files: _Entries = Field(
        default=[], description="Files that list more `soft_banned_words`."
    )
    soft_word_threshold: PositiveInt = Field(
        default=2,
        description="The number of different `soft_banned_words` at which a row is dropped.",
    )
    banned_subwords: _Entries = Field(
        default=[],
        description="Texts that drop a row if they occur anywhere in the URL's words, once those "
        "are joined.",
    )
    banned_subwords_files: _Entries = Field(
        default=[], description="Files that list more `banned_subwords`."
    )

    @model_validator(mode="after")
    def _lists_are_usable(self) -> Self:
        if not self._given:
            raise ValueError("it has no list; set one, such as blocked_domains_files: [FILE]")
        for name, (entries, _) in self._given.items():
            for entry in entries:
                if not _KINDS[name].parse(entry.strip()):
                    raise ValueError(f"{name}: {entry!r} is no {_KINDS[name].name}")
        return self

    @cached_property
    def _given(self) -> dict[str, tuple[list[str], list[str]]]:
        """The entries and the files of each list that has any."""
        both = {name: (getattr(self, name), getattr(self, f"{name}_files")) for name in _KINDS}
        return {name: sources for name, sources in both.items() if any(sources)}

    def _load_lists(self) -> dict[str, BlockList]:
        return {
            name: BlockList(_KINDS[name], *sources)
            for name, sources in self._given.items()
            if name != "banned_subwords"
        }

    def _load_subwords(self) -> Any:
        """Return an automaton that finds the subwords, or `None` if there are none."""
        words = [word for entry in self.banned_subwords for word in lists.WORDS.parse(entry)]
        for file in self.banned_subwords_files:
            words += lists.entries_in(lists.existing(file), lists.WORDS)
        if not words:
            return None
        require("ahocorasick", "web")
        import ahocorasick

        automaton = ahocorasick.Automaton()
        for word in words:
            automaton.add_word(word, word)
        automaton.make_automaton()
        return automaton

    @cached_property
    def _loaded(self) -> tuple[dict[str, BlockList], Any]:
        return self._load_lists(), self._load_subwords()

    def preflight(self) -> None:
        _ = self._loaded

    def setup(self) -> None:
        _ = self._loaded

    def fingerprint(self) -> str:
        files = [file for _, files in self._given.values() for file in files]
        return describe_files(map(lists.existing, files))

    def compute_stats_batch(self, batch: Batch) -> StatColumns:
        urls, (listed, subwords) = batch.texts(self.url_key).to_list(), self._loaded
        stats: dict[str, Any] = {}
        if domains := listed.get("blocked_domains"):
            stats["blocked_domain"] = _firsts(domains.matches(list(map(_domains_of, urls))))
        if pages := listed.get("blocked_urls"):
            normal = [[str(parse_url(url).without_www())] for url in urls]
            stats["blocked_url"] = _firsts(pages.matches(normal))
        if banned := listed.get("banned_words"):
            stats["banned_word"] = _firsts(banned.matches(list(map(_words_of, urls))))
        if soft := listed.get(_SOFT_WORDS):
            matches = soft.matches(list(map(_words_of, urls)))
            stats[_SOFT_WORDS] = np.array([len(set(found)) for found in matches], np.int64)
        if "banned_subwords" in self._given:
            found = (subwords.iter("".join(_words_of(url))) if subwords else () for url in urls)
            stats["banned_subword"] = [next(iter(hits), (0, ""))[1] for hits in found]
        return stats

    def keep(self, stats: Stats) -> bool:
        has_few_soft_words = stats.get(_SOFT_WORDS, 0) < self.soft_word_threshold
        return bool(has_few_soft_words) and not any(map(stats.get, _MATCH_STATS))

    def reason(self, stats: Stats) -> dict[str, Any]:
        if stat := next(filter(stats.get, _MATCH_STATS), None):
            return {"stat": stat, "value": stats[stat], "bound": None}
        bound = {"max": self.soft_word_threshold - 1}
        return {"stat": _SOFT_WORDS, "value": stats[_SOFT_WORDS], "bound": bound}
