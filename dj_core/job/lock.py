"""One run at a time for each output."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from dj_core.contracts.errors import UsageError

# The workers of a killed run hold the lock for the moment that they take to die.
_PATIENCE_SECONDS = 0.5


@contextmanager
def exclusive(path: Path, output: str) -> Iterator[None]:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while True:
        with path.open("a") as file:
            if _acquire(file.fileno(), path):
                try:
                    yield
                finally:
                    path.unlink(missing_ok=True)
                return
        if time.monotonic() > deadline:
            raise UsageError(
                f"another run is still writing {output}; wait for it, or choose another export_path"
            )
        time.sleep(0.02)


def _acquire(descriptor: int, path: Path) -> bool:
    with suppress(BlockingIOError, FileNotFoundError):
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        # The last holder may have removed the file since it was opened.
        return os.path.samestat(os.fstat(descriptor), path.stat())
    return False
