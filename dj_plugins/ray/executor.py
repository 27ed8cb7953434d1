"""Runs a job on Ray Data. The blocks hold requests and replies; rows stay with the workers."""

import logging
import math
import os
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import Any

from dj_core import (
    Block,
    DjError,
    Exchange,
    Executor,
    Job,
    Part,
    RemoteRun,
    Stage,
    describe_error,
    steps,
)
from dj_plugins.ray import worker
from dj_plugins.ray.cluster import connected
from dj_plugins.ray.needs import Needs, Resources

_log = logging.getLogger("dj")

# Ray schedules a few hundred blocks a second, so a large run puts several requests in each.
_BLOCKS_PER_WORKER = 8
_MOST_REQUESTS_PER_BLOCK = 32


class RayExecutor(Executor):
    def execute(self, job: Job) -> Generator[Part, None, None]:
        yield from _RayRun(job).connected_parts()


def _nodes() -> list[Resources]:
    import ray

    return [node["Resources"] for node in ray.nodes() if node["Alive"]]


@contextmanager
def _quiet_context() -> Iterator[None]:
    """Settings for the datasets made inside, which leave the program's own as they are."""
    from ray.data import DataContext

    context = DataContext.get_current().copy()
    context.enable_progress_bars = context.print_on_execution_start = False
    log = logging.getLogger("ray.data")
    level = log.level
    log.setLevel(logging.CRITICAL if not os.environ.get("DJ_DEBUG") else level)
    try:
        with DataContext.current(context):
            yield
    finally:
        log.setLevel(level)


class _RayRun(RemoteRun):
    _home: str | None = None
    """The user's, when Ray was started for this run."""

    def connected_parts(self) -> Generator[Part, None, None]:
        settings, machine, home = self.job.recipe.settings, self.machine, os.path.expanduser("~")
        widest = max((step.op.num_cpus or 1 for step in steps(self.job.plan.body)), default=1)
        cores: float = math.ceil(min(settings.np * max(widest, 1), machine.cores))
        with connected(settings.ray_address, int(cores), machine.memory) as local:
            self._home, self._nodes = home if local else None, _nodes()
            cores, memory = (sum(n.get(name, 0) for n in self._nodes) for name in ("CPU", "memory"))
            self.machine = replace(machine, cores=cores, memory=int(memory))
            self.job.ledger.resources["nodes"] = len(self._nodes)
            yield from self.parts()

    def _needs(self, block: Block) -> Needs:
        needs = Needs.of(block, any(node.get("GPU") for node in self._nodes))
        if self._home is None:
            return needs
        # No larger node will ever join, so the stage makes do, as on the default executor.
        (node,) = self._nodes
        return replace(
            needs,
            num_cpus=min(needs.num_cpus, node["CPU"]),
            num_gpus=min(needs.num_gpus, node.get("GPU", 0)),
            memory=min(needs.memory, int(node["memory"])),
        )

    def allotment(self, block: Block) -> dict[str, Any]:
        needs, settings = self._needs(block), self.job.recipe.settings
        room, scarcest = needs.room(self._nodes)
        capped = self._home is not None or "np" in settings.model_fields_set
        limits = {"np": settings.np} if capped else {}
        limits |= {"num_proc": needs.num_proc} if needs.num_proc else {}
        limits[scarcest] = room
        limited_by = min(limits, key=limits.__getitem__)
        return {
            "workers": max(1, limits[limited_by]),
            "limited_by": limited_by,
            "compute": "actors" if needs.actors else "tasks",
            "requests": {name: getattr(needs, name) for name in ("num_cpus", "num_gpus", "memory")},
        }

    def dispatch(
        self, block: Block, stage: Stage, requests: dict[int, bytes]
    ) -> Generator[bytes, None, None]:
        from ray.data import ActorPoolStrategy, TaskPoolStrategy

        needs, handler = self._needs(block), worker.Handler(stage, self._home)
        room, scarcest = needs.room(self._nodes)
        if not room:
            _log.warning("No node meets this stage's %s; waiting for one to join.", scarcest)
        count = min(stage.workers, len(requests))
        how: dict[str, Any] = (
            {
                "fn": worker.Actor,
                "fn_constructor_args": (handler,),
                "compute": ActorPoolStrategy(min_size=1, max_size=count, initial_size=count),
            }
            if needs.actors
            else {"fn": worker.handle, "fn_args": (handler,), "compute": TaskPoolStrategy(count)}
        )
        asked = {name: n for name, n in self.allotment(block)["requests"].items() if n}
        with _quiet_context():
            blocks = _blocks(requests, count)
            yield from _payloads(
                blocks.map_batches(batch_size=1, batch_format="pyarrow", **how, **asked)
            )

    def shuffle(self, exchange: Exchange, requests: dict[int, bytes]) -> Iterator[bytes]:
        workers = exchange.stage.workers
        how = {"batch_format": "pyarrow", "fn_args": (exchange,)}
        with _quiet_context():
            shares = _blocks(requests, workers).map_batches(worker.split, batch_size=1, **how)
            # Ray hashes the group, so there are spare partitions, lest one get most of them.
            partitions = min(2 * exchange.groups, max(exchange.groups, 2 * workers))
            yield from _payloads(
                shares.groupby("number", partitions).map_groups(worker.merge, **how)
            )


def _blocks(requests: dict[int, bytes], workers: int) -> Any:
    import ray.data

    items = list(requests.items())
    each = min(max(1, len(items) // (workers * _BLOCKS_PER_WORKER)), _MOST_REQUESTS_PER_BLOCK)
    starts = range(0, len(items), each)
    return ray.data.from_blocks([worker.table_of(items[at : at + each]) for at in starts])


def _payloads(dataset: Any) -> Iterator[bytes]:
    from ray.exceptions import RayError

    tables = dataset.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0)
    try:
        with closing(iter(tables)) as batches:
            for table in batches:
                yield from table["payload"].to_pylist()
    except RayError as error:
        cause = describe_error(error).strip().splitlines()[-1]
        raise DjError(f"Ray failed: {cause}. The same command continues the run.") from error
