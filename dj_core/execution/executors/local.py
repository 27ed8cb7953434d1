"""The default executor: worker processes on this machine, which are replaced when they crash."""

import multiprocessing
import os
import pickle
import selectors
import signal
import time
from collections.abc import Generator, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from dataclasses import asdict
from typing import TYPE_CHECKING, Any, NamedTuple

import cloudpickle

from dj_core.contracts.worker import Worker
from dj_core.execution.crashes import Activity, CrashTracker, timeout_message
from dj_core.execution.driver import Driver
from dj_core.execution.executors.local_worker import SINCE, STEP, serve
from dj_core.execution.job import Executor, Job
from dj_core.execution.monitor import Monitor
from dj_core.execution.output.parts import Part
from dj_core.execution.pool import Pool, TaskQueue
from dj_core.execution.process_group import script_hidden
from dj_core.execution.resources import allot, allot_devices, this_machine, wants_cuda
from dj_core.execution.tasks import Task, WorkerSetup, pickled_with_ops
from dj_core.plan.nodes import Block

if TYPE_CHECKING:
    from dj_core.execution.devices.service import DeviceService


class LocalExecutor(Executor):
    def execute(self, job: Job) -> Generator[Part, None, None]:
        with closing(LocalPool(job)) as pool:
            yield from Driver(job, pool).parts()


class _Process:
    def __init__(self, setup: WorkerSetup, worker: Worker, start_method: str) -> None:
        context: Any = multiprocessing.get_context(start_method)
        self.connection, theirs = context.Pipe()
        self.status = context.RawArray("d", [*Activity(), 0])
        self.setup = setup if start_method == "fork" else None
        self.process = context.Process(
            target=serve,
            args=(theirs, self.setup, worker, self.status, os.getpid()),
            name=f"dj-{worker.rank}",
        )
        with nullcontext() if start_method == "fork" else script_hidden():
            self.process.start()
        theirs.close()

    def exceeded_timeout(self, timeouts: dict[int, float]) -> float | None:
        """Returns the limit of the step that it is in, if it has run past that."""
        timeout = timeouts.get(int(self.status[STEP]))
        return timeout if timeout and time.monotonic() - self.status[SINCE] > timeout else None

    def cause_of_crash(self) -> str:
        self.process.join(1)
        code = self.process.exitcode
        how = signal.Signals(-code).name if code and code < 0 else f"exit status {code}"
        return f"its worker died ({how}{', perhaps out of memory' if how == 'SIGKILL' else ''})"

    def kill(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.kill()

    def stop(self) -> None:
        self.kill()
        self.process.join()
        self.connection.close()


class _Running(NamedTuple):
    number: int
    task: Task
    crashes: CrashTracker | None = None


class LocalPool(Pool, TaskQueue):
    """Starts each process when there is first a task for it, and keeps it from stage to stage."""

    is_local = True

    def __init__(self, job: Job) -> None:
        self.machine = this_machine(with_gpus=wants_cuda(job.plan.body))
        self._settings = job.recipe.settings
        self._devices = allot_devices(job.recipe, self.machine)
        self._size, self._start_method = 0, ""
        self._processes: dict[int, _Process] = {}
        self._idle: list[int] = []
        self._running: dict[int, _Running] = {}
        self._selector = selectors.PollSelector()
        self._pickled_setup: tuple[WorkerSetup, bytes] | None = None
        self._replaced = 0
        timeout = self._settings.row_timeout
        self._check_seconds = min(timeout / 4, 1) if timeout else 1
        self._checked = time.monotonic()

    def allotment(self, block: Block) -> dict[str, Any]:
        return asdict(allot(block, self._settings.np, self.machine, self._devices))

    @contextmanager
    def queue(self, block: Block, setup: WorkerSetup, usage: dict[str, Any]) -> Iterator[TaskQueue]:
        limits = allot(block, self._settings.np, self.machine, self._devices)
        if limits.workers != self._size or (block and limits.start_method != self._start_method):
            self.close()
            self._size, self._start_method = limits.workers, limits.start_method
        self._setup, self._idle, self._replaced = setup, list(range(self._size))[::-1], 0
        self._monitor = Monitor(self._pids, bool(self.machine.gpus)) if usage else None
        yield self
        if self._monitor:
            usage.update(workers_replaced=self._replaced, **self._monitor.summary())

    def device_workers(self, service: "DeviceService") -> AbstractContextManager[int]:
        from dj_core.execution.devices.service import serving_here

        return serving_here(service, self._devices)

    def has_room(self) -> bool:
        return bool(self._idle)

    def submit(self, number: int, task: Task) -> None:
        self._send(self._idle.pop(), _Running(number, task))

    def wait(self, timeout: float | None) -> dict[int, Any]:
        results = {}
        for key, _ in self._selector.select(min(timeout or 1, self._check_seconds)):
            try:
                reply = pickle.loads(self._processes[key.data].connection.recv_bytes())
            except (EOFError, OSError):
                self._replace(key.data, self._processes[key.data].cause_of_crash())
                continue
            if isinstance(reply, Exception):
                raise reply
            results[self._running.pop(key.data).number] = reply
            self._idle.append(key.data)
        if time.monotonic() - self._checked >= self._check_seconds:
            self._check_workers()
        if self._monitor:
            self._monitor.sample()
        return results

    def close(self) -> None:
        for worker in self._processes.values():
            worker.kill()
        for rank in list(self._processes):
            self._stop(rank)

    def _pids(self) -> list[int]:
        return [worker.process.pid for worker in self._processes.values()]

    def _send(self, rank: int, running: _Running) -> None:
        if rank not in self._processes:
            started = _Process(self._setup, Worker(rank, self._size), self._start_method)
            self._processes[rank] = started
            self._selector.register(started.connection, selectors.EVENT_READ, rank)
        worker, new_setup = self._processes[rank], None
        if worker.setup is not self._setup:
            if self._pickled_setup is None or self._pickled_setup[0] is not self._setup:
                self._pickled_setup = self._setup, pickled_with_ops(self._setup)
            worker.setup, new_setup = self._pickled_setup
        self._running[rank] = running
        # If the worker has crashed, the wait for its reply finds that out.
        with suppress(BrokenPipeError, ConnectionResetError):
            worker.connection.send_bytes(self._pickled((new_setup, running.task, running.crashes)))

    def _pickled(self, request: Any) -> bytes:
        # A fork has all of the driver's classes, so the quicker pickle usually does.
        if self._start_method == "fork":
            with suppress(pickle.PicklingError, AttributeError, TypeError):
                return pickle.dumps(request, pickle.HIGHEST_PROTOCOL)
        data: bytes = cloudpickle.dumps(request)
        return data

    def _check_workers(self) -> None:
        """Finds a worker that hangs, or that has ended while a child holds its pipe open."""
        self._checked = time.monotonic()
        for rank in list(self._running):
            worker = self._processes[rank]
            if timeout := worker.exceeded_timeout(self._setup.timeouts):
                self._replace(rank, timeout_message(timeout, self._settings.row_timeout))
            elif not worker.process.is_alive():
                self._replace(rank, worker.cause_of_crash())

    def _replace(self, rank: int, cause: str) -> None:
        status = self._processes[rank].status
        self._stop(rank)
        self._replaced += 1
        if (running := self._running.get(rank)) is not None:
            crashes = running.crashes or CrashTracker()
            crashes.add(Activity(*map(int, status[:SINCE])), cause)
            self._send(rank, running._replace(crashes=crashes))

    def _stop(self, rank: int) -> None:
        worker = self._processes.pop(rank)
        self._selector.unregister(worker.connection)
        worker.stop()
