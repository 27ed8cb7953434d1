"""The driver. It describes tasks, hands them to a pool of workers, and adds up their counts."""

import math
import os
import uuid
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path
from time import perf_counter
from typing import Any

from dj_core.execution.call_watch import CallWatch
from dj_core.execution.checkpoint import Checkpoint, Layout
from dj_core.execution.indexes.saving import IndexDraft
from dj_core.execution.job import Job
from dj_core.execution.ledger import REJECTS
from dj_core.execution.output.destination import Destination
from dj_core.execution.output.export import is_folder_format
from dj_core.execution.output.file_tasks import RemoveFiles
from dj_core.execution.output.file_workers import FileWorkers
from dj_core.execution.output.flushing import BackgroundFlush
from dj_core.execution.output.parts import Part
from dj_core.execution.output.rejects import write_rejects
from dj_core.execution.plain_class import plain_class
from dj_core.execution.pool import Pool, Workers, run_in_order
from dj_core.execution.progress import TaskResult
from dj_core.execution.progress_bar import ProgressBar
from dj_core.execution.reading.cutting import InputCutter, readers_of
from dj_core.execution.resources import can_use_device_workers, wants_cuda
from dj_core.execution.row_task import BatchSource, RowTask
from dj_core.execution.run import publish
from dj_core.execution.sample import ENOUGH_BYTES, head
from dj_core.execution.scratch import load_all
from dj_core.execution.sizing import Sizes, batch_rows, overlapping_sizes, piece_bytes, task_bytes
from dj_core.execution.tasks import Task, TaskContext, WorkerSetup
from dj_core.plan.analysis import dataset_step, stages
from dj_core.plan.nodes import Block, Plan
from dj_core.plan.passes.context import Profile
from dj_core.plan.visitor import steps
from dj_core.runtime.probe import SAMPLE_ROWS, affordable, is_slow, probe, worth_probing
from dj_core.runtime.row_batch import RowBatch
from dj_core.runtime.slow.options import awaits, has_slow_calls


@plain_class
class Probe(Task):
    sample: RowBatch

    def run(self, worker: TaskContext) -> Profile | None:
        # The order of the ops does not change the result, so a probe that crashed is given up.
        if worker.crashes.count:
            return None
        return probe(worker.setup.plan.body, self.sample, worker.on_call)


def _cache_folder(job: Job) -> Path:
    """An analysis removes its own work folder, so its results go to that of the real run."""
    recipe, ops = job.recipe, [step.op for step in steps(job.recipe.plan.body)]
    caches = recipe.settings.result_cache or any(op.is_costly or op.result_cache for op in ops)
    if (real := recipe.surveyed) is None or not caches:
        return job.export.work_dir
    return Destination(real, job.inputs, partial(is_folder_format, real, recipe.registry)).work_dir


