"""One call of a filter."""

from collections.abc import Mapping
from functools import partial
from itertools import chain
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from dj_core.contracts.columns import Indices, Mask, to_list
from dj_core.contracts.errors import DjError
from dj_core.contracts.fields import ABSENT, STATS
from dj_core.contracts.filter import Filter, StatColumns, Stats
from dj_core.contracts.worker import untimed
from dj_core.plan.nodes import Step
from dj_core.runtime.calls import BatchView, call_isolated
from dj_core.runtime.isolate import without
from dj_core.runtime.row_batch import RowBatch, blank
from dj_core.runtime.row_log import RowLog, present
from dj_core.runtime.row_results import sized
from dj_core.runtime.sharing import SharedValues
from dj_core.runtime.watching import Verdicts


class _Judged(NamedTuple):
    stats: dict[str, list[Any]]
    keep: Mask
    names: list[tuple[str, ...]] | None = None
    """Each row's stats in its own order, where the rows differ in that."""


def run_filter(
    step: Step, op: Filter, slots: Indices, shared: SharedValues, log: RowLog
) -> tuple[Indices, dict[int, Exception]]:
    """The slots that were not dropped, and the errors among them."""
    batch, options = shared.batch, shared.options
    batch_verdict = options.calls_batch(op, "keep")

    def from_batch(stats: StatColumns, rows: int) -> _Judged:
        values = {name: to_list(sized(column, rows)) for name, column in _mapping(stats).items()}
        if batch_verdict:
            return _Judged(values, np.asarray(sized(op.keep_batch(stats), rows), bool))
        if (within := _within_bounds(op, stats, rows)) is not None:
            return _Judged(values, within)
        verdicts = [bool(op.keep(_row(values, at))) for at in range(rows)]
        return _Judged(values, np.array(verdicts, bool))

    keep_row = partial(_keep_through_batch, op) if batch_verdict else op.keep

    def check_row(stats: Stats) -> tuple[Stats, bool]:
        if stats.__class__ is not dict:
            _mapping(stats)
        return stats, bool(keep_row(stats))

    isolated = call_isolated(op, "compute_stats", shared, slots, from_batch, _columns, check_row)
    watcher = options.watcher if options.watcher and options.watcher.watches(step) else None
    dropped = []
    for part, (stats, keep, names) in isolated.results:
        _store(batch, step, part, stats, names)
        shared.invalidate(STATS, part)
        if watcher:
            verdicts = Verdicts(step, batch, part, stats, keep, rows=BatchView(shared, part))
            with untimed():
                watcher.observe(verdicts, log.outcome.notes)
        elif options.survey:
            batch.marks.setdefault(("keep", step.index), blank(len(batch)))[part] = keep.tolist()
        elif not keep.all():
            positions = np.flatnonzero(~keep)
            log.drop(step, part[positions], partial(_reason, op, stats, positions))
            shared.drop(part[positions])
            dropped += part[positions].tolist()
    if watcher and isolated.errors:
        failed, error = np.array(list(isolated.errors)), next(iter(isolated.errors.values()))
        verdicts = Verdicts(step, batch, failed, {}, np.zeros(len(failed), bool), error)
        watcher.observe(verdicts, log.outcome.notes)
        watcher.take_errors(step, batch, isolated.errors, log.outcome.notes)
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
    own_names = list(map(tuple, rows))
    names = dict.fromkeys(chain.from_iterable(distinct := dict.fromkeys(own_names)))
    values = {name: [stats.get(name, ABSENT) for stats in rows] for name in names}
    keep = np.fromiter(map(itemgetter(1), judged), bool, len(judged))
    return _Judged(values, keep, own_names if len(distinct) > 1 else None)


def _store(
    batch: RowBatch,
    step: Step,
    slots: Indices,
    stats: Mapping[str, list[Any]],
    names: list[tuple[str, ...]] | None,
) -> None:
    if names is None:
        for place, (name, values) in enumerate(stats.items()):
            batch.set_stat(step.index, place, name, slots, values)
        return
    rows_of: dict[tuple[int, str], list[int]] = {}
    for row, own in enumerate(names):
        for key in enumerate(own):
            rows_of.setdefault(key, []).append(row)
    for (place, name), rows in rows_of.items():
        batch.set_stat(step.index, place, name, slots[rows], [stats[name][row] for row in rows])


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
