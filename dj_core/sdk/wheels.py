"""Builds a wheel, and reads one without running any of its code."""

import subprocess
import zipfile
import zlib
from dataclasses import dataclass
from email.message import Message
from email.parser import HeaderParser
from pathlib import Path

import importlib_metadata
from packaging.utils import canonicalize_name, parse_wheel_filename
from packaging.version import Version

from dj_core.contracts.errors import UsageError
from dj_core.packs.discovery import Groups, Pack, groups_of, packages_of
from dj_core.packs.manifest import Manifest, parse_manifest
from dj_core.packs.names import MANIFEST
from dj_core.packs.requirements import applicable_requirements, is_met
from dj_core.sdk.installer import build_command
from dj_core.sdk.project import Project

_MAX_TEXT_BYTES = 16 << 20
_UNREADABLE = (OSError, ValueError, TypeError, RuntimeError, zipfile.BadZipFile, zlib.error)


@dataclass(frozen=True)
class Wheel:
    """Describes a wheel file. Reading one runs none of its code."""

    path: Path
    """Where the file is."""
    name: str
    """The name of its distribution."""
    version: str
    """Its version."""
    metadata: Message
    """The headers of its `METADATA` file."""
    files: frozenset[str]
    """The paths of the files in it."""
    groups: Groups
    """Its entry points, by group and then by name."""
    manifest: Manifest | None
    """The pack's manifest, if it has one."""

    @staticmethod
    def read(path: Path) -> "Wheel":
        """Read a wheel's metadata, entry points and manifest, or raise `UsageError`."""
        try:
            name, version, _, _ = parse_wheel_filename(path.name)
            with zipfile.ZipFile(path) as archive:
                return _read(path, archive, name, version)
        except _UNREADABLE as error:
            raise UsageError(f"{path} is no usable wheel: {error}; build it again") from None

    @property
    def requires(self) -> list[str]:
        """The wheel's `Requires-Dist` lines."""
        return self.metadata.get_all("Requires-Dist", [])

    @property
    def pack(self) -> Pack:
        """The pack that installing the wheel would add."""
        pack = Pack(self.name, self.version, self.groups)
        pack.manifest = self.manifest or Manifest()
        return pack


def _read(path: Path, archive: zipfile.ZipFile, name: str, version: Version) -> Wheel:
    files = frozenset(archive.namelist())

    def read(member: str) -> bytes:
        if archive.getinfo(member).file_size > _MAX_TEXT_BYTES:
            raise ValueError(f"its {member} is larger than {_MAX_TEXT_BYTES >> 20} MB")
        return archive.read(member)

    found = [f for f in files if f.endswith(".dist-info/METADATA") and f.count("/") == 1]
    if len(found) != 1:
        raise ValueError(f"it has {len(found)} METADATA files")
    metadata = HeaderParser().parsestr(read(found[0]).decode("utf-8", "replace"))
    stated = canonicalize_name(metadata.get("Name", "")), Version(metadata.get("Version", ""))
    if stated != (name, version):
        raise ValueError(f"its metadata is that of {stated[0]} {stated[1]}")
    entries = found[0].removesuffix("METADATA") + "entry_points.txt"
    text = read(entries).decode() if entries in files else ""
    groups = groups_of(_EntryPointsOnly(text).entry_points)
    manifests = [m for p in packages_of(groups) if (m := f"{p}/{MANIFEST}") in files]
    try:
        manifest = parse_manifest(read(manifests[0])) if manifests else None
    except ValueError as error:
        raise ValueError(f"its {MANIFEST} is malformed ({error})") from None
    return Wheel(path, name, metadata["Version"].strip(), metadata, files, groups, manifest)


class _EntryPointsOnly(importlib_metadata.Distribution):
    def __init__(self, text: str) -> None:
        self._text = text

    def read_text(self, filename: str) -> str | None:
        return self._text if filename == "entry_points.txt" else None

    def locate_file(self, path: object) -> Path:
        raise NotImplementedError


def build_wheel(project: Project, out: Path) -> Path:
    """Build with the backend that is installed, or else in isolation, which downloads it."""
    lines = project.document.get("build-system", {}).get("requires", ["setuptools"])
    needs = applicable_requirements(lines)
    at_hand, folder = all(map(is_met, needs)), str(project.folder)
    isolation = ["--no-build-isolation"] if at_hand else []
    command = [*build_command(out), *isolation, folder]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode or not (wheels := list(out.glob("*.whl"))):
        log = "\n".join((done.stdout + done.stderr).strip().splitlines()[-15:])
        raise UsageError(f"the wheel of {project.name} does not build:\n{log}")
    return wheels[0]
