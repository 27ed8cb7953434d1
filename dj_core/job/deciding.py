"""Decides a whole-dataset step from the keys of all frames."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, pairwise
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

from dj_core.contracts.columns import Indices
from dj_core.contracts.dataset_ops import Deduplicator, Grouper, Keys, PartDeduplicator, Selector
from dj_core.contracts.errors import DjError, describe_error
from dj_core.contracts.records import DictRecords
from dj_core.job.dedup import Groups, links_of, partitioned, repeated_parts
from dj_core.plan.nodes import Step
from dj_core.runtime.books import Books
from dj_core.runtime.finish import SIDE_FIELDS
from dj_core.runtime.frame import Frame
from dj_core.runtime.keys import Decision
from dj_core.runtime.outcome import Outcome


@dataclass(frozen=True)
class Ruling:
    """The fate of every row. Rows are numbered run-wide, frame after frame."""

    decisions: list[Decision]
    """For each frame, what it loses."""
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
) -> Ruling:
    """`keys` are each frame's `Processed.keys`, and `sizes` its number of rows.

    A deduplicator's keys, `key_count` in all, spill to `scratch` when they exceed `memory`.
    """
    bounds = np.cumsum([0, *sizes]).tolist()
    op, outcome = step.op, outcome or Outcome()
    with deciding(step, outcome):
        if isinstance(op, Deduplicator):
            numbered = (k.with_rows(k.rows + first) for k, first in zip(keys, bounds, strict=False))
            parts = partitioned(numbered, key_count, memory, scratch)
            return rule_on(step, (examine(op, part) for part in parts), sizes)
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
            outcome.ops[step.index].seconds += perf_counter() - start


def examine(op: Deduplicator, keys: Keys) -> tuple[Indices, Indices]:
    """What one partition of the keys shows: pairs of duplicates, or rows and repeated parts."""
    return repeated_parts(op, keys) if isinstance(op, PartDeduplicator) else links_of(op, keys)


def rule_on(
    step: Step, findings: Iterable[tuple[Indices, Indices]], sizes: Sequence[int]
) -> Ruling:
    """A deduplicator's ruling, from what `examine` found in each partition, in any order."""
    bounds = np.cumsum([0, *sizes]).tolist()
    spans = list(pairwise(bounds))
    if isinstance(step.op, PartDeduplicator):
        parts: list[dict[int, list[int]]] = [{} for _ in spans]
        for rows, marks in findings:
            frames = np.searchsorted(bounds, rows, "right") - 1
            for frame, row, mark in zip(
                frames.tolist(), rows.tolist(), marks.tolist(), strict=True
            ):
                parts[frame].setdefault(row - bounds[frame], []).append(mark)
        ordered = [{row: sorted(found[row]) for row in sorted(found)} for found in parts]
        return Ruling([Decision(step, np.empty(0, np.int64), found) for found in ordered])
    groups = Groups(bounds[-1])
    for pairs in findings:
        groups.link(*pairs)
    return Ruling([Decision(step, groups.duplicates(*span)) for span in spans])


def _arrange(step: Step, keys: list[Any], bounds: list[int], outcome: Outcome) -> Ruling:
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
    unused = np.ones(len(keys), bool)
    unused[order] = False
    outcome.ops[step.index].added += len(order) - int((~unused).sum())
    decisions = [Decision(step, np.flatnonzero(unused[a:b])) for a, b in pairwise(bounds)]
    in_place = sizes is None and bool((np.diff(order) > 0).all())
    return Ruling(decisions, None if in_place else order, sizes)


def merge_groups(step: Step, frame: Frame, sizes: Indices, books: Books) -> Frame:
    """One row for each run of `sizes` rows. It has the origin of the run's first row."""
    op = step.op
    assert isinstance(op, Grouper)
    merged, firsts = [], []
    for first, size in zip((np.cumsum(sizes) - sizes).tolist(), sizes.tolist(), strict=True):
        members = range(first, first + size)
        try:
            merged.append(dict(op.merge([frame.to_dict(slot) for slot in members])))
        except DjError:
            raise
        except Exception as error:
            books.fail(step.name, step.index, dict.fromkeys(members, error), not op.skip_op_error)
        else:
            firsts.append(first)
            books.outcome.ops[step.index].dropped += size - 1
            books.outcome.ops[step.index].changed += 1
    # As edits, the members' stats and meta stay out of the exported rows, like those of any op.
    sides = [{name: row.pop(name) for name in SIDE_FIELDS if name in row} for row in merged]
    result = Frame(DictRecords(merged), frame.origins.take(frame.record_of[firsts]))
    result.edits = {slot: side for slot, side in enumerate(sides) if side}
    return result
