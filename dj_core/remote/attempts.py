"""Finds the row that kills a worker, where a library retries the task and tells nothing.

A worker notes on disk what it is about to do. Whoever finds that note knows how the last try ended.
"""

import faulthandler
import os
import pickle
import struct
from pathlib import Path

from dj_core.contracts.columns import Indices
from dj_core.contracts.worker import set_clock
from dj_core.runtime.options import NO_STEP
from dj_core.staged.deaths import SEVERAL, Deaths, overdue, sole_record

_PULSE = struct.Struct("qq")
# A lost node takes innocent rows with it.
_PROOFS = 2


class Attempt:
    """One try at a task. Unless it is closed, the next one takes it for a death."""

    def __init__(self, note: Path, row_timeout: float | None) -> None:
        self._note, self._timeout = note, row_timeout
        self.deaths = Deaths(_PROOFS)
        if note.exists():
            with note.open("rb") as file:
                step, record = _PULSE.unpack(file.read(_PULSE.size))
                self.deaths = pickle.load(file)
                cause = overdue(row_timeout) if row_timeout and file.read() else "its worker died"
            self.deaths.add(step, record, cause)
        draft = note.with_name(f"draft-{note.name}")
        self._file = draft.open("wb", buffering=0)
        self._file.write(_PULSE.pack(NO_STEP, SEVERAL) + pickle.dumps(self.deaths))
        draft.replace(note)

    def beat(self, step: int, records: Indices) -> None:
        os.pwrite(self._file.fileno(), _PULSE.pack(step, sole_record(records)), 0)
        self._time(step != NO_STEP)
        set_clock(None if step == NO_STEP else self._time)

    def _time(self, running: bool) -> None:
        if self._timeout and running:
            # Its watchdog needs no GIL, and what it appends to the note tells of the timeout.
            faulthandler.dump_traceback_later(self._timeout, file=self._file, exit=True)
        elif self._timeout:
            faulthandler.cancel_dump_traceback_later()

    def close(self) -> None:
        self._time(False)
        set_clock(None)
        self._file.close()
        self._note.unlink(missing_ok=True)
