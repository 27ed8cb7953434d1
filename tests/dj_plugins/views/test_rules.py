"""The fitted rules must give the verdicts of the filter's own `keep`, whatever its bounds."""

import random

import numpy as np
import pytest

from dj_core import Bounds, Step, Verdicts
from dj_plugins.views.analysis.rules import rules_of
from tests.support import odd_filters as odd
from tests.support.tuning import make_rows

ROWS = make_rows(80)


def verdicts_of(op):
    if op.prefers_batch("keep"):
        return op.keep_batch({"n": np.array([row["n"] for row in ROWS])}).tolist()
    return [bool(op.keep(op.compute_stats(row))) for row in ROWS]


def fitted(op):
    stats = {name: [row[name] for row in ROWS] for name in op.field_keys}
    slots, keep = np.arange(len(ROWS)), np.array(verdicts_of(op))
    return rules_of(Verdicts(Step(0, op, op.entry_name), None, slots, stats, keep))


TUNABLE = [
    odd.DeclaredFilter(),
    odd.OwnKeepFilter(),
    odd.BatchKeepFilter(),
    odd.EnglishOnlyFilter(),
    odd.EitherFilter(),
    odd.BothFilter(),
    odd.MajorityFilter(),
    odd.AnyWidthFilter(),
    odd.BoxesFilter(),
    odd.BoxesFilter(any_or_all="all"),
]
ENDS = [{"reversed_range": True}, {"min_closed_interval": False, "max_closed_interval": False}]


@pytest.mark.parametrize(
    "op",
    [odd.ComparingFilter(), *TUNABLE, *(op.replace(**ends) for op in TUNABLE for ends in ENDS)],
    ids=lambda op: "-".join([op.entry_name, *sorted(op.model_fields_set)]),
)
def test_rules_hold_for_other_bounds(op):
    rules, pick = fitted(op), random.Random(0)
    bounds = {"min_value", "max_value", "min_score", "min_height"} & op.params().keys()
    assert {end for span in rules.stats for end in span if end} == bounds
    for _ in range(15):
        low, high = sorted(pick.choices(range(14), k=2))
        values = {
            "min_value": low,
            "max_value": high,
            "min_score": pick.random(),
            "min_height": low,
        }
        moved = op.replace(**{name: values[name] for name in bounds})
        assert rules.keeps(moved).tolist() == verdicts_of(moved)


def test_a_stat_that_is_declared_without_bounds_has_no_range():
    class ReportingFilter(odd.FieldsAsStats):
        bounds = (Bounds("score"), Bounds("n", "min_value"))

    assert list(fitted(ReportingFilter(field_keys=["score", "n"])).stats.values()) == ["n"]


def test_each_range_is_named_after_its_stat():
    assert sorted(fitted(odd.BothFilter()).stats.values()) == ["n", "score"]
    assert list(fitted(odd.BoxesFilter()).stats.values()) == ["widths", "heights"]


@pytest.mark.parametrize("op", [odd.StrictFilter(), odd.TwofoldFilter()])
def test_a_fit_that_holds_only_for_the_present_bounds_is_refused(op):
    assert fitted(op) is None
