"""The workers' side of a remote run. Requests and replies are bytes, which any library carries."""

import os
import pickle
import traceback
import uuid
from collections.abc import Callable, Iterator
from contextlib import chdir, closing, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import cloudpickle

from dj_core.contracts.columns import Indices
from dj_core.plan.nodes import Plan
from dj_core.remote.attempts import Attempt
from dj_core.remote.shipment import Shipment
from dj_core.runtime.frame import Frame
from dj_core.runtime.probe import probe
from dj_core.staged.deaths import portable
from dj_core.staged.monitor import Monitor
from dj_core.staged.resources import wants_cuda
from dj_core.staged.tasks import Task, TaskResult, TaskRunner, load


@dataclass(frozen=True)
class Reply:
    number: int
    value: Any
    """A task's result, a probe's profile, or an exception to raise."""
    worker: str = ""
    usage: dict[str, Any] | None = None
    """What the worker has used in this stage so far."""
    deaths: int = 0


@dataclass(frozen=True, eq=False)
class Stage:
    """One stage of a `RemoteRun`. Pickle it to the workers, and have them call `serve`."""

    workers: int
    """How many may serve it at once."""
    folder: Path
    """On a disk that all workers share. It is removed when the stage ends."""
    _shipment: Shipment

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Stage) and self.folder == other.folder

    def __hash__(self) -> int:
        return hash(self.folder)

    def serve(self, number: int, request: bytes) -> bytes:
        """Do the work, and return the reply for the driver. It raises nothing."""
        return worker_of(self).serve(number, request)

    def was_interrupted(self, number: int) -> bool:
        """Whether a worker died while it had this request."""
        return _note(self, number).exists()


def _note(stage: Stage, number: int) -> Path:
    return stage.folder / f"attempt-{number}"


@contextmanager
def _exits_are_deaths() -> Iterator[None]:
    """`sys.exit` or a Rust panic ends the worker before the note that blames the row is removed."""
    try:
        yield
    except (Exception, KeyboardInterrupt):
        raise
    except BaseException:
        traceback.print_exc()
        os._exit(1)


@lru_cache(maxsize=1)
def worker_of(stage: Stage) -> "StageWorker":
    """This process's worker for the stage, so that ops are set up once."""
    return StageWorker(stage, stage._shipment)


class StageWorker:
    def __init__(self, stage: Stage, shipment: Shipment) -> None:
        self.stage = stage
        self.shipment = shipment
        self._name = uuid.uuid4().hex
        self._attempt: Attempt | None = None

    @cached_property
    def plan(self) -> Plan:
        return self.shipment.open(self.stage.folder)

    @cached_property
    def _runner(self) -> TaskRunner:
        plan = self.plan
        options, part_writer = pickle.loads(self.shipment.tools)
        return TaskRunner(plan, options, part_writer, self.shipment.scratch, self._beat)

    @cached_property
    def _monitor(self) -> Monitor:
        return Monitor(lambda: [os.getpid()], wants_cuda(self.plan.body))

    def answer(self, number: int, work: Callable[[], Reply]) -> bytes:
        """The work's reply, or its error. Relative paths start where the driver's do."""
        directory = self.shipment.directory
        try:
            with chdir(directory) if os.path.isdir(directory) else nullcontext():
                reply = work()
        except Exception as error:
            reply = Reply(number, portable(error))
            self._stop_after(number)
        data: bytes = cloudpickle.dumps(reply)
        return data

    def serve(self, number: int, request: bytes) -> bytes:
        """The reply, which is empty if the run will have stopped before it gets that far."""
        with suppress(OSError, ValueError):
            if int((self.stage.folder / "stop").read_text()) < number:
                return b""
        return self.answer(number, lambda: self._attempted(number, request))

    def _attempted(self, number: int, request: bytes) -> Reply:
        monitor = self._monitor
        attempt = Attempt(_note(self.stage, number), self.shipment.row_timeout)
        with closing(attempt), _exits_are_deaths():
            self._attempt, deaths = attempt, attempt.deaths
            work: Task | Frame = pickle.loads(request)
            if isinstance(work, Frame):
                # The order does not change the result, so a probe that died is not tried again.
                value: Any = None if deaths.count else probe(self.plan.body, work, self._beat)
            else:
                value = self._run(number, deaths.adjusted(work))
        return Reply(number, value, self._name, monitor.summary(), deaths.count)

    def _run(self, number: int, task: Task) -> TaskResult:
        # A library asks again when it has lost a reply, though the work is committed.
        if (served := self.stage.folder / f"served-{number}").exists():
            result: TaskResult = load(self.shipment.scratch / f"{task.name}.done")
        else:
            result = self._runner.run(task)
            served.touch()
        if result.stops_the_run(self.shipment.skip_op_error):
            self._stop_after(number)
        return result

    def _stop_after(self, number: int) -> None:
        with suppress(OSError):
            (draft := self.stage.folder / f"stop-{number}").write_text(str(number))
            draft.replace(self.stage.folder / "stop")

    def _beat(self, step: int, records: Indices) -> None:
        self._monitor.sample()
        if self._attempt is not None:
            self._attempt.beat(step, records)
