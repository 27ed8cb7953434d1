"""Finds the command that installs what a recipe lacks."""

import shlex
from contextlib import suppress
from functools import cached_property

from packaging.specifiers import SpecifierSet

from dj_core import UsageError
from dj_plugins.market.catalogue import Release, configured_indexes, read_catalogue
from dj_plugins.market.installed import ENGINE
from dj_plugins.market.urls import redacted

_TIMEOUT_SECONDS = 3


def install_command(release: Release, index: str, versions: str = "") -> str:
    """Return the command that installs a release's pack. `dj` does not install the engine."""
    if release.name == ENGINE:
        return shlex.join(["pip", "install", release.url])
    requirement = release.name + versions
    return shlex.join(["dj", "pack", "install", requirement, "--index", redacted(index)])


class IndexHints:
    """Searches the configured indexes. It reads them once, when the first hint is asked for."""

    @cached_property
    def _releases(self) -> list[tuple[str, Release]]:
        releases: list[tuple[str, Release]] = []
        # An index that is down must not hide the mistake that is being reported.
        with suppress(UsageError):
            for index in configured_indexes():
                with suppress(UsageError):
                    releases += [(index, r) for r in read_catalogue(index, _TIMEOUT_SECONDS)]
        return releases

    def hint(self, op: str, pack: str, versions: str) -> str:
        """Return a sentence with the commands that install a match. Empty arguments match all."""
        commands: dict[tuple[str, str], str] = {}
        for index, release in self._releases:
            has_op = not op or op in release.ops or op in release.old_op_names
            is_wanted = has_op and pack in ("", release.name)
            if is_wanted and SpecifierSet(versions).contains(release.version, prereleases=True):
                command = install_command(release, index, versions)
                commands.setdefault((index, release.name), command)
        return f"An index has it: {' or '.join(commands.values())}" if commands else ""
