"""What an op may know about the process that it runs in."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Worker:
    rank: int = 0
    """From 0. A replacement takes the rank of the worker that it replaces."""
    count: int = 1


_current = Worker()


def current_worker() -> Worker:
    return _current


def set_current_worker(worker: Worker) -> None:
    """For executors: name this process before its ops are set up."""
    global _current
    _current = worker
