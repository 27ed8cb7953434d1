"""What an op may know about the process that it runs in."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass


@dataclass(frozen=True)
class Worker:
    rank: int = 0
    """From 0. A replacement takes the rank of the worker that it replaces."""
    count: int = 1


_current = Worker()
_clock: Callable[[bool], None] | None = None


def current_worker() -> Worker:
    return _current


def set_current_worker(worker: Worker) -> None:
    """For executors: name this process before its ops are set up."""
    global _current
    _current = worker


def set_clock(clock: Callable[[bool], None] | None) -> None:
    """For executors: what stops (False) and restarts (True) the timing of `row_timeout`."""
    global _clock
    _clock = clock


@contextmanager
def untimed() -> Iterator[None]:
    """For work that is done once and is no row's fault, such as compiling."""
    if _clock is not None:
        _clock(False)
    try:
        yield
    finally:
        if _clock is not None:
            _clock(True)
