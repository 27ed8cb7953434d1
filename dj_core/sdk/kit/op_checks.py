"""Checks one op or inter-var. Each check returns a remark or nothing, or raises `Failed`."""

import gc
import pickle
import warnings
from collections.abc import Sequence
from contextlib import suppress
from random import Random
from typing import Any
from unittest.mock import patch

import cloudpickle
import msgspec
import psutil

from dj_core.contracts.dataset_ops import DatasetOp
from dj_core.contracts.device_inter_var import DeviceInterVar
from dj_core.contracts.errors import DjError, describe_error
from dj_core.contracts.fields import EVERY_FIELD, STATS, overlap
from dj_core.contracts.filter import Filter
from dj_core.contracts.mapper import TextMapper
from dj_core.contracts.op import Op
from dj_core.contracts.records import DictRecords
from dj_core.sdk.examples import EXAMPLES_MODULE
from dj_core.sdk.kit.helper_ops import DropAll, FailAll, Reversing, TolerantInterVarReader
from dj_core.sdk.kit.subject import Subject
from dj_core.sdk.kit.trial import Numbered, run
from dj_core.sdk.kit.verdicts import Failed, Skipped

_STATELESS = (
    "make each row's result depend on that row alone, and keep no state between calls; "
    "set `repeatable = False` on an op that is random, or `pure = False` if it has side effects too"
)


def runs(subject: Subject) -> str | None:
    """The op can be made, processes most of the rows, and its results can be written as JSON."""
    rows = subject.rows
    try:
        trial = subject.baseline
    except DjError as error:
        raise Failed(str(error), "mend that, and check again", subject.stopping_row()) from None
    errors = trial.errors
    # Some of the kit's rows lack a field on purpose.
    unexpected = [
        number
        for number, error in errors.items()
        if number <= subject.given_rows or not error.startswith("the field '")
    ]
    # Where a pack gives rows, the kit's own may hold nothing for the op to work on.
    given = range(1, (subject.own_rows or subject.given_rows) + 1)
    judged = given or [n for n in rows if n in unexpected or n not in errors] or list(rows)
    if 2 * len(failed := [number for number in judged if number in errors]) > len(judged):
        which = "example rows" if given else "rows of the kit"
        raise Failed(
            f"{subject.name} fails on {len(failed)} of {len(judged)} {which}, "
            f"first with {errors[failed[0]]}.",
            f"mend it, or give it rows that suit it in {EXAMPLES_MODULE}.py",
            subject.show(failed[0]),
        )
    for number, result in trial.results.items():
        try:
            for row in (*result.rows, result.stats):
                DictRecords([row]).json_line(0, {})
        except (TypeError, ValueError, msgspec.EncodeError) as error:
            raise Failed(
                f"{subject.name} gives a value that cannot be exported: {describe_error(error)}.",
                "return strings, numbers, booleans, lists, dicts or None",
                subject.show(number),
            ) from None
    _forbid_losing_every_text(subject)
    _forbid_giving_no_verdict(subject)
    if not unexpected:
        return None
    count, first = f"{len(unexpected)} of {len(rows)} rows", unexpected[0]
    return f"{count} fail, first with {errors[first]}\n{subject.show(first)}"


def _forbid_losing_every_text(subject: Subject) -> None:
    """A `transform` without `return` raises nothing, and a run would export only nulls."""
    if isinstance(op := subject.op, TextMapper):
        rows = [row for result in subject.baseline.results.values() for row in result.rows]
        if rows and all(row.get(op.text_key, "") is None for row in rows):
            raise Failed(f"{subject.name} turns every text into None.", "return the new text")


def _forbid_giving_no_verdict(subject: Subject) -> None:
    """A misspelt bound would keep every row, and a `keep` without `return` would drop every one."""
    results = subject.baseline.results.values()
    all_stats = [result.stats for result in results if result.stats and not result.error]
    if not isinstance(op := subject.op, Filter) or not all_stats or op.prefers_batch("keep"):
        return
    if type(op).keep is not Filter.keep:
        if not subject.baseline.order and all(op.keep(stats) is None for stats in all_stats):
            raise Failed(f"{subject.name} gives None as every verdict.", "return one from keep()")
    elif op.bounds and not any(b.stat in stats for b in op.bounds for stats in all_stats):
        raise Failed(
            f"{subject.name} has bounds for '{op.bounds[0].stat}', which it never computes.",
            f"name one of its stats, such as '{next(iter(all_stats[0]))}'",
        )


