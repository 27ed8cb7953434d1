"""Refuses an input that another run has not finished publishing.

While it publishes, a run keeps `_INCOMPLETE` or `_INCOMPLETE-task-N` in its output folder, or
`NAME.INCOMPLETE` beside the file or the shards whose `export_path` is NAME.
"""

import os
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import lru_cache

from dj_core.contracts.errors import UsageError
from dj_core.io.names import is_glob
from dj_core.io.remote import Store, is_url, localized
from dj_core.recipe.io_settings import IoSettings

_WORD = "INCOMPLETE"
_FOLDER_MARKER = re.compile(rf"_{_WORD}(-task-\d+)?")
_SHARD_NUMBER = re.compile(r"-\d+-of-\d+(?=(\.[^./]*){0,2}$)")
# A folder that changed more recently may change again within its clock's resolution.
_SETTLED_NANOSECONDS = 2 * 10**9


def refuse_if_incomplete(
    root: str, pattern: str, files: list[str], settings: IoSettings, is_folder: bool = False
) -> None:
    """Raises `UsageError` if a marker covers the input.

    `files` are what `pattern`, which may be a plain name, matches in the folder `root`.
    """
    if is_url(root):
        are_named = len(files) > 1 and not is_glob(pattern)
        markers = _remote_markers(
            root, "" if is_folder else "*" if are_named else pattern, settings
        )
    else:
        markers = _local_markers({root} if is_folder else {root, *map(os.path.dirname, files)})
    listed = [file for file in files if _WORD in file]
    own_output = _absolute(localized(settings.export_path))
    for marker in (*listed, *markers):
        folder, name = os.path.split(_absolute(marker))
        if _FOLDER_MARKER.fullmatch(name):
            output = folder
            covers = any(f"{_absolute(path)}/".startswith(f"{folder}/") for path in (root, *files))
        elif name.endswith(f".{_WORD}"):
            output = _absolute(marker).removesuffix(f".{_WORD}")
            # The shards that exist so far may be none, or all from the run before.
            wanted = [f"{_absolute(root)}/{pattern}", *map(_absolute, files)]
            covers = fnmatchcase(output, wanted[0]) and (
                is_folder or _same_depth(output, wanted[0])
            )
            covers |= any(output in (path, _SHARD_NUMBER.sub("", path)) for path in wanted)
        else:
            continue
        # A run whose input lies inside its own output folder must be able to finish.
        if covers and output != own_output:
            raise UsageError(
                f"the input {output} is incomplete: {marker} shows that the run that writes it "
                "is still going, or was stopped. Wait for it, or run that command again."
            )


def _absolute(path: str) -> str:
    return path.rstrip("/") if is_url(path) else os.path.abspath(path)


def _same_depth(path: str, pattern: str) -> bool:
    return "**" in pattern or path.count("/") == pattern.count("/")


def _local_markers(folders: Iterable[str]) -> Iterator[str]:
    """Yields the markers in these folders and in all above them."""
    seen: set[str] = set()
    for folder in map(os.path.abspath, folders):
        while folder not in seen:
            seen.add(folder)
            with suppress(OSError):
                changed = os.stat(folder).st_mtime_ns
                is_settled = time.time_ns() - changed > _SETTLED_NANOSECONDS
                yield from (_markers_in if is_settled else _markers_in.__wrapped__)(folder, changed)
            folder = os.path.dirname(folder)


@lru_cache(maxsize=64)
def _markers_in(folder: str, changed: int) -> list[str]:
    """Lists a folder once, even if the input names thousands of its files one by one."""
    return [os.path.join(folder, name) for name in os.listdir(folder) if _WORD in name]


def _remote_markers(root: str, pattern: str, settings: IoSettings) -> Iterator[str]:
    """Yields the markers above `root`, and those beside what the pattern may match."""
    store = Store(root, settings.storage_options)
    if store.protocol in ("http", "hf"):
        return
    scheme = root.partition("://")[0]
    with store.session(UsageError) as (fs, path):
        globs, folder = [], path.rstrip("/")
        if is_glob(pattern) or "/" in pattern:
            globs.append(f"{folder}/{'**/' if '/' in pattern or '**' in pattern else ''}*{_WORD}*")
        elif pattern:
            globs += {f"{folder}/{n}.{_WORD}" for n in (pattern, _SHARD_NUMBER.sub("", pattern))}
        while folder:
            globs.append(f"{folder}/_{_WORD}*")
            folder = folder.rpartition("/")[0]
        for glob in globs:
            # Credentials may allow reading a file, and not listing the folders above it.
            # Each store's client has its own error for that.
            with suppress(Exception):
                yield from (f"{scheme}://{name}" for name in fs.glob(glob))
