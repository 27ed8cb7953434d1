"""Turns what a run's ops do to the rows into sheets."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from dj_core import (
    If,
    Indices,
    Keys,
    Mapper,
    Step,
    Verdicts,
    Watcher,
    While,
    describe_error,
    steps,
)
from dj_plugins.views.analysis.examples import Quoter
from dj_plugins.views.analysis.rules import rules_of
from dj_plugins.views.analysis.sheet import (
    DROPPED,
    FAILED,
    KEPT,
    NO_VISIT,
    Call,
    Failure,
    Sheet,
    Spool,
)
from dj_plugins.views.analysis.stretches import END, Stretch
from dj_plugins.views.analysis.table import to_arrow
from dj_plugins.views.analysis.thumbnails import loader_among

_LAST_VISIT = "last visit"
_WORST_VERDICT = "worst verdict"


def _mark(frame: Any, key: Any, default: int) -> Any:
    """A number for each slot of a batch, which a row's children inherit."""
    if key not in frame.marks:
        frame.marks[key] = np.full(len(frame), default, np.int64)
    return frame.marks[key]


class Recorder(Watcher):
    def __init__(self, stretch: Stretch, spool: Spool) -> None:
        self._kinds = {node.index: node.kind for node in stretch.nodes} | {stretch.end: END}
        self._looped = stretch.looped
        self._spool = spool
        ops = (step.op for step in steps((*stretch.body, *stretch.before)))
        self._quoter = Quoter(loader_among(ops))

    def watches(self, step: Step) -> bool:
        return step.index in self._kinds

    def _visit(self, index: int, frame: Any, slots: Indices, notes: list[Call]) -> Call:
        first, last = notes[-1].span.stop if notes else 0, _mark(frame, _LAST_VISIT, NO_VISIT)
        verdicts, records = np.full(len(slots), KEPT, np.uint8), frame.record_of[slots]
        call = Call(index, self._kinds[index], first, last[slots], records, verdicts, frame.origins)
        last[slots] = np.arange(first, call.span.stop)
        if index in self._looped:
            last_here = _mark(frame, (_LAST_VISIT, index), NO_VISIT)
            call.round_before, last_here[slots] = last_here[slots], last[slots]
        notes.append(call)
        return call

    def observe(self, verdicts: Verdicts, notes: list[Call]) -> None:
        if verdicts.error is not None:
            return
        call = self._visit(verdicts.step.index, verdicts.frame, verdicts.slots, notes)
        if call.kind != END:
            call.verdicts[~verdicts.keep] = DROPPED
            worst = _mark(verdicts.frame, _WORST_VERDICT, KEPT)
            worst[verdicts.slots] = np.maximum(worst[verdicts.slots], call.verdicts)
            call.stats = {name: to_arrow(values) for name, values in verdicts.stats.items()}
            call.rules = rules_of(verdicts)
            call.examples = self._quoter.examples(verdicts, call.rules)

    def before_mapper(self, step: Step, frame: Any, slots: Indices, notes: list[Call]) -> None:
        if self.watches(step):
            self._visit(step.index, frame, slots, notes)

    def observe_keys(
        self, step: Step, frame: Any, slots: Indices, keys: Keys, notes: list[Call]
    ) -> None:
        self._visit(step.index, frame, slots, notes).keys = keys

    def observe_scores(self, step: Step, scores: list[Any], notes: list[Call]) -> None:
        notes[-1].scores = scores

    def take_errors(
        self,
        node: Step | If | While,
        frame: Any,
        errors: Mapping[int, Exception],
        notes: list[Call],
    ) -> bool:
        if node.index not in self._kinds:
            return False
        slots = np.array(sorted(errors))
        last, worst = _mark(frame, _LAST_VISIT, NO_VISIT), _mark(frame, _WORST_VERDICT, KEPT)
        # A mapper's visits are there already, unless its rows failed for crashing a worker.
        is_open = notes and notes[-1].step == node.index and last[slots].min() >= notes[-1].first
        is_mapper = isinstance(node, Step) and isinstance(node.op, Mapper)
        call = notes[-1] if is_mapper and is_open else self._visit(node.index, frame, slots, notes)
        places = last[slots] - call.first
        call.verdicts[places] = FAILED
        for slot, at in zip(slots.tolist(), places.tolist(), strict=True):
            if worst[slot] != FAILED:
                is_reached = worst[slot] == KEPT
                row = frame.records.as_read(int(frame.record_of[slot])) if is_reached else ""
                call.failures[at] = Failure(describe_error(errors[slot]), row)
        worst[slots] = FAILED
        return True

    def collect(self, notes: list[Any], first_lines: Mapping[int, int]) -> None:
        origins = notes[0].origins
        pieces, places = np.unique(origins.pieces, return_inverse=True)
        before = np.array([first_lines[piece] for piece in pieces.tolist()], np.int64)
        sheet = Sheet(notes, replace(origins, lines=origins.lines + before[places]))
        for call in sheet.calls:
            if call.kind == Mapper.kind:
                call.verdicts[(call.verdicts == KEPT) & (sheet.children[call.span] == 0)] = DROPPED
        self._spool.append(sheet)
