"""One call of a filter."""

from collections.abc import Mapping
from functools import partial
from itertools import chain
from operator import itemgetter
from typing import Any

import numpy as np

from dj_core.contracts.columns import Indices, Mask, to_list
from dj_core.contracts.errors import DjError
from dj_core.contracts.fields import ABSENT, STATS
from dj_core.contracts.filter import Filter, StatColumns, Stats
from dj_core.plan.nodes import Step
from dj_core.runtime.batch import call_isolated, sized
from dj_core.runtime.books import Books, present
from dj_core.runtime.frame import blank
from dj_core.runtime.isolate import without
from dj_core.runtime.sharing import SharedValues
from dj_core.runtime.watching import Verdicts

_Judged = tuple[dict[str, list[Any]], Mask]


def run_filter(
    step: Step, op: Filter, slots: Indices, shared: SharedValues, books: Books
) -> tuple[Indices, dict[int, Exception]]:
    """The slots that were not dropped, and the errors among them."""
    frame, options = shared.frame, shared.options
    batch_verdict = options.calls_batch(op, "keep")

    def from_batch(stats: StatColumns, rows: int) -> _Judged:
        values = {name: to_list(sized(column, rows)) for name, column in _mapping(stats).items()}
        if batch_verdict:
            return values, np.asarray(sized(op.keep_batch(stats), rows), bool)
        if (within := _within_bounds(op, stats, rows)) is not None:
            return values, within
        return values, np.array([bool(op.keep(_row(values, at))) for at in range(rows)], bool)

    keep_row = partial(_keep_through_batch, op) if batch_verdict else op.keep

    def check_row(stats: Stats) -> tuple[Stats, bool]:
        if stats.__class__ is not dict:
            _mapping(stats)
        return stats, bool(keep_row(stats))

    isolated = call_isolated(op, "compute_stats", shared, slots, from_batch, _columns, check_row)
    watcher = options.watcher if options.watcher and options.watcher.watches(step) else None
    dropped = []
    for part, (stats, keep) in isolated.results:
        for name, values in stats.items():
            frame.set_stat(step.index, name, part, values)
        shared.invalidate(STATS, part)
        if watcher:
            watcher.observe(Verdicts(step, frame, part, stats, keep), books.outcome.notes)
        elif options.survey:
            frame.marks.setdefault(("keep", step.index), blank(len(frame)))[part] = keep.tolist()
        elif not keep.all():
            positions = np.flatnonzero(~keep)
            books.drop(step, part[positions], partial(_reason, op, stats, positions))
            shared.drop(part[positions])
            dropped += part[positions].tolist()
    if watcher and isolated.errors:
        failed, error = np.array(list(isolated.errors)), next(iter(isolated.errors.values()))
        verdicts = Verdicts(step, frame, failed, {}, np.zeros(len(failed), bool), error)
        watcher.observe(verdicts, books.outcome.notes)
    return without(slots, dropped), {} if watcher or options.survey else isolated.errors


def _mapping(stats: Any) -> Mapping[str, Any]:
    if not isinstance(stats, Mapping):
        raise TypeError(f"a filter's stats are a dict by name, not {type(stats).__name__}")
    return stats


def _within_bounds(op: Filter, stats: StatColumns, rows: int) -> Mask | None:
    """The default `keep` for all rows at once, where that is sure to give the same."""
    if type(op).keep is not Filter.keep or not op.bounds:
        return None
    keep = np.ones(rows, bool)
    for check in op.checks(stats):
        numbers = isinstance(check.value, np.ndarray) and check.value.dtype in (
            np.int64,
            np.float64,
        )
        if not numbers or check.value.ndim != 1:
            return None
        keep &= op.in_range(check.value, check.low, check.high)
    return keep


def _keep_through_batch(op: Filter, stats: Stats) -> bool:
    return bool(op.keep_batch({name: np.array([value]) for name, value in stats.items()})[0])


def _columns(judged: list[tuple[Stats, bool]]) -> _Judged:
    rows = list(map(itemgetter(0), judged))
    names = dict.fromkeys(chain.from_iterable(rows))
    values = {name: [stats.get(name, ABSENT) for stats in rows] for name in names}
    return values, np.fromiter(map(itemgetter(1), judged), bool, len(judged))


def _row(stats: Mapping[str, list[Any]], position: int) -> dict[str, Any]:
    return present({name: values[position] for name, values in stats.items()})


def _reason(
    op: Filter, stats: Mapping[str, list[Any]], positions: Indices, at: int
) -> dict[str, Any]:
    values = _row(stats, int(positions[at]))
    try:
        return op.reason(values)
    except DjError:
        raise
    except Exception:
        # The row is dropped either way; a failed explanation must not change the result.
        return {"stat": ", ".join(values), "value": values, "bound": None}
