"""Runs a job's tasks on Ray's actors. Only descriptions and counts travel through Ray."""

import logging
import math
import os
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from dj_core import Block, DeviceService, Executor, Job, Part, RemoteRun, Stage, steps
from dj_plugins.ray.cluster import connected
from dj_plugins.ray.needs import Needs, Resources, device_share

if TYPE_CHECKING:
    from dj_plugins.ray.actors import ActorPool
    from dj_plugins.ray.devices import DeviceActors

_log = logging.getLogger("dj")


def _has_gpus(nodes: list[Resources]) -> bool:
    return any(node.get("GPU") for node in nodes)


class RayExecutor(Executor):
    def execute(self, job: Job) -> Generator[Part, None, None]:
        yield from _RayRun(job).connected_parts()


class _RayRun(RemoteRun):
    _home: str | None = None
    """The user's home, if Ray was started for this run."""
    _pool: "ActorPool | None" = None
    _devices: "DeviceActors | None" = None

    def connected_parts(self) -> Generator[Part, None, None]:
        settings, machine, home = self.job.recipe.settings, self.machine, os.path.expanduser("~")
        widest = max((step.op.num_cpus or 1 for step in steps(self.job.plan.body)), default=1)
        cores: float = math.ceil(min(settings.np * max(widest, 1), machine.cores))
        with connected(settings.ray_address, int(cores), machine.memory) as local:
            self._home, nodes = home if local else None, self._nodes()
            cores, memory = (sum(node.get(name, 0) for node in nodes) for name in ("CPU", "memory"))
            self.machine = replace(machine, cores=cores, memory=int(memory))
            try:
                yield from self.parts()
            finally:
                if self._pool is not None:
                    self._pool.close()

    def _nodes(self) -> list[Resources]:
        import ray

        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        resources = self.job.ledger.resources
        resources["nodes"] = max(resources.get("nodes", 0), len(nodes))
        return nodes

    def _needs(self, block: Block, nodes: list[Resources]) -> Needs:
        needs = Needs.of(block, _has_gpus(nodes), self._devices is not None)
        if self._home is None:
            return needs
        # No larger node will ever join, so the stage makes do, as on the default executor.
        (node,) = nodes
        return replace(
            needs,
            num_cpus=min(needs.num_cpus, node["CPU"]),
            num_gpus=min(needs.num_gpus, node.get("GPU", 0)),
            memory=min(needs.memory, int(node["memory"])),
        )

    @contextmanager
    def device_workers(self, service: DeviceService) -> Iterator[int]:
        from dj_plugins.ray.devices import DeviceActors

        settings, nodes = self.job.recipe.settings, self._nodes()
        if not (_has_gpus(nodes) if settings.device_workers is None else settings.device_workers):
            yield 0
            return
        share = device_share(self.job.plan.body, nodes, settings.device_workers)
        most = min(
            settings.device_workers or math.inf, settings.np if self._is_capped else math.inf
        )
        with closing(DeviceActors(service, share, most, self._home)) as self._devices:
            yield self._devices.start(nodes)

    @property
    def _is_capped(self) -> bool:
        return self._home is not None or "np" in self.job.recipe.settings.model_fields_set

    def allotment(self, block: Block) -> dict[str, Any]:
        nodes, settings = self._nodes(), self.job.recipe.settings
        room, scarcest = (needs := self._needs(block, nodes)).room(nodes)
        if self._devices is not None:
            self._devices.grow(nodes)
        limits = {"np": settings.np} if self._is_capped else {}
        limits |= {"num_proc": needs.num_proc} if needs.num_proc else {}
        if calls := [it.op.concurrency_limit for it in steps(block) if it.op.concurrency_limit]:
            limits["max_concurrency"] = min(calls)
        limits[scarcest] = room
        limited_by = min(limits, key=limits.__getitem__)
        return {
            "workers": max(1, limits[limited_by]),
            "limited_by": limited_by,
            "compute": "actors",
            "requests": needs.requests(),
        }

    def dispatch(
        self, block: Block, stage: Stage, requests: dict[int, bytes]
    ) -> Generator[bytes, None, None]:
        from dj_plugins.ray.actors import ActorPool

        needs = self._needs(block, nodes := self._nodes())
        room, scarcest = needs.room(nodes)
        if not room:
            _log.warning("No node meets this stage's %s; waiting for one to join.", scarcest)
        # Actors serve on, with their models, until a stage needs others.
        if self._pool is None or self._pool.needs != needs:
            if self._pool is not None:
                self._pool.close()
            self._pool = ActorPool(needs, self._home)
        yield from self._pool.serve(stage, requests, lambda: self.allotment(block)["workers"])
