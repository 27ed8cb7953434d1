"""Finds ops, inter-vars, hooks and commands in the installed packs and in indexes."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from dj_core import Described, UsageError
from dj_plugins.market.catalogue import Release, configured_indexes, latest, read_catalogue
from dj_plugins.market.hints import install_command
from dj_plugins.market.installed import ENGINE, installed_packs
from dj_plugins.market.matching import Searchable, terms_of
from dj_plugins.market.releases import release_of_pack
from dj_plugins.market.urls import redacted

_log = logging.getLogger("dj")


@dataclass(frozen=True)
class Hit:
    name: str
    kind: str
    summary: str
    inter_vars: list[str]
    pack: str
    version: str
    index: str | None
    """The index that has it, or `None` if its pack is installed."""
    install: str | None
    """The command that installs it."""


def search(
    words: Sequence[str], kind: str | None, inter_var: str | None, indexes: Sequence[str]
) -> tuple[list[Hit], list[Hit]]:
    """Return what matches every word, best first, and then what only mentions them."""
    terms = terms_of(" ".join(words))
    matching, mentioning = [], []
    for index, release, name, member in _offered(indexes):
        shared = [*member.shares, name] if member.kind == "inter-var" else member.shares
        if kind not in (None, member.kind) or inter_var not in (None, *shared):
            continue
        if not (texts := Searchable.of(release, name, member)).mentions(terms):
            continue
        about = name, member.kind, member.summary, member.shares, release.name, release.version
        hit = Hit(*about, index, index and install_command(release, index))
        if (rank := texts.rank(terms)) is None:
            mentioning.append(hit)
        else:
            matching.append((rank, hit))
    matching.sort(key=lambda ranked: (ranked[0], ranked[1].name))
    return [hit for _, hit in matching], sorted(mentioning, key=lambda hit: hit.name)


def _offered(indexes: Sequence[str]) -> Iterator[tuple[str | None, Release, str, Described]]:
    built_in = set[str]()
    for index, release in _releases(indexes):
        for name, member in _members(release):
            if release.name == ENGINE and index is None:
                built_in.add(name)
            # Another version of the engine would otherwise repeat every built-in op.
            elif release.name == ENGINE and name in built_in:
                continue
            yield index, release, name, member


def _members(release: Release) -> Iterator[tuple[str, Described]]:
    yield from release.ops.items()
    yield from release.inter_vars.items()
    yield from ((hook, Described("hook")) for hook in release.hooks)
    for name, summary in release.commands.items():
        yield name, Described("command", summary, summary)


def _releases(given: Sequence[str]) -> Iterator[tuple[str | None, Release]]:
    installed = [release_of_pack(pack) for pack in installed_packs().values()]
    yield from ((None, release) for release in installed)
    known = {(release.name, release.version) for release in installed}
    for index in configured_indexes(given):
        try:
            offered = latest(read_catalogue(index))
        except UsageError as error:
            if given:
                raise
            _log.warning("Left out of the search: %s", error)
            continue
        yield from ((redacted(index), r) for r in offered if (r.name, r.version) not in known)
