"""Prepares an op with the parameters and rows that it is checked on."""

import json
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from dj_core.contracts.errors import DjError, UsageError, describe_error
from dj_core.contracts.op import Op
from dj_core.packs.classes import is_op
from dj_core.runtime.options import RunOptions
from dj_core.sdk.examples import EXAMPLES_MODULE, Example, examples_of
from dj_core.sdk.kit.helper_ops import InterVarReader
from dj_core.sdk.kit.samples import awkward_rows
from dj_core.sdk.kit.snapshot import alike
from dj_core.sdk.kit.trial import Numbered, RowResult, Trial, run
from dj_core.sdk.kit.verdicts import Failed, Skipped
from dj_core.sdk.kit.watch import Finding, Violation, watching

T = TypeVar("T")

_MODEL_TOLERANCE = 1e-4
_SHOWN = 160
_TWO_FORMED = ("compute", "compute_stats", "keep", "process", "compute_keys", "compute_key")


class ExampleCache:
    """Calls each function of an example once, with a folder of its own, and keeps the result."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._made: dict[Any, Any] = {}

    def made(self, value: T | Callable[[Path], T]) -> T:
        if not callable(value):
            return value
        if value not in self._made:
            folder = self.folder / f"example-{len(self._made)}"
            folder.mkdir(exist_ok=True)
            self._made[value] = value(folder)
        result: T = self._made[value]
        return result


class Subject:
    """Holds the op being checked. An inter-var is checked through a filter that only reads it."""

    def __init__(self, label: str, cls: Any, example: Example, example_cache: ExampleCache) -> None:
        self.label = label
        self.name: str = cls.entry_name
        self.cls = cls
        self.example = example
        self.example_cache = example_cache

    @property
    def classes_used(self) -> list[Any]:
        """The class, and those of all inter-vars that it may use."""
        found = [self.cls]
        for cls in found:
            found += {shared.inter_var for shared in cls.declared_shares().values()} - set(found)
        return found

    @cached_property
    def op(self) -> Op:
        try:
            built = self.cls(**self._made(self.example.params))
            floats = bool(self.example.tolerance)
            op: Op = built if is_op(self.cls) else InterVarReader(watched=(built,), floats=floats)
            components = [*op.inter_vars, op]
        except ValidationError as error:
            causes = [f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()]
            raise Failed(
                f"{self.name} cannot be made ({'; '.join(causes)}).",
                f'add Example("{self.name}", params={{...}}) to EXAMPLES in {EXAMPLES_MODULE}.py',
            ) from None
        try:
            for component in components:
                component.preflight()
        except UsageError as error:
            raise Skipped(str(error)) from None
        return op

    @cached_property
    def rows(self) -> Numbered:
        """The rows to check on: the example's, those of the inter-vars' examples, the kit's own."""
        sources = [self.example.rows]
        for inter_var in self.op.inter_vars:
            offered = examples_of(type(inter_var).__module__.partition(".")[0])
            sources += [e.rows for e in offered if e.name == inter_var.entry_name]
        distinct = {id(source): source for source in sources}.values()
        given = [row for source in distinct for row in self._made(source)]
        self.given_rows = len(given)
        self.own_rows = len(self._made(self.example.rows))
        keys = [getattr(part, "text_key", None) for part in (self.op, *self.op.inter_vars)]
        texts = {key for key in keys if isinstance(key, str)}
        # Where a pack gives rows, they fill its optional fields better than the kit could.
        others = self.op.access.required if given else self.op.access.reads
        return dict(enumerate([*given, *awkward_rows(texts, others)], start=1))

    def _made(self, value: Any) -> Any:
        try:
            return self.example_cache.made(value)
        except (ImportError, UsageError) as error:
            raise Skipped(f"its example cannot be made here: {error}") from None

    @cached_property
    def baseline(self) -> Trial:
        """The result of running the op alone, on all rows in one batch."""
        return run([self.op], self.rows)

    @cached_property
    def tolerance(self) -> float:
        if self.example.tolerance is not None:
            return self.example.tolerance
        on_a_model = any(part.can_use_cuda for part in (self.op, *self.op.inter_vars))
        return _MODEL_TOLERANCE if on_a_model else 0.0

    @cached_property
    def _findings(self) -> list[Finding]:
        return self.watch(self.rows)

    def watch(self, rows: Numbered) -> list[Finding]:
        with watching(self.op) as findings:
            for form in ("rows", "batch") if self.has_two_forms else (None,):
                # The runtime stops at an undeclared write, which has been noted by then.
                with suppress(DjError):
                    run([self.op], rows, form=form)
        return findings

    @cached_property
    def has_two_forms(self) -> bool:
        by_row, by_batch = RunOptions(form="rows"), RunOptions(form="batch")
        return any(
            by_row.calls_batch(part, method) != by_batch.calls_batch(part, method)
            for part in (self.op, *self.op.inter_vars)
            for method in _TWO_FORMED
            if hasattr(part, method)
        )

    def forbid(self, violation: Violation, problem: str, remedy: str) -> None:
        """Fail if the op was seen to break this rule. `problem` has a `{}` for what it touched."""
        if found := next((f for f in self._findings if f.violation == violation), None):
            row = self.first_row(lambda rows: found in self.watch(rows))
            raise Failed(f"{found.by} {problem.format(found.what)}", remedy, row)

    def first_row(self, shows_fault: Callable[[Numbered], bool]) -> str:
        """Describe the first row that shows a fault when it is run alone."""
        for number, row in self.rows.items():
            if shows_fault({number: row}):
                return self.show(number)
        return "No row shows it alone, only the whole batch."

    def stopping_row(self) -> str:
        def stops(rows: Numbered) -> bool:
            try:
                run([self.op], rows)
            except DjError:
                return True
            return False

        return self.first_row(stops)

    def show(self, number: int) -> str:
        row = self.rows[number]
        read = {field.partition(".")[0] for field in self.op.access.reads}
        first = sorted(row, key=lambda field: field not in read)
        # One long text must not hide the fields after it.
        shown = {f: _cut(row[f], _SHOWN // 2) if isinstance(row[f], str) else row[f] for f in first}
        return f"Row {number}: {shortened(shown)}"

    def require_same(
        self,
        trials: tuple[Trial, Trial],
        conditions: tuple[str, str],
        remedy: str,
        keys_only: bool = False,
    ) -> None:
        """Fail unless each row has the same result in both runs, which `conditions` describe."""
        for number in trials[1].results:
            first, second = (_aspects(trial.results[number], keys_only) for trial in trials)
            for aspect in first | second:
                if not alike(first.get(aspect), second.get(aspect), self.tolerance):
                    one, other = (shortened(seen.get(aspect)) for seen in (first, second))
                    problem = f"{aspect} is {one} {conditions[0]}, but {other} {conditions[1]}."
                    error = trials[0].results[number].error or trials[1].results[number].error
                    cause = f" The error: {error}" if error else ""
                    raise Failed(f"{self.name}: {problem}{cause}", remedy, self.show(number))


def _aspects(result: RowResult, keys_only: bool) -> dict[str, Any]:
    verdict = (
        "an error" if result.error else f"{len(result.rows)} row(s)" if result.rows else "dropped"
    )
    if keys_only:
        return {"the row's failure": bool(result.error), "its key": result.keys}
    stats = {f"the stat '{name}'": value for name, value in result.stats.items()}
    fields = {
        f"the field '{name}'" + (f" of output {at + 1}" if at else ""): value
        for at, row in enumerate(result.rows)
        for name, value in row.items()
    }
    first = {"the outcome": verdict} if result.error else {}
    return {**first, **stats, "its key": result.keys, "the outcome": verdict, **fields}


def shortened(value: Any) -> str:
    """Return a value as JSON, cut to a length that suits a message."""
    try:
        text = json.dumps(value, ensure_ascii=False, default=repr)
    except (TypeError, ValueError) as error:
        text = describe_error(error)
    return _cut(text, _SHOWN)


def _cut(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[:length]}..."
