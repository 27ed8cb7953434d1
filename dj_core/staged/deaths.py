"""Narrows the deaths of a task's workers down to the rows that cause them."""

import traceback
from dataclasses import dataclass, field, replace

from dj_core.contracts.columns import Indices
from dj_core.contracts.errors import DjError, describe_error
from dj_core.runtime.options import NO_STEP
from dj_core.staged.tasks import Task

SEVERAL = -1
_SPARE_DEATHS = 2


def sole_record(records: Indices) -> int:
    """The record that a call is about: one row, or the children of one."""
    return int(records[0]) if len(records) and records[0] == records[-1] else SEVERAL


def overdue(row_timeout: float) -> str:
    return f"it ran past row_timeout ({row_timeout:g} s)"


@dataclass
class Deaths:
    """One task's. After the first it runs a row at a time, which shows the culprit."""

    proofs: int = 1
    """The deaths over one row alone that it takes to give the row up."""
    count: int = 0
    _unexplained: int = 0
    _careful: bool = False
    _suspects: dict[tuple[int, int], int] = field(default_factory=dict)
    _condemned: dict[tuple[int, int], str] = field(default_factory=dict)

    def add(self, step: int, record: int, cause: str) -> None:
        """Raises `DjError` when workers keep dying and no row is to blame."""
        self.count += 1
        self._unexplained += 1
        if self._careful and step != NO_STEP and record != SEVERAL:
            self._suspects[step, record] = self._suspects.get((step, record), 0) + 1
            if self._suspects[step, record] == self.proofs:
                self._condemned[step, record] = cause
                self._unexplained = 0
        self._careful |= step != NO_STEP
        if self._unexplained > self.proofs + _SPARE_DEATHS:
            raise DjError(
                f"a batch failed {self._unexplained} times, and no row is to blame: {cause}. "
                "Lower np, or state the ops' memory."
            )

    def adjusted(self, task: Task) -> Task:
        """The task to try next."""
        return replace(task, careful=self._careful, condemned=dict(self._condemned))


def portable(error: Exception) -> Exception:
    """A worker's error in a form that the driver can unpickle and raise."""
    if isinstance(error, OSError) and error.errno:
        return OSError(error.errno, error.strerror, error.filename)
    if isinstance(error, DjError) and type(error).__module__.startswith("dj_core."):
        return error
    failure = DjError(describe_error(error))
    failure.add_note(traceback.format_exc())
    return failure
