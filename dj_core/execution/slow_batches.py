"""Runs a task's batches through a stage whose ops are async or costly."""

from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from itertools import takewhile
from typing import TypeVar

from dj_core.contracts.errors import DjError
from dj_core.execution.crashes import Activity
from dj_core.execution.tasks import TaskContext
from dj_core.runtime.slow.event_loop import overlapped
from dj_core.runtime.slow.services import services_for
from dj_core.runtime.slow.spending import ROWS_DONE

T = TypeVar("T")
R = TypeVar("R")

# A row that is slow holds back the output, and this much input may go on meanwhile.
_WINDOW_BYTES = 64 << 20
_MOST_BATCHES = 1024
# While batches overlap, there is no telling which of them made the worker crash.
_CRASHES_BEFORE_ONE_AT_A_TIME = 2


def run_slow_batches(
    worker: TaskContext, batches: Iterator[T], work: Callable[[T], R], rows_in: Callable[[T], int]
) -> Generator[R, None, None]:
    """Yields the results in order. Before it raises `DjError`, the calls in flight finish."""
    services, failures = services_for(worker.options.slow), list[DjError]()

    def guarded(batch: T) -> list[R]:
        try:
            rows, result = rows_in(batch), work(batch)
        except DjError as error:
            services.spending.stop(str(error))
            failures.append(error)
            return []
        services.spending.add(ROWS_DONE, rows)
        return [result]

    def suspend() -> Activity:
        activity = worker.activity
        worker.announce(Activity(activity.batch))
        return activity

    window = min(_MOST_BATCHES, max(2, _WINDOW_BYTES // worker.setup.piece_bytes))
    one_at_a_time = worker.crashes.count >= _CRASHES_BEFORE_ONE_AT_A_TIME
    results = overlapped(
        takewhile(lambda _: not failures, batches),
        guarded,
        services.wants_more_rows,
        1 if one_at_a_time or worker.options.debugging else window,
        (lambda: worker.activity) if one_at_a_time else suspend,
        worker.announce,
    )
    try:
        with closing(results):
            yield from (found[0] for found in takewhile(bool, results))
            for _ in results:
                pass
    finally:
        services.spending.sync(is_idle=True)
    if failures:
        raise failures[0]
