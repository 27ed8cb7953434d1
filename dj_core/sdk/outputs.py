"""Keeps a command's output from replacing a recipe or a dataset."""

import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from dj_core.contracts.errors import UsageError
from dj_core.io.remote import is_url, localized
from dj_core.io.sources import configs_of, list_paths
from dj_core.recipe.recipe import Recipe
from dj_core.recipe.settings import Settings

_COMPARED_BYTES = 15


class OutputGuard:
    """Refuses to write over the files that a command reads, under any spelling or link.

    Give it recipes, which stand for their own files and their datasets, settings, and paths.
    """

    def __init__(self, *reads: Recipe | Settings | str | os.PathLike[str]) -> None:
        self._reads = reads

    def check(self, path: Path, remedy: str) -> None:
        """Raise `UsageError`, ending in `remedy`, if `path` is one of the files that are read."""
        if (output := _regular_file(path)) is None:
            return
        for role, file in self._files():
            if (read := _regular_file(file)) and os.path.samestat(output, read):
                raise UsageError(f"writing '{path}' would replace {role} '{file}'; {remedy}")

    def write(self, path: Path, text: str, suffix: str, remedy: str) -> None:
        """Write a text file, whose usual name ends in `suffix`, after checking its path.

        Another file may be anyone's recipe or dataset, so it is replaced only if it is of the
        same kind: it has the usual suffix and is no link, or it starts as `text` does.
        """
        content = text.encode()
        try:
            # Before the check, because `new/../in.jsonl` leads nowhere until `new` exists.
            path.parent.mkdir(parents=True, exist_ok=True)
            self.check(path, remedy)
            if not _is_replaceable(path, content, suffix):
                raise UsageError(
                    f"writing '{path}' would replace a file of another kind, which may be a "
                    f"recipe or a dataset; {remedy}"
                )
            path.write_bytes(content)
        except OSError as error:
            raise UsageError(f"cannot write {path}: {error.strerror}; {remedy}") from None

    def _files(self) -> Iterator[tuple[str, str | os.PathLike[str]]]:
        for read in self._reads:
            if isinstance(read, Recipe):
                if recipe_file := read.registry.recipe_file:
                    yield "the recipe", recipe_file
                read = read.settings
            if isinstance(read, Settings):
                yield from (("the dataset", file) for file in _local_inputs(read))
            else:
                yield "the input", read


def _local_inputs(settings: Settings) -> Iterator[str]:
    """Yield the input's files on this machine. A source that cannot be listed has none."""
    endings = tuple(suffix.lower() for suffix in settings.suffixes) or ("",)
    for config in configs_of(settings) if settings.source_name.strip() else ():
        if is_url(localized(config.path)):
            continue
        with suppress(UsageError):
            for listing in list_paths(config.path, settings):
                for entry in listing.entries:
                    name = os.path.basename(entry.name).lower()
                    # `in` rather than `endswith`, since a compressed file has a further suffix.
                    if listing.pattern is None or any(ending in name for ending in endings):
                        yield entry.name


def _regular_file(path: str | os.PathLike[str]) -> os.stat_result | None:
    with suppress(OSError):
        if stat.S_ISREG((status := os.stat(path)).st_mode):
            return status
    return None


def _is_replaceable(path: Path, content: bytes, suffix: str) -> bool:
    if (status := _regular_file(path)) is None or not status.st_size:
        return True
    if status.st_nlink == 1 and path.resolve().name.lower().endswith(suffix):
        return True
    with path.open("rb") as file:
        return file.read(_COMPARED_BYTES) == content[:_COMPARED_BYTES]
