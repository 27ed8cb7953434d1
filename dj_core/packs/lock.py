"""The file beside a recipe that pins the packs that it uses."""

from pathlib import Path
from typing import Final

import msgspec
from packaging.version import Version

from dj_core.contracts.errors import UsageError
from dj_core.packs.catalogue import PackName, Sha256

LOCK_SUFFIX: Final = ".lock.json"
LOCK_FORMAT_VERSION: Final = 1


class Pin(msgspec.Struct, omit_defaults=True):
    """A pack's version, and the wheel or the commit that restores it, where one is known."""

    version: str
    url: str | None = None
    sha256: Sha256 | None = None

    def __post_init__(self) -> None:
        Version(self.version)


class Lock(msgspec.Struct):
    format_version: int
    packs: dict[PackName, Pin]
    ops: dict[str, str]
    """The pack of each op."""


def lock_path(recipe: Path) -> Path:
    """`refine.yaml` is pinned by `refine.lock.json`."""
    return recipe if recipe.name.endswith(LOCK_SUFFIX) else recipe.with_suffix(LOCK_SUFFIX)


def read_lock(path: Path) -> Lock:
    try:
        lock = msgspec.json.decode(path.read_bytes(), type=Lock)
    except (OSError, msgspec.DecodeError) as error:
        raise UsageError(f"cannot read {path} ({error}); write it with `dj pack lock`") from None
    if lock.format_version != LOCK_FORMAT_VERSION:
        raise UsageError(f"{path} has format version {lock.format_version}; upgrade dj-fusion")
    return lock


def write_lock(path: Path, lock: Lock) -> None:
    try:
        path.write_bytes(msgspec.json.format(msgspec.json.encode(lock)) + b"\n")
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None
