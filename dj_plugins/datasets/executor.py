"""Runs each stage as one `Dataset.map`, with a row for each piece of the input."""

import copy
import os
import uuid
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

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

_DEATHS_BEFORE_ANY_WORK = 3
_LOCK_SECONDS = 0.2


class DatasetsExecutor(Executor):
    def execute(self, job: Job) -> Generator[Part, None, None]:
        yield from _MapRun(job).parts()


class _MapRun(RemoteRun):
    def dispatch(
        self, block: Block, stage: Stage, requests: dict[int, bytes]
    ) -> Generator[bytes, None, None]:
        start_method, waiting = self.allotment(block)["start_method"], dict(requests)
        suspects: dict[int, bytes] = {}
        unexplained = 0
        while waiting:
            # `map` ends all workers when one dies, so those that may be to blame then run alone.
            batch = suspects or dict(waiting)
            workers = 1 if suspects else min(stage.workers, len(batch))
            replies = _map(stage, batch, workers, start_method)
            if replies is not None:
                yield from replies
                waiting = {n: request for n, request in waiting.items() if n not in batch}
                suspects = {}
            elif not suspects:
                suspects = {
                    number: request
                    for number, request in waiting.items()
                    if stage.was_interrupted(number)
                }
            if replies is None and not any(stage.was_interrupted(number) for number in suspects):
                unexplained += 1
            if unexplained >= _DEATHS_BEFORE_ANY_WORK:
                raise DjError("the workers of datasets die as they start; try a lower np.")


def _map(
    stage: Stage, requests: dict[int, bytes], workers: int, start_method: str
) -> list[bytes] | None:
    """The replies, or `None` if a worker died."""
    import datasets
    import multiprocess
    import pyarrow as pa
    from datasets.table import InMemoryTable

    # `map` gives each rank one stretch of rows. Dealing them out in turn evens the load.
    numbers = [number for rank in range(workers) for number in list(requests)[rank::workers]]
    columns = {
        "number": numbers,
        "request": pa.array(map(requests.get, numbers), pa.large_binary()),
    }
    # Through a file, because a shard of a table in memory is pickled with all of the table.
    path = str(stage.folder / f"{uuid.uuid4().hex}.arrow")
    table = InMemoryTable.from_pydict(columns).table
    with pa.ipc.new_stream(path, table.schema) as writer:
        writer.write_table(table)
    try:
        with _workers_tied_to_us(start_method), _no_bars():
            mapped = datasets.Dataset.from_file(path).map(
                partial(_handle, stage=stage),
                with_rank=True,
                num_proc=workers,
                remove_columns=list(columns),
                features=datasets.Features({"reply": datasets.Value("large_binary")}),
                keep_in_memory=True,
                new_fingerprint=uuid.uuid4().hex,
            )
    except multiprocess.TimeoutError as error:
        # On its way out `map` asks for unfinished results, which hides the cause, such as Ctrl-C.
        raise (error.__context__ or error) from None
    except RuntimeError as error:
        if "abruptly died" not in str(error):
            raise
        return None
    finally:
        os.unlink(path)
    replies: list[bytes] = mapped.data["reply"].to_pylist()
    return replies


def _handle(row: Any, rank: int | None, stage: Stage) -> dict[str, bytes]:
    set_current_worker(Worker(rank or 0, stage.workers))
    return {"reply": stage.serve(row["number"], row["request"])}


@contextmanager
def _no_bars() -> Iterator[None]:
    import datasets

    enabled = not datasets.are_progress_bars_disabled()
    if enabled:
        datasets.disable_progress_bars()
    try:
        yield
    finally:
        if enabled:
            datasets.enable_progress_bars()


@contextmanager
def _workers_tied_to_us(start_method: str) -> Iterator[None]:
    """`map` takes no context for its pool and its manager, so the default one is swapped."""
    import multiprocess
    from multiprocess import spawn

    plain, preparation = multiprocess.get_context(start_method), spawn.get_preparation_data

    def without_script(name: str) -> dict[str, Any]:
        # What the user's script defines is pickled by value, so no worker need run it again.
        return {k: v for k, v in preparation(name).items() if not k.startswith("init_main")}

    def process(*, target: Callable[..., None], **options: Any) -> Any:
        made = plain.Process(target=partial(_run_tied, os.getpid(), target), **options)
        # The pool waits for a worker that it has ended, and one may have inherited a deaf SIGTERM.
        made.terminate = made.kill
        return made

    def queue() -> Any:
        made = plain.SimpleQueue()
        made._rlock = _Impatient(made._rlock)
        return made

    tied = copy.copy(plain)
    tied.Process, tied.SimpleQueue = process, queue
    default, environ = multiprocess.context._default_context, os.environ
    before, parallelism = default._actual_context, environ.get("TOKENIZERS_PARALLELISM")
    default._actual_context, spawn.get_preparation_data = tied, without_script
    try:
        yield
    finally:
        default._actual_context, spawn.get_preparation_data = before, preparation
        # `map` leaves a copy in the place of os.environ, and a variable of its own in the real one.
        os.environ = environ  # noqa: B003
        environ.pop("TOKENIZERS_PARALLELISM", None)
        environ.update({"TOKENIZERS_PARALLELISM": parallelism} if parallelism else {})


@dataclass
class _Impatient:
    """The lock of a pool's queue. Ending the pool acquires it, and a dead worker may hold it."""

    lock: Any

    def acquire(self) -> None:
        self.lock.acquire(timeout=_LOCK_SECONDS)

    def __enter__(self) -> None:
        self.lock.acquire()

    def __exit__(self, *error: object) -> None:
        self.lock.release()


def _run_tied(parent: int, target: Callable[..., None], *arguments: Any) -> None:
    die_with(parent)
    target(*arguments)
