"""The default executor. Workers read, process and write; the parent only orders the pieces."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import replace

from dj_core.contracts.formats import Piece
from dj_core.io.export import Part
from dj_core.job.deciding import decide
from dj_core.job.job import Executor, Job
from dj_core.job.sample import head
from dj_core.local.checkpoint import Checkpoint, Layout
from dj_core.local.monitor import Monitor
from dj_core.local.pool import Pool
from dj_core.local.progress import progress_bar
from dj_core.local.resources import allot, this_machine, wants_cuda
from dj_core.local.shuffle import Shuffle
from dj_core.local.sizing import batch_rows, piece_bytes
from dj_core.local.tasks import Scatter, Spooled, Task, TaskResult, load
from dj_core.local.worker import Assignment, ProbeRequest
from dj_core.plan.analysis import dataset_step, segments
from dj_core.plan.nodes import Block, Step
from dj_core.plan.passes.context import Profile
from dj_core.plan.visitor import steps
from dj_core.runtime.outcome import Outcome
from dj_core.runtime.probe import SAMPLE_ROWS, worth_probing


class LocalExecutor(Executor):
    def execute(self, job: Job) -> Generator[Part, None, None]:
        with closing(_Run(job)) as run:
            yield from run.parts()


class _Run:
    def __init__(self, job: Job) -> None:
        self.job = job
        self.settings = job.recipe.settings
        self.machine = this_machine(with_gpus=wants_cuda(job.plan.body))
        self.checkpoint = Checkpoint(job)
        self.assignment = Assignment(
            job.plan, job.recipe.run_options, job.export.part_writer, job.scratch
        )
        self.pool: Pool | None = None
        self.stages: list[dict[str, object]] = []
        job.ledger.resources.update(executor="default", stages=self.stages)

    def close(self) -> None:
        if self.pool is not None:
            self.pool.close()

    def parts(self) -> Iterator[Part]:
        if (layout := self.checkpoint.restore()) is None:
            self.checkpoint.store(layout := self._lay_out())
        self._adopt(layout)
        pieces = self.job.inputs.pieces(layout.piece_bytes)
        tasks: Iterable[Task] = (Task(0, number, piece) for number, piece in enumerate(pieces))
        for number, segment in enumerate(segments(layout.plan.body)):
            results = self._stage(segment, tasks)
            if (step := dataset_step(segment)) is None:
                yield from (result.part for result in results if result.part)
            else:
                tasks = self._after(step, number + 1, [result for result in results if result.rows])

    def _lay_out(self) -> Layout:
        recipe, body = self.job.recipe, self.job.plan.body
        pool, profile, row_bytes = self._pool_for(body), None, 0.0
        if (
            recipe.may_reorder
            and worth_probing(body)
            and len(sample := head(self.job.inputs, SAMPLE_ROWS))
        ):
            # All workers probe, because each has to load its kernels and models anyway.
            replies = pool.ask_all(ProbeRequest(sample))
            profile = next((reply for reply in replies if isinstance(reply, Profile)), None)
            row_bytes = sum(len(sample.records.as_read(r)) for r in range(len(sample))) / len(
                sample
            )
        return Layout(
            recipe.optimized(None if recipe.extra_passes else profile),
            piece_bytes(self.job.inputs.size, pool.size, profile, row_bytes),
            batch_rows(profile, self.machine.memory // pool.size),
        )

    def _adopt(self, layout: Layout) -> None:
        self.job.plan = layout.plan
        options = replace(
            self.assignment.options, batch_size=self.settings.batch_size or layout.batch_size
        )
        self.job.ledger.resources.update(
            piece_bytes=layout.piece_bytes, batch_size=options.batch_size
        )
        self.assignment = replace(self.assignment, plan=layout.plan, options=options)
        if self.pool is not None:
            self.pool.reassign(self.assignment)

    def _pool_for(self, block: Block) -> Pool:
        allotment = allot(block, self.settings.np, self.machine)
        wanted = (allotment.workers, allotment.start_method)
        if self.pool is None or (self.pool.size, self.pool.start_method) != wanted:
            self.close()
            self.pool = Pool(self.assignment, *wanted, self.settings.row_timeout)
        return self.pool

    def _stage(self, segment: Block, tasks: Iterable[Task]) -> Iterator[TaskResult]:
        pool = self._pool_for(segment)
        monitor, replaced = Monitor(pool.pids, bool(self.machine.gpus)), pool.replaced
        total = len(tasks) if isinstance(tasks, list) else self.job.inputs.size
        with progress_bar(self.job.progress, total, in_bytes=not self.stages) as advance:
            for task, result, resumed in pool.map(tasks, self.checkpoint.recall):
                self.job.ledger.add(result.outcome, resumed)
                advance(task.source.size if isinstance(task.source, Piece) else 1)
                monitor.sample()
                yield result
        self.stages.append(
            {
                "ops": [step.index for step in steps(segment)],
                "workers": pool.size,
                "limited_by": allot(segment, self.settings.np, self.machine).limited_by,
                "start_method": pool.start_method,
                "workers_replaced": pool.replaced - replaced,
                **monitor.summary(),
            }
        )

    def _after(self, step: Step, segment: int, spooled: list[TaskResult]) -> list[Task]:
        """Decide a whole-dataset step, and return the next segment's tasks."""
        scratch, outcome, sizes = self.job.scratch, Outcome(), [result.rows for result in spooled]
        ruling = decide(
            step,
            (load(scratch / f"{result.name}.keys") for result in spooled),
            sizes,
            outcome,
            key_count=sum(result.key_count for result in spooled),
            memory=self.settings.dedup_memory,
            scratch=scratch,
        )
        self.job.ledger.add(outcome)
        frames = [
            Spooled(result.name, decision.dropped, decision.repeated_parts)
            for result, decision in zip(spooled, ruling.decisions, strict=True)
        ]
        if ruling.order is None:
            return [Task(segment, number, frame) for number, frame in enumerate(frames)]
        shuffle = Shuffle(ruling, sizes)
        scatters = [
            Task(segment, n, Scatter(frame, shuffle.shares[n])) for n, frame in enumerate(frames)
        ]
        gathers = shuffle.gathers(list(self._stage((), scatters)))
        return [Task(segment, number, gather) for number, gather in enumerate(gathers)]
