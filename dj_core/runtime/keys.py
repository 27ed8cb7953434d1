"""Computes the keys of one batch for a whole-dataset step, and later applies its decision."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dj_core.contracts.columns import Indices, to_list
from dj_core.contracts.dataset_ops import DatasetOp, Deduplicator, Keys, PartDeduplicator
from dj_core.plan.nodes import Step
from dj_core.runtime.calls import BatchView, call_isolated
from dj_core.runtime.isolate import Isolated, isolate_rows, without
from dj_core.runtime.mapping import apply_updates, write_all
from dj_core.runtime.options import RunOptions
from dj_core.runtime.path_keys import compute_keys, remove_parts
from dj_core.runtime.preferences import note_own_scores, note_scores, pop_scores
from dj_core.runtime.row_log import RowLog
from dj_core.runtime.row_results import sized
from dj_core.runtime.sharing import SharedValues


@dataclass(frozen=True)
class Decision:
    """What a whole-dataset step decided about the rows of one batch, by position."""

    step: Step
    dropped: Indices
    repeated_parts: Mapping[int, Sequence[int]] | None = None
    duplicate_of: Sequence[dict[str, Any]] | None = None
    """For each of `dropped`, the file and the line of its group's survivor."""
    group_sizes: Indices | None = None
    """For each row of the batch, the size of its group, if the op is to write that."""


def shows_dropped_rows(options: RunOptions) -> bool:
    return options.keep_rejects or options.trace_num > 0


class KeyCollector:
    """Gathers keys over the calls on one batch."""

    def __init__(self) -> None:
        self._hashed: list[Keys] = []
        self._values: dict[int, Any] = {}

    def collect(
        self, step: Step, op: DatasetOp, slots: Indices, shared: SharedValues, log: RowLog
    ) -> dict[int, Exception]:
        if not isinstance(op, Deduplicator):
            keyed = call_isolated(op, "compute_key", shared, slots, sized, list)
            for part, values in keyed.results:
                self._values.update(zip(part.tolist(), to_list(values), strict=True))
            return keyed.errors

        def call(rows: SharedValues, some: Indices) -> Isolated[Keys]:
            return call_isolated(op, "compute_keys", rows, some, _in_range, Keys.of, Keys.checked)

        hashed = compute_keys(op, shared, slots, call)
        self._hashed += [keys.with_rows(part[keys.rows]) for part, keys in hashed.results]
        if op.duplicate_options.compares_fields:
            hashed.errors.update(note_scores(op, shared.batch, without(slots, hashed.errors)))
        elif op.duplicate_options.compares_values:
            hashed.errors.update(note_own_scores(op, shared, without(slots, hashed.errors)))
        if shared.options.keep_hashes:
            slots = without(slots, hashed.errors)
            fields = isolate_rows(op.hash_fields, BatchView(shared, slots), slots)
            for part, updates in fields.results:
                apply_updates(step, dict(zip(part.tolist(), updates, strict=True)), shared, log)
            hashed.errors.update(fields.errors)
        return hashed.errors

    def keys_of(self, op: DatasetOp, slots: Indices, slot_count: int) -> Keys | list[Any]:
        """The keys of the rows that survived, by their positions."""
        if not isinstance(op, Deduplicator):
            return [self._values[slot] for slot in slots.tolist()]
        position = np.full(slot_count, -1)
        position[slots] = np.arange(len(slots))
        keys = Keys.concat(self._hashed)
        keys = keys.with_rows(position[keys.rows])
        return (
            keys.take(np.flatnonzero(keys.rows >= 0)) if len(keys) and keys.rows.min() < 0 else keys
        )


def show_keys(
    step: Step, slots: Indices, shared: SharedValues, log: RowLog
) -> dict[int, Exception]:
    """Gives the run's watcher the keys of a step with `keys_only`, and returns the errors."""
    op, collector = step.op, KeyCollector()
    assert isinstance(op, DatasetOp)
    errors = collector.collect(step, op, slots, shared, log)
    scores, notes = pop_scores(shared.batch), log.outcome.notes
    if (watcher := shared.options.watcher) and len(slots := without(slots, errors)):
        if isinstance(keys := collector.keys_of(op, slots, len(shared.batch)), Keys):
            watcher.observe_keys(step, shared.batch, slots, keys, notes)
        if scores is not None:
            watcher.observe_scores(step, [scores[slot] for slot in slots.tolist()], notes)
    return errors


def _in_range(keys: Keys, rows: int) -> Keys:
    if len(keys) and not 0 <= keys.rows.min() <= keys.rows.max() < rows:
        raise ValueError(f"keys name rows outside the batch of {rows}")
    return keys


def drop_decided(
    step: Step, slots: Indices, log: RowLog, duplicate_of: Sequence[dict[str, Any]] | None = None
) -> None:
    """Records the rows that a whole-dataset step has dropped."""
    verdict = "duplicate" if isinstance(step.op, Deduplicator) else "selected"
    reason = {"stat": verdict, "value": verdict == "duplicate", "bound": None}
    log.drop(step, slots, lambda _: reason, duplicate_of)


def apply_decision(
    decision: Decision, slots: Indices, shared: SharedValues, log: RowLog
) -> Indices:
    """Drop or trim the rows of a batch as decided, and return those that are left."""
    step, op = decision.step, decision.step.op
    drop_decided(step, slots[decision.dropped], log, decision.duplicate_of)
    gone = slots[decision.dropped].tolist()
    if isinstance(op, Deduplicator) and decision.group_sizes is not None:
        kept, sizes = (np.delete(it, decision.dropped) for it in (slots, decision.group_sizes))
        write_all(step, {str(op.group_size_key): (kept, sizes.tolist())}, shared, log)
    if isinstance(op, PartDeduplicator) and decision.repeated_parts:
        marks = {int(slots[at]): parts for at, parts in decision.repeated_parts.items()}
        updates, errors = remove_parts(op, shared, marks)
        apply_updates(step, updates, shared, log)
        log.fail(step.name, step.index, errors, not op.skip_op_error)
        shared.release()
        gone += errors
    return without(slots, gone)
