"""Lists the files in the places that a recipe names as its input."""

import glob
import logging
import os
import shlex
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby, islice, takewhile

from dj_core.contracts.errors import DjError, UsageError, did_you_mean
from dj_core.io.braces import expanded, has_braces
from dj_core.io.incomplete import refuse_if_incomplete
from dj_core.io.names import is_glob
from dj_core.io.pipes import is_pipe
from dj_core.io.remote import Entry, Store, is_url, localized
from dj_core.recipe.io_settings import DatasetConfig, IoSettings

_log = logging.getLogger("dj")

FOLDER_VERSION = "folder "
_REQUESTS_AT_ONCE = 8
_PATHS_PER_ROUND = 64


@dataclass(frozen=True)
class Listing:
    """Holds the files that a path or a URL leads to."""

    entries: list[Entry]
    root: str
    """The folder that the entries' names all start with."""
    pattern: str | None = None
    """The glob below `root`, which is `**` for a folder. It is `None` for files that are named."""


def configs_of(settings: IoSettings) -> list[DatasetConfig]:
    if settings.dataset_path.strip():
        if settings.dataset is not None:
            _log.warning("dataset_path is set, so dataset: is ignored.")
        return [DatasetConfig(path=path) for path in _paths(settings.dataset_path)]
    if settings.dataset is None:
        raise UsageError("there is no input; set dataset_path to a file or a folder")
    if not settings.dataset.max_sample_num and any(c.weight != 1 for c in settings.dataset.configs):
        _log.warning("Weights have no effect without max_sample_num, so every row is read.")
    return settings.dataset.configs


def _exists(path: str) -> bool:
    path = localized(path)
    if os.path.lexists(path) or next(glob.iglob(path, recursive=True), None) is not None:
        return True
    return has_braces(path) and os.path.lexists(next(expanded(path)))


def _is_weight(word: str) -> bool:
    with suppress(ValueError):
        return float(word) is not None and not os.path.exists(word)
    return False


def _paths(text: str) -> list[str]:
    """Parses one path, which may have spaces, or a list like `0.5 a.jsonl 0.25 'b c.jsonl'`."""
    if len(text.split()) == 1 or _exists(text):
        return [text]
    try:
        words = shlex.split(text)
    except ValueError:
        return [text]
    paths = [word for word in words if not _is_weight(word)]
    if not any(is_url(path) or has_braces(path) or _exists(path) for path in paths):
        return [text]
    if len(paths) < len(words):
        _log.warning(
            "The weights in dataset_path are ignored, as in Data-Juicer. To mix by weight, "
            "use dataset: with configs and max_sample_num."
        )
    return paths


def list_paths(path: str, settings: IoSettings) -> list[Listing]:
    """Lists each path that the braces stand for, unless something has that very name."""
    path = localized(path)
    if not has_braces(path) or (not is_url(path) and os.path.lexists(path)):
        return [list_path(path, settings)]
    listings: list[Listing] = []
    try:
        for root, named in groupby(_members(path, settings), _folder_of_named_file):
            if root is None:
                listings += [list_path(own, settings) for own, _ in named]
                continue
            entries = [entry for _, entry in named if entry]
            names = [entry.name for entry in entries]
            refuse_if_incomplete(root, os.path.basename(names[0]), names, settings)
            listings.append(Listing(entries, root))
    except UsageError as error:
        if not listings and is_url(path):
            with suppress(UsageError):
                return [list_path(path, settings)]
        raise UsageError(f"in '{path}': {error}") from None
    return listings


def _members(path: str, settings: IoSettings) -> Iterator[tuple[str, Entry | None]]:
    """Yields each path of the braces, with its entry if it is a file."""
    paths = expanded(path)
    if not is_url(path):
        yield from ((own, _entry(own) if os.path.isfile(own) else None) for own in paths)
        return
    from concurrent.futures import ThreadPoolExecutor

    def entry_of(url: str) -> Entry | None:
        store = Store(url, settings.storage_options)
        is_pattern = "*" in url.partition("?")[0] if store.protocol == "http" else is_glob(url)
        entry = None if is_pattern else store.entry(UsageError)
        # A folder on an object store has no version.
        return entry if entry and (entry.version or store.protocol == "http") else None

    while some := list(islice(paths, _PATHS_PER_ROUND)):
        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
            entries = list(pool.map(entry_of, some))
        yield from zip(some, entries, strict=True)