def reads(subject: Subject) -> None:
    """The op reads only the fields that it declares."""
    remedy = "name the field in a parameter typed Reads[str] or ReadsOptional[str]"
    subject.forbid("reads", "reads {} without declaring it.", remedy)


def writes(subject: Subject) -> None:
    """The op writes only the fields that it declares."""
    remedy = "name the field in a parameter typed Writes[str]"
    subject.forbid("writes", "writes {} without declaring it.", remedy)


def shares(subject: Subject) -> None:
    """The op uses only the inter-vars that it declares."""
    remedy = "declare it in the class, as in `words = Shared(Words)`, and use row[self.words]"
    subject.forbid("shares", "uses the inter-var {} without declaring it.", remedy)


def input_unchanged(subject: Subject) -> None:
    """The op changes no list, dict or array of its input in place."""
    remedy = "work on a copy; a mapper changes a field by returning its new value"
    subject.forbid("changes input", "changes {} of its input in place.", remedy)
    for inter_var in subject.op.inter_vars:
        if isinstance(inter_var, DeviceInterVar) and _forward_changes_inputs(subject, inter_var):
            raise Failed(
                f"forward() of {inter_var.entry_name} changes its inputs in place.",
                "work on a copy, because a batch that fails is tried again with the same inputs",
            )


def _forward_changes_inputs(subject: Subject, inter_var: DeviceInterVar[Any]) -> bool:
    forward, changes = type(inter_var).forward, []

    def compared(self: DeviceInterVar[Any], inputs: Sequence[Any]) -> Sequence[Any]:
        before = cloudpickle.dumps(inputs)
        results = forward(self, inputs)
        changes.append(cloudpickle.dumps(inputs) != before)
        return results

    with patch.object(type(inter_var), "forward", compared):
        run([subject.op], subject.rows)
    return any(changes)


def shared_unchanged(subject: Subject) -> None:
    """The op neither changes nor closes a shared value."""
    remedy = "other ops get the same object, so work on a copy: sorted(x), not x.sort()"
    subject.forbid("changes shared", "changes a shared value in place: {}.", remedy)


def fused(subject: Subject) -> None:
    """The op gives the same results when it is fused with a mapper and with other readers."""
    op = _pure(subject)
    reader = TolerantInterVarReader(watched=op.inter_vars, floats=bool(subject.tolerance))
    fields = tuple(f for f in sorted(op.access.reads - {EVERY_FIELD}) if not overlap(f, STATS))
    before, after = (reader.replace(moment=m) for m in (" before", " after"))
    groups: list[list[Op]] = [[before, Reversing(fields=fields), op]]
    groups += [[before, op]] if isinstance(op, DatasetOp) else [[before, op, op, after]]
    for ops in groups:
        subject.require_same(
            (run(ops, subject.rows), run(ops, subject.rows, fused=True)),
            ("unfused", "when fused"),
            "leave shared values as they are, and let an inter-var depend only on its "
            "parameters and the fields that it declares; it must not be an iterator",
        )


def forms(subject: Subject) -> None:
    """If the op has both a row-wise and a batch form, the two agree."""
    if not subject.has_two_forms:
        return
    op = _pure(subject)
    subject.require_same(
        (run([op], subject.rows, form="rows"), run([op], subject.rows, form="batch")),
        ("row by row", "in the batch form"),
        "make the two forms agree, or delete one; may_change() must be true for every row "
        "that transform() changes",
    )


def batch_size(subject: Subject) -> None:
    """The op's results are the same for every batch size."""
    for size in (1, 7):
        subject.require_same(
            (subject.baseline, run([_pure(subject)], subject.rows, batch_size=size)),
            ("in one batch", f"in batches of {size}"),
            _STATELESS,
        )


