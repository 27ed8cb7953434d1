"""Decides a whole-dataset step in one process, from the keys of all batches."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, pairwise
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

from dj_core.contracts.columns import Indices
from dj_core.contracts.dataset_ops import Deduplicator, Grouper, PartDeduplicator, Selector
from dj_core.contracts.errors import DjError, describe_error
from dj_core.execution.deciding.duplicates_in_memory import Duplicates
from dj_core.execution.deciding.search_rounds import findings_here
from dj_core.plan.nodes import Step
from dj_core.runtime.finish import SIDE_FIELDS
from dj_core.runtime.keys import Decision
from dj_core.runtime.outcome import Outcome
from dj_core.runtime.row_batch import RowBatch
from dj_core.runtime.row_log import RowLog


@dataclass(frozen=True)
class Decisions:
    """What a step decided about every row. Rows are numbered on from one batch to the next."""

    decisions: list[Decision]
    """For each batch, what it loses."""
    order: Indices | None = None
    """The rows to output, where they must move, repeat or merge."""
    group_sizes: Indices | None = None
    """How many of `order` each merged row takes."""


def decide(
    step: Step,
    keys: Iterable[Any],
    sizes: Sequence[int],
    outcome: Outcome | None = None,
    *,
    key_count: int = 0,
    memory: int = 1 << 30,
    scratch: Path | None = None,
    scores: Iterable[Sequence[Any]] = (),
) -> Decisions:
    """Decide in this process which rows a deduplicator, a selector or a grouper outputs.

    `keys` has the keys that the op computed for each batch, and `sizes` each batch's number of
    rows. A deduplicator's keys, `key_count` in all, spill to `scratch` when they exceed `memory`.
    If its `prefer` compares values, `scores` has each batch's, as a `Watcher` is given them.
    """
    bounds = np.cumsum([0, *sizes]).tolist()
    op, outcome = step.op, outcome or Outcome()
    with deciding(step, outcome):
        if isinstance(op, PartDeduplicator):
            numbered = (k.with_rows(k.rows + first) for k, first in zip(keys, bounds, strict=False))
            return _trim(
                step, findings_here(op, numbered, sizes, key_count, memory, scratch), sizes
            )
        if isinstance(op, Deduplicator):
            found = Duplicates(
                step,
                keys,
                sizes,
                key_count=key_count,
                memory=memory,
                scratch=scratch,
                scores=scores,
            )
            return Decisions(list(found.decisions()))
        return _arrange(step, list(chain.from_iterable(keys)), bounds, outcome)


@contextmanager
def deciding(step: Step, outcome: Outcome | None = None) -> Iterator[None]:
    """Charges the time to the step, and names it in an error."""
    start = perf_counter()
    try:
        yield
    except (DjError, OSError):
        raise
    except Exception as error:
        raise DjError(f"{step.name} cannot decide: {describe_error(error)}") from error
    finally:
        if outcome is not None:
            outcome.ops[step.index].seconds += (spent := perf_counter() - start)
            outcome.times["dataset_step", step.index, ""] += spent


def _trim(
    step: Step, found_keys: Iterable[tuple[Indices, Indices]], sizes: Sequence[int]
) -> Decisions:
    bounds = np.cumsum([0, *sizes]).tolist()
    parts: list[dict[int, list[int]]] = [{} for _ in sizes]
    for rows, marks in found_keys:
        batches = np.searchsorted(bounds, rows, "right") - 1
        for batch, row, mark in zip(batches.tolist(), rows.tolist(), marks.tolist(), strict=True):
            parts[batch].setdefault(row - bounds[batch], []).append(mark)
    ordered = [{row: sorted(set(found[row])) for row in sorted(found)} for found in parts]
    return Decisions([Decision(step, np.empty(0, np.int64), found) for found in ordered])


def output_order(step: Step, keys: list[Any]) -> tuple[Indices, Indices | None]:
    """Returns the rows that a selector or a grouper outputs, and the sizes of any groups."""
    op, sizes = step.op, None
    if isinstance(op, Grouper):
        groups = [group for group in op.group(keys) if len(group)]
        order = np.fromiter(chain.from_iterable(groups), np.int64)
        sizes = np.fromiter(map(len, groups), np.int64)
    else:
        assert isinstance(op, Selector)
        order = np.asarray(op.select(keys), np.int64)
    if len(order) and not 0 <= order.min() <= order.max() < len(keys):
        raise ValueError(f"it picked a position outside the {len(keys)} rows")
    return order, sizes


def _arrange(step: Step, keys: list[Any], bounds: list[int], outcome: Outcome) -> Decisions:
    order, sizes = output_order(step, keys)
    unused = np.ones(len(keys), bool)
    unused[order] = False
    outcome.ops[step.index].added += len(order) - int((~unused).sum())
    decisions = [Decision(step, np.flatnonzero(unused[a:b])) for a, b in pairwise(bounds)]
    in_place = sizes is None and bool((np.diff(order) > 0).all())
    return Decisions(decisions, None if in_place else order, sizes)


def merge_groups(step: Step, batch: RowBatch, sizes: Indices, log: RowLog) -> RowBatch:
    """One row for each run of `sizes` rows. It has the origin of the run's first row."""
    op = step.op
    assert isinstance(op, Grouper)
    merged, firsts = [], []
    for first, size in zip((np.cumsum(sizes) - sizes).tolist(), sizes.tolist(), strict=True):
        members = range(first, first + size)
        try:
            merged.append(dict(op.merge([batch.to_dict(slot) for slot in members])))
        except DjError:
            raise
        except Exception as error:
            log.fail(step.name, step.index, dict.fromkeys(members, error), not op.skip_op_error)
        else:
            firsts.append(first)
            log.outcome.ops[step.index].dropped += size - 1
            log.outcome.ops[step.index].changed += 1
    # As edits, the members' stats and meta stay out of the exported rows, like those of any op.
    sides = [{name: row.pop(name) for name in SIDE_FIELDS if name in row} for row in merged]
    result = RowBatch(batch.records.derived(merged), batch.origins.take(batch.record_of[firsts]))
    result.edits = {slot: side for slot, side in enumerate(sides) if side}
    result.positions = batch.positions[batch.record_of[firsts]]
    return result
