"""Adds up the outcomes of a run's batches, and writes its errors, rejects and traces."""

import json
import logging
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, BinaryIO, NoReturn

import msgspec

from dj_core.contracts.errors import DjError, UsageError
from dj_core.contracts.records import JSON_ENCODER
from dj_core.execution.report import BlockReport, InterVarReport, OpReport, Report
from dj_core.execution.scratch import naming
from dj_core.execution.timeline import Timeline
from dj_core.plan.analysis import label
from dj_core.plan.missing_fields import ExpectedField, expected_fields
from dj_core.plan.nodes import If, Plan, While
from dj_core.plan.visitor import steps, walk
from dj_core.recipe.recipe import Recipe
from dj_core.runtime.outcome import CAPPED, Outcome, RowEvent
from dj_core.runtime.tracebacks import with_traceback_text

ERRORS = "errors.jsonl"
REJECTS = "rejects.jsonl"
TRACE = "trace"
TRACEBACKS = "tracebacks.txt"
_ROWS_TO_SUSPECT = 10_000


class WorkFiles:
    """Writes lines to the files of the work folder, in place of what an earlier run left."""

    def __init__(self, folder: Path, keep_rejects: bool) -> None:
        self.folder = folder
        self._files: dict[str, BinaryIO] = {}
        for name in (REJECTS, TRACEBACKS):
            (folder / name).unlink(missing_ok=True)
        for trace in (folder / TRACE).glob("[0-9]*-*.jsonl"):
            trace.unlink()
        for name in (ERRORS, REJECTS) if keep_rejects else (ERRORS,):
            self(name, b"")

    def __call__(self, name: str, line: bytes) -> None:
        if name not in self._files:
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            self._files[name] = (self.folder / name).open("wb")
        with naming(self.folder / name):
            self._files[name].write(line)

    def flush(self) -> None:
        for name, file in self._files.items():
            with naming(self.folder / name):
                file.flush()

    def close(self) -> None:
        while self._files:
            self._files.popitem()[1].close()


class WorkRecords:
    """Keeps in memory the records that a run would write to its work folder."""

    def __init__(self) -> None:
        self.files: defaultdict[str, list[dict[str, Any]]] = defaultdict(list)

    def __call__(self, name: str, line: bytes) -> None:
        if name != TRACEBACKS:
            self.files[name].append(json.loads(line))

    def flush(self) -> None:
        pass


