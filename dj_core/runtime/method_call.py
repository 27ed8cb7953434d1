"""Chooses how to call a method of an op or inter-var, from what its class declares."""

from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, TypeVar

import numpy as np

from dj_core.contracts.columns import Indices
from dj_core.contracts.device_inter_var import PartlyComputed
from dj_core.contracts.errors import TransientError
from dj_core.contracts.inter_var import InterVar
from dj_core.contracts.op import Op
from dj_core.contracts.rows import Batch, Row
from dj_core.contracts.worker import restart_clock
from dj_core.runtime.isolate import Isolated, by_position, gathered, isolate_batch, isolate_rows
from dj_core.runtime.options import RunOptions
from dj_core.runtime.row_results import split_by_row
from dj_core.runtime.slow.declared_reads import DeclaredReads

T = TypeVar("T")


class MethodCall:
    """`op` is the owner itself, or the op that wants the inter-var. `view` shows it some slots."""

    def __init__(
        self,
        owner: Op | InterVar[Any],
        method: str,
        op: Op,
        options: RunOptions,
        view: Callable[[Indices], Batch],
    ) -> None:
        self._owner, self._method, self._op = owner, method, op
        self._options, self._view = options, view
        self._takes_batches = not owner.is_async and options.calls_batch(owner, method)
        self._is_once_a_row = owner.costly or not owner.repeatable
        self._needs_services = options.slow.needs_services(owner, op)
        self._whole_view = view
        if self._needs_services and options.slow.cache_path(owner, op) is not None:
            self._view = lambda slots: DeclaredReads(view(slots), owner)

    @property
    def gives_columns(self) -> bool:
        """Whether to use `on_batches`, and not `for_each_row`."""
        is_plain = not (self._is_once_a_row or self._needs_services)
        # A deduplicator's keys cannot be split by row.
        return self._takes_batches and (is_plain or self._method == "compute_keys")

    def on_batches(
        self, slots: Indices, convert: Callable[[Any, int], T], counters: Counter[str] | None = None
    ) -> Isolated[T]:
        """What a failed call has added to `counters` is taken back, since its rows come again."""
        batch_form = getattr(self._owner, f"{self._method}_batch")
        computed: dict[bytes, Any] = {}

        def call(part: Indices) -> T:
            if computed and (values := computed.pop(part.tobytes(), None)) is not None:
                return convert(values, len(part))
            before = dict(counters or ())
            try:
                return convert(batch_form(self._view(part)), len(part))
            except Exception as error:
                if isinstance(error, PartlyComputed) and error.owner is self._owner:
                    computed[np.delete(part, list(error.errors)).tobytes()] = error.others
                elif counters and len(part) > 1:
                    counters.clear()
                    counters.update(before)
                raise

        self._compute_slow_inter_vars(slots)
        isolated: Isolated[T] = Isolated()
        for some in self._calls(slots):
            done = isolate_batch(call, some, self._again)
            self._move_on(len(some))
            isolated.results += done.results
            isolated.errors.update(done.errors)
        return isolated

    def for_each_row(self, slots: Indices) -> Isolated[list[Any]]:
        """Returns what the row-wise form would, whichever form is called."""
        if not self._needs_services:
            return self._directly(slots)
        from dj_core.runtime.slow.calling import SlowCall
        from dj_core.runtime.slow.services import services_for

        services = services_for(self._options.slow)
        call = SlowCall(self._owner, self._op, list(self._whole_view(slots)), services)
        try:
            missing = slots[call.missing]
            self._compute_slow_inter_vars(missing)
            if self._owner.is_async and len(missing):
                view, method = self._view(missing), getattr(self._owner, self._method)
                # Inter-vars are computed here, because the event loop must not be held up.
                for inter_var in self._owner.inter_vars:
                    view.cells[inter_var]
                rows = dict(zip(call.missing, view, strict=True))
                call.run_async(lambda at: method(rows[at]))
            elif not self._owner.is_async:
                call.run(
                    lambda some: by_position(self._directly(slots[some]), slots[some]),
                    self._is_once_a_row,
                )
        finally:
            call.release_claims()
        return gathered([call.results[at] for at in range(len(slots))], slots)

    def _directly(self, slots: Indices) -> Isolated[list[Any]]:
        if self._takes_batches:
            return gathered(by_position(self.on_batches(slots, split_by_row), slots), slots)
        self._compute_slow_inter_vars(slots)
        view, timer = self._view(slots), self._options.row_timer
        method = getattr(self._owner, self._method)

        def again(error: TransientError, at: int) -> Any:
            return self._again(partial(method, Row(view, view.cells, at)), error, at)

        isolated = isolate_rows(method, timer.rows(view) if timer else view, slots, again)
        self._move_on(len(slots))
        return isolated

    def _calls(self, slots: Indices) -> Iterable[Indices]:
        if self._is_once_a_row:
            for at in range(len(slots)):
                restart_clock()
                yield slots[at : at + 1]
        elif timer := self._options.row_timer:
            yield from timer.calls(self._owner, slots)
        else:
            yield slots

    def _compute_slow_inter_vars(self, slots: Indices) -> None:
        """Their calls overlap only if they are made for all rows at once."""
        for inter_var in self._owner.inter_vars if len(slots) else ():
            if inter_var.is_async or inter_var.costly:
                self._view(slots).cells[inter_var]

    def _again(self, call: Callable[[], T], error: TransientError, position: int) -> T:
        retrier = self._options.slow.retrier(self._owner, self._op.entry_name)
        return retrier.again(call, error, position)

    def _move_on(self, rows: int) -> None:
        if retrier := self._options.slow.retriers.get(self._owner):
            retrier.rows_before += rows
