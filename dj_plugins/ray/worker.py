"""What runs on Ray's workers. Each function takes and gives a table of opaque bytes."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from dj_core import Exchange, Stage, Worker, current_worker, set_current_worker


def table_of(numbered: list[tuple[int, bytes]]) -> pa.Table:
    return pa.table(
        {
            "number": pa.array([number for number, _ in numbered], pa.int64()),
            "payload": pa.array([payload for _, payload in numbered], pa.large_binary()),
        }
    )


def numbered(table: pa.Table) -> Iterator[tuple[int, bytes]]:
    return zip(table["number"].to_pylist(), table["payload"].to_pylist(), strict=True)


@contextmanager
def _rank(stage: Stage) -> Iterator[None]:
    """Hold a rank that no other busy worker has. A dead worker's is free again."""
    count, previous = stage.workers, current_worker()
    # It keeps the rank that it had if it can. Newcomers start apart, to find a free one soon.
    first = previous.rank if previous.count == count else os.getpid()
    for rank in ((first + offset) % count for offset in range(count)):
        with suppress(FileNotFoundError), (stage.folder / f"rank-{rank}").open("a") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except OSError:
                continue
            claim = os.dup(file.fileno())
            break
    else:
        rank, claim = first % count, None
    set_current_worker(Worker(rank, count))
    try:
        yield
    finally:
        if claim is not None:
            os.close(claim)


@dataclass(frozen=True)
class Handler:
    """Serves a stage's requests, as a task."""

    stage: Stage
    home: str | None
    """The user's home, where Ray was started with another. Models are cached there."""

    def __call__(self, requests: pa.Table) -> pa.Table:
        with _rank(self.stage):
            return self.serve(requests)

    def serve(self, requests: pa.Table) -> pa.Table:
        if self.home is not None:
            os.environ["HOME"] = self.home
        return table_of([(n, self.stage.serve(n, request)) for n, request in numbered(requests)])


def handle(requests: pa.Table, handler: Handler) -> pa.Table:
    return handler(requests)


class Actor:
    """Serves a stage's requests, and keeps its rank and its models for as long as it lives."""

    def __init__(self, handler: Handler) -> None:
        self._handler = handler
        self._rank: Any = _rank(handler.stage)
        self._rank.__enter__()

    def __call__(self, requests: pa.Table) -> pa.Table:
        return self._handler.serve(requests)


def split(requests: pa.Table, exchange: Exchange) -> pa.Table:
    return table_of(
        [share for _, request in numbered(requests) for share in exchange.split(request)]
    )


def merge(shares: pa.Table, exchange: Exchange) -> pa.Table:
    group = shares["number"][0].as_py()
    return table_of([(group, exchange.merge(group, shares["payload"].to_pylist()))])
