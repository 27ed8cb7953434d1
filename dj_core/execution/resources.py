"""How many workers a stage gets, and how they start."""

import math
import os
import sys
from dataclasses import dataclass
from pathlib import Path

from dj_core.contracts.device_inter_var import DeviceInterVar
from dj_core.contracts.gpus import gpu_readings
from dj_core.contracts.op import Op
from dj_core.plan.nodes import Block
from dj_core.plan.visitor import steps
from dj_core.recipe.recipe import Recipe


@dataclass(frozen=True)
class Machine:
    cores: float
    memory: int
    """Bytes that are available."""
    gpus: int = 0
    gpu_memory: int = 0
    """Bytes that are free on the fullest GPU, or 0 if a GPU does not tell."""


@dataclass(frozen=True)
class WorkerLimits:
    workers: int
    start_method: str
    limited_by: str


def _cgroup_values(root: Path, membership: Path, controller: str, name: str) -> list[list[str]]:
    """The words of a cgroup file, for this process's group and each one above it."""
    found = []
    for line in _read(membership).splitlines():
        _, controllers, group = line.split(":", 2)
        if controller in controllers.split(","):
            relative = Path(group.lstrip("/"))
            found += [
                _read(root / controllers / f / name).split() for f in (relative, *relative.parents)
            ]
    return [words for words in found if words and words[0] not in ("max", "-1")]


def _read(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""


def this_machine(
    with_gpus: bool = False,
    cgroups: Path = Path("/sys/fs/cgroup"),
    membership: Path = Path("/proc/self/cgroup"),
) -> Machine:
    """What this process may use, within its CPU affinity and its cgroup (version 1 or 2)."""
    import psutil

    def values(controller: str, name: str) -> list[list[str]]:
        return _cgroup_values(cgroups, membership, controller, name)

    cores = [
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    ]
    period = next((int(words[0]) for words in values("cpu", "cpu.cfs_period_us")), 100_000)
    quotas = [int(quota) / int(span) for quota, span in values("", "cpu.max")]
    quotas += [int(words[0]) / period for words in values("cpu", "cpu.cfs_quota_us")]
    limits = values("", "memory.max") + values("memory", "memory.limit_in_bytes")
    memory = min([psutil.virtual_memory().available, *(int(words[0]) for words in limits)])
    free = gpu_readings("memory.free") if with_gpus else []
    known = [reading for reading in free if reading is not None]
    gpu_memory = int(min(known)) << 20 if known and len(known) == len(free) else 0
    return Machine(min([*cores, *quotas]), memory, len(free), gpu_memory)


def usable_cores() -> float:
    """Returns the cores that this process may use, given its CPU affinity and its cgroup."""
    return this_machine().cores


def wants_cuda(block: Block) -> bool:
    return any(step.op.wants_cuda for step in steps(block))


def can_use_device_workers(block: Block) -> bool:
    """Whether there are ops for a GPU, and each leaves all its work there to a `DeviceInterVar`."""
    ops = [step.op for step in steps(block) if step.op.wants_cuda]
    parts = [part for op in ops for part in (op, *op.inter_vars) if part.can_use_cuda]
    return bool(parts) and all(isinstance(part, DeviceInterVar) for part in parts)


def _gpu_limits(ops: list[Op], machine: Machine) -> dict[str, float]:
    """For an op on a GPU, `memory` is the GPU's. One that states no need gets a GPU to itself."""
    share = max(op.num_gpus or 0 for op in ops)
    gpu_memory = sum(op.memory or 0 for op in ops)
    limits = {}
    if share or not (gpu_memory and machine.gpu_memory):
        limits["num_gpus"] = machine.gpus / (share or 1)
    if gpu_memory and machine.gpu_memory:
        limits["GPU memory"] = machine.gpus * (machine.gpu_memory // gpu_memory)
    return limits


def allot_devices(recipe: Recipe, machine: Machine) -> int:
    """How many device workers a run gets. With 0, the workers run the models themselves."""
    block, wanted = recipe.plan.body, recipe.settings.device_workers
    if not can_use_device_workers(block) or (wanted is None and not machine.gpus):
        return 0
    if wanted is None:
        ops = [step.op for step in steps(block) if step.op.wants_cuda]
        # One that others feed can keep a GPU busy, so spare memory is no reason for a second.
        limits = {"num_gpus": machine.gpus, **_gpu_limits(ops, machine)}
        wanted = max(1, int(min(limits.values())))
    # Each worker feeds one of them.
    return min(wanted, recipe.settings.np)


def allot(block: Block, np: int, machine: Machine, device_workers: int = 0) -> WorkerLimits:
    """The most workers that every need allows. A worker holds all ops and runs one at a time."""
    ops = [step.op for step in steps(block)]
    on_gpu = [op for op in ops if op.wants_cuda and (machine.gpus or device_workers)]
    feeds_devices = bool(on_gpu and device_workers)
    # A worker leaves its core free while it waits for a device.
    cores = math.ceil(machine.cores) * (2 if feeds_devices else 1)
    limits = {"np": float(np), "cores": float(cores)}
    if counts := [op.num_proc for op in ops if op.num_proc]:
        limits["num_proc"] = min(counts)
    if calls := [op.concurrency_limit for op in ops if op.concurrency_limit]:
        limits["max_concurrency"] = min(calls)
    if cpus := max((op.num_cpus or 0 for op in ops), default=0):
        limits["num_cpus"] = machine.cores / cpus
    if memory := sum(op.memory or 0 for op in ops if op not in on_gpu):
        limits["memory"] = machine.memory / memory
    holds_gpu = bool(on_gpu) and not feeds_devices
    if holds_gpu:
        limits |= _gpu_limits(on_gpu, machine)
    limited_by = min(limits, key=limits.__getitem__)
    parts = [part for op in ops for part in (op, *op.inter_vars)]
    forkable = sys.platform == "linux" and not holds_gpu and all(part.forkable for part in parts)
    return WorkerLimits(
        max(1, int(limits[limited_by])), "fork" if forkable else "spawn", limited_by
    )
