"""Measures what a stage's workers use."""

from collections.abc import Callable
from contextlib import suppress
from time import perf_counter
from typing import Any

import psutil

from dj_core.contracts.gpus import gpu_readings

_INTERVAL_SECONDS = 0.25
_SECONDS_PER_WORKER = 0.03
_GPU_INTERVAL_SECONDS = 2.0


class Monitor:
    """Samples the workers when `sample` is called often. A thread would spoil a fork."""

    def __init__(self, pids: Callable[[], list[int]], with_gpus: bool) -> None:
        self._pids = pids
        self._with_gpus = with_gpus
        self._started = self._sampled = self._gpus_sampled = perf_counter()
        self._cpu: dict[int, float] = {}
        self._peak_memory = 0
        self._gpu_use: list[float] = []
        self._gpu_memory = 0.0
        self._look()
        self._cpu_before = sum(self._cpu.values())

    def sample(self) -> None:
        if perf_counter() - self._sampled > self._interval:
            self._look()

    def _look(self) -> None:
        self._sampled, pids = perf_counter(), self._pids()
        self._interval = max(_INTERVAL_SECONDS, len(pids) * _SECONDS_PER_WORKER)
        for pid in pids:
            with suppress(psutil.Error):
                process = psutil.Process(pid)
                self._cpu[pid] = sum(process.cpu_times()[:4])
                self._peak_memory = max(self._peak_memory, process.memory_info().rss)
        if self._with_gpus and self._sampled - self._gpus_sampled > _GPU_INTERVAL_SECONDS:
            self._gpus_sampled = self._sampled
            self._gpu_use += [use for use in gpu_readings("utilization.gpu") if use is not None]
            self._gpu_memory = max([self._gpu_memory, *filter(None, gpu_readings("memory.used"))])

    def summary(self) -> dict[str, Any]:
        self._look()
        use = self._gpu_use
        return {
            "seconds": round(perf_counter() - self._started, 3),
            "cpu_seconds": round(sum(self._cpu.values()) - self._cpu_before, 3),
            "peak_worker_memory": self._peak_memory,
            "gpu_utilization": round(sum(use) / len(use) / 100, 3) if use else None,
            "peak_gpu_memory": int(self._gpu_memory) << 20 if use else None,
        }
