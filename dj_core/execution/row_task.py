"""The task that takes rows through a stage: it reads, processes and writes them, batch by batch."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator
from contextlib import closing
from time import perf_counter
from typing import Any

import xxhash

from dj_core.contracts.errors import DjError
from dj_core.execution.crashes import Activity, portable
from dj_core.execution.deciding.spooling import spool
from dj_core.execution.output.part_files import PartFiles
from dj_core.execution.plain_class import plain_class
from dj_core.execution.progress import TaskProgress, TaskResult
from dj_core.execution.tasks import Task, TaskContext
from dj_core.runtime.keys import Decision
from dj_core.runtime.outcome import WHOLE_TASK, Outcome, TimeKey
from dj_core.runtime.row_batch import RowBatch
from dj_core.runtime.runner import Processed
from dj_core.runtime.slow.options import has_slow_calls


@plain_class
class LoadedBatch:
    batch: RowBatch
    outcome: Outcome
    position: Any
    """What the source needs in order to continue after this batch."""
    is_last: bool = False
    decision: Decision | None = None
    """What the whole-dataset step before this stage decided about these rows."""


class BatchSource(ABC):
    """Describes the rows of one task."""

    @abstractmethod
    def batches(self, worker: TaskContext, number: int, after: Any) -> Iterator[LoadedBatch]:
        """Yields the batches of the task with that number, from the start or after a position."""

    @abstractmethod
    def identity(self) -> Any:
        """Plain values that are the same, in a resumed run, only for the same rows."""

    def size(self) -> int:
        """Its weight in the progress bar."""
        return 1

    def has_whole_files(self) -> bool:
        """Whether no other task has rows of its input files."""
        return False


@plain_class
class RowTask(Task):
    stage: int
    number: int
    source: BatchSource

    def run(self, worker: TaskContext) -> TaskResult:
        stamp = xxhash.xxh3_128_digest(ascii(self.source.identity()).encode())
        progress = TaskProgress(worker.setup, f"stage{self.stage}-{self.number}", stamp)
        result = progress.result
        if result.is_done:
            return result
        start, result.size = perf_counter(), self.source.size()
        is_last_stage = self.stage == len(worker.stages) - 1
        parts = None
        if is_last_stage:
            parts = PartFiles(worker.setup, progress, self.number, self.source.has_whole_files())
        try:
            with closing(self._processed(worker, result)) as batches:
                for loaded, processed in batches:
                    self._write(worker, loaded, processed, progress, parts)
                    progress.add(loaded.outcome, loaded.position)
                    if result.stopped:
                        return result
                    if not loaded.is_last:
                        progress.commit()
        except DjError as error:
            if not has_slow_calls(worker.stages[self.stage]):
                raise
            result.stopped, result.error = True, portable(error)
            return result
        if parts:
            parts.finish()
        result.counts.times[WHOLE_TASK] += perf_counter() - start
        progress.commit(is_done=True)
        return result

    def _processed(
        self, worker: TaskContext, result: TaskResult
    ) -> Generator[tuple[LoadedBatch, Processed], None, None]:
        def process(numbered: tuple[int, LoadedBatch]) -> tuple[LoadedBatch, Processed]:
            number, loaded = numbered
            worker.activity = Activity(number)
            crashed_rows = worker.crashes.crashed_rows(number)
            runner = worker.runner(self.stage, self.number)
            return loaded, runner.run(loaded.batch, loaded.outcome, loaded.decision, crashed_rows)

        batches = enumerate(self._loaded(worker, result.position), result.batches)
        if has_slow_calls(worker.stages[self.stage]):
            from dj_core.execution.slow_batches import run_slow_batches

            yield from run_slow_batches(worker, batches, process, lambda it: len(it[1].batch))
        else:
            yield from map(process, batches)

    def _loaded(self, worker: TaskContext, position: Any) -> Iterator[LoadedBatch]:
        key: TimeKey = _storage_key(worker, self.stage - 1) if self.stage else ("read", None, "")
        start = perf_counter()
        for loaded in self.source.batches(worker, self.number, position):
            loaded.outcome.times[key] += perf_counter() - start
            yield loaded
            start = perf_counter()

    def _write(
        self,
        worker: TaskContext,
        loaded: LoadedBatch,
        processed: Processed,
        progress: TaskProgress,
        parts: PartFiles | None,
    ) -> None:
        result, start = progress.result, perf_counter()
        if parts:
            exported = parts.write(processed.batch, loaded.outcome, loaded.is_last)
            if worker.setup.keeps_rows and len(exported):
                result.spooled.append(spool(exported, progress.files))
        elif len(processed.batch):
            op = worker.last_step(self.stage).op
            result.spooled.append(spool(processed.batch, progress.files, op, processed.keys))
        key: TimeKey = ("write", None, "") if parts else _storage_key(worker, self.stage)
        loaded.outcome.times[key] += perf_counter() - start


def _storage_key(worker: TaskContext, stage: int) -> TimeKey:
    """Storing a stage's rows, and loading them again, is the doing of the step that ends it."""
    return "dataset_step", worker.last_step(stage).index, ""
