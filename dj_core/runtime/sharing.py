"""The inter-var values of one batch, which are computed on first use and closed when stale."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from copy import copy
from time import perf_counter
from typing import Any

import numpy as np

from dj_core.contracts import columns
from dj_core.contracts.columns import Indices
from dj_core.contracts.counters import count_sink
from dj_core.contracts.errors import RowErrors, describe_error
from dj_core.contracts.fields import overlap
from dj_core.contracts.inter_var import InterVar
from dj_core.contracts.op import Op
from dj_core.contracts.rows import Unavailable
from dj_core.plan.nodes import Step
from dj_core.runtime.calls import call_isolated
from dj_core.runtime.options import RunOptions
from dj_core.runtime.outcome import Outcome
from dj_core.runtime.row_batch import RowBatch
from dj_core.runtime.row_results import sized

_log = logging.getLogger("dj")

_UNKNOWN = -1
_FAILED = -2


class _Values:
    """One inter-var's values, in the chunks in which they were computed."""

    def __init__(self) -> None:
        self.chunks: list[Any] = []
        self.lists: dict[int, list[Any]] = {}
        self.errors: dict[int, Exception] = {}
        self._table = np.empty((3, 0), np.int64)

    def grow(self, slots: int) -> None:
        if (missing := slots - self._table.shape[1]) > 0:
            self._table = np.hstack([self._table, np.full((3, missing), _UNKNOWN)])
        self.chunk_of, self.position, self.last_reader = self._table

    def rows_of(self, chunk: int) -> list[Any]:
        if chunk not in self.lists:
            self.lists[chunk] = columns.to_list(self.chunks[chunk])
        return self.lists[chunk]


class SharedValues:
    def __init__(self, batch: RowBatch, options: RunOptions, outcome: Outcome) -> None:
        self.batch = batch
        self.options = options
        self.outcome = outcome
        self.op: Op
        self._step_index: int
        self.counters: Counter[str]
        self.reader = 0
        """Raised for each call of an op, so that retries are not counted as reuse."""
        self.seconds: dict[InterVar[Any], float] = {}
        self._values: dict[InterVar[Any], _Values] = {}

    @contextmanager
    def serving(self, step: Step) -> Iterator[None]:
        """Meanwhile, what is computed and counted is that step's doing."""
        self.op, counts = step.op, self.outcome.ops[step.index]
        self._step_index, self.counters = step.index, counts.counters
        self.reader += 1
        token = count_sink.set(counts.count)
        try:
            yield
        finally:
            count_sink.reset(token)

    def for_batch(self, batch: RowBatch) -> "SharedValues":
        """Returns new values for another batch, whose counts and time are this step's too."""
        other = copy(self)
        other.batch, other._values = batch, {}
        return other

    def column(self, inter_var: InterVar[Any], slots: Indices) -> Any:
        """The batch form."""
        values = self._ensure(inter_var, slots)
        chunk_of, position = values.chunk_of[slots], values.position[slots]
        if values.errors and (failed := np.flatnonzero(chunk_of == _FAILED).tolist()):
            raise RowErrors({at: values.errors[int(slots[at])] for at in failed})
        first = values.chunks[chunk_of[0]]
        if (chunk_of == chunk_of[0]).all():
            return _read_only(columns.take(first, position))
        parts = [
            columns.take(values.chunks[chunk], position[chunk_of == chunk])
            for chunk in np.flatnonzero(np.bincount(chunk_of)).tolist()
        ]
        back_in_order = np.argsort(np.argsort(chunk_of, kind="stable"))
        return _read_only(columns.take(columns.concat(parts), back_in_order))

    def cells(self, inter_var: InterVar[Any], slots: Indices) -> list[Any]:
        """The row-wise form."""
        values = self._ensure(inter_var, slots)
        places = zip(values.chunk_of[slots].tolist(), values.position[slots].tolist(), strict=True)
        return [
            Unavailable(values.errors[slot]) if chunk == _FAILED else values.rows_of(chunk)[at]
            for slot, (chunk, at) in zip(slots.tolist(), places, strict=True)
        ]

    def _ensure(self, inter_var: InterVar[Any], slots: Indices) -> _Values:
        values = self._values.setdefault(inter_var, _Values())
        values.grow(len(self.batch))
        counts = self.outcome.inter_vars[inter_var.entry_name]
        known = values.chunk_of[slots] != _UNKNOWN
        counts.reused += int((known & (values.last_reader[slots] != self.reader)).sum())
        values.last_reader[slots] = self.reader
        if len(missing := slots[~known]):
            start = self.own_clock()
            isolated = call_isolated(inter_var, "compute", self, missing, sized, list)
            for part, chunk in isolated.results:
                values.chunk_of[part] = len(values.chunks)
                values.position[part] = np.arange(len(part))
                values.chunks.append(_read_only(chunk))
            values.chunk_of[list(isolated.errors)] = _FAILED
            values.errors.update(isolated.errors)
            spent = self.own_clock() - start
            self.seconds[inter_var] = self.seconds.get(inter_var, 0.0) + spent
            counts.computed += len(missing)
            counts.seconds += spent
            self.outcome.times["inter_var", self._step_index, inter_var.entry_name] += spent
        return values

    def own_clock(self) -> float:
        """Reads a clock that stands still while inter-vars are computed."""
        return perf_counter() - sum(self.seconds.values())

    def invalidate(self, path: str, slots: Indices) -> None:
        """Forget what was computed from a field that has changed in these slots."""
        stale = [v for v in self._values if any(overlap(path, r) for r in v.access.reads)]
        self._forget(stale, slots)

    def drop(self, slots: Indices) -> None:
        """Close the values of rows that are gone."""
        self._forget([var for var in self._values if _closes(var)], slots)

    def release(self, keep: Iterable[InterVar[Any]] = ()) -> None:
        """Close and free every inter-var but those to keep."""
        kept = set(keep)
        done = [var for var in self._values if var not in kept]
        self._forget([var for var in done if _closes(var)], np.arange(len(self.batch)))
        for inter_var in done:
            del self._values[inter_var]

    def _forget(self, inter_vars: list[InterVar[Any]], slots: Indices) -> None:
        # A value may lean on those that it was built from, so it goes first.
        for inter_var in sorted(inter_vars, key=lambda var: -len(var.inter_vars)):
            values = self._values[inter_var]
            values.grow(len(self.batch))
            if _closes(inter_var):
                for slot in slots[values.chunk_of[slots] >= 0].tolist():
                    _close(inter_var, values.rows_of(values.chunk_of[slot])[values.position[slot]])
            values.chunk_of[slots] = _UNKNOWN


def _read_only(column: Any) -> Any:
    if isinstance(column, np.ndarray):
        column = column.view()
        column.flags.writeable = False
    return column


def _closes(inter_var: InterVar[Any]) -> bool:
    return type(inter_var).close is not InterVar.close


def _close(inter_var: InterVar[Any], value: Any) -> None:
    try:
        inter_var.close(value)
    except Exception as error:
        _log.warning("Could not close %s: %s", inter_var.label, describe_error(error))
