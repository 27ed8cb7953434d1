"""Runs the driver's tasks on workers that another library starts."""

import pickle
import shutil
import uuid
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import asdict, dataclass
from typing import Any, ClassVar

import cloudpickle

from dj_core.contracts.errors import DjError
from dj_core.execution.devices.service import DeviceService, serving_here
from dj_core.execution.driver import Driver
from dj_core.execution.executors.remote_setup import RemoteSetup
from dj_core.execution.executors.remote_worker import Reply, Stage
from dj_core.execution.executors.usage import StageUsage
from dj_core.execution.job import Job
from dj_core.execution.output.parts import Part
from dj_core.execution.pool import Pool, TaskQueue
from dj_core.execution.resources import allot, allot_devices, this_machine, wants_cuda
from dj_core.execution.tasks import Task, WorkerSetup
from dj_core.plan.nodes import Block

# A task for a pipe or for rows in memory carries its rows, so only so many are sent out at once.
_MOST_BYTES_AT_ONCE = 256 << 20

Requests = dict[int, bytes]


@dataclass(frozen=True)
class Exchange:
    """This is the argument of `RemoteRun.shuffle`, which the driver never calls.

    It is there for executors that define that method. A new executor has no use for it.
    """

    stage: Stage
    """The stage whose keys are to be grouped."""
    groups: int
    """The number of groups."""

    def split(self, request: bytes) -> list[tuple[int, bytes]]:
        """Returns the request as the one share of the first group."""
        return [(0, request)]

    def merge(self, group: int, shares: Sequence[bytes]) -> bytes:
        """Returns the shares, joined."""
        return b"".join(shares)


class RemoteRun(ABC):
    """Runs a job on workers that share a disk with the driver.

    Write `dispatch`, and have your `Executor` yield from `parts()`. The driver takes care of the
    order of the rows, of resuming, of errors and of the report.
    """

    is_on_one_machine: ClassVar[bool] = False
    """Set it if all workers run on the driver's machine, so that device workers can start there."""

    def __init__(self, job: Job) -> None:
        self.job = job
        """The run that it carries out."""
        self.machine = this_machine(with_gpus=wants_cuda(job.plan.body))
        """The `cores` and the `memory` that workers may use."""

    @abstractmethod
    def dispatch(
        self, block: Block, stage: Stage, requests: Requests
    ) -> Generator[bytes, None, None]:
        """Has a worker call `stage.serve` on each request, and again if that worker crashes.

        It yields the replies in any order. `block` holds the ops that the requests run, for their
        needs; it is empty for work such as joining files.
        """

    def allotment(self, block: Block) -> dict[str, Any]:
        """Returns what a stage is given, as the report shows it. It must have `workers`.

        By default that is what this machine allows, with `start_method` and `limited_by`.
        """
        return asdict(allot(block, self.job.recipe.settings.np, self.machine, self._devices_here()))

    def device_workers(self, service: DeviceService) -> AbstractContextManager[int]:
        """Keeps device workers going for a `with` block around the run, and gives their number.

        It is called only if every op for a GPU can use them. With 0, workers run their own models.
        """
        return serving_here(service, self._devices_here())

    def _devices_here(self) -> int:
        return allot_devices(self.job.recipe, self.machine) if self.is_on_one_machine else 0

    def parts(self) -> Generator[Part, None, None]:
        """Runs the whole job. `Executor.execute` yields from this."""
        yield from Driver(self.job, _RemotePool(self)).parts()

    def shuffle(self, exchange: Exchange, requests: Requests) -> Iterator[bytes]:
        """A subclass need not write this. Keys and rows move through `work_dir`, as tasks."""
        return iter(())


class _RemotePool(Pool):
    is_local = False

    def __init__(self, run: RemoteRun) -> None:
        self._run = run
        self._sent: tuple[WorkerSetup, RemoteSetup] | None = None
        self.machine = run.machine

    def allotment(self, block: Block) -> dict[str, Any]:
        return self._run.allotment(block)

    def device_workers(self, service: DeviceService) -> AbstractContextManager[int]:
        return self._run.device_workers(service)

    @contextmanager
    def queue(self, block: Block, setup: WorkerSetup, usage: dict[str, Any]) -> Iterator[TaskQueue]:
        if self._sent is None or self._sent[0] is not setup:
            self._sent = setup, RemoteSetup.of(self._run.job.recipe, setup)
        (folder := setup.scratch / f"stage-{uuid.uuid4().hex}").mkdir()
        stage = Stage(self.allotment(block)["workers"], folder, self._sent[1])
        try:
            with closing(_Dispatcher(self._run, block, stage)) as dispatcher:
                yield dispatcher
            usage.update(dispatcher.usage.summary())
            usage["workers"] = max(stage.workers, self.allotment(block)["workers"])
        finally:
            shutil.rmtree(folder, ignore_errors=True)


class _Dispatcher(TaskQueue):
    """Gathers tasks until the driver waits, and then dispatches them together."""

    def __init__(self, run: RemoteRun, block: Block, stage: Stage) -> None:
        self._run, self._block, self._stage = run, block, stage
        self._requests: Requests = {}
        self._held_bytes = 0
        self._replies: Generator[bytes, None, None] | None = None
        self.usage = StageUsage()

    def has_room(self) -> bool:
        return self._replies is None and self._held_bytes < _MOST_BYTES_AT_ONCE

    def submit(self, number: int, task: Task) -> None:
        self._requests[number] = request = cloudpickle.dumps(task)
        self._held_bytes += len(request)

    def wait(self, timeout: float | None) -> dict[int, Any]:
        if self._replies is None:
            self._replies = self._run.dispatch(self._block, self._stage, dict(self._requests))
        if (data := next(filter(None, self._replies), None)) is None:
            raise DjError(f"no worker answered for task {min(self._requests)}; run again")
        reply: Reply = pickle.loads(data)
        if isinstance(reply.value, Exception):
            raise reply.value
        # A library that has lost a reply asks again, so one may come twice.
        if self._requests.pop(reply.number, None) is None:
            return {}
        self.usage.add(reply)
        if not self._requests:
            for _ in self._replies:
                pass
            self._replies, self._held_bytes = None, 0
        return {reply.number: reply.value}

    def close(self) -> None:
        if self._replies is not None:
            self._replies.close()
