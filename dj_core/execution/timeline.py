"""Divides a run's wall time among reading, the ops, the inter-vars and writing."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from time import perf_counter
from typing import get_args

from dj_core.execution.report import TimeReport
from dj_core.plan.nodes import Block
from dj_core.plan.visitor import steps
from dj_core.runtime.outcome import WHOLE_TASK, TimeKey, TimeKind

_KINDS = get_args(TimeKind)


class Timeline:
    """Turns the seconds that workers measure side by side into parts of the run's own time."""

    def __init__(self) -> None:
        self._started = perf_counter()
        self._parts: defaultdict[TimeKey, float] = defaultdict(float)
        self._measured: defaultdict[TimeKey, float] = defaultdict(float)
        """What workers have measured in the stage that is under way."""

    def add(self, times: Mapping[TimeKey, float]) -> None:
        for key, seconds in times.items():
            self._measured[key] += seconds

    @contextmanager
    def timing(self, kind: TimeKind, index: int | None = None) -> Iterator[None]:
        """Counts all the time meanwhile as one part."""
        start = perf_counter()
        yield
        self._parts[kind, index, ""] += perf_counter() - start

    @contextmanager
    def stage(self, block: Block) -> Iterator[None]:
        """Divides the time meanwhile as the workers report that they spent it."""
        start = perf_counter()
        yield
        for key, seconds in wall_times(self._measured, perf_counter() - start, block).items():
            self._parts[key] += seconds
        self._measured.clear()

    def report(self, block: Block) -> tuple[float, list[TimeReport]]:
        """Returns the seconds so far, and the parts that add up to them, in recipe order."""
        total, parts = perf_counter() - self._started, self._parts.copy()
        for key, seconds in wall_times(self._measured, total - sum(parts.values()), block).items():
            parts[key] += seconds
        parts["other", None, ""] = max(0.0, total - sum(parts.values()))
        return total, [TimeReport(*key, parts[key]) for key in sorted(parts, key=_place)]


def _place(key: TimeKey) -> tuple[int, int, int]:
    kind, index, _ = key
    rank = _KINDS.index(kind)
    return (rank, 0, 0) if index is None else (_KINDS.index("op"), index, rank)


def wall_times(
    measured: Mapping[TimeKey, float], wall: float, block: Block
) -> dict[TimeKey, float]:
    """Scales the workers' seconds down by the mean number of workers that were busy at once."""
    parts = {key: seconds for key, seconds in measured.items() if key != WHOLE_TASK}
    awaiting = {step.index for step in steps(block) if step.op.awaits}
    waits = {key for key in parts if key[1] in awaiting and key[0] in ("op", "inter_var")}
    waited = sum(parts[key] for key in waits)
    worked = sum(parts.values()) - waited
    busy = max(measured.get(WHOLE_TASK, worked + waited), worked)
    if worked + waited > busy and waited:
        # Many batches of a worker wait at once, so together they get only what its work leaves.
        parts.update({key: parts[key] * (busy - worked) / waited for key in waits})
    scale = wall / busy if busy > max(wall, 0.0) else 1.0
    return {key: seconds * scale for key, seconds in parts.items()}
