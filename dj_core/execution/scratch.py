"""Reads and writes the files that a run keeps in its scratch folder."""

import errno
import os
import pickle
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

_BUFFERS_PER_CALL = 1024


@contextmanager
def naming(path: str | Path) -> Iterator[None]:
    """Puts the path into an `OSError` that has none, such as that of a full disk."""
    try:
        yield
    except OSError as error:
        if error.errno and error.filename is None:
            error.filename = os.fspath(path)
        raise


def pickled(value: Any) -> bytes:
    return pickle.dumps(value, pickle.HIGHEST_PROTOCOL)


def write_whole(path: Path, data: bytes) -> None:
    """Replaces the file in one step, so that no reader sees a part of it."""
    draft = path.with_name(f"{path.name}.draft")
    with naming(path):
        draft.write_bytes(data)
    draft.replace(path)


def load(path: Path, offset: int = 0) -> Any:
    with path.open("rb") as file:
        file.seek(offset)
        return pickle.load(file)


def load_all(path: Path) -> Iterator[Any]:
    """Yields each of the values that were appended to the file."""
    with path.open("rb") as file:
        while file.peek(1):
            yield pickle.load(file)


def write_at(path: Path, offset: int, data: bytes) -> None:
    """Writes into a file that other workers may be writing elsewhere."""
    with naming(path), open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o666), "wb") as file:
        file.seek(offset)
        file.write(data)


def start_flushing(path: str | Path, offset: int, size: int) -> None:
    """Has the system start writing a range to disk, which shortens a later `flush_to_disk`."""
    if size and hasattr(os, "posix_fadvise"):
        with open(path, "rb", buffering=0) as file, suppress(OSError):
            os.posix_fadvise(file.fileno(), offset, size, os.POSIX_FADV_DONTNEED)


def flush_to_disk(path: str | Path) -> None:
    """Waits until a file, or the names in a folder, would survive a loss of power."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        with naming(path):
            os.fsync(descriptor)
    except OSError as error:
        # Some network file systems have nothing to flush, and say so in this way.
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):
            raise
    finally:
        os.close(descriptor)


class TaskFiles:
    """The scratch files of one task, which are only appended to."""

    def __init__(self, scratch: Path, name: str, sizes: dict[str, int] | None = None) -> None:
        self.scratch = scratch
        self.name = name
        self.sizes = {} if sizes is None else sizes

    def append(self, suffix: str, *data: Any) -> tuple[str, int]:
        """Writes bytes or contiguous arrays, and returns the file's name and their offset."""
        name = f"{self.name}.{suffix}"
        path, offset = self.scratch / name, self.sizes.get(name, 0)
        if not offset:
            # What an earlier try left may by now be linked to a published file.
            path.unlink(missing_ok=True)
        with naming(path), path.open("ab") as file:
            _write_all(file, data)
            self.sizes[name] = file.tell()
        return name, offset


def _write_all(file: BinaryIO, data: Sequence[Any]) -> None:
    """One call for many buffers costs the system much less than one for each."""
    for first in range(0, len(data), _BUFFERS_PER_CALL):
        some = data[first : first + _BUFFERS_PER_CALL]
        if (written := os.writev(file.fileno(), some)) < sum(memoryview(d).nbytes for d in some):
            file.write(b"".join(some)[written:])
            file.flush()
