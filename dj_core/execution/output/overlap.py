"""Refuses a run that would write onto its input, or where the same command would read it."""

import os
import re
import stat
from collections.abc import Iterable, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path

from dj_core.contracts.errors import UsageError
from dj_core.execution.output.destination import Destination
from dj_core.io.inputs import Inputs
from dj_core.io.pipes import STDIO
from dj_core.io.remote import is_url

_WORK_FILES = re.compile(
    r"report\.json|(errors|rejects)\.jsonl|tracebacks\.txt|(trace|scratch-\w+)/.*"
)
_ANY_FILE = re.compile(".*")
_STDIN, _STDOUT = 0, 1


def refuse_overlap(destination: Destination, inputs: Inputs, recipe_file: Path | None) -> None:
    settings, targets = destination.settings, destination.known_targets
    outputs = [
        path
        for target in targets
        for path in (
            target.shard(0, 1) if settings.export_shard_size else target.path,
            target.stats,
        )
        if path
    ]
    if settings.export_partition_by:
        folders = (destination.folder, destination.stats_folder)
        outputs += [
            os.path.join(str(folder), split, f"key=value/part{target.ending}")
            for folder in folders
            for split in settings.export_split or [""]
            for target in targets[:1]
        ]
        if file := _first_input_under(str(destination.folder), inputs, _ANY_FILE):
            raise UsageError(
                f"the input '{file}' lies inside the output's folder; choose another export_path"
            )
    if destination.card:
        outputs.append(destination.card)
    if destination.folder is None or not destination.is_local or os.path.isdir(destination.folder):
        for path, file in inputs_among([*outputs, *destination.shards_present(targets)], inputs):
            raise UsageError(
                f"the output '{path}' would replace the input '{file}'; choose another export_path"
            )
    if recipe_file and (recipe := _identity(str(recipe_file), _STDIN)):
        work_files = [
            str(destination.work_dir / name) for name in ("errors.jsonl", "rejects.jsonl")
        ]
        is_new = destination.folder is not None and not os.path.isdir(destination.folder)
        for path in (*work_files, *(() if is_new else outputs)):
            if _identity(path, _STDOUT) == recipe:
                raise UsageError(
                    f"the output '{path}' would replace the recipe; choose another export_path"
                )
    # A folder as the input takes in any name, so one output of each folder is enough to look at.
    any_name = all(listing.pattern in (None, "**") for listing in inputs.listings)
    for path in {os.path.dirname(p): p for p in outputs[::-1]}.values() if any_name else outputs:
        refuse_inside(path, "the output", "export_path", inputs)
    if file := _first_input_under(str(destination.work_dir), inputs, _WORK_FILES):
        raise UsageError(
            f"the run would replace its input '{file}' in its work folder; "
            "choose another export_path or work_dir"
        )
    refuse_inside(str(destination.work_dir / "errors.jsonl"), "the file", "work_dir", inputs)


def inputs_among(paths: Iterable[str], inputs: Inputs) -> list[tuple[str, str]]:
    """Returns each of the paths that leads to an input file, with that file's name."""
    present = {identity: path for path in paths if (identity := _identity(path, _STDOUT))}
    files = inputs.files if present else ()
    return [(present[it], file) for file in files if (it := _identity(file, _STDIN)) in present]


def _first_input_under(folder: str, inputs: Inputs, names: re.Pattern[str]) -> str | None:
    if not (is_url(folder) or os.path.isdir(folder)):
        return None
    folder, real_folder = _real(folder), cache(_real)
    for file in inputs.files:
        parent, name = os.path.split(file)
        real = _real(file) if os.path.islink(file) else f"{real_folder(parent)}/{name}"
        if (below := _below(real, folder)) is not None and names.fullmatch(below):
            return file
    return None


def refuse_inside(path: str, role: str, setting: str, inputs: Inputs) -> None:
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
