"""Flushes an output while workers write it, so that little is left to wait for at the end."""

from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from dj_core.execution.scratch import flush_to_disk

_BYTES_BETWEEN_FLUSHES = 16 << 20


class BackgroundFlush:
    """The system reports a failed write to one flush only, so each one's error is raised here."""

    def __init__(self) -> None:
        self._paths: set[Path] = set()
        self._thread = ThreadPoolExecutor(1)
        self._last: Future[None] | None = None
        self._unflushed = 0

    def add(self, path: Path, size: int) -> None:
        """Notes that so many bytes have been written to a file."""
        if size:
            self._paths.add(path)
        self._unflushed += size
        if self._unflushed >= _BYTES_BETWEEN_FLUSHES and (self._last is None or self._last.done()):
            self._check()
            self._last = self._thread.submit(_flush_all, self._paths)
            self._unflushed, self._paths = 0, set()

    def close(self) -> None:
        self._thread.shutdown()
        self._check()

    def _check(self) -> None:
        if self._last is not None:
            self._last.result()


def _flush_all(paths: set[Path]) -> None:
    for path in paths:
        # A task that is tried again starts its files anew.
        with suppress(FileNotFoundError):
            flush_to_disk(path)
