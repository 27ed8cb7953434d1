"""Worker processes that are replaced when they die."""

import multiprocessing
import os
import pickle
import signal
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from multiprocessing.connection import wait
from typing import Any

import cloudpickle

from dj_core.contracts.errors import DjError
from dj_core.contracts.worker import Worker
from dj_core.local.tasks import Task, TaskResult
from dj_core.local.worker import RECORD, ROWS, STEP, Assignment, serve
from dj_core.runtime.options import NO_STEP

_LOOKAHEAD_PER_WORKER = 64
_DEATHS_OUTSIDE_OPS = 3


@dataclass(frozen=True)
class Death:
    """A worker died or was stopped, in the given step and on the given record if on just one."""

    cause: str
    step: int | None
    record: int | None


class _Process:
    def __init__(self, assignment: Assignment, worker: Worker, start_method: str) -> None:
        context: Any = multiprocessing.get_context(start_method)
        self.connection, theirs = context.Pipe()
        self.pulse = context.RawArray("d", [NO_STEP, 0, 0, 0])
        start = assignment if start_method == "fork" else cloudpickle.dumps(assignment)
        self.process = context.Process(
            target=serve,
            args=(theirs, start, worker, self.pulse, os.getpid()),
            name=f"dj-{worker.rank}",
        )
        self.process.start()
        theirs.close()

    def send(self, request: bytes) -> None:
        # If the worker is dead, the wait for its reply finds that out.
        with suppress(BrokenPipeError, ConnectionResetError):
            self.connection.send_bytes(request)

    def overdue(self, timeout: float | None) -> bool:
        step, _, rows, since = self.pulse[:]
        # A batch is given more than a row, but not so much more that one stuck row goes unnoticed.
        allowed = (timeout or 0) * min(max(rows, 1), 2)
        return bool(timeout and step != NO_STEP and time.monotonic() - since > allowed)

    def death(self, cause: str | None = None) -> Death:
        self.process.join(0 if cause else 1)
        code = self.process.exitcode
        self.stop()
        if cause is None:
            how = signal.Signals(-code).name if code and code < 0 else f"exit status {code}"
            cause = (
                f"its worker died ({how}{', perhaps out of memory' if how == 'SIGKILL' else ''})"
            )
        step = None if self.pulse[STEP] == NO_STEP else int(self.pulse[STEP])
        return Death(cause, step, int(self.pulse[RECORD]) if self.pulse[ROWS] == 1 else None)

    def stop(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.kill()
        self.process.join()
        self.connection.close()


class Pool:
    def __init__(
        self, assignment: Assignment, size: int, start_method: str, row_timeout: float | None
    ) -> None:
        self.assignment = assignment
        self.size = size
        self.start_method = start_method
        self.row_timeout = row_timeout
        self.replaced = 0
        self._processes: dict[int, _Process] = {}

    def pids(self) -> list[int]:
        return [worker.process.pid for worker in list(self._processes.values())]

    def close(self) -> None:
        while self._processes:
            self._processes.popitem()[1].stop()

    def reassign(self, assignment: Assignment) -> None:
        self.assignment = assignment
        self._ask(list(self._processes), assignment)

    def ask_all(self, request: Any) -> list[Any]:
        """Every worker's reply to one request; a `Death` for one that does not survive it."""
        return self._ask(list(range(self.size)), request)

    def _ask(self, ranks: list[int], request: Any) -> list[Any]:
        message = cloudpickle.dumps(request) if ranks else b""
        for rank in ranks:
            self._process(rank).send(message)
        replies: dict[int, Any] = {}
        while len(replies) < len(ranks):
            replies.update(self._replies([rank for rank in ranks if rank not in replies]))
        return [replies[rank] for rank in ranks]

    def map(
        self, tasks: Iterable[Task], recall: Callable[[Task], TaskResult | None]
    ) -> Iterator[tuple[Task, TaskResult, bool]]:
        """Each task, its result and whether `recall` had it already, in order."""
        waiting = enumerate(tasks)
        busy: dict[int, tuple[int, Task, list[Death]]] = {}
        done: dict[int, tuple[Task, TaskResult, bool]] = {}
        upcoming, exhausted = 0, False
        while not exhausted or busy or done:
            while (
                not exhausted
                and len(busy) < self.size
                and len(done) < _LOOKAHEAD_PER_WORKER * self.size
            ):
                position, task = next(waiting, (-1, None))
                if task is None:
                    exhausted = True
                elif (recalled := recall(task)) is not None:
                    done[position] = (task, recalled, True)
                else:
                    rank = min(set(range(self.size)) - busy.keys())
                    busy[rank] = (position, task, [])
                    self._process(rank).send(cloudpickle.dumps(task))
            if upcoming in done:
                yield done.pop(upcoming)
                upcoming += 1
                continue
            for rank, reply in self._replies(list(busy)).items() if busy else ():
                position, task, deaths = busy.pop(rank)
                if isinstance(reply, Death):
                    busy[rank] = (position, task := _retry(task, reply, deaths), [*deaths, reply])
                    self._process(rank).send(cloudpickle.dumps(task))
                else:
                    done[position] = (task, reply, False)

    def _process(self, rank: int) -> _Process:
        if rank not in self._processes:
            worker = Worker(rank, self.size)
            self._processes[rank] = _Process(self.assignment, worker, self.start_method)
        return self._processes[rank]

    def _replies(self, ranks: list[int]) -> dict[int, Any]:
        """Wait a moment, and return what has come. An error in a worker is raised here."""
        workers = {rank: self._processes[rank] for rank in ranks}
        patience = min(self.row_timeout / 4, 1) if self.row_timeout else 1
        ready = wait([worker.connection for worker in workers.values()], patience)
        replies: dict[int, Any] = {}
        for rank, worker in workers.items():
            if worker.connection in ready:
                try:
                    replies[rank] = pickle.loads(worker.connection.recv_bytes())
                except (EOFError, OSError):
                    replies[rank] = worker.death()
            elif worker.overdue(self.row_timeout):
                replies[rank] = worker.death(f"it ran past row_timeout ({self.row_timeout:g} s)")
            elif not worker.process.is_alive():
                replies[rank] = worker.death()
            if isinstance(reply := replies.get(rank), Death):
                del self._processes[rank]
                self.replaced += 1
            elif isinstance(reply, Exception):
                raise reply
        return replies


def _retry(task: Task, death: Death, earlier: list[Death]) -> Task:
    """The task to run after a death. A row is given up only on the second death over it."""
    if death.step is None:
        if sum(past.step is None for past in earlier) + 1 >= _DEATHS_OUTSIDE_OPS:
            raise DjError(
                f"a batch failed {_DEATHS_OUTSIDE_OPS} times in reading or writing, or while "
                f"its ops were being set up: {death.cause}. Try a lower np."
            )
        return task
    if task.careful and death.record is not None:
        return replace(task, condemned={**task.condemned, (death.step, death.record): death.cause})
    return replace(task, careful=True)
