"""Writes down what becomes of each row of a batch."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from dj_core.contracts.columns import Indices
from dj_core.contracts.errors import describe_error
from dj_core.contracts.fields import ABSENT
from dj_core.plan.nodes import Step
from dj_core.runtime.options import RunOptions
from dj_core.runtime.outcome import Outcome, RowEvent
from dj_core.runtime.row_batch import RowBatch
from dj_core.runtime.tracebacks import OpTraceback, format_traceback


class RowLog:
    """Records the rows of one batch that fail, are dropped or are traced."""

    def __init__(
        self, batch: RowBatch, outcome: Outcome, options: RunOptions, traced: Counter[int]
    ) -> None:
        self.batch = batch
        self.outcome = outcome
        self.options = options
        self.has_failed = False
        self._traced = traced
        self._kinds_seen: set[tuple[int | None, type]] = set()

    def fail(
        self, name: str, index: int | None, errors: Mapping[int, Exception], fatal: bool = False
    ) -> None:
        self.has_failed |= bool(errors)
        if index is not None:
            self.outcome.ops[index].failed += len(errors)
        positions = self.batch.positions[self.batch.record_of[list(errors)]].tolist()
        for _, slot in sorted(zip(positions, errors, strict=True)):
            as_read = self.batch.records.as_read(int(self.batch.record_of[slot]))
            details = {"error": describe_error(errors[slot]), "row": as_read}
            event = self._event(slot, name, details, fatal)
            self.outcome.errors.append(self._with_traceback(event, index, errors[slot]))

    def _with_traceback(self, event: RowEvent, index: int | None, error: Exception) -> RowEvent:
        """Formatting costs more than most ops do, so it is done once for each kind of error."""
        # The engine records some errors, such as a missing field, without raising them.
        if (kind := (index, type(error))) in self._kinds_seen or error.__traceback__ is None:
            return event
        self._kinds_seen.add(kind)
        name = f"{type(error).__module__}.{type(error).__qualname__}"
        traceback = OpTraceback(index, name, format_traceback(error))
        if self.options.debugging:
            self.options.debugging.errors[traceback] = error
        return replace(event, traceback=traceback)

    def drop(
        self,
        step: Step,
        slots: Indices,
        reason: Callable[[int], dict[str, Any]],
        duplicate_of: Sequence[dict[str, Any]] | None = None,
    ) -> None:
        """Count dropped rows. `reason` is given a position in `slots`, for rows that are shown."""
        self.outcome.ops[step.index].dropped += len(slots)
        room = self.trace_room(step)
        for at, slot in enumerate(slots[: None if self.options.keep_rejects else room].tolist()):
            survivor = {"duplicate_of": duplicate_of[at]} if duplicate_of else {}
            details = {"reason": reason(at), **survivor, "row": self._shown(slot)}
            if self.options.keep_rejects:
                self.outcome.rejects.append(self._event(slot, step.name, details))
            if at < room:
                self.trace(step, slot, details)

    def trace_room(self, step: Step) -> int:
        """How many more examples to take. Batches come in order, so the first ones suffice."""
        if self.options.trace_ops and step.name not in self.options.trace_ops:
            return 0
        return max(0, self.options.trace_num - self._traced[step.index])

    def trace(self, step: Step, slot: int, details: dict[str, Any]) -> None:
        self._traced[step.index] += 1
        self.outcome.traces[step.index].append(self._event(slot, step.name, details))

    def _shown(self, slot: int) -> bytes | str:
        """The row as it is now: JSON, or a description if JSON cannot hold it."""
        record = int(self.batch.record_of[slot])
        try:
            return self.batch.records.json_line(record, self.batch.edits.get(slot, {}))
        except (TypeError, ValueError, RecursionError):
            return self.batch.records.as_read(record)

    def _event(self, slot: int, op: str, details: dict[str, Any], fatal: bool = False) -> RowEvent:
        origins, record = self.batch.origins, self.batch.record_of[slot]
        piece, line = int(origins.pieces[record]), int(origins.lines[record])
        position = int(self.batch.positions[record])
        return RowEvent(origins.files[record], piece, line, op, details, fatal, position)


def present(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not ABSENT}
