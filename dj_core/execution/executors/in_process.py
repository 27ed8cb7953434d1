"""The executor of a run that is being debugged. The driver does every task itself."""

from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict
from typing import Any

from dj_core.contracts.errors import DjError, describe_error
from dj_core.execution.crashes import CrashTracker
from dj_core.execution.driver import Driver
from dj_core.execution.job import Executor, Job
from dj_core.execution.output.parts import Part
from dj_core.execution.pool import Pool, TaskQueue
from dj_core.execution.resources import WorkerLimits, this_machine
from dj_core.execution.tasks import Task, TaskContext, WorkerSetup
from dj_core.plan.nodes import Block
from dj_core.runtime.tracebacks import format_traceback, traceback_of, with_traceback_text


class InProcessExecutor(Executor):
    def execute(self, job: Job) -> Generator[Part, None, None]:
        with closing(_InProcessPool()) as pool:
            yield from Driver(job, pool).parts()


class _InProcessPool(Pool, TaskQueue):
    """Runs one task at a time, when the driver waits for it."""

    is_local = True

    def __init__(self) -> None:
        self.machine = this_machine()
        self._context: TaskContext | None = None
        self._submitted: list[tuple[int, Task]] = []

    def allotment(self, block: Block) -> dict[str, Any]:
        return asdict(WorkerLimits(workers=1, start_method="none", limited_by="debug"))

    @contextmanager
    def queue(self, block: Block, setup: WorkerSetup, usage: dict[str, Any]) -> Iterator[TaskQueue]:
        self._context = TaskContext(setup, lambda activity: None, self._context)
        yield self

    def has_room(self) -> bool:
        return not self._submitted

    def submit(self, number: int, task: Task) -> None:
        self._submitted.append((number, task))

    def wait(self, timeout: float | None) -> dict[int, Any]:
        assert self._context is not None
        number, task = self._submitted.pop()
        try:
            return {number: self._context.run(task, CrashTracker())}
        except DjError as error:
            # An op may raise it on purpose, and then it has no cause that would show where.
            with_traceback_text(error, traceback_of(error) or format_traceback(error))
            raise
        except OSError:
            raise
        except (Exception, SystemExit) as error:
            raise DjError(describe_error(error)) from error

    def close(self) -> None:
        if self._context is not None:
            self._context.options.slow.close()