class Ledger:
    """Keeps the totals of a run. It must be given the outcomes in the order of the input."""

    def __init__(self, recipe: Recipe, sink: WorkFiles | WorkRecords) -> None:
        self.recipe = recipe
        self.total = Outcome()
        self.rows_failed = 0
        self.rows_resumed = 0
        self.resources: dict[str, Any] = {}
        self.first_lines: dict[int, int] = {}
        """For each task that read input, the number of lines of its file that come before it."""
        self.timeline = Timeline()
        self._sink = sink
        self._failed_in: Counter[str] = Counter()
        self._next_line = 0
        self._next_look = _ROWS_TO_SUSPECT
        self._expected_paths = recipe.run_options.expected_paths
        self._warned: set[tuple[str, ...]] = set()
        self._traced: Counter[int] = Counter()
        self._tracebacks: dict[tuple[int | None, str], str] = {}

    def add(self, outcome: Outcome, rows_resumed: int = 0) -> None:
        """Raises `DjError` for an error that must stop the run."""
        for piece, (span, continues) in outcome.spans.items():
            self.first_lines[piece] = self._next_line if continues else 0
            self._next_line = self.first_lines[piece] + span
        if outcome.notes and self.recipe.watcher:
            self.recipe.watcher.collect(outcome.notes, self.first_lines)
        self.total.add_counts(outcome)
        self.timeline.add(outcome.times)
        self.rows_resumed += rows_resumed
        for reject in _in_order(outcome.rejects):
            self._write(REJECTS, reject)
        for index, traces in outcome.traces.items():
            for trace in traces[: self.recipe.settings.trace_num - self._traced[index]]:
                self._traced[index] += 1
                self._write(f"{TRACE}/{index:02}-{trace.op}.jsonl", trace)
        for error in _in_order(outcome.errors):
            self.rows_failed += 1
            self._failed_in[error.op] += 1
            self._write(ERRORS, error)
            if error.fatal or not self.recipe.settings.skip_op_error or self.recipe.debugging:
                self._stop_at(error)
            if (found := error.traceback) and (kind := found[:2]) not in self._tracebacks:
                self._tracebacks[kind] = f"{self._failed_on(error)}:\n{found.text}"
                self.write_traceback(self._tracebacks[kind])

    def _failed_on(self, error: RowEvent) -> str:
        line = _line_of(error, self.first_lines)
        return f"{error.op} failed on line {line} of {error.file or 'the rows'}"

    def _stop_at(self, error: RowEvent) -> NoReturn:
        debugging, found = self.recipe.debugging, error.traceback
        why = "it is being debugged" if debugging else "skip_op_error is false"
        stop = DjError(
            f"{self._failed_on(error)}: {error.details['error']}. The run stopped because {why}."
        )
        raised = debugging.errors.get(found) if debugging and found else None
        # With the op's frames as its own, a post-mortem debugger opens in the op.
        stop = stop.with_traceback(raised.__traceback__ if raised else None)
        raise with_traceback_text(stop, found.text if found else "") from raised

    def write_traceback(self, text: str) -> None:
        self._sink(TRACEBACKS, f"{text}\n".encode(errors="backslashreplace"))

    def check_fields(self, plan: Plan, is_whole_dataset: bool = True) -> None:
        """Warns of each field that the plan reads and no row has had, or raises `UsageError`."""
        for expected in self._missing(plan, 1):
            if expected.is_essential and is_whole_dataset:
                raise UsageError(expected.problem)
            self._warn(expected, expected.problem)

    def warn_of_fields_so_far(self, plan: Plan) -> None:
        """Says early in a long run what may stop it at its end."""
        if self.total.rows_in >= self._next_look:
            self._next_look = 4 * self.total.rows_in
            for expected in self._missing(plan, _ROWS_TO_SUSPECT):
                self._warn(expected, f"So far, {expected.problem}")

    def _missing(self, plan: Plan, fewest_rows: int) -> list[ExpectedField]:
        total, settings = self.total, self.recipe.settings
        reached: dict[int | None, int] = {node: it.rows_in for node, it in total.ops.items()}
        reached[None] = total.rows_out
        partitions = settings.export_partition_by
        return [
            expected
            for expected in expected_fields(plan.body, settings.optional_fields, partitions)
            if reached.get(expected.node, 0) >= fewest_rows
            if total.found_paths.isdisjoint(expected.paths)
            if self._expected_paths.issuperset(expected.paths)
        ]

    def _warn(self, expected: ExpectedField, message: str) -> None:
        if expected.paths not in self._warned:
            self._warned.add(expected.paths)
            logging.getLogger("dj").warning("%s", message)

    def flush(self) -> None:
        self._sink.flush()

    def _write(self, name: str, event: RowEvent) -> None:
        self._sink(name, event_line(event, self.first_lines))

    def report(self, plan: Plan, **extra: Any) -> Report:
        total, settings = self.total, self.recipe.settings
        ordered = sorted(steps(plan.body), key=lambda step: step.index)
        too_many = self.rows_failed > settings.max_error_rate * total.rows_in
        ops = []
        for step in ordered:
            counts = asdict(replace(own := total.ops[step.index], counters=Counter()))
            counts.update(rows_out=own.rows_out, counters=dict(sorted(own.counters.items())))
            counts["groups"] = total.groups.get(step.index, {})
            del counts["entered"]
            ops.append(OpReport(step.name, step.index, **counts))
        seconds, times = self.timeline.report(plan.body)
        return Report(
            project_name=settings.project_name,
            rows_in=total.rows_in,
            rows_out=total.rows_out,
            rows_failed=self.rows_failed,
            rows_resumed=self.rows_resumed,
            ops=ops,
            blocks=[
                BlockReport(
                    label(node), node.index, c.rows_in, c.entered, c.failed, c.counters[CAPPED]
                )
                for node in walk(plan.body)
                if isinstance(node, If | While) and (c := total.ops[node.index])
            ],
            inter_vars={name: InterVarReport(**asdict(c)) for name, c in total.inter_vars.items()},
            plan=self.recipe.to_json(plan),
            packs={step.pack: step.version for step in ordered if step.pack},
            seconds=seconds,
            exit_status=3 if too_many or total.truncated else 0,
            truncated=total.truncated,
            records_skipped=total.records_skipped,
            resources=self.resources,
            failed_reading=self._failed_in["read"],
            failed_writing=self._failed_in["export"],
            times=times,
            tracebacks=list(self._tracebacks.values()),
            **extra,
        )


def event_line(event: RowEvent, first_lines: Mapping[int, int]) -> bytes:
    """Returns the event as a line of `errors.jsonl`, of `rejects.jsonl` or of a trace."""
    record = {"file": event.file, "line": _line_of(event, first_lines), "op": event.op}
    record.update(event.details)
    if isinstance(row := record.get("row"), bytes):
        record["row"] = msgspec.Raw(row)
    try:
        line = JSON_ENCODER.encode(record)
    except (TypeError, ValueError, RecursionError):
        line = JSON_ENCODER.encode({key: _writable(value) for key, value in record.items()})
    return line + b"\n"


def _line_of(event: RowEvent, first_lines: Mapping[int, int]) -> int:
    return first_lines.get(event.piece, 0) + event.line


def _in_order(events: list[RowEvent]) -> list[RowEvent]:
    return sorted(events, key=lambda event: event.position)


def _writable(value: Any) -> Any:
    try:
        return msgspec.Raw(JSON_ENCODER.encode(value))
    except (TypeError, ValueError, RecursionError):
        return (
            value.encode(errors="backslashreplace").decode()
            if isinstance(value, str)
            else ascii(value)
        )
