"""Takes one batch through the nodes of a stage. Every executor calls this, and only this."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from time import perf_counter
from typing import Any

import numpy as np

from dj_core.contracts.columns import Indices
from dj_core.contracts.dataset_ops import DatasetOp, Keys
from dj_core.contracts.errors import DjError
from dj_core.contracts.fields import ABSENT, STATS, overlap
from dj_core.contracts.filter import Filter
from dj_core.contracts.inter_var import InterVar
from dj_core.contracts.mapper import Mapper
from dj_core.plan.analysis import (
    CHANGED,
    condition_fields,
    dataset_step,
    inter_vars_of,
    label,
    unfused,
)
from dj_core.plan.nodes import Block, Fused, If, Node, Step, While
from dj_core.plan.visitor import steps, walk
from dj_core.runtime.calls import BatchView
from dj_core.runtime.filtering import run_filter
from dj_core.runtime.isolate import isolate_batch, without
from dj_core.runtime.keys import Decision, KeyCollector, apply_decision, show_keys
from dj_core.runtime.mapping import run_mapper
from dj_core.runtime.options import NO_STEP, RunOptions
from dj_core.runtime.outcome import CAPPED, Outcome
from dj_core.runtime.row_batch import RowBatch, blank
from dj_core.runtime.row_log import RowLog
from dj_core.runtime.setting_up import set_up, share_inter_vars
from dj_core.runtime.sharing import SharedValues
from dj_core.runtime.slow.options import awaits

CrashedRows = Mapping[tuple[int, int], str]
"""Rows to fail without calling an op on them: the reason, by step index and record."""


@dataclass(frozen=True)
class Processed:
    batch: RowBatch
    """The surviving rows, in order."""
    keys: Keys | list[Any] | None
    """Their keys, if the stage ends with a whole-dataset step."""
    inter_var_seconds: Mapping[InterVar[Any], float]


class Runner:
    """Runs a stage's ops on batches. Each worker makes one for each stage."""

    def __init__(self, block: Block, options: RunOptions | None = None) -> None:
        share_inter_vars(block)
        self.block = block
        self.overlaps_batches = awaits(block)
        self.options = options or RunOptions()
        self.traced: Counter[int] = Counter()
        self.errors_due_after = _errors_due(block)
        self.inter_vars = {id(node): set(inter_vars_of((node,))) for node in walk(block)}
        self.row_limits = {id(node): _row_limit(node) for node in walk(block)}
        self._ready: set[int] = set()
        self._unfound = set(self.options.expected_paths)

    def run(
        self,
        batch: RowBatch,
        outcome: Outcome,
        decision: Decision | None = None,
        crashed_rows: CrashedRows | None = None,
    ) -> Processed:
        """Apply the last whole-dataset step's decision, if any, then the stage's nodes."""
        run = _Run(self, batch, outcome, crashed_rows or {})
        slots = np.arange(len(batch))
        self.look_for(batch, [path for path in self._unfound if not overlap(path, STATS)])
        try:
            if decision is not None:
                self.set_up(decision.step, outcome, decision.repeated_parts is not None)
                start = run.shared.own_clock()
                with run.shared.serving(decision.step):
                    slots = apply_decision(decision, slots, run.shared, run.log)
                spent = run.shared.own_clock() - start
                outcome.times["dataset_step", decision.step.index, ""] += spent
            slots = _in_batches(run.stage, slots, self.options.batch_size)
        finally:
            run.shared.release()
        self.look_for(batch, self._unfound)
        outcome.found_paths |= self.options.expected_paths - self._unfound
        last = dataset_step(self.block)
        keys = None
        if last is not None and isinstance(last.op, DatasetOp):
            keys = run.keys.keys_of(last.op, slots, len(batch))
        return Processed(batch.take(slots), keys, run.shared.seconds)

    def look_for(self, batch: RowBatch, paths: Iterable[str]) -> None:
        """Notes which of the expected paths among these some row of the batch has."""
        for path in self._unfound.intersection(paths):
            if batch.has(path):
                self._unfound.remove(path)

    def set_up(self, step: Step, outcome: Outcome, needed: bool = True) -> None:
        if needed and step.index not in self._ready:
            start = perf_counter()
            set_up(step)
            outcome.times["set_up", step.index, ""] += perf_counter() - start
            self._ready.add(step.index)


def _ignore(step: int, records: Indices) -> None:
    pass


def _row_limit(node: Node) -> int | None:
    members = steps((node,))
    limits = [part.max_batch_rows for s in members for part in (s.op, *s.op.inter_vars)]
    if isinstance(node, Step):
        limits.append(node.op.batch_size)
    return min(filter(None, limits), default=None)


