"""Commits how far a task has come, so that another try at it continues from there."""

import errno
import logging
import os
from dataclasses import dataclass, field
from operator import attrgetter
from time import perf_counter
from typing import Any, NamedTuple

import cloudpickle
import xxhash

from dj_core.execution.deciding.stored import SpooledBatch
from dj_core.execution.output.in_place import ROWS_FILE
from dj_core.execution.output.parts import Part
from dj_core.execution.scratch import TaskFiles, load, naming, pickled
from dj_core.execution.tasks import WorkerSetup
from dj_core.runtime.outcome import Outcome

_log = logging.getLogger("dj")
_NO_ROOM = {f"OSError: [Errno {code}]": code for code in (errno.ENOSPC, errno.EDQUOT)}
# A commit lists all that the task has written, so a long task must commit less often.
_WORK_PER_COMMIT = 20


class Checksum(NamedTuple):
    """Some bytes that a task wrote into a file that it shares with other tasks."""

    file: str
    offset: int
    size: int
    digest: int


@dataclass
class TaskResult:
    """Describes what a task has done so far. Its rows and its events are in scratch files."""

    name: str
    stamp: bytes
    """A digest of what the task reads. A result with another stamp is of no use."""
    run_id: str
    token: bytes = field(default_factory=lambda: os.urandom(8))
    """It tells this result from that of another try, which may have drawn other rows."""
    position: Any = None
    """Where its source continues."""
    batches: int = 0
    is_done: bool = False
    stopped: bool = False
    """Whether its last batch has an error that stops the run."""
    error: Exception | None = None
    """What stopped it, in a stage whose other tasks must first finish their paid calls."""
    rows_resumed: int = 0
    size: int = 0
    """Its weight in the progress bar."""
    counts: Outcome = field(default_factory=Outcome)
    parts: list[Part] = field(default_factory=list)
    spooled: list[SpooledBatch] = field(default_factory=list)
    file_sizes: dict[str, int] = field(default_factory=dict)
    checksums: list[Checksum] = field(default_factory=list)
    has_outputs: bool = False
    """Whether its parts are whole output files."""

    def output_sizes(self) -> dict[str, int]:
        """The bytes that it wrote to each scratch file that is to be published as it is."""
        if self.has_outputs:
            return {part.rows.name: self.file_sizes[part.rows.name] for part in self.parts}
        return {ROWS_FILE: sum(written.size for written in self.checksums)}

    def file(self, suffix: str) -> str | None:
        """The name of one of its scratch files, if it wrote that."""
        return name if (name := f"{self.name}.{suffix}") in self.file_sizes else None


class TaskProgress:
    """A task's result so far, starting from what an earlier try committed if that is intact."""

    def __init__(self, setup: WorkerSetup, name: str, stamp: bytes) -> None:
        self._setup = setup
        self._path = setup.scratch / f"{name}.progress"
        self._draft = setup.scratch / f"{name}.progress.draft"
        self.result = result = self._restored(stamp) or TaskResult(name, stamp, setup.run_id)
        if result.run_id != setup.run_id:
            result.run_id, result.rows_resumed = setup.run_id, result.counts.rows_in
            result.counts.times.clear()
        self.files = TaskFiles(setup.scratch, name, result.file_sizes)
        self._next_commit = 0.0

    def add(self, outcome: Outcome, position: Any = None) -> None:
        """Records a batch whose rows have been written."""
        _refuse_a_full_disk(outcome)
        result = self.result
        result.counts.add_counts(outcome)
        result.position, result.batches = position, result.batches + 1
        result.stopped = self.is_stopped_by(outcome)
        if outcome.rejects:
            rejects = sorted(outcome.rejects, key=attrgetter("position"))
            self.files.append("rejects", cloudpickle.dumps(rejects))
        if outcome.errors or outcome.traces or outcome.notes:
            events = Outcome(errors=outcome.errors, traces=outcome.traces, notes=outcome.notes)
            self.files.append("events", cloudpickle.dumps(events))

    def is_stopped_by(self, outcome: Outcome) -> bool:
        skips_errors = self._setup.settings.skip_op_error and not self._setup.options.debugging
        return any(error.fatal or not skips_errors for error in outcome.errors)

    def commit(self, is_done: bool = False) -> None:
        # What stopped the run, such as a missing image, may be mended before the next one.
        if self.result.stopped:
            return
        self.result.is_done = is_done
        if (start := perf_counter()) >= self._next_commit or is_done:
            with naming(self._path):
                self._draft.write_bytes(pickled(self.result))
            # A rename onto an existing file makes ext4 wait for the disk, behind all the output.
            self._path.unlink(missing_ok=True)
            self._draft.rename(self._path)
            self._next_commit = start + (perf_counter() - start) * _WORK_PER_COMMIT

    def _restored(self, stamp: bytes) -> TaskResult | None:
        try:
            if not self._path.exists():
                # An earlier try may have been killed in the middle of a commit.
                self._draft.rename(self._path)
            result: TaskResult = load(self._path)
            if result.stamp == stamp and self._is_intact(result):
                return result
        except FileNotFoundError:
            pass
        except Exception as error:  # A damaged pickle can raise anything.
            _log.debug("%s is damaged: %r", self._path, error)
        self._path.unlink(missing_ok=True)
        return None

    def _is_intact(self, result: TaskResult) -> bool:
        """Checks the task's files, and cuts off what was written to them after the commit."""
        scratch = self._setup.scratch
        for name, size in result.file_sizes.items():
            if (found := (scratch / name).stat().st_size) < size:
                return False
            if found > size:
                os.truncate(scratch / name, size)
        for checksum in result.checksums:
            with (scratch / checksum.file).open("rb") as file:
                file.seek(checksum.offset)
                if xxhash.xxh3_64_intdigest(file.read(checksum.size)) != checksum.digest:
                    return False
        return True


def _refuse_a_full_disk(outcome: Outcome) -> None:
    """A row is not at fault when an op cannot write its file, and a later run should have it."""
    for event in outcome.errors:
        for start, code in _NO_ROOM.items():
            if (message := event.details["error"]).startswith(start):
                raise OSError(code, f"{message.partition('] ')[2]}, in {event.op}")
