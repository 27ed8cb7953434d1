"""The default executor. Workers read, process and write; the parent only orders the pieces."""

from collections.abc import Generator, Iterable
from contextlib import closing
from typing import Any

from dj_core.io.export import Part
from dj_core.job.job import Executor, Job
from dj_core.local.pool import Pool
from dj_core.local.worker import Assignment, ProbeRequest
from dj_core.plan.nodes import Block
from dj_core.plan.passes.context import Profile
from dj_core.runtime.frame import Frame
from dj_core.staged.monitor import Monitor
from dj_core.staged.run import Results, StagedRun
from dj_core.staged.tasks import Task


class LocalExecutor(Executor):
    def execute(self, job: Job) -> Generator[Part, None, None]:
        with closing(_LocalRun(job)) as run:
            yield from run.parts()


class _LocalRun(StagedRun):
    _pool: Pool | None = None

    def close(self) -> None:
        if self._pool is not None:
            self._pool.close()

    def _probe(self, sample: Frame) -> Profile | None:
        # All workers probe, because each has to load its kernels and models anyway.
        replies = self._pool_for(self.job.plan.body).ask_all(ProbeRequest(sample))
        return next((reply for reply in replies if isinstance(reply, Profile)), None)

    def _results(self, block: Block, tasks: Iterable[Task], usage: dict[str, Any]) -> Results:
        pool = self._pool_for(block)
        monitor, replaced = Monitor(pool.pids, bool(self.machine.gpus)), pool.replaced
        for result in pool.map(tasks, self._checkpoint.recall):
            monitor.sample()
            yield result
        usage.update(workers_replaced=pool.replaced - replaced, **monitor.summary())

    def _pool_for(self, block: Block) -> Pool:
        """The pool of the stage before if it will do, so that ops are set up once."""
        job, pool, allotment = self.job, self._pool, self.allotment(block)
        assignment = Assignment(job.plan, self._options, job.export.part_writer, job.scratch)
        wanted = (allotment["workers"], allotment["start_method"])
        if pool is None or (pool.size, pool.start_method) != wanted:
            self.close()
            pool = self._pool = Pool(assignment, *wanted, self._settings.row_timeout)
        elif pool.assignment != assignment:
            pool.reassign(assignment)
        return pool