def _errors_due(block: Block) -> dict[int, list[Step]]:
    """By node index, the moved filters whose place in recipe order has come once it has run."""
    due: dict[int, list[Step]] = {}
    nodes = unfused(block)
    for at, node in enumerate(nodes):
        passed = [other for other in nodes[at + 1 :] if other.index < node.index]
        if isinstance(node, Step) and passed:
            due.setdefault(passed[-1].index, []).append(node)
        elif isinstance(node, If):
            due |= _errors_due(node.then) | _errors_due(node.otherwise)
        elif isinstance(node, While):
            due |= _errors_due(node.body)
    return {index: sorted(moved, key=lambda step: step.index) for index, moved in due.items()}


def _in_batches(run: Callable[[Indices], Indices], slots: Indices, size: int | None) -> Indices:
    if size is None or len(slots) <= size:
        return run(slots)
    return np.concatenate([run(slots[at : at + size]) for at in range(0, len(slots), size)])


class _Run:
    """Takes one batch through the nodes.

    Inside a fused group, `live` holds the inter-vars that later nodes still want. Outside one it
    is `None`, and nothing is shared.
    """

    def __init__(
        self, runner: Runner, batch: RowBatch, outcome: Outcome, crashed_rows: CrashedRows
    ) -> None:
        self.runner = runner
        self.batch = batch
        self.outcome = outcome
        self.crashed_rows = crashed_rows
        self.shared = SharedValues(batch, runner.options, outcome)
        # A later batch that finishes first must not use up the examples to trace.
        traced = runner.traced.copy() if runner.overlaps_batches else runner.traced
        self.log = RowLog(batch, outcome, runner.options, traced)
        self.keys = KeyCollector()
        self.moved = {step.index for moved in runner.errors_due_after.values() for step in moved}
        self.loops: list[int] = []

    def stage(self, slots: Indices) -> Indices:
        # A run that is being debugged ends at its first error, so later rows need no calls.
        if self.runner.options.debugging and self.log.has_failed:
            return slots[:0]
        return self.block(self.runner.block, slots, None)

    def block(self, block: Block, slots: Indices, live: set[InterVar[Any]] | None) -> Indices:
        for at, node in enumerate(block):
            if not len(slots):
                break
            later = None if live is None else live.union(*self._wanted(block[at + 1 :]))
            slots = self._node(node, slots, later)
            if later is not None:
                self.shared.release(keep=later)
            if not isinstance(node, Fused):
                slots = self._fail_deferred(node.index, slots)
        return slots

    def _wanted(self, block: Block) -> Iterable[set[InterVar[Any]]]:
        return (self.runner.inter_vars[id(node)] for node in block)

    def _node(self, node: Node, slots: Indices, live: set[InterVar[Any]] | None) -> Indices:
        if isinstance(node, If):
            return self._if(node, slots, live)
        if isinstance(node, While):
            return self._while(node, slots, live)

        def run(part: Indices) -> Indices:
            if isinstance(node, Fused):
                part = self.block(node.body, part, live or set())
            else:
                part = self._step(node, part)
            if live is None:
                self.shared.release()
            return part

        return _in_batches(run, slots, self.runner.row_limits[id(node)])

    def _step(self, step: Step, slots: Indices) -> Indices:
        op, shared, counts = step.op, self.shared, self.outcome.ops[step.index]
        self.runner.set_up(step, self.outcome)
        counts.rows_in += len(slots)
        self.runner.look_for(self.batch, op.access.reads)
        if self.crashed_rows and not len(slots := self._fail_crashed(step, slots)):
            return slots
        on_call = self.runner.options.on_call or _ignore
        on_call(step.index, self.batch.record_of[slots])
        start = shared.own_clock()
        with shared.serving(step):
            if isinstance(op, Filter):
                slots, errors = run_filter(step, op, slots, shared, self.log)
            elif isinstance(op, Mapper):
                if watcher := self.runner.options.watcher:
                    watcher.before_mapper(step, self.batch, slots, self.outcome.notes)
                slots, errors = run_mapper(step, op, slots, shared, self.log)
            elif step.keys_only:
                errors = show_keys(step, slots, shared, self.log)
            else:
                assert isinstance(op, DatasetOp)
                errors = self.keys.collect(step, op, slots, shared, self.log)
        counts.seconds += (spent := shared.own_clock() - start)
        self.outcome.times["op", step.index, ""] += spent
        on_call(NO_STEP, slots[:0])
        if errors and step.index in self.moved:
            # An op that it passed may yet drop the row, as it would have in recipe order.
            deferred = self.batch.marks.setdefault(("error", step.index), blank(len(self.batch)))
            for slot, error in errors.items():
                deferred[slot] = error
            return slots
        return self._fail(step, slots, errors)

    def _fail_crashed(self, step: Step, slots: Indices) -> Indices:
        records = self.batch.record_of[slots].tolist()
        errors: dict[int, Exception] = {
            slot: DjError(self.crashed_rows[step.index, record])
            for slot, record in zip(slots.tolist(), records, strict=True)
            if (step.index, record) in self.crashed_rows
        }
        return self._fail(step, slots, errors)

    def _fail(
        self, node: Step | If | While, slots: Indices, errors: dict[int, Exception]
    ) -> Indices:
        if not errors:
            return slots
        fatal = isinstance(node, Step) and not node.op.skip_op_error
        watcher = self.runner.options.watcher
        if not (watcher and watcher.take_errors(node, self.batch, errors, self.outcome.notes)):
            self.log.fail(label(node), node.index, errors, fatal)
        self.shared.drop(np.array(list(errors)))
        return without(slots, errors)

    def _fail_deferred(self, index: int, slots: Indices) -> Indices:
        for step in self.runner.errors_due_after.get(index, ()):
            if (deferred := self.batch.marks.get(("error", step.index))) is not None:
                errors = {s: deferred[s] for s in slots.tolist() if deferred[s] is not ABSENT}
                deferred[slots] = ABSENT
                slots = self._fail(step, slots, errors)
        return slots

    def _test(self, node: If | While, slots: Indices) -> tuple[Indices, Indices]:
        """The slots for which the condition holds, and those for which it does not."""

        def holds(part: Indices) -> list[bool]:
            batch = BatchView(self.shared, part)
            columns = {
                name: self.batch.marks["changed", self.loops[-1]][part].tolist()
                if name == CHANGED and self.loops
                else batch.values(field)
                for name, field in condition_fields(node.condition).items()
            }
            return node.condition.holds_batch(columns, len(part))

        start = perf_counter()
        self.runner.look_for(self.batch, condition_fields(node.condition).values())
        isolated = isolate_batch(holds, slots)
        slots = self._fail(node, slots, isolated.errors)
        verdicts = np.array([v for _, part in isolated.results for v in part], bool)
        self.outcome.ops[node.index].entered += int(verdicts.sum())
        self.outcome.times["op", node.index, ""] += perf_counter() - start
        return slots[verdicts], slots[~verdicts]

    def _mark(self, key: tuple[str, int], slots: Indices, values: Any) -> None:
        if key not in self.batch.marks:
            self.batch.marks[key] = blank(len(self.batch))
        self.batch.marks[key][slots] = values

    def _rejoin(self, node: If | While, parts: list[Indices]) -> Indices:
        slots = np.concatenate(parts)
        ranks = self.batch.marks["rank", node.index][slots].astype(np.int64)
        return slots[np.argsort(ranks, kind="stable")]

    def _if(self, node: If, slots: Indices, live: set[InterVar[Any]] | None) -> Indices:
        self.outcome.ops[node.index].rows_in += len(slots)
        self._mark(("rank", node.index), slots, np.arange(len(slots)))
        taken, others = self._test(node, slots)
        for_else = None if live is None else live.union(*self._wanted(node.otherwise))
        taken = self.block(node.then, taken, for_else)
        return self._rejoin(node, [taken, self.block(node.otherwise, others, live)])

    def _while(self, node: While, slots: Indices, live: set[InterVar[Any]] | None) -> Indices:
        self.outcome.ops[node.index].rows_in += len(slots)
        next_round = None if live is None else live.union(*self._wanted(node.body))
        self._mark(("changed", node.index), slots, True)
        self.loops.append(node.index)
        looping, unedited = slots, dict[str, Any]()
        for _ in range(node.max_iterations):
            self._mark(("rank", node.index), slots, np.arange(len(slots)))
            waiting = slots[~np.isin(slots, looping)]
            looping, finished = self._test(node, looping)
            before = {slot: self.batch.edits.get(slot, unedited) for slot in looping.tolist()}
            looping = self.block(node.body, looping, next_round)
            changed = [
                slot not in before or self.batch.changed_since(slot, before[slot])
                for slot in looping.tolist()
            ]
            self._mark(("changed", node.index), looping, changed)
            slots = self._rejoin(node, [waiting, finished, looping])
            if not len(looping):
                break
        self.outcome.ops[node.index].count(CAPPED, len(looping))
        self.loops.pop()
        return slots
