"""Defines how search words match and rank. `assets/page.js` applies the same rule."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from dj_core import Described
from dj_plugins.market.catalogue import Release

_MIN_INNER_LETTERS = 4


def folded(text: str) -> str:
    """Return the text's words in lower case, each after a space."""
    return "".join(f" {word}" for word in re.findall(r"[^\W_]+", text.lower()))


def _stem(text: str) -> str:
    """Cut a common ending, so that "emails" finds `email`, and "duplicates" `deduplicator`."""
    return re.sub(r"(?<=[^ ]{4})(ion|es|e)$|(?<=[^ ]{3})s$", "", text)


def terms_of(query: str) -> list[str]:
    """Return a query's folded terms. `max_len` stays one term, of two words."""
    return [_stem(term) for word in query.split() if (term := folded(word))]


@dataclass(frozen=True)
class Searchable:
    """Holds the folded texts by which an op, an inter-var, a hook or a command is found."""

    headings: list[str]
    """The name, the summary, the parameters' names and the pack's name, best match first."""
    details: str
    """The documentation, the parameters' descriptions and the pack's summary."""

    @staticmethod
    def of(release: Release, name: str, member: Described) -> "Searchable":
        # A comma keeps a term from matching across two parameters.
        parameters = ",".join(map(folded, member.params))
        details = [member.doc, *map(member.description_of, member.params), release.summary]
        headings = [folded(name), folded(member.summary), parameters, folded(release.name)]
        return Searchable(headings, ",".join(map(folded, details)))

    def rank(self, terms: Sequence[str]) -> int | None:
        """Return 0 or more if every term matches a heading. Lower is better."""
        places = list(map(self._first_heading_with, terms))
        if None in places:
            return None
        is_whole_name = _stem(self.headings[0]) == "".join(terms)
        return sum(filter(None, places)) + (not is_whole_name)

    def _first_heading_with(self, term: str) -> int | None:
        # Names have compound words, such as "minhash". Elsewhere a term must begin a word.
        if len(inner := term.lstrip()) >= _MIN_INNER_LETTERS and inner in self.headings[0]:
            return 0
        return next((at for at, heading in enumerate(self.headings) if term in heading), None)

    def mentions(self, terms: Sequence[str]) -> bool:
        """Return whether every term occurs anywhere, even inside a word."""
        text = ",".join([*self.headings, self.details])
        return all(term.lstrip() in text for term in terms)
