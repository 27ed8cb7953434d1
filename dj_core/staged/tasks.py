"""What a worker does: take one batch through one segment, and leave the result in scratch."""

import errno
import os
import pickle
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from dj_core.contracts.columns import Indices
from dj_core.contracts.formats import Piece
from dj_core.io.export import Part, PartWriter
from dj_core.job.deciding import merge_groups
from dj_core.job.pieces import export_frame, fields_used, read_piece
from dj_core.plan.analysis import dataset_step, segments
from dj_core.plan.nodes import Plan
from dj_core.runtime.books import Books
from dj_core.runtime.frame import Frame
from dj_core.runtime.keys import Decision
from dj_core.runtime.options import RunOptions
from dj_core.runtime.outcome import Outcome
from dj_core.runtime.runner import Condemned, Runner

_NO_ROOM = {f"OSError: [Errno {code}]": code for code in (errno.ENOSPC, errno.EDQUOT)}


@dataclass(frozen=True)
class Spooled:
    """A frame that waited for a whole-dataset step, and the step's decision on it."""

    name: str
    dropped: Indices
    repeated_parts: Any = None


@dataclass(frozen=True)
class Scatter:
    """A spooled frame whose rows must move: `shares` are the rows for each later batch."""

    spooled: Spooled
    shares: dict[int, Indices]


@dataclass(frozen=True)
class Gather:
    """A batch of moved rows: their shares by task and offset, and the order to put them in."""

    shares: list[tuple[str, int]]
    order: Indices
    group_sizes: Indices | None


@dataclass(frozen=True)
class Task:
    segment: int
    number: int
    source: Piece | Spooled | Scatter | Gather
    stamp: bytes = b""
    """Names the results and the ruling that the source comes from."""
    condemned: Condemned = field(default_factory=dict)
    careful: bool = False
    """One row at a time, to find one that kills its worker."""

    @property
    def name(self) -> str:
        kind = "scatter" if isinstance(self.source, Scatter) else "segment"
        return f"{kind}{self.segment}-{self.number}"


@dataclass(frozen=True)
class TaskResult:
    name: str
    outcome: Outcome
    rows: int = 0
    key_count: int = 0
    part: Part | None = None
    offsets: dict[int, int] = field(default_factory=dict)
    files: dict[str, int] = field(default_factory=dict)
    """The size of each scratch file that it left, to tell whether they are still whole."""
    stamp: bytes = b""
    token: bytes = field(default_factory=lambda: os.urandom(8))
    """Tells this result from that of another try at the same task."""

    def stops_the_run(self, skip_op_error: bool) -> bool:
        return any(error.fatal or not skip_op_error for error in self.outcome.errors)


def load(path: Path, offset: int = 0) -> Any:
    with path.open("rb") as file:
        file.seek(offset)
        return pickle.load(file)


def dump(path: Path, value: Any) -> None:
    with path.open("wb") as file:
        pickle.dump(value, file, pickle.HIGHEST_PROTOCOL)


class TaskRunner:
    def __init__(
        self,
        plan: Plan,
        options: RunOptions,
        part_writer: PartWriter,
        scratch: Path,
        on_call: Callable[[int, Indices], None],
    ) -> None:
        self.segments = segments(plan.body)
        self.fields = fields_used(self.segments[0])
        self.options = replace(options, on_call=on_call)
        self.part_writer = part_writer
        self.scratch = scratch
        self.runners = [Runner(segment, self.options) for segment in self.segments]
        self._last_number = -1

    def run(self, task: Task) -> TaskResult:
        """The result is committed, in one rename, once everything that it names is written."""
        result = (
            self._scatter(task, task.source)
            if isinstance(task.source, Scatter)
            else self._process(task)
        )
        _refuse_a_full_disk(result.outcome)
        stem = self.scratch / task.name
        written = [stem.with_suffix(s) for s in (".rows", ".stats", ".frame", ".keys", ".shares")]
        sizes = {path.name: path.stat().st_size for path in written if path.exists()}
        result = replace(result, files=sizes, stamp=task.stamp)
        dump(draft := self.scratch / f"{task.name}.draft", result)
        draft.replace(self.scratch / f"{task.name}.done")
        return result

    def _process(self, task: Task) -> TaskResult:
        outcome, stem = Outcome(), self.scratch / task.name
        frame, decision = self._load(task, outcome)
        runner = self.runners[task.segment]
        if task.number <= self._last_number:
            # The examples that this worker has traced come after those of this task.
            runner.traced.clear()
        self._last_number = task.number
        if task.careful:
            runner = Runner(runner.block, replace(self.options, batch_size=1))
        processed = runner.run(frame, outcome, decision, task.condemned)
        if processed.keys is None:
            part = export_frame(
                processed.frame, partial(self.part_writer.write, stem=stem), outcome
            )
            return TaskResult(task.name, outcome, outcome.rows_out, part=part)
        dump(stem.with_suffix(".frame"), processed.frame)
        dump(stem.with_suffix(".keys"), processed.keys)
        return TaskResult(task.name, outcome, len(processed.frame), len(processed.keys))

    def _load(self, task: Task, outcome: Outcome) -> tuple[Frame, Decision | None]:
        source = task.source.spooled if isinstance(task.source, Scatter) else task.source
        if isinstance(source, Piece):
            return read_piece(source, task.number, self.fields, outcome), None
        step = dataset_step(self.segments[task.segment - 1])
        assert step is not None
        if isinstance(source, Spooled):
            frame = load(self.scratch / f"{source.name}.frame")
            return frame, Decision(step, source.dropped, source.repeated_parts)
        shares = [load(self.scratch / f"{name}.shares", offset) for name, offset in source.shares]
        frame = Frame.concat(shares).take(source.order)
        if source.group_sizes is not None:
            books = Books(frame, outcome, self.options, Counter())
            frame = merge_groups(step, frame, source.group_sizes, books)
        return frame, None

    def _scatter(self, task: Task, scatter: Scatter) -> TaskResult:
        outcome, offsets = Outcome(), {}
        frame, decision = self._load(task, outcome)
        Runner((), self.options).run(frame, outcome, decision)
        with (self.scratch / f"{task.name}.shares").open("wb") as file:
            for batch, rows in scatter.shares.items():
                offsets[batch] = file.tell()
                pickle.dump(frame.take(np.asarray(rows)), file, pickle.HIGHEST_PROTOCOL)
        return TaskResult(task.name, outcome, offsets=offsets)


def _refuse_a_full_disk(outcome: Outcome) -> None:
    """An op that cannot write its file is no fault of the row, and a later run should have it."""
    for incident in outcome.errors:
        for start, code in _NO_ROOM.items():
            if incident.details["error"].startswith(start):
                raise OSError(code, f"{os.strerror(code)}, in {incident.op}")
