"""Reads an index's catalogue of packs, and finds the indexes that the user has configured."""

import os
import re
import tomllib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Final
from urllib.parse import unquote, urljoin, urlsplit

import msgspec
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from dj_core import Described, UsageError
from dj_plugins.market.urls import fetch, login_for, without_login

CATALOGUE: Final = "catalogue.json"
CATALOGUE_FORMAT_VERSION: Final = 1

_MAX_CATALOGUE_BYTES = 256 << 20

# Names reach an installer's command line, so they are held to the packaging standard.
PackName = Annotated[str, msgspec.Meta(pattern=r"\A[A-Za-z0-9]([A-Za-z0-9._-]*[A-Za-z0-9])?\Z")]
Sha256 = Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{64}\Z")]


class Release(msgspec.Struct, kw_only=True):
    """Describes one wheel of a pack or of a library."""

    name: PackName
    version: str
    summary: str = ""
    url: str
    """In the file it is relative to the catalogue. `read_catalogue` makes it absolute."""
    sha256: Sha256
    requires_python: str = ""
    requires: list[str] = []
    contract_version: int
    ops: dict[str, Described] = {}
    old_op_names: dict[str, str] = {}
    """The present name of a renamed op, for each name that it had before."""
    inter_vars: dict[str, Described] = {}
    hooks: list[str] = []
    commands: dict[str, str] = {}
    """The summary of each command, by what is typed after `dj`."""

    @property
    def is_pack(self) -> bool:
        return bool(self.ops or self.inter_vars or self.hooks or self.commands)

    @property
    def file_name(self) -> str:
        return file_name_of(self.url)


class Catalogue(msgspec.Struct):
    format_version: int
    packs: list[Release]
    libraries: list[Release] = []
    """The index's other wheels, which packs may depend on."""


class _Format(msgspec.Struct):
    format_version: int


def file_name_of(url: str) -> str:
    return unquote(urlsplit(url).path).rpartition("/")[2]


def config_file() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "dj", "config.toml")


def configured_indexes(given: Sequence[str] = ()) -> list[str]:
    """Return the given indexes, or else those in `DJ_INDEX`, or else the config file's."""
    if given or "DJ_INDEX" in os.environ:
        return list(dict.fromkeys(given or os.environ["DJ_INDEX"].split()))
    try:
        indexes = tomllib.loads(config_file().read_text("utf-8")).get("indexes", [])
    except FileNotFoundError:
        return []
    except (OSError, ValueError) as error:
        raise UsageError(f"cannot read {config_file()}: {error}") from None
    if not isinstance(indexes, list) or not all(isinstance(index, str) for index in indexes):
        raise UsageError(f'{config_file()}: write indexes = ["URL or folder", ...]')
    return list(dict.fromkeys(indexes))


def catalogue_url(index: str) -> str:
    url = without_login(index) if "://" in index else Path(index).expanduser().resolve().as_uri()
    site = re.sub(rf"/(index\.html|{re.escape(CATALOGUE)})$", "", url).rstrip("/")
    return f"{site}/{CATALOGUE}"


def read_catalogue(index: str, timeout: float = 30) -> list[Release]:
    """Return the releases of the index at a URL or in a folder, newest first."""
    url, data = catalogue_url(index), bytearray()
    remedy = "an index is a folder that `dj index build` wrote, or the URL that serves it"
    try:
        for chunk in fetch(url, login_for(url, [index]), timeout):
            data += chunk
            if len(data) > _MAX_CATALOGUE_BYTES:
                raise UsageError(f"{url} is larger than {_MAX_CATALOGUE_BYTES >> 20} MB")
        version = msgspec.json.decode(data, type=_Format).format_version
        known = version == CATALOGUE_FORMAT_VERSION
        catalogue = msgspec.json.decode(data, type=Catalogue) if known else Catalogue(version, [])
        releases = catalogue.packs + catalogue.libraries
        for release in releases:
            release.name = canonicalize_name(release.name)
            release.version = str(Version(release.version))
            release.url = without_login(urljoin(url, release.url))
            if urlsplit(release.url).scheme == "file" != urlsplit(url).scheme:
                raise ValueError(f"it points at a file on this machine, {release.url}")
        releases = newest_first(releases)
    except UsageError as error:
        raise UsageError(f"{error}; {remedy}") from None
    except (msgspec.DecodeError, ValueError, InvalidVersion, RecursionError) as error:
        raise UsageError(f"{url} is no catalogue ({error}); {remedy}") from None
    if not known:
        raise UsageError(f"{url} has format version {version}; upgrade dj-fusion to read it")
    return releases


def newest_first(releases: Iterable[Release]) -> list[Release]:
    by_version = sorted(releases, key=lambda release: Version(release.version), reverse=True)
    return sorted(by_version, key=lambda release: release.name)


def latest(releases: Iterable[Release]) -> list[Release]:
    """Return each pack's newest release. It is a pre-release only if there is no other."""
    found: dict[str, Release] = {}
    for release in sorted(newest_first(releases), key=lambda r: Version(r.version).is_prerelease):
        found.setdefault(release.name, release)
    return sorted(found.values(), key=lambda release: release.name)
