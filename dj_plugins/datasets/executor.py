"""Runs tasks as one `Dataset.map`, which has a row for each task.

`map` changes its process's environment, starts processes that outlive a killed parent, and can hang
when one of them crashes. So it is called in a process of its own, which is ended with all of those.
"""

import multiprocessing
import os
import signal
import sys
import time
import uuid
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from tempfile import mkdtemp
from types import ModuleType
from typing import Any

import datasets
import multiprocess
import psutil
import pyarrow as pa

from dj_core import (
    Block,
    DjError,
    Executor,
    Job,
    Part,
    RemoteRun,
    Stage,
    Worker,
    die_with,
    set_current_worker,
)

_CRASHES_BEFORE_ANY_WORK = 3
_POLL_SECONDS = 0.02


class DatasetsExecutor(Executor):
    def execute(self, job: Job) -> Generator[Part, None, None]:
        yield from _MapRun(job).parts()


class _MapRun(RemoteRun):
    is_on_one_machine = True

    def dispatch(
        self, block: Block, stage: Stage, requests: dict[int, bytes]
    ) -> Generator[bytes, None, None]:
        start_method, waiting = self.allotment(block)["start_method"], dict(requests)
        unexplained = 0
        while waiting:
            # All workers end when one crashes, so the tasks that may be to blame then run alone.
            suspects = {n: request for n, request in waiting.items() if stage.was_interrupted(n)}
            some = suspects or dict(waiting)
            workers = 1 if suspects else min(stage.workers, len(some))
            for number, reply in _mapped(stage, some, workers, start_method):
                del waiting[number]
                yield reply
            if (left := some.keys() & waiting.keys()) and not any(map(stage.was_interrupted, left)):
                unexplained += 1
            if unexplained >= _CRASHES_BEFORE_ANY_WORK:
                raise DjError("the workers of datasets die as they start; try a lower np.")


def _mapped(
    stage: Stage, requests: dict[int, bytes], workers: int, start_method: str
) -> Iterator[tuple[int, bytes]]:
    """Yields each request's number and its reply, until all have come or a worker has crashed."""
    folder, unanswered = Path(mkdtemp(dir=stage.folder)), len(requests)
    with _process(partial(_map, stage, requests, workers, start_method, folder)) as process:
        while unanswered:
            is_running = process.is_alive() and all(map(_is_alive, folder.glob("*.pid")))
            for path in folder.glob("*.reply"):
                reply, unanswered = path.read_bytes(), unanswered - 1
                path.unlink()
                yield int(path.stem), reply
            if not is_running:
                return
            time.sleep(_POLL_SECONDS)


@contextmanager
def _process(work: partial[None]) -> Iterator[Any]:
    def run(driver: int) -> None:
        die_with(driver)
        work()

    process = multiprocessing.get_context("fork").Process(target=run, args=(os.getpid(),))
    process.start()
    try:
        yield process
    finally:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid or 0, signal.SIGKILL)
        process.kill()
        process.join()


def _is_alive(pid_file: Path) -> bool:
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(int(pid_file.stem)).status() != psutil.STATUS_ZOMBIE
    return False


def _map(
    stage: Stage, requests: dict[int, bytes], workers: int, start_method: str, folder: Path
) -> None:
    multiprocess.set_start_method(start_method, force=True)
    datasets.disable_progress_bars()
    # What the user's script defines is pickled by value, so no worker need run it again.
    sys.modules["__main__"] = ModuleType("__main__")
    # `map` gives each rank consecutive rows. Dealing the tasks out in turn evens the load.
    numbers = [number for rank in range(workers) for number in list(requests)[rank::workers]]
    table = pa.table(
        {"number": numbers, "request": pa.array(map(requests.get, numbers), pa.large_binary())}
    )
    # Through a file, because a shard of a table in memory is pickled with all of the table.
    with pa.ipc.new_stream(path := str(folder / "requests.arrow"), table.schema) as writer:
        writer.write_table(table)
    # It raises this for a worker that has crashed, which the driver sees for itself.
    with suppress(RuntimeError):
        datasets.Dataset.from_file(path).map(
            partial(_serve, stage=stage, folder=folder),
            with_rank=True,
            num_proc=workers,
            keep_in_memory=True,
            new_fingerprint=uuid.uuid4().hex,
        )


def _serve(row: Any, rank: int | None, stage: Stage, folder: Path) -> None:
    set_current_worker(Worker(rank or 0, stage.workers))
    (busy := folder / f"{os.getpid()}.pid").touch()
    (draft := folder / f"{row['number']}.draft").write_bytes(
        stage.serve(row["number"], row["request"])
    )
    draft.replace(draft.with_suffix(".reply"))
    busy.unlink()