def _folder_of_named_file(member: tuple[str, Entry | None]) -> str | None:
    return os.path.dirname(member[0].partition("?")[0]) if member[1] else None


def list_path(path: str, settings: IoSettings) -> Listing:
    """Lists the input. Raises `UsageError` if it is missing, or still being published."""
    path = localized(path)
    if not is_url(path) and is_pipe(path):
        return Listing([Entry(path, 0, None)], "")
    listing = _remote_listing(path, settings) if is_url(path) else _local_listing(path)
    pattern, names = listing.pattern or os.path.basename(path), [e.name for e in listing.entries]
    refuse_if_incomplete(listing.root, pattern, names, settings, is_folder=pattern == "**")
    if not names and is_url(path):
        raise UsageError(f"the input {path} does not exist, or holds no file")
    if not names and not os.path.isdir(path) and not _exists(path):
        raise UsageError(f"the input '{path}' does not exist.{_hint(path)}")
    return listing


def _remote_listing(url: str, settings: IoSettings) -> Listing:
    entries, single = Store(url, settings.storage_options).listing()
    if single or not (entries or is_glob(url) or url.count("/") < 3):
        return Listing(entries, url.rpartition("/")[0])
    return Listing(entries, *_split_glob(url.rstrip("/")))


def _local_listing(path: str) -> Listing:
    if os.path.isdir(path):
        return Listing(sorted(walk(path)), path, "**")
    if os.path.exists(path):
        return Listing([_entry(path)], os.path.dirname(path))
    if not is_glob(path):
        return Listing([_entry(path)] if os.path.lexists(path) else [], os.path.dirname(path))
    matches = glob.glob(path, recursive=True)
    found = {entry for match in matches for entry in walk(match)}
    return Listing(sorted(found), *_split_glob(path))


def _split_glob(path: str) -> tuple[str, str]:
    parts = path.split("/")
    fixed = len(list(takewhile(lambda part: not is_glob(part), parts)))
    root = "/".join(parts[:fixed]) or ("/" if fixed else "")
    return root, "/".join(parts[fixed:]) or "**"


def _hint(path: str) -> str:
    folder, name = os.path.split(path)
    with suppress(OSError):
        return did_you_mean(name, os.listdir(folder or "."))
    if folder and "/" not in folder and "." not in name:
        return " For a Hugging Face dataset, use dataset: with source: huggingface."
    return ""


def _entry(path: str) -> Entry:
    try:
        status = os.stat(path)
    except OSError as error:
        raise UsageError(f"cannot read the input '{path}': {error.strerror}") from None
    return Entry(path, status.st_size, str(status.st_mtime_ns))


def is_versioned_file(entry: Entry) -> bool:
    return entry.version is not None and not entry.version.startswith(FOLDER_VERSION)


def refuse_if_changed(entry: Entry, settings: IoSettings) -> None:
    """Raises `DjError` if a file is not as it was when the input was listed."""
    # A folder that is read as one input has many tasks, and each would have to list all of it.
    if not is_versioned_file(entry):
        return
    if is_url(entry.name):
        if Store(entry.name, settings.storage_options).entry() == entry:
            return
    else:
        with suppress(UsageError):
            if _entry(entry.name) == entry:
                return
    raise DjError(
        f"the input '{entry.name}' changed while it was being read, so nothing was published. "
        "Run again when nothing else is writing to it."
    )


def walk(path: str, above: frozenset[str] = frozenset()) -> Iterator[Entry]:
    """Yields the files at or under a path. It follows links, except those that form a loop."""
    if not os.path.isdir(path):
        entry = _entry(path)
        if os.path.isfile(path):
            yield entry
    elif (real := os.path.realpath(path)) not in above:
        try:
            children = list(os.scandir(path))
        except OSError as error:
            raise UsageError(f"cannot read the input '{path}': {error.strerror}") from None
        for child in children:
            if child.name.startswith("."):
                continue
            if child.is_file(follow_symlinks=False):
                yield _entry(child.path)
            else:
                yield from walk(child.path, above | {real})
