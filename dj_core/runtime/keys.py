"""A whole-dataset op's share of the work on one batch: keys before, the decision after."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dj_core.contracts.columns import Indices, to_list
from dj_core.contracts.dataset_ops import DatasetOp, Deduplicator, Keys, PartDeduplicator
from dj_core.contracts.rows import Row
from dj_core.plan.nodes import Step
from dj_core.runtime.batch import FrameBatch, call_isolated, sized
from dj_core.runtime.books import Books
from dj_core.runtime.isolate import isolate_rows, without
from dj_core.runtime.mapping import apply_updates
from dj_core.runtime.sharing import SharedValues


@dataclass(frozen=True)
class Decision:
    """What a whole-dataset step decided about the rows of one frame, by position."""

    step: Step
    dropped: Indices
    repeated_parts: Mapping[int, Sequence[int]] | None = None


class KeyCollector:
    """Gathers keys over the calls on one frame."""

    def __init__(self) -> None:
        self._hashed: list[Keys] = []
        self._values: dict[int, Any] = {}

    def collect(
        self, step: Step, op: DatasetOp, slots: Indices, shared: SharedValues, books: Books
    ) -> dict[int, Exception]:
        if not isinstance(op, Deduplicator):
            keyed = call_isolated(op, "compute_key", shared, slots, sized, list)
            for part, values in keyed.results:
                self._values.update(zip(part.tolist(), to_list(values), strict=True))
            return keyed.errors
        hashed = call_isolated(op, "compute_keys", shared, slots, _in_range, Keys.of, Keys.checked)
        self._hashed += [keys.with_rows(part[keys.rows]) for part, keys in hashed.results]
        if shared.options.keep_hashes:
            slots = without(slots, hashed.errors)
            fields = isolate_rows(op.hash_fields, FrameBatch(shared, slots), slots)
            for part, updates in fields.results:
                apply_updates(step, dict(zip(part.tolist(), updates, strict=True)), shared, books)
            hashed.errors.update(fields.errors)
        return hashed.errors

    def keys_of(self, op: DatasetOp, slots: Indices, frame_size: int) -> Keys | list[Any]:
        """The keys of the rows that survived, by their positions."""
        if not isinstance(op, Deduplicator):
            return [self._values[slot] for slot in slots.tolist()]
        position = np.full(frame_size, -1)
        position[slots] = np.arange(len(slots))
        keys = Keys.concat(self._hashed)
        keys = keys.with_rows(position[keys.rows])
        return (
            keys.take(np.flatnonzero(keys.rows >= 0)) if len(keys) and keys.rows.min() < 0 else keys
        )


def _in_range(keys: Keys, rows: int) -> Keys:
    if len(keys) and not 0 <= keys.rows.min() <= keys.rows.max() < rows:
        raise ValueError(f"keys name rows outside the batch of {rows}")
    return keys


def apply_decision(
    decision: Decision, slots: Indices, shared: SharedValues, books: Books
) -> Indices:
    """Drop or trim the rows of a frame as decided, and return those that are left."""
    step, op = decision.step, decision.step.op
    verdict = "duplicate" if isinstance(op, Deduplicator) else "selected"
    reason = {"stat": verdict, "value": verdict == "duplicate", "bound": None}
    books.drop(step, slots[decision.dropped], lambda _: reason)
    gone = slots[decision.dropped].tolist()
    if isinstance(op, PartDeduplicator) and decision.repeated_parts:
        trimmed = slots[list(decision.repeated_parts)]
        marks = iter(decision.repeated_parts.values())

        def trim(row: Row) -> Mapping[str, Any]:
            return op.remove_parts(row, next(marks))

        isolated = isolate_rows(trim, FrameBatch(shared, trimmed), trimmed)
        for part, updates in isolated.results:
            apply_updates(step, dict(zip(part.tolist(), updates, strict=True)), shared, books)
        books.fail(step.name, step.index, isolated.errors, not op.skip_op_error)
        shared.release()
        gone += isolated.errors
    return without(slots, gone)
