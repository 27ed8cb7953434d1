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
from typing import Any, Final, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dj_core import Deduplicator, Indices, Keys, Mask, Origins
from dj_plugins.views.analysis.examples import Examples
from dj_plugins.views.analysis.rules import Rules

KEPT, DROPPED, FAILED = range(3)
NO_VISIT: Final = -1
NOBODY: Final = -1
SEVERAL: Final = -2


class Failure(NamedTuple):
    error: str
    row: str
    """The row as it was read. It is empty if a filter had dropped the row."""


@dataclass
class Call:
    """The visits of one call of an op. They are numbered on from `first`."""

    step: int
    kind: str
    first: int
    previous: Indices
    records: Indices
    verdicts: NDArray[np.uint8]
    origins: Origins
    stats: dict[str, pa.Array] = field(default_factory=dict)
    rules: Rules | None = None
    examples: Examples | None = None
    keys: Keys | None = None
    """Of a deduplicator."""
    scores: list[Any] | None = None
    """The values that its `prefer` compares."""
    failures: dict[int, Failure] = field(default_factory=dict)
    """By position in the call, for the rows that had not failed before."""
    round_before: Indices | None = None
    """In a loop, each row's latest earlier visit to the same op."""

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

    @property
    def verdicts(self) -> NDArray[np.uint8]:
        return np.concatenate([call.verdicts for call in self.calls])

    @cached_property
    def children(self) -> Indices:
        """For each visit, how many rows go on from it. Only a mapper makes more than one."""
        return np.bincount(self.previous[self.previous != NO_VISIT], minlength=len(self))

    @property
    def round_before(self) -> Indices:
        visits = np.full(len(self), NO_VISIT)
        for call in self.calls:
            if call.round_before is not None:
                visits[call.span] = call.round_before
        return visits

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

    def rejected_at(self) -> Indices:
        """For each visit, the visit at which just one filter has rejected its row.

        It is `NOBODY` if none has, and `SEVERAL` if the row is lost for another reason too.
        """
        rejected = np.full(len(self) + 1, NOBODY)
        for call in self.calls:
            before = rejected[call.previous]
            if call.kind == Deduplicator.kind:
                # Whether a row is a duplicate is settled only for those that come this far.
                if_dropped = np.where(before == NOBODY, SEVERAL, before)
            else:
                is_own = (before > NOBODY) & (self.steps[before.clip(0)] == call.step)
                own = np.arange(call.first, call.span.stop)
                if_dropped = np.select([before == NOBODY, is_own], [own, before], SEVERAL)
            now = np.where(call.verdicts == DROPPED, if_dropped, before)
            rejected[call.span] = np.where(call.verdicts == FAILED, SEVERAL, now)
        return rejected

    def first_rejections(self) -> Mask:
        """For each visit, whether its op drops the row, and did not in an earlier round."""
        first: Mask = self.verdicts == DROPPED
        is_lost = np.append(self.verdicts != KEPT, False)
        for call in self.calls:
            if call.round_before is not None:
                first[call.span] &= ~is_lost[call.round_before]
                is_lost[call.span] |= is_lost[call.round_before]
        return first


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
