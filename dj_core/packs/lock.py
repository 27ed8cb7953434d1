"""Defines the lock: the file beside a recipe that pins the packs which the recipe uses."""

import json
from pathlib import Path
from typing import Annotated, Any, Final, Self
from urllib.parse import parse_qs, urldefrag

import msgspec
from packaging.version import Version

from dj_core.contracts.errors import UsageError
from dj_core.packs.discovery import Pack
from dj_core.packs.names import ENGINE

_GIT: Final = "git+"
_SUFFIX: Final = ".lock.json"
_FORMAT_VERSION: Final = 1

# A lock's names reach an installer's command line, so they are held to the packaging standard.
_PackName = Annotated[str, msgspec.Meta(pattern=r"\A[A-Za-z0-9]([A-Za-z0-9._-]*[A-Za-z0-9])?\Z")]
_Sha256 = Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{64}\Z")]


def installer_url(record: dict[str, Any]) -> str:
    """Return the URL from which an installer gets again what a `direct_url.json` describes."""
    url: str = urldefrag(record["url"]).url
    if vcs := record.get("vcs_info"):
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    return f"{url}#subdirectory={record['subdirectory']}" if "subdirectory" in record else url


class Pin(msgspec.Struct, omit_defaults=True):
    """Holds a pack's version and, if it is known, the wheel or the commit that restores it."""

    version: str
    """The exact version."""
    url: str | None = None
    """Where the wheel or the commit is."""
    sha256: _Sha256 | None = None
    """The hash of the wheel."""

    def __post_init__(self) -> None:
        Version(self.version)

    @classmethod
    def of(cls, pack: Pack) -> Self:
        """Pin an installed pack, from the installer's record of where it came from (PEP 610)."""
        text = pack.distribution and pack.distribution.read_text("direct_url.json")
        record = json.loads(text) if text and pack.name != ENGINE else {}
        url, fragment = urldefrag(record.get("url", ""))
        if record.get("vcs_info", {}).get("vcs") == "git":
            return cls(pack.version, installer_url(record))
        hashes = record.get("archive_info", {}).get("hashes", {})
        sha256 = hashes.get("sha256") or parse_qs(fragment).get("sha256", [None])[0]
        is_wheel = sha256 and url.endswith(".whl")
        return cls(pack.version, url, sha256) if is_wheel else cls(pack.version)

    @property
    def build(self) -> str | None:
        """The wheel's hash or the commit, which tells this build from others of its version."""
        is_commit = self.url and self.url.startswith(_GIT)
        return urldefrag(self.url or "").url.rpartition("@")[2] if is_commit else self.sha256

    def mismatch(self, pack: Pack | None) -> str | None:
        """Say how the installed pack differs from the pinned one, or return `None` if it serves."""
        if pack is None:
            return "it is not installed"
        if pack.name == ENGINE and Version(pack.version) > Version(self.version):
            return None  # A later release runs whatever an earlier one did.
        if Version(pack.version) != Version(self.version):
            return f"{pack.version} is installed"
        if self.build and Pin.of(pack).build not in (None, self.build):
            return f"another build of {pack.version} is installed"
        return None


class Lock(msgspec.Struct):
    """Holds the packs that a recipe uses, as `dj pack lock` pins them in a file beside it."""

    format_version: int
    """The version of the file's format."""
    packs: dict[_PackName, Pin]
    """What each pack is pinned to, by its name."""
    ops: dict[str, str]
    """The pack that each of the recipe's ops comes from."""

    @classmethod
    def of(cls, packs: dict[str, Pin], ops: dict[str, str]) -> Self:
        """Make a lock in the current format."""
        return cls(_FORMAT_VERSION, packs, ops)

    @staticmethod
    def path_for(recipe: Path) -> Path:
        """Return the path of a recipe's lock, which is `refine.lock.json` for `refine.yaml`."""
        return recipe if recipe.name.endswith(_SUFFIX) else recipe.with_suffix(_SUFFIX)

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read a lock file, or raise `UsageError`."""
        try:
            lock = msgspec.json.decode(path.read_bytes(), type=cls)
        except (OSError, msgspec.DecodeError) as error:
            remedy = "write it with `dj pack lock`"
            raise UsageError(f"cannot read {path} ({error}); {remedy}") from None
        if lock.format_version != _FORMAT_VERSION:
            raise UsageError(f"{path} has format version {lock.format_version}; upgrade dj-fusion")
        return lock

    def text(self) -> str:
        """Return the content of the lock's file."""
        return msgspec.json.format(msgspec.json.encode(self)).decode() + "\n"
