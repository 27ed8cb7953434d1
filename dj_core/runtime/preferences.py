"""Reads the value by which a deduplicator's `prefer` compares the rows of a group."""

from contextlib import suppress
from datetime import UTC, date, datetime
from decimal import Decimal
from numbers import Real
from typing import Any, Final, TypeAlias

import numpy as np

from dj_core.contracts.columns import Indices, to_objects
from dj_core.contracts.dataset_ops import Deduplicator
from dj_core.contracts.errors import FieldError
from dj_core.contracts.fields import ABSENT
from dj_core.runtime.calls import BatchView
from dj_core.runtime.isolate import isolate_rows
from dj_core.runtime.row_batch import RowBatch, blank
from dj_core.runtime.sharing import SharedValues

Score: TypeAlias = int | float | str | None

_MARK: Final = "prefer"


def note_scores(op: Deduplicator, batch: RowBatch, slots: Indices) -> dict[int, Exception]:
    """Notes each row's score in the batch, and returns the errors of rows that cannot have one."""
    path, *others = op.preferred_paths
    values = batch.field(path).values[slots].tolist()
    for other in others:
        if absent := [at for at, value in enumerate(values) if value is ABSENT]:
            for at, value in zip(absent, batch.field(other).values[slots[absent]], strict=True):
                values[at] = value
    prefer = op.duplicate_options.prefer
    score_of = _length if prefer == "longest" else _comparable
    scores: list[Score] = [None] * len(values)
    errors: dict[int, Exception] = {}
    for at, value in enumerate(values):
        try:
            scores[at] = None if value is None or value is ABSENT else score_of(value)
        except TypeError:
            errors[int(slots[at])] = FieldError(
                f"the field '{path}' holds {type(value).__name__}, "
                f"which prefer: {prefer} cannot compare"
            )
    batch.marks.setdefault(_MARK, blank(len(batch)))[slots] = to_objects(scores)
    return errors


def note_own_scores(op: Deduplicator, shared: SharedValues, slots: Indices) -> dict[int, Exception]:
    """Does what `note_scores` does, for a `prefer` that the op computes itself."""
    scored = isolate_rows(
        lambda row: _comparable(op.compute_preference(row)), BatchView(shared, slots), slots
    )
    noted = shared.batch.marks.setdefault(_MARK, blank(len(shared.batch)))
    for part, scores in scored.results:
        noted[part] = to_objects(scores)
    return scored.errors


def pop_scores(batch: RowBatch) -> list[Score] | None:
    """Takes the scores out of a batch, if it has any."""
    scores = batch.marks.pop(_MARK, None)
    return None if scores is None else list(scores)


def is_better(score: Any, best: Any, lowest: bool) -> bool:
    """In either direction a number is better than a string, and both are better than none."""
    if score is None or best is None:
        return score is not None
    if isinstance(score, str) != isinstance(best, str):
        return isinstance(best, str)
    return bool(score < best if lowest else score > best)


def _length(value: Any) -> Score:
    return len(value)


def _comparable(value: Any) -> Score:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, str):
        # CSV has only strings, and "9" must not come out above "10".
        for number_type in (int, float):
            with suppress(ValueError):
                return _comparable(number_type(value))
        return value if value else None
    if isinstance(value, int):
        return value
    if isinstance(value, float | Real | Decimal):
        return float(value) if value == value else None
    if isinstance(value, datetime) and value.tzinfo:
        value = value.astimezone(UTC).replace(tzinfo=None)
    if isinstance(value, date):
        return value.isoformat()
    raise TypeError
