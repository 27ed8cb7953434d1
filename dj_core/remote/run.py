"""The driver's side of a run whose workers another library starts."""

import pickle
import shutil
import uuid
from abc import abstractmethod
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import accumulate
from typing import Any

import cloudpickle

from dj_core.contracts.dataset_ops import Deduplicator
from dj_core.contracts.errors import DjError
from dj_core.job.deciding import Ruling, deciding, rule_on
from dj_core.job.dedup import partitions_for
from dj_core.plan.nodes import Block, Step
from dj_core.plan.passes.context import Profile
from dj_core.remote.exchange import Exchange, KeyExchange, RowExchange
from dj_core.remote.shipment import Shipment
from dj_core.remote.stage import Reply, Stage
from dj_core.remote.usage import StageUsage
from dj_core.runtime.frame import Frame
from dj_core.runtime.outcome import Outcome
from dj_core.staged.run import Results, StagedRun
from dj_core.staged.shuffle import Shuffle
from dj_core.staged.tasks import Gather, Scatter, Task, TaskResult

# A piece of a compressed file carries its rows, so only so many are sent out at once.
_ROUND_BYTES = 256 << 20
_KEYS_PER_SPLIT = 1 << 21

Requests = dict[int, bytes]


class RemoteRun(StagedRun):
    """Runs a job on workers that share a disk with the driver. Write `dispatch`, and have your
    `Executor` yield from `parts()`. Order, resume, errors and the report are taken care of."""

    @abstractmethod
    def dispatch(
        self, block: Block, stage: Stage, requests: Requests
    ) -> Generator[bytes, None, None]:
        """Have a worker call `stage.serve` on each request, again if it dies. Yield the replies,
        in any order. `block` holds the stage's ops, for their needs."""

    def shuffle(self, exchange: Exchange, requests: Requests) -> Iterator[bytes]:
        """Optional: have workers `split` the requests and `merge` each group, and yield the
        replies. Without it the driver reads a deduplicator's keys, and rows move through files."""
        raise NotImplementedError

    @property
    def _shuffles(self) -> bool:
        return type(self).shuffle is not RemoteRun.shuffle

    @contextmanager
    def _opened_stage(self, workers: int) -> Iterator[Stage]:
        (folder := self.job.scratch.absolute() / f"stage-{uuid.uuid4().hex}").mkdir()
        try:
            yield Stage(workers, folder, Shipment.of(self.job, self._options))
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def _probe(self, sample: Frame) -> Profile | None:
        with self._opened_stage(1) as stage:
            request = {0: cloudpickle.dumps(sample)}
            (reply,) = _read(self.dispatch(self.job.plan.body, stage, request))
        profile: Profile | None = reply.value
        return profile

    def _results(self, block: Block, tasks: Iterable[Task], usage: dict[str, Any]) -> Results:
        used = StageUsage()
        with self._opened_stage(self.allotment(block)["workers"]) as stage:
            for batch, arrived, requests in self._rounds(tasks):
                with closing(self.dispatch(block, stage, requests)) as payloads:
                    replies = _read(payloads)
                    for task in batch:
                        while task.number not in arrived:
                            if (reply := next(replies, None)) is None:
                                raise DjError(f"no worker answered for {task.name}; run again")
                            arrived[reply.number] = reply.value
                            used.add(reply)
                        yield task, arrived.pop(task.number), task.number not in requests
        usage.update(used.summary())

    def _rounds(
        self, tasks: Iterable[Task]
    ) -> Iterator[tuple[list[Task], dict[int, TaskResult], Requests]]:
        """Some tasks and, by number, the result that the checkpoint has or else a request."""
        batch, recalled, requests, held = [], {}, {}, 0
        for task in tasks:
            batch.append(task)
            if (result := self._checkpoint.recall(task)) is not None:
                recalled[task.number] = result
            else:
                requests[task.number] = cloudpickle.dumps(task)
                held += len(requests[task.number])
            if held > _ROUND_BYTES or (recalled and not requests):
                yield batch, recalled, requests
                batch, recalled, requests, held = [], {}, {}, 0
        yield batch, recalled, requests

    def _rule(self, step: Step, spooled: list[TaskResult], outcome: Outcome) -> Ruling:
        keys = sum(result.key_count for result in spooled)
        if not (self._shuffles and isinstance(step.op, Deduplicator) and keys):
            return super()._rule(step, spooled, outcome)
        sizes, workers = [result.rows for result in spooled], self.allotment(())["workers"]
        files = list(zip((r.name for r in spooled), accumulate([0, *sizes]), strict=False))
        each = max(1, len(files) // max(workers, keys // _KEYS_PER_SPLIT))
        splits = (files[at : at + each] for at in range(0, len(files), each))
        groups = max(workers, partitions_for(keys, self._settings.dedup_memory))
        with self._opened_stage(workers) as stage, deciding(step, outcome):
            findings = self._exchange(KeyExchange(stage, groups, step.index), splits)
            return rule_on(step, findings, sizes)

    def _move(self, scatters: list[Task], shuffle: Shuffle) -> list[Gather]:
        if not (self._shuffles and shuffle.batches):
            return super()._move(scatters, shuffle)
        # The library moves the rows, and scattering is left with booking those that are dropped.
        bookings, splits = [], []
        for task in scatters:
            scatter = task.source
            assert isinstance(scatter, Scatter)
            if len(scatter.spooled.dropped):
                bookings.append(replace(task, source=Scatter(scatter.spooled, {})))
            if scatter.shares:
                splits.append((task.number, scatter.spooled.name, scatter.shares))
        list(self._stage((), bookings))
        with self._opened_stage(self.allotment(())["workers"]) as stage:
            exchange = RowExchange(stage, len(shuffle.batches), scatters[0].segment)
            list(self._exchange(exchange, splits))
        return [
            Gather([(exchange.name(batch), 0)], order, group_sizes)
            for batch, (_, order, group_sizes) in enumerate(shuffle.batches)
        ]

    def _exchange(self, exchange: Exchange, splits: Iterable[Any]) -> Iterator[Any]:
        requests = dict(enumerate(map(pickle.dumps, splits)))
        return (reply.value for reply in _read(self.shuffle(exchange, requests)))


def _read(replies: Iterable[bytes]) -> Iterator[Reply]:
    for reply in map(pickle.loads, filter(None, replies)):
        if isinstance(reply.value, Exception):
            raise reply.value
        yield reply