class Driver:
    def __init__(self, job: Job, pool: Pool) -> None:
        self._job = job
        self._pool = pool
        run_id, options = uuid.uuid4().hex, job.recipe.run_options
        self._calls_folder = job.scratch.absolute() / f"calls-{run_id}"
        slow = replace(options.slow, work_dir=_cache_folder(job).absolute())
        if has_slow_calls(job.recipe.plan.body):
            slow = replace(slow, shared_folder=self._calls_folder)
        self._setup = WorkerSetup(
            run_id,
            job.recipe.plan,
            replace(options, slow=slow),
            job.recipe.settings,
            job.scratch.absolute(),
        )
        self._stage_usage: list[dict[str, Any]] = []
        self._reject_files: list[str] = []
        self._indexes: list[IndexDraft] = []
        job.ledger.resources.update(
            executor=job.recipe.settings.executor_type, stages=self._stage_usage
        )

    def parts(self) -> Generator[Part, None, None]:
        """Runs every stage, yields the parts of the output, and publishes it."""
        job, checkpoint = self._job, Checkpoint(self._job)
        layout = checkpoint.restore()
        with self._device_workers():
            if layout is None:
                checkpoint.store(layout := self._lay_out())
            if job.recipe.settings.task_count:
                job.ledger.resources["array"] = checkpoint.array_identity()
            workers = self._start(layout)
            results = self._run_stages(layout.sizes, workers)
        parts = [part for result in results for part in result.parts]
        yield from parts
        file_workers, lines = FileWorkers(workers), job.ledger.first_lines
        if job.export.keeps_rows:
            job.export.keep([batch for result in results for batch in result.spooled], lines)
        rejects = job.export.work_dir / REJECTS
        write_rejects(self._reject_files, lines, self._setup.scratch, rejects, file_workers)
        publish(job, parts, file_workers, self._indexes)
        if self._pool.is_local and job.scratch.is_dir():
            # Freeing a file's pages costs a fair share of what writing them did.
            paths = [entry.path for entry in os.scandir(self._setup.scratch)]
            file_workers.do(
                [RemoveFiles(paths[at :: workers.count]) for at in range(workers.count)]
            )

    @contextmanager
    def _device_workers(self) -> Iterator[None]:
        if not can_use_device_workers(self._job.recipe.plan.body):
            yield
            return
        from dj_core.execution.devices.service import DeviceService

        service = DeviceService(self._setup.scratch / f"devices-{self._setup.run_id}")
        with self._pool.device_workers(service) as started:
            self._setup = replace(self._setup, devices=service if started else None)
            yield

    def _device_usage(self, block: Block) -> dict[str, Any]:
        """Returns what the device workers have done since they were last asked."""
        if self._setup.devices is None or not wants_cuda(block):
            return {}
        from dj_core.execution.devices.service import take_usage

        return take_usage(self._setup.devices)

    def _lay_out(self) -> Layout:
        """Optimises the plan, and chooses the sizes of the work."""
        job, recipe = self._job, self._job.recipe
        # A pack's pass may add or remove ops, so it runs before the probe, which then only sizes.
        plan = recipe.optimized() if recipe.extra_passes else recipe.plan
        workers = self._pool.allotment(plan.body)["workers"]
        profile, row_bytes = self._probe(plan, workers) if recipe.may_probe else (None, 0.0)
        piece = piece_bytes(
            job.inputs.size,
            workers,
            profile,
            row_bytes,
            is_slow(plan.body) or has_slow_calls(plan.body),
        )
        in_place = job.export.can_write_in_place and self._pool.is_local
        task = piece if in_place else task_bytes(job.inputs.size, workers, piece)
        sizes = Sizes(piece, task, workers, in_place)
        return Layout(
            plan if recipe.extra_passes else recipe.optimized(profile),
            overlapping_sizes(job.inputs.own_size, workers) if awaits(plan.body) else sizes,
            batch_rows(profile, self._pool.machine.memory // workers),
        )

    def _probe(self, plan: Plan, workers: int) -> tuple[Profile | None, float]:
        """Returns what the ops cost on the first rows, and the bytes of a row."""
        inputs = self._job.inputs
        if not (worth_probing(plan.body) and (rows := len(sample := head(inputs, SAMPLE_ROWS)))):
            return None, 0.0
        shown_bytes = sum(map(len, map(sample.records.as_read, range(rows))))
        row_bytes = max(shown_bytes, sample.records.memory_size()) / rows
        is_all = rows < SAMPLE_ROWS and rows * row_bytes < ENOUGH_BYTES / 2
        in_all = rows if is_all else (inputs.size or math.inf) / max(row_bytes, 1)
        if is_all:
            # The rest is bad input, such as an overlong row, which small pieces would only slow.
            row_bytes = max(row_bytes, inputs.size / rows)
        if not len(sample := affordable(plan.body, sample, max(in_all, rows) / workers)):
            return None, row_bytes
        # Local workers all probe, because each has to load its kernels and models anyway.
        probes = [Probe(sample)] * (workers if self._pool.is_local else 1)
        with (
            self._job.ledger.timeline.timing("probe"),
            self._pool.queue(plan.body, replace(self._setup, plan=plan), {}) as queue,
        ):
            profiles = list(run_in_order(queue, probes))
        self._device_usage(plan.body)
        return next(filter(None, profiles), None), row_bytes

    def _start(self, layout: Layout) -> Workers:
        job, sizes = self._job, layout.sizes
        job.plan, batch_size = layout.plan, self._setup.options.batch_size or layout.batch_size
        job.ledger.resources.update(piece_bytes=sizes.piece_bytes, batch_size=batch_size)
        self._setup = replace(
            self._setup,
            plan=layout.plan,
            options=replace(self._setup.options, batch_size=batch_size),
            readers=readers_of(job.inputs),
            encoder=job.export.encoder,
            piece_bytes=sizes.piece_bytes,
            writes_in_place=sizes.in_place and self._pool.is_local,
            keeps_rows=job.export.keeps_rows,
        )
        return Workers(self._pool, self._setup)

    def _run_stages(self, sizes: Sizes, workers: Workers) -> list[TaskResult]:
        """Returns the results of the last stage's tasks."""
        cutter = InputCutter(self._job.inputs, sizes, self._setup)
        workers.run(cutter.check_tasks())
        sources: Iterable[BatchSource | None] = cutter.sources()
        background = cutter.split_tasks
        for stage, block in enumerate(stages(self._job.plan.body)):
            numbers = count()
            tasks = (
                None if rows is None else RowTask(stage, next(numbers), rows) for rows in sources
            )
            total = len(sources) if isinstance(sources, Sequence) else None
            results = self._run_stage(block, tasks, total, background)
            settings = self._job.recipe.settings
            # A task of an array sees only some rows, and an analysis should show what it can.
            is_whole = not settings.task_count and self._job.recipe.watcher is None
            self._job.ledger.check_fields(self._job.plan, is_whole)
            if (step := dataset_step(block)) is not None:
                from dj_core.execution.deciding.decider import Decider

                ledger, start = self._job.ledger, perf_counter()
                with ledger.timeline.timing("dataset_step", step.index):
                    decider = Decider(stage, step, results, workers, sizes, ledger.first_lines)
                    decider.decide()
                ledger.total.ops[step.index].seconds += perf_counter() - start
                ledger.total.groups[step.index] = decider.group_summary
                self._indexes += decider.index_drafts
                with ledger.timeline.timing("dataset_step", step.index):
                    sources = decider.next_sources(lambda it: self._run_stage((), it, len(it)))
                background = []
        return results

    def _run_stage(
        self,
        block: Block,
        tasks: Iterable[Task | None],
        task_count: int | None,
        background: Sequence[Task] = (),
    ) -> list[TaskResult]:
        """The progress bar counts tasks, or the input's bytes if their number is not known."""
        job, results = self._job, []
        usage = {"ops": [step.index for step in steps(block)], **self._pool.allotment(block)}
        total = job.inputs.own_size if task_count is None else task_count
        with (
            job.ledger.timeline.stage(block),
            closing(ProgressBar(job.progress, total, in_bytes=task_count is None)) as bar,
            self._pool.queue(block, self._setup, usage) as queue,
            closing(BackgroundFlush()) as flush,
        ):
            budget = job.recipe.settings.budget
            watch = CallWatch(self._calls_folder, bar, budget) if has_slow_calls(block) else None
            for result in (arriving := run_in_order(queue, tasks, background, watch)):
                if result.error is not None:
                    # The other workers have calls in flight, which are paid for and worth storing.
                    deque(arriving, maxlen=0)
                    raise result.error
                self._record(result)
                bar.advance(result.size)
                for name, size in result.output_sizes().items():
                    flush.add(self._setup.scratch / name, size)
                results.append(result)
            if watch:
                watch.finish()
        self._stage_usage.append(usage | self._device_usage(block))
        return results

    def _record(self, result: TaskResult) -> None:
        """Raises `DjError` for an error that must stop the run."""
        self._job.ledger.add(result.counts, result.rows_resumed)
        self._job.ledger.warn_of_fields_so_far(self._job.plan)
        if events := result.file("events"):
            for outcome in load_all(self._setup.scratch / events):
                self._job.ledger.add(outcome)
        if rejects := result.file("rejects"):
            self._reject_files.append(rejects)
