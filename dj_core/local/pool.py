"""Worker processes that are replaced when they die."""

import multiprocessing
import os
import pickle
import signal
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from multiprocessing.connection import wait
from typing import Any

import cloudpickle

from dj_core.contracts.worker import Worker
from dj_core.local.worker import RECORD, SINCE, STEP, Assignment, serve
from dj_core.runtime.options import NO_STEP
from dj_core.staged.deaths import Deaths, overdue
from dj_core.staged.lifeline import script_hidden
from dj_core.staged.tasks import Task, TaskResult

_LOOKAHEAD_PER_WORKER = 64


@dataclass(frozen=True)
class Death:
    """A worker died or was stopped, in this step and over this record."""

    step: int
    record: int
    cause: str


class _Process:
    def __init__(self, assignment: Assignment, worker: Worker, start_method: str) -> None:
        context: Any = multiprocessing.get_context(start_method)
        self.connection, theirs = context.Pipe()
        self.pulse = context.RawArray("d", [NO_STEP, 0, 0])
        start = assignment if start_method == "fork" else cloudpickle.dumps(assignment)
        self.process = context.Process(
            target=serve,
            args=(theirs, start, worker, self.pulse, os.getpid()),
            name=f"dj-{worker.rank}",
        )
        with nullcontext() if start_method == "fork" else script_hidden():
            self.process.start()
        theirs.close()

    def send(self, request: bytes) -> None:
        # If the worker is dead, the wait for its reply finds that out.
        with suppress(BrokenPipeError, ConnectionResetError):
            self.connection.send_bytes(request)

    def is_overdue(self, timeout: float) -> bool:
        # A batch that takes longer than a row may is done again, a row at a time.
        return bool(self.pulse[STEP] != NO_STEP and time.monotonic() - self.pulse[SINCE] > timeout)

    def death(self, cause: str | None = None) -> Death:
        self.process.join(0 if cause else 1)
        code = self.process.exitcode
        self.stop()
        if cause is None:
            how = signal.Signals(-code).name if code and code < 0 else f"exit status {code}"
            cause = (
                f"its worker died ({how}{', perhaps out of memory' if how == 'SIGKILL' else ''})"
            )
        return Death(int(self.pulse[STEP]), int(self.pulse[RECORD]), cause)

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
        busy: dict[int, tuple[int, Task, Deaths]] = {}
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
                    busy[rank] = (position, task, Deaths())
                    self._process(rank).send(cloudpickle.dumps(task))
            if upcoming in done:
                yield done.pop(upcoming)
                upcoming += 1
                continue
            for rank, reply in self._replies(list(busy)).items() if busy else ():
                position, task, deaths = busy[rank]
                if isinstance(reply, Death):
                    deaths.add(reply.step, reply.record, reply.cause)
                    self._process(rank).send(cloudpickle.dumps(deaths.adjusted(task)))
                else:
                    del busy[rank]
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
            elif self.row_timeout and worker.is_overdue(self.row_timeout):
                replies[rank] = worker.death(overdue(self.row_timeout))
            elif not worker.process.is_alive():
                replies[rank] = worker.death()
            if isinstance(reply := replies.get(rank), Death):
                del self._processes[rank]
                self.replaced += 1
            elif isinstance(reply, Exception):
                raise reply
        return replies
