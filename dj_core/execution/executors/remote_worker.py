"""The workers' side of a remote run. Requests and replies are bytes, which any library carries."""

import os
import pickle
import threading
import traceback
import uuid
from collections.abc import Iterator
from contextlib import chdir, closing, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cloudpickle

from dj_core.execution.crashes import Activity, portable
from dj_core.execution.executors.attempts import Attempt
from dj_core.execution.executors.remote_setup import RemoteSetup
from dj_core.execution.monitor import Monitor
from dj_core.execution.resources import wants_cuda
from dj_core.execution.tasks import TaskContext


@dataclass(frozen=True)
class Reply:
    number: int
    value: Any
    """The task's result, or an exception to raise."""
    worker: str = ""
    usage: dict[str, Any] | None = None
    """What the worker has used in this stage so far."""
    crashes: int = 0


@dataclass(frozen=True, eq=False)
class Stage:
    """Holds what a worker needs for the requests of a `RemoteRun`. Pickle it, and call `serve`."""

    workers: int
    """How many may serve it at once."""
    folder: Path
    """It is on a disk that all workers share, and is removed when the stage ends."""
    _shipment: RemoteSetup

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Stage) and self.folder == other.folder

    def __hash__(self) -> int:
        return hash(self.folder)

    def serve(self, number: int, request: bytes) -> bytes:
        """Does the work, and returns the reply for the driver. It raises nothing.

        The reply is empty if an earlier request has stopped the run.
        """
        with suppress(OSError, ValueError):
            if int((self.folder / "stop").read_text()) < number:
                return b""
        # Relative paths start where the driver's do.
        directory = self._shipment.directory
        try:
            with chdir(directory) if os.path.isdir(directory) else nullcontext():
                reply = _this_worker.run(self, self._shipment, number, request)
        except Exception as error:
            reply = Reply(number, portable(error))
        # After a stage with paid calls has failed, the driver waits for every task to answer.
        stops = getattr(reply.value, "stopped", False) and reply.value.error is None
        if stops or isinstance(reply.value, Exception):
            with suppress(OSError):
                (draft := self.folder / f"stop-{number}").write_text(str(number))
                draft.replace(self.folder / "stop")
        data: bytes = cloudpickle.dumps(reply)
        return data

    def was_interrupted(self, number: int) -> bool:
        """Whether a worker crashed while it had this request."""
        return _attempt_file(self, number).exists()


def _attempt_file(stage: Stage, number: int) -> Path:
    return stage.folder / f"attempt-{number}"


@contextmanager
def _exits_are_crashes() -> Iterator[None]:
    """Ends the worker on `sys.exit` or a Rust panic, so that the row is found."""
    try:
        yield
    except (Exception, KeyboardInterrupt):
        raise
    except BaseException:
        traceback.print_exc()
        os._exit(1)


class _RemoteWorker(threading.local):
    """Keeps the ops that this worker has set up from one request to the next."""

    _context: TaskContext | None = None
    _setup_id = ""
    _stage: tuple[Stage, int] | None = None
    _attempt: Attempt | None = None

    def run(self, stage: Stage, setup: RemoteSetup, number: int, request: bytes) -> Reply:
        if self._context is None or self._setup_id != setup.id:
            self._context = TaskContext(setup.open(stage.folder), self._announce, self._context)
            self._setup_id = setup.id
        if self._stage != (stage, os.getpid()):
            self._stage, self._name = (stage, os.getpid()), uuid.uuid4().hex
            self._monitor = Monitor(
                lambda: [os.getpid()], wants_cuda(self._context.setup.plan.body)
            )
        limits = self._context.setup.timeouts, self._context.setup.settings.row_timeout
        self._attempt = attempt = Attempt(_attempt_file(stage, number), *limits)
        with closing(attempt), _exits_are_crashes():
            value = self._context.run(pickle.loads(request), attempt.crashes)
        return Reply(number, value, self._name, self._monitor.summary(), attempt.crashes.count)

    def _announce(self, activity: Activity) -> None:
        self._monitor.sample()
        if self._attempt is not None:
            self._attempt.announce(activity)


_this_worker = _RemoteWorker()
