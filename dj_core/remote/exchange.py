"""The two shuffles of a whole-dataset step, for an executor whose library can shuffle."""

import pickle
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np

from dj_core.contracts.columns import Indices
from dj_core.contracts.dataset_ops import Deduplicator, Keys
from dj_core.job.deciding import deciding, examine
from dj_core.job.dedup import partition_of
from dj_core.plan.visitor import steps
from dj_core.remote.stage import Reply, Stage, worker_of
from dj_core.runtime.frame import Frame
from dj_core.staged.tasks import dump, load


@dataclass(frozen=True)
class Exchange(ABC):
    """Workers `split` each request into shares, and `merge` all the shares of one group."""

    stage: Stage
    groups: int

    def split(self, request: bytes) -> list[tuple[int, bytes]]:
        """Each share, after the number of its group."""
        shares = self._split(pickle.loads(request))
        return [(group, pickle.dumps(share, pickle.HIGHEST_PROTOCOL)) for group, share in shares]

    def merge(self, group: int, shares: Sequence[bytes]) -> bytes:
        """A reply for the driver. The shares may come in any order."""
        return worker_of(self.stage).answer(group, lambda: Reply(group, self._merge(group, shares)))

    @property
    def _scratch(self) -> Path:
        return worker_of(self.stage).shipment.scratch

    @abstractmethod
    def _split(self, request: Any) -> Iterator[tuple[int, Any]]: ...

    @abstractmethod
    def _merge(self, group: int, shares: Sequence[bytes]) -> Any: ...


@dataclass(frozen=True)
class KeyExchange(Exchange):
    """Brings equal keys together. Only the numbers of duplicate rows reach the driver."""

    step: int

    def _split(self, request: list[tuple[str, int]]) -> Iterator[tuple[int, Keys]]:
        batches = [(load(self._scratch / f"{name}.keys"), first) for name, first in request]
        keys = Keys.concat([keys.with_rows(keys.rows + first) for keys, first in batches])
        where = partition_of(keys, self.groups)
        order = np.argsort(where)
        groups, starts = np.unique(where[order], return_index=True)
        for group, share in zip(groups.tolist(), np.split(order, starts[1:]), strict=False):
            yield group, keys.take(share)

    def _merge(self, group: int, shares: Sequence[bytes]) -> tuple[Indices, Indices]:
        (step,) = (s for s in steps(worker_of(self.stage).plan.body) if s.index == self.step)
        assert isinstance(step.op, Deduplicator)
        with deciding(step):
            return examine(step.op, Keys.concat(list(map(pickle.loads, shares))))


@dataclass(frozen=True)
class RowExchange(Exchange):
    """Brings the rows of each batch of a new order together, and leaves them in scratch."""

    segment: int

    def name(self, batch: int) -> str:
        return f"moved{self.segment}-{batch}"

    def _split(self, request: tuple[int, str, dict[int, Indices]]) -> Iterator[tuple[int, Any]]:
        number, name, shares = request
        frame: Frame = load(self._scratch / f"{name}.frame")
        for batch, rows in shares.items():
            yield batch, (number, frame.take(rows))

    def _merge(self, group: int, shares: Sequence[bytes]) -> None:
        ordered = sorted(map(pickle.loads, shares), key=itemgetter(0))
        moved = Frame.concat([frame for _, frame in ordered])
        dump(self._scratch / f"{self.name(group)}.shares", moved)
