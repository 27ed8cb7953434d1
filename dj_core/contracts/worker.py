"""What an op may know about the process that it runs in."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass


@dataclass(frozen=True)
class Worker:
    """Says which worker an op runs in, for instance to pick a GPU. `current_worker` returns it."""

    rank: int = 0
    """Its number, from 0. A replacement takes the rank of the worker that it replaces."""
    count: int = 1
    """The number of workers."""


_current = Worker()
_clock: Callable[[bool], None] | None = None


def current_worker() -> Worker:
    """Return the worker that this process is. Outside a run, that is rank 0 of 1."""
    return _current


def set_current_worker(worker: Worker) -> None:
    """Say which worker this process is. An executor calls it before the ops are set up."""
    global _current
    _current = worker


def set_clock(clock: Callable[[bool], None] | None) -> None:
    """Sets the function that stops (False) and restarts (True) the timing of `row_timeout`."""
    global _clock
    _clock = clock


def restart_clock() -> None:
    """Starts the timing of `row_timeout` anew, because another row has begun."""
    if _clock is not None:
        _clock(True)


@contextmanager
def untimed() -> Iterator[None]:
    """Stops the timing of `row_timeout` for work that is no row's fault, such as compiling."""
    if _clock is not None:
        _clock(False)
    try:
        yield
    finally:
        restart_clock()
