"""The driver's side of a run, whoever starts the workers."""

import math
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import asdict, replace
from typing import Any

from dj_core.contracts.formats import Piece
from dj_core.io.export import Part
from dj_core.job.deciding import Ruling, decide
from dj_core.job.job import Job
from dj_core.job.sample import head
from dj_core.plan.analysis import dataset_step, segments
from dj_core.plan.nodes import Block, Step
from dj_core.plan.passes.context import Profile
from dj_core.plan.visitor import steps
from dj_core.runtime.frame import Frame
from dj_core.runtime.outcome import Outcome
from dj_core.runtime.probe import SAMPLE_ROWS, affordable, is_slow, worth_probing
from dj_core.staged.checkpoint import Checkpoint, Layout, stamp_of
from dj_core.staged.progress import progress_bar
from dj_core.staged.resources import allot, this_machine, wants_cuda
from dj_core.staged.shuffle import Shuffle
from dj_core.staged.sizing import batch_rows, piece_bytes
from dj_core.staged.tasks import Gather, Scatter, Spooled, Task, TaskResult, load

Results = Generator[tuple[Task, TaskResult, bool], None, None]
"""In order: each task, its result, and whether the checkpoint had it."""


class StagedRun(ABC):
    """Runs a job one segment at a time. A subclass carries the tasks to its workers."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.machine = this_machine(with_gpus=wants_cuda(job.plan.body))
        """The `cores` and the `memory` that workers may use."""
        self._settings = job.recipe.settings
        self._options = job.recipe.run_options
        self._checkpoint = Checkpoint(job)
        self._stages: list[dict[str, Any]] = []
        job.ledger.resources.update(executor=self._settings.executor_type, stages=self._stages)

    def allotment(self, block: Block) -> dict[str, Any]:
        """What a stage is given, as the report shows it. It must have `workers`.

        By default that is what this machine allows, with `start_method` and `limited_by`.
        """
        return asdict(allot(block, self._settings.np, self.machine))

    def parts(self) -> Generator[Part, None, None]:
        """What `Executor.execute` yields."""
        if (layout := self._checkpoint.restore()) is None:
            self._checkpoint.store(layout := self._lay_out())
        batch_size = self._settings.batch_size or layout.batch_size
        self.job.plan, self._options = layout.plan, replace(self._options, batch_size=batch_size)
        self.job.ledger.resources.update(piece_bytes=layout.piece_bytes, batch_size=batch_size)
        pieces = self.job.inputs.pieces(layout.piece_bytes)
        tasks: Iterable[Task] = (Task(0, number, piece) for number, piece in enumerate(pieces))
        for number, block in enumerate(segments(layout.plan.body)):
            with closing(self._stage(block, tasks)) as results:
                if (step := dataset_step(block)) is None:
                    yield from (result.part for result in results if result.part)
                else:
                    tasks = self._after(step, number + 1, [r for r in results if r.rows])

    @abstractmethod
    def _probe(self, sample: Frame) -> Profile | None:
        """Have a worker probe the job's plan. `None` if it died."""

    @abstractmethod
    def _results(self, block: Block, tasks: Iterable[Task], usage: dict[str, Any]) -> Results:
        """Run the tasks that the checkpoint lacks, and note in `usage` what that took."""

    def _lay_out(self) -> Layout:
        recipe, body, size = self.job.recipe, self.job.plan.body, self.job.inputs.size
        profile, row_bytes, workers = None, 0.0, self.allotment(body)["workers"]
        probing = recipe.may_reorder and worth_probing(body)
        if probing and (rows := len(sample := head(self.job.inputs, SAMPLE_ROWS))):
            row_bytes = sum(map(len, map(sample.records.as_read, range(rows)))) / rows
            in_all = rows if rows < SAMPLE_ROWS else (size or math.inf) / max(row_bytes, 1)
            if len(sample := affordable(body, sample, max(in_all, rows) / workers)):
                profile = self._probe(sample)
        return Layout(
            recipe.optimized(None if recipe.extra_passes else profile),
            piece_bytes(size, workers, profile, row_bytes, is_slow(body)),
            batch_rows(profile, self.machine.memory // workers),
        )

    def _stage(self, block: Block, tasks: Iterable[Task]) -> Generator[TaskResult, None, None]:
        stage = {"ops": [step.index for step in steps(block)], **self.allotment(block)}
        total = len(tasks) if isinstance(tasks, list) else self.job.inputs.size
        with (
            progress_bar(self.job.progress, total, in_bytes=not self._stages) as advance,
            closing(self._results(block, tasks, stage)) as results,
        ):
            for task, result, resumed in results:
                self.job.ledger.add(result.outcome, resumed)
                advance(task.source.size if isinstance(task.source, Piece) else 1)
                yield result
        self._stages.append(stage)

    def _after(self, step: Step, segment: int, spooled: list[TaskResult]) -> list[Task]:
        """Decide a whole-dataset step, and return the next segment's tasks."""
        ruling = self._rule(step, spooled, outcome := Outcome())
        self.job.ledger.add(outcome)
        stamp = stamp_of(spooled, ruling)
        frames = [
            Spooled(result.name, decision.dropped, decision.repeated_parts)
            for result, decision in zip(spooled, ruling.decisions, strict=True)
        ]
        sources: Sequence[Spooled | Gather] = frames
        if ruling.order is not None:
            shuffle = Shuffle(ruling, [result.rows for result in spooled])
            scatters = [
                Task(segment, number, Scatter(*pair), stamp)
                for number, pair in enumerate(zip(frames, shuffle.shares, strict=True))
            ]
            sources = self._move(scatters, shuffle)
        return [Task(segment, number, source, stamp) for number, source in enumerate(sources)]

    def _rule(self, step: Step, spooled: list[TaskResult], outcome: Outcome) -> Ruling:
        return decide(
            step,
            (load(self.job.scratch / f"{result.name}.keys") for result in spooled),
            [result.rows for result in spooled],
            outcome,
            key_count=sum(result.key_count for result in spooled),
            memory=self._settings.dedup_memory,
            scratch=self.job.scratch,
        )

    def _move(self, scatters: list[Task], shuffle: Shuffle) -> list[Gather]:
        return shuffle.gathers(list(self._stage((), scatters)))
