"""What the plan says about a filter's place is what decided it."""

import random
from dataclasses import replace

import pytest

from dj_core import PassContext, Pipeline, branch, steps
from dj_core.plan.passes import optimize
from dj_core.plan.passes.context import Profile
from dj_core.plan.passes.reorder import obstacle
from tests.support.ops import (
    BytesFilter,
    CountMapper,
    FieldFilter,
    ReplaceMapper,
    TokenCountFilter,
    Tokens,
    TokenSetDeduplicator,
)

REPLACE = ReplaceMapper(old="a")


class SlowFilter(FieldFilter):
    cost = 50


class PaidFilter(FieldFilter):
    costly = True


def reasons(process, profile=None, **settings):
    found = {}
    for note in Pipeline(process, **settings).recipe.optimized(profile).notes:
        if note.by != "fuse":
            found.setdefault(note.index, []).append(note.text)
    return found


def test_a_filter_behind_a_better_one_does_not_blame_the_mapper_before_both():
    profile = Profile({1: 1e-6, 2: 2e-6}, {1: 0.5, 2: 0.1}, {Tokens(): 3e-6})
    found = reasons([REPLACE, BytesFilter(), TokenCountFilter()], profile)
    assert found[1] == ["not moved ahead: it reads 'text', which replace_mapper may write"]
    assert found[2] == [
        "not moved ahead: it drops 10% of the sample at 5.00 µs a row, "
        "while bytes_filter drops 50% of the sample at 1.00 µs a row"
    ]


def test_without_a_probe_nothing_is_said_of_dropped_rows():
    assert reasons([BytesFilter(), FieldFilter(), SlowFilter()]) == {
        1: ["not moved ahead: like bytes_filter, it has a declared cost of 1"],
        2: [
            "not moved ahead: it has a declared cost of 50, "
            "while field_filter has a declared cost of 1"
        ],
    }


def test_a_filter_that_the_probe_left_out_says_so():
    found = reasons([BytesFilter(), SlowFilter()], Profile({0: 1e-6}, {0: 0.5}))
    assert "it was not timed and has a declared cost of 50, while bytes_filter drops" in found[1][0]


def test_passing_a_filter_that_has_to_wait_is_not_put_down_to_cost():
    found = reasons([REPLACE, BytesFilter(), SlowFilter()])
    assert found[2] == [
        "moved ahead of replace_mapper, bytes_filter: it reads nothing that is written there"
    ]


def test_a_moved_filter_says_what_stopped_it():
    assert reasons([TokenSetDeduplicator(), PaidFilter(), FieldFilter()])[2] == [
        "moved ahead of paid_filter: it has a declared cost of 1, while paid_filter is costly",
        "not moved further: token_set_deduplicator needs the whole dataset",
    ]


def test_a_filter_held_back_by_one_that_has_moved_on():
    found = reasons([CountMapper(), BytesFilter(), FieldFilter(field_key="__dj__stats__.bytes")])
    assert found[2] == [
        "not moved ahead: it stays behind all that the recipe has up to bytes_filter: "
        "it reads '__dj__stats__.bytes', which bytes_filter may write"
    ]


def test_the_first_filter_of_a_branch_and_an_overtaken_one_have_reasons():
    assert "never leaves its branch" in reasons([REPLACE, branch("n", [FieldFilter()])])[2][0]
    assert "it is first in the recipe" in reasons([SlowFilter(), FieldFilter()])[0][0]


@pytest.mark.parametrize(
    ("setting", "reason"),
    [
        ({"open_tracer": True}, "the tracer"),
        ({"keep_rejects": True}, "keep_rejects"),
        ({"skip_op_error": False}, "skip_op_error"),
        ({"fusion_strategy": "greedy"}, "greedy"),
        ({"op_fusion": False}, "level 0"),
    ],
)
def test_a_setting_that_keeps_the_order_is_named_at_each_filter(setting, reason):
    found = reasons([REPLACE, FieldFilter(), branch("n", [BytesFilter()])], **setting)
    assert [index for index, texts in found.items() if reason in texts[0]] == [None, 1, 3]


def test_in_random_recipes_the_reason_is_about_the_op_that_runs_before():
    draw = random.Random(0)
    stock = [REPLACE, CountMapper(), BytesFilter(), FieldFilter(), PaidFilter(), SlowFilter()]
    stock += [FieldFilter(field_key=key) for key in ("count", "__dj__stats__.bytes")]
    stock = steps(Pipeline([*stock, TokenSetDeduplicator()]).recipe.plan.body)
    empty = Pipeline([]).recipe.plan
    for _ in range(300):
        body = tuple(replace(draw.choice(stock), index=at, name=f"op{at}") for at in range(6))
        measured = ({at: draw.random() for at in range(6)} for _ in range(2))
        context = PassContext(profile=draw.choice([None, Profile(*measured)]))
        plan = dict(optimize(replace(empty, body=body), context))["reorder"]
        for place, step in enumerate(plan.body):
            said = "\n".join(note.text for note in plan.notes if note.index == step.index)
            passed = [it for it in plan.body[place:] if it.index < step.index]
            assert all(it.name in said for it in passed)
            assert ("moved ahead of" in said) == bool(passed)
            earlier = [it for it in plan.body[:place] if it.index < step.index]
            if step.op.kind == "filter" and earlier:
                reason = said.partition(f"not moved {'further' if passed else 'ahead'}: ")[2]
                if blocked := obstacle(step, earlier[-1], 2):
                    assert reason == blocked
                else:
                    assert earlier[-1].name in reason or reason.startswith("it stays behind all")
