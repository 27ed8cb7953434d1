"""Finds the rows that make a worker crash or hang."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from dj_core.contracts.columns import Indices
from dj_core.contracts.errors import DjError, describe_error
from dj_core.runtime.options import NO_STEP
from dj_core.runtime.tracebacks import format_traceback, traceback_of, with_traceback_text

SEVERAL = -1
_SPARE_CRASHES = 2


class Activity(NamedTuple):
    """What a worker is doing: the batch of its task, the step, and the row if it is just one."""

    batch: int = 0
    step: int = NO_STEP
    record: int = SEVERAL


def sole_record(records: Indices) -> int:
    """Returns the record of a call on one row or on its children, and otherwise `SEVERAL`."""
    return int(records[0]) if len(records) and records[0] == records[-1] else SEVERAL


def timeout_message(seconds: float, row_timeout: float | None) -> str:
    limit = "row_timeout" if seconds == row_timeout else "the op's timeout"
    return f"it ran past {limit} ({seconds:g} s)"


@dataclass
class CrashTracker:
    """Tracks worker crashes on one task, to find the row that causes them.

    A batch in which a worker crashed is run again one row at a time.
    """

    needed: int = 1
    """The number of crashes on one row alone after which that row is recorded as an error."""
    count: int = 0
    suspect_batches: set[int] = field(default_factory=set)
    _unexplained: int = 0
    _on_row: Counter[Activity] = field(default_factory=Counter)
    _causes: dict[Activity, str] = field(default_factory=dict)

    def add(self, activity: Activity, cause: str) -> None:
        """Raises `DjError` when workers keep crashing and no row is to blame."""
        self.count += 1
        self._unexplained += 1
        if activity.step != NO_STEP and activity.batch not in self.suspect_batches:
            self.suspect_batches.add(activity.batch)
            self._unexplained = 1
        elif activity.step != NO_STEP and activity.record != SEVERAL:
            self._on_row[activity] += 1
            if self._on_row[activity] == self.needed:
                self._causes[activity] = cause
                self._unexplained = 0
        if self._unexplained > self.needed + _SPARE_CRASHES:
            raise DjError(
                f"a batch failed {self._unexplained} times, and no row is to blame: {cause}. "
                "Lower np, or state the ops' memory."
            )

    def crashed_rows(self, batch: int) -> dict[tuple[int, int], str]:
        """The causes for the rows of a batch that are given up, by step and record."""
        return {(a.step, a.record): cause for a, cause in self._causes.items() if a.batch == batch}


def portable(error: Exception) -> Exception:
    """Returns a worker's error in a form that the driver can unpickle and raise."""
    if isinstance(error, OSError) and error.errno:
        return OSError(error.errno, error.strerror, error.filename)
    if isinstance(error, DjError) and type(error).__module__.startswith("dj_core."):
        return with_traceback_text(error, traceback_of(error))
    return with_traceback_text(DjError(describe_error(error)), format_traceback(error))
