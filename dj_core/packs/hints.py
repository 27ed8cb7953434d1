"""Which command installs what a recipe lacks."""

import shlex
from collections.abc import Callable
from functools import cached_property

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from dj_core.contracts.errors import UsageError
from dj_core.packs.catalogue import Release, configured_indexes, read_catalogue

_PATIENCE_SECONDS = 3


def install_command(requirement: str, index: str) -> str:
    return shlex.join(["dj", "pack", "install", requirement, "--index", index])


class IndexHints:
    """Sentences to append to a message. Indexes are read once, and only when a recipe fails."""

    @cached_property
    def _releases(self) -> list[tuple[str, Release]]:
        # An index that is down must not hide the mistake that is being reported.
        try:
            indexes = configured_indexes()
        except UsageError:
            return []
        releases: list[tuple[str, Release]] = []
        for index in indexes:
            try:
                releases += [(index, r) for r in read_catalogue(index, _PATIENCE_SECONDS)]
            except UsageError:
                continue
        return releases

    def for_op(self, name: str, pack: str = "") -> str:
        wanted = canonicalize_name(pack)
        return self._hint(lambda r: name in r.ops and wanted in ("", r.name))

    def for_requirement(self, requirement: Requirement) -> str:
        name, versions = canonicalize_name(requirement.name), requirement.specifier
        return self._hint(
            lambda r: r.name == name and versions.contains(r.version, prereleases=True),
            str(versions),
        )

    def _hint(self, suits: Callable[[Release], bool], versions: str = "") -> str:
        commands = dict.fromkeys(
            install_command(release.name + versions, index)
            for index, release in self._releases
            if suits(release)
        )
        return f" An index has it: {' or '.join(commands)}" if commands else ""
