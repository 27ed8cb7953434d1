"""What the analysis keeps of one frame.

A *visit* is one op's verdict on one row, and points at the row's visit before it. A run comes to a
visit only if it passed all the earlier ones. So the same records serve for branches, for loops and
for rows that a mapper splits or removes.
"""

import pickle
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Final

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dj_core import Indices, Keys, Mask, Origins
from dj_plugins.views.analysis.examples import Example, Topic
from dj_plugins.views.analysis.rules import Rules

KEPT, DROPPED, FAILED = range(3)
NO_VISIT: Final = -1
NOBODY: Final = -1
SEVERAL: Final = -2


@dataclass
class Call:
    """The visits of one call of an op. They are numbered on from `first`."""

    step: int
    first: int
    previous: Indices
    records: Indices
    verdicts: NDArray[np.uint8]
    origins: Origins
    stats: dict[str, pa.Array] = field(default_factory=dict)
    rules: Rules | None = None
    examples: list[tuple[Topic, Example]] = field(default_factory=list)
    keys: Keys | None = None
    """Of a deduplicator."""
    error: str = ""

    @property
    def span(self) -> slice:
        return slice(self.first, self.first + len(self.previous))


@dataclass
class Sheet:
    calls: list[Call]
    origins: Origins
    """With lines that count from the start of their file."""

    def __len__(self) -> int:
        return int(self.calls[-1].span.stop)

    @cached_property
    def steps(self) -> Indices:
        sizes = [len(call.previous) for call in self.calls]
        return np.repeat([call.step for call in self.calls], sizes)

    @cached_property
    def previous(self) -> Indices:
        return np.concatenate([call.previous for call in self.calls])

    @cached_property
    def records(self) -> Indices:
        return np.concatenate([call.records for call in self.calls])

    def of_step(self, step: int) -> list[Call]:
        return [call for call in self.calls if call.step == step]

    def stopped_by(self) -> Indices:
        """For each visit, the op at which a run loses its row by then, or `NOBODY`."""
        # The extra entry at the end is what `NO_VISIT` points at.
        stopped = np.full(len(self) + 1, NOBODY)
        for call in self.calls:
            before = stopped[call.previous]
            stopped[call.span] = np.where(
                (before == NOBODY) & (call.verdicts != KEPT), call.step, before
            )
        return stopped

    def reached(self) -> Mask:
        reached: Mask = self.stopped_by()[self.previous] == NOBODY
        return reached

    def rejected_by(self) -> Indices:
        """For each visit, the one filter that has rejected its row, or `NOBODY` or `SEVERAL`."""
        rejected = np.full(len(self) + 1, NOBODY)
        for call in self.calls:
            before = rejected[call.previous]
            if call.keys is None:
                if_dropped = np.where(np.isin(before, (NOBODY, call.step)), call.step, SEVERAL)
            else:
                # Whether a row is a duplicate is settled only for those that come this far.
                if_dropped = np.where(before == NOBODY, SEVERAL, before)
            now = np.where(call.verdicts == DROPPED, if_dropped, before)
            rejected[call.span] = np.where(call.verdicts == FAILED, SEVERAL, now)
        return rejected


class Spool:
    """Sheets on disk, so that memory does not grow with the input."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.size = 0

    def append(self, sheet: Sheet) -> None:
        self.store(self.size, sheet)
        self.size += 1

    def store(self, number: int, sheet: Sheet) -> None:
        with (self.folder / f"{number}.sheet").open("wb") as file:
            pickle.dump((sheet.calls, sheet.origins), file, pickle.HIGHEST_PROTOCOL)

    def __iter__(self) -> Iterator[Sheet]:
        for number in range(self.size):
            with (self.folder / f"{number}.sheet").open("rb") as file:
                yield Sheet(*pickle.load(file))