def row_order(subject: Subject) -> None:
    """A row's result, or its key for a whole-dataset op, is the same for every order of rows."""
    op, numbers = _pure(subject), list(subject.rows)
    for order in (numbers[::-1], Random(0).sample(numbers, len(numbers))):
        subject.require_same(
            (subject.baseline, run([op], {number: subject.rows[number] for number in order})),
            ("in the given order", "in another order"),
            _STATELESS,
            keys_only=isinstance(op, DatasetOp),
        )


def empty(subject: Subject) -> None:
    """The op copes with no rows, with all rows dropped before it, and with dropping all rows."""
    op, remedy = subject.op, "handle the case of no rows, such as by max(..., default=0)"
    cases: dict[str, tuple[list[Op], Numbered]] = {
        "with no rows": ([op], {}),
        "when all rows are dropped before it": ([DropAll(), op], subject.rows),
    }
    for case, (ops, rows) in cases.items():
        try:
            run(ops, rows)
        except Exception as error:
            raise Failed(f"{subject.name} fails {case}: {describe_error(error)}.", remedy) from None
    if _is_pure(op) and not isinstance(op, DatasetOp):
        gone = {
            n: subject.rows[n] for n, result in subject.baseline.results.items() if not result.rows
        }
        conditions = ("among other rows", "in a batch of which no row is kept")
        subject.require_same((subject.baseline, run([op], gone)), conditions, remedy)


def pickling(subject: Subject) -> None:
    """A pickled copy, which is what a worker gets, gives the same results, and so do its keys."""
    remedy = "keep parameters plain; make all else in setup() or a functools.cached_property"
    try:
        copy = pickle.loads(cloudpickle.dumps(subject.op))
    except Exception as error:
        problem = f"{subject.name} cannot be pickled: {describe_error(error)}."
        raise Failed(problem, remedy) from None
    for number, result in subject.baseline.results.items():
        try:
            pickle.loads(pickle.dumps(result.keys))
        except Exception as error:
            problem = f"{subject.name} gives a key that cannot be pickled: {describe_error(error)}."
            raise Failed(problem, "make keys of plain values", subject.show(number)) from None
    if _is_pure(subject.op):
        trials = (subject.baseline, run([copy], subject.rows))
        subject.require_same(trials, ("at first", "after pickling"), remedy)


def resources(subject: Subject) -> None:
    """No file stays open, whether rows are kept, dropped or fail."""
    remedy = "open files in a `with` block; an inter-var whose value is open defines close()"
    subject.forbid("fails to close", "raises {} in close().", "let close() accept every value")
    # The first runs may open what is meant to stay open, such as a model's file.
    if _leak(subject.op, subject.rows) and (leak := _leak(subject.op, subject.rows)):
        row = subject.first_row(lambda rows: bool(_leak(subject.op, rows)))
        raise Failed(f"{subject.name} {leak}.", remedy, row)


def _leak(op: Op, rows: Numbered) -> str | None:
    # What was there before is set aside: collecting it would be slow, and may close files.
    gc.freeze()
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", ResourceWarning)
            before = _open_files(op)
            failing = FailAll(watched=op.inter_vars)
            for ops in ([op], [failing] if isinstance(op, DatasetOp) else [op, failing]):
                with suppress(DjError):
                    run(ops, rows, fused=True)
            gc.collect()
            opened = _open_files(op) - before
    finally:
        gc.unfreeze()
    if unclosed := [w.message for w in caught if issubclass(w.category, ResourceWarning)]:
        return f"leaves a file to the garbage collector ({unclosed[0]})"
    return f"leaves {opened} file(s) open" if opened > 0 else None


def _open_files(op: Op) -> int:
    # An async client keeps as many connections as happened to be needed at once.
    return len(psutil.Process().open_files()) if op.awaits else psutil.Process().num_fds()


def _is_pure(op: Op) -> bool:
    return op.pure and op.is_repeatable


def _pure(subject: Subject) -> Op:
    if not _is_pure(subject.op):
        raise Skipped("the op says `pure = False` or the like, so its results may differ")
    return subject.op
