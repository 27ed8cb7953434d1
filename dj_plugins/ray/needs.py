"""What a stage asks of the cluster."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from dj_core import Block, steps

Resources = Mapping[str, float]
"""The resources of one node, under Ray's names."""


@dataclass(frozen=True)
class Needs:
    """What one worker needs. It holds all of a stage's ops, and runs one at a time."""

    num_cpus: float
    num_gpus: float
    memory: int
    num_proc: int | None

    @classmethod
    def of(cls, block: Block, has_gpus: bool, has_device_workers: bool = False) -> "Needs":
        ops = [step.op for step in steps(block)]
        on_gpu = [op for op in ops if op.wants_cuda and (has_gpus or op.num_gpus)]
        share = max((op.num_gpus or 0 for op in on_gpu), default=0) or float(bool(on_gpu))
        if has_device_workers:
            on_gpu, share = [op for op in ops if op.wants_cuda], 0
        # For an op on a GPU, `memory` is the GPU's, which Ray does not count.
        memory = sum(op.memory or 0 for op in ops if op not in on_gpu)
        return cls(
            max((op.num_cpus or 0 for op in ops), default=0) or 1,
            share,
            memory,
            min((op.num_proc for op in ops if op.num_proc), default=None),
        )

    def requests(self) -> dict[str, float]:
        """Returns the options that reserve these needs in Ray."""
        return {"num_cpus": self.num_cpus, "num_gpus": self.num_gpus, "memory": self.memory}

    def room(self, nodes: Sequence[Resources]) -> tuple[int, str]:
        """How many such workers the nodes hold, and the need that limits them."""
        needs = {"num_cpus": "CPU", "num_gpus": "GPU", "memory": "memory"}
        fits = {
            need: [int(node.get(resource, 0) / amount + 1e-9) for node in nodes]
            for need, resource in needs.items()
            if (amount := getattr(self, need))
        }
        count = sum(map(min, zip(*fits.values(), strict=True)))
        return count, min(fits, key=lambda need: sum(fits[need]))


def device_share(block: Block, nodes: Sequence[Resources], device_workers: int | None) -> float:
    """The GPUs of one device worker: what the ops ask, or less so that `device_workers` fit."""
    if not (gpus := sum(node.get("GPU", 0) for node in nodes)):
        return 0
    share = Needs.of(block, True).num_gpus
    if device_workers and device_workers * share > gpus:
        return 1 / math.ceil(device_workers / gpus)
    return share
