"""Refuses a run that would write onto its input, or where the same command would read it."""

import os
import re
import stat
from collections.abc import Sequence
from contextlib import suppress
from fnmatch import fnmatchcase

from dj_core.contracts.errors import UsageError
from dj_core.io.destination import Destination
from dj_core.io.inputs import Inputs
from dj_core.io.pipes import STDIO
from dj_core.io.remote import is_url

_WORK_FILES = re.compile(r"report\.json|(errors|rejects)\.jsonl|(trace|scratch-\w+)/.*")
_STDIN, _STDOUT = 0, 1


def refuse_overlap(destination: Destination, inputs: Inputs) -> None:
    read = {_identity(file, _STDIN): file for file in inputs.files}
    for target in destination.targets.values():
        rows = target.shard(0, 1) if destination.settings.export_shard_size else target.path
        for path in (rows, target.stats, *destination.shards_present(target)):
            if (identity := _identity(path, _STDOUT)) is not None and identity in read:
                raise UsageError(
                    f"the output '{path}' would replace the input '{read[identity]}'; "
                    "choose another export_path"
                )
            _refuse_inside(path, "the output", "export_path", inputs)
    work_dir = _real(str(destination.work_dir))
    for file in inputs.files:
        below = _below(_real(file), work_dir)
        if below is not None and _WORK_FILES.fullmatch(below):
            raise UsageError(
                f"the run would replace its input '{file}' in its work folder; "
                "choose another export_path or work_dir"
            )
    _refuse_inside(str(destination.work_dir / "errors.jsonl"), "the file", "work_dir", inputs)


def _refuse_inside(path: str, role: str, setting: str, inputs: Inputs) -> None:
    for listing in inputs.listings:
        if listing.pattern is None or path == STDIO:
            continue
        # A link in the input may lead out of it, and one outside may lead in.
        for resolve in (_real, _absolute):
            below = _below(resolve(path), resolve(listing.root))
            if below is not None and _found_by(listing.pattern.split("/"), below.split("/")):
                name = os.path.join(listing.root, listing.pattern).removesuffix("/**")
                raise UsageError(
                    f"{role} '{path}' lies inside the input '{name}'; choose another {setting}"
                )


def _real(path: str) -> str:
    return path if is_url(path) else os.path.realpath(path)


def _absolute(path: str) -> str:
    return path if is_url(path) else os.path.abspath(path)


def _below(path: str, folder: str) -> str | None:
    prefix = folder.rstrip("/") + "/"
    return path.removeprefix(prefix) if path.startswith(prefix) else None


def _identity(path: str, stream: int) -> object:
    """Equal for two names of one file; `None` for what is no file."""
    if is_url(path):
        return path
    with suppress(OSError):
        status = os.stat(stream if path == STDIO else path)
        if stat.S_ISREG(status.st_mode):
            return status.st_dev, status.st_ino
    return None


def _found_by(pattern: Sequence[str], parts: Sequence[str]) -> bool:
    """Whether a glob matches a path, or a folder above it."""
    if not pattern or not pattern[0]:
        return True
    if pattern[0] == "**":
        return any(_found_by(pattern[1:], parts[at:]) for at in range(len(parts)))
    return bool(parts) and fnmatchcase(parts[0], pattern[0]) and _found_by(pattern[1:], parts[1:])
