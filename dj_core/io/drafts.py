"""Output files that are written under hidden names, and take their own when all are whole."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import xxhash

from dj_core.io.destination import Destination
from dj_core.io.pipes import STDIO
from dj_core.io.remote import is_url


class Drafts:
    def __init__(self, destination: Destination) -> None:
        self.destination = destination
        self._drafts: list[Path] = []
        self._finals: dict[str, Path] = {}
        self._stale: list[str] = []

    def new(self, near: str, number: int = 0) -> Path:
        """A draft on the file system of `near`. A killed run's drafts have the same names."""
        if near == STDIO or is_url(near):
            folder = self.destination.work_dir
        else:
            (folder := Path(os.path.realpath(near)).parent).mkdir(parents=True, exist_ok=True)
        tag = xxhash.xxh64_hexdigest(os.fsencode(near))
        self._drafts.append(folder / f".{tag}-{number}.partial")
        return self._drafts[-1]

    def name(self, draft: Path, final: str) -> None:
        self._finals[final] = draft

    def retire(self, paths: list[str]) -> None:
        """Remove these files on `commit`, unless a draft takes their place."""
        self._stale += paths

    def commit(self) -> None:
        for final, draft in self._finals.items():
            if final == STDIO:
                with draft.open("rb") as source:
                    shutil.copyfileobj(source, sys.stdout.buffer)
                sys.stdout.buffer.flush()
            elif is_url(final):
                self.destination.store(final).upload(draft)
            else:
                with suppress(FileNotFoundError):
                    shutil.copymode(final, draft)
                os.replace(draft, os.path.realpath(final))
        for path in set(self._stale) - set(self._finals):
            if is_url(path):
                self.destination.store(path).remove()
            else:
                os.unlink(path)

    def close(self) -> None:
        for draft in self._drafts:
            draft.unlink(missing_ok=True)


@contextmanager
def stdout_reserved() -> Iterator[None]:
    """What ops and their libraries print goes to standard error, and not among the rows."""
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        sys.stdout.flush()
        os.dup2(saved, 1)
        os.close(saved)
