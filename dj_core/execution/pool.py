"""What the driver needs of an executor, and the loop that hands tasks to it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import chain
from typing import TYPE_CHECKING, Any

from dj_core.contracts.errors import DjError
from dj_core.execution.plain_class import plain_class
from dj_core.execution.resources import Machine
from dj_core.execution.tasks import Task, WorkerSetup
from dj_core.plan.nodes import Block

if TYPE_CHECKING:
    from dj_core.execution.devices.service import DeviceService

_POLL_SECONDS = 0.004
_REPORT_SECONDS = 0.25
_FINISHED = object()


class TaskQueue(ABC):
    """Takes tasks, and reports how each ended. It runs a task again if its worker crashes."""

    @abstractmethod
    def has_room(self) -> bool: ...

    @abstractmethod
    def submit(self, number: int, task: Task) -> None: ...

    @abstractmethod
    def wait(self, timeout: float | None) -> dict[int, Any]:
        """Returns the results that have come, by number. It raises the error of a failed task."""


class Pool(ABC):
    """The workers of one run."""

    machine: Machine
    """The cores and the memory that the workers may use."""
    is_local: bool
    """Whether every worker is on the driver's machine, and sees all of its files."""

    @abstractmethod
    def allotment(self, block: Block) -> dict[str, Any]:
        """What the workers for these ops are given, as the report shows it. It has `workers`."""

    @abstractmethod
    def queue(
        self, block: Block, setup: WorkerSetup, usage: dict[str, Any]
    ) -> AbstractContextManager[TaskQueue]:
        """Opens a queue for tasks that run these ops. What they used is then put in `usage`."""

    def device_workers(self, service: "DeviceService") -> AbstractContextManager[int]:
        """Keeps the run's device workers going for a `with` block, and gives their number."""
        return nullcontext(0)


def run_in_order(
    queue: TaskQueue,
    tasks: Iterable[Task | None],
    background: Sequence[Task] = (),
    while_waiting: Callable[[int | None], None] | None = None,
) -> Generator[Any, None, None]:
    """Runs the tasks, and yields their results in the order of the tasks.

    The `background` tasks start first, and their results are left out. `tasks` yields `None`
    while its next task is waiting for one of those. `while_waiting` is called a few times a
    second, with the number of tasks that are left once all have been handed out.
    """
    waiting = chain(background, tasks)
    done: dict[int, Any] = {}
    submitted, upcoming, running = 0, len(background), 0
    has_more = True
    while True:
        is_blocked = False
        while has_more and not is_blocked and queue.has_room():
            if isinstance(task := next(waiting, _FINISHED), Task):
                queue.submit(submitted, task)
                submitted, running = submitted + 1, running + 1
            else:
                is_blocked, has_more = task is None, task is None
        while upcoming in done:
            yield done.pop(upcoming)
            upcoming += 1
        if not running:
            if has_more:
                raise DjError("a worker's files did not appear; work_dir must be on a shared disk")
            return
        if while_waiting:
            while_waiting(None if has_more else running)
        arrived = queue.wait(_POLL_SECONDS if is_blocked else while_waiting and _REPORT_SECONDS)
        running -= len(arrived)
        done.update(arrived)
        # A row that stops the run makes all later tasks needless.
        has_more &= not any(getattr(result, "stopped", False) for result in arrived.values())


@plain_class
class Workers:
    """Runs the tasks that call no op on rows, such as those that decide a step or join files."""

    pool: Pool
    setup: WorkerSetup

    @property
    def count(self) -> int:
        return int(self.pool.allotment(())["workers"])

    @property
    def is_local(self) -> bool:
        return self.pool.is_local

    def run(self, tasks: Sequence[Task]) -> list[Any]:
        if not tasks:
            return []
        with self.pool.queue((), self.setup, {}) as queue:
            return list(run_in_order(queue, tasks))
