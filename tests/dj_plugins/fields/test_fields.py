import gzip

import numpy as np
import pytest

from dj_core import Pipeline, UsageError
from tests.support.cases import check_case, recorded
from tests.support.files import read_jsonl, write_jsonl

ABSENT = object()


def ids(name, values, **params):
    """The positions of the rows that are output, given each row's value of `m.v`."""
    rows = [{"id": at} | ({} if v is ABSENT else {"m": {"v": v}}) for at, v in enumerate(values)]
    result = Pipeline([{name: params}]).process(rows)
    assert result.errors == []
    return [row["id"] for row in result.rows]


@recorded(
    "specified_field_filter",
    "specified_numeric_field_filter",
    "general_field_filter",
    "suffix_filter",
    "topk_specified_field_selector",
    "range_specified_field_selector",
    "frequency_specified_field_selector",
    "tags_specified_field_selector",
    "key_value_grouper",
    "naive_grouper",
    "naive_reverse_grouper",
)
def test_recorded_cases(case):
    check_case(case)


@pytest.mark.parametrize(
    ("params", "expected"),
    [
        ({"target_value": ["a", 1]}, [0, 2, 4]),
        ({"target_value": ["a", 1], "reversed_range": True}, [1, 3, 5, 6]),
        ({"target_value": [None]}, [4, 5, 6]),
        ({}, [0, 1, 2, 3, 4, 5, 6]),
    ],
)
def test_field_filter(params, expected):
    values = ["a", "b", ["a", 1.0], ["a", "b"], [], None, ABSENT]
    assert ids("specified_field_filter", values, field_key="m.v", **params) == expected


def test_numeric_filter_takes_zero_and_drops_what_is_no_number():
    values = [0, " 2.5 ", 7, "x", None, ABSENT, [1], "nan", 10**400]
    params = {"field_key": "m.v", "min_value": 0, "max_value": 3}
    assert ids("specified_numeric_field_filter", values, **params) == [0, 1]
    assert ids("specified_numeric_field_filter", values, **params, reversed_range=True) == [0, 2, 8]


def test_a_condition_that_cannot_be_judged_costs_its_row():
    pipeline = Pipeline([{"general_field_filter": {"filter_condition": "n > 1"}}])
    result = pipeline.process([{"n": 2}, {"n": "x"}, {}, {"n": 1}])
    assert result.rows == [{"n": 2}]
    assert [error["line"] for error in result.errors] == [2]


@pytest.mark.parametrize(
    "op",
    [
        {"general_field_filter": {"filter_condition": "stats.text_len > 2"}},
        {"general_field_filter": {"filter_condition": "__dj__stats__.text_len > 2"}},
        {"specified_numeric_field_filter": {"field_key": "__dj__stats__.text_len", "min_value": 3}},
        {"topk_specified_field_selector": {"field_key": "__dj__stats__.text_len", "topk": 1}},
    ],
)
def test_a_field_may_be_a_stat(op):
    pipeline = Pipeline([{"text_length_filter": {"min_len": 1}}, op])
    rows = [{"text": text} for text in ("ab", "abc", "")]
    assert pipeline.process(rows).rows == [{"text": "abc"}]


@pytest.mark.parametrize(
    ("params", "expected"),
    [
        ({"suffixes": ".jsonl"}, ["plain"]),
        ({"suffixes": [".jsonl.gz", ".md"]}, ["tagged", "packed"]),
        ({"suffixes": ".md", "reversed_range": True}, ["plain", "packed"]),
    ],
)
def test_suffix_comes_from_the_row_or_its_file(tmp_path, params, expected):
    rows = [{"text": "plain"}, {"text": "tagged", "__dj__suffix__": ".md"}]
    write_jsonl(tmp_path / "in" / "a.v1.jsonl", rows)
    (tmp_path / "in" / "b.jsonl.gz").write_bytes(gzip.compress(b'{"text": "packed"}\n'))
    Pipeline([{"suffix_filter": params}], np=1).run(tmp_path / "in", tmp_path / "res.jsonl")
    assert [row["text"] for row in read_jsonl(tmp_path / "res.jsonl")] == expected


@pytest.mark.parametrize(
    ("name", "params", "expected"),
    [
        ("topk", {"topk": 9}, [1, 0, 4, 3, 2, 5]),
        ("topk", {"topk": 5, "reverse": False}, [3, 0, 4, 1, 2]),
        ("topk", {"topk": 3, "top_ratio": 0.4}, [1, 0]),
        ("topk", {"top_ratio": 0.1}, []),
        ("topk", {"top_ratio": 0}, [0, 1, 2, 3, 4, 5]),
        ("range", {"lower_rank": 1, "upper_rank": 4}, [0, 3, 2]),
        ("range", {"lower_percentile": 0.7, "upper_rank": 99}, [1, 0]),
        ("range", {"lower_rank": 4, "upper_rank": 2}, []),
        ("range", {"lower_rank": 2}, [0, 1, 2, 3, 4, 5]),
        ("frequency", {"topk": 2}, [2, 5, 0]),
        ("frequency", {"top_ratio": 0.5, "reverse": False}, [0, 1]),
    ],
)
def test_selectors(name, params, expected):
    values = ["9", "10", None, [1, 2], 9, ABSENT]
    assert ids(f"{name}_specified_field_selector", values, field_key="m.v", **params) == expected


def test_tags_selector_leaves_a_single_row_alone():
    params = {"field_key": "m.v", "target_tags": ["a", 2]}
    assert ids("tags_specified_field_selector", ["b", 2.0, None, "a"], **params) == [1, 3]
    assert ids("tags_specified_field_selector", ["b"], **params) == [0]


def test_random_selector():
    shuffled = np.random.default_rng(42).permutation(10).tolist()
    assert ids("random_selector", range(10), select_ratio=0.5, select_num=3) == shuffled[:3]
    assert ids("random_selector", range(10), select_num=23) == (shuffled * 3)[:23]
    assert ids("random_selector", range(10), select_ratio=1) == list(range(10))
    assert ids("random_selector", range(10), select_ratio=0.01) == []


def test_groups_are_by_value():
    values = [1, {"a": 1, "b": 2}, 1.0, "1", None, {"b": 2, "a": 1}, ABSENT]
    assert ids("key_value_grouper", values, group_by_keys=["m.v"]) == [[0, 2], [1, 5], [3], [4, 6]]
    lists = [[{"k": 1}, 2], [{"k": 1}, 3], []]
    assert ids("key_value_grouper", lists, group_by_keys=["m.v.0.k"]) == [[0, 1], [2]]


def test_rows_and_stats_survive_grouping_and_splitting():
    rows = [{"text": "ab", "k": 1}, {"text": "c", "k": 2}, {"text": "def", "k": 1}]
    ops = [{"text_length_filter": {"min_len": 1}}, {"key_value_grouper": {"group_by_keys": ["k"]}}]
    assert Pipeline(ops).process(rows).rows[0] == {"text": ["ab", "def"], "k": [1, 1]}
    result = Pipeline([*ops, "naive_reverse_grouper"]).process(rows)
    assert result.rows == [rows[0], rows[2], rows[1]]
    assert result.stats == [{"text_len": 2}, {"text_len": 3}, {"text_len": 1}]


def test_batch_meta_is_exported_once_and_bad_groups_cost_a_row(tmp_path):
    path = tmp_path / "new" / "meta.jsonl"
    pipeline = Pipeline([{"naive_reverse_grouper": {"batch_meta_export_path": str(path)}}])
    rows = [{"a": [1, 2], "__dj__batch_meta__": {"n": 2}}, {"a": "xy"}, {"a": [1], "b": [1, 2]}]
    for _ in range(2):
        result = pipeline.process(rows)
    assert result.rows == [{"a": 1}, {"a": 2}]
    assert len(result.errors) == 2
    assert read_jsonl(path) == [{"n": 2}]


@pytest.mark.parametrize(
    ("op", "says"),
    [
        ("specified_field_filter", "field_key"),
        ({"general_field_filter": {"filter_condition": "len(text) > 1"}}, "not allowed"),
        ({"tags_specified_field_selector": {"field_key": "a"}}, "target_tags"),
        ({"random_selector": {"select_ratio": 2}}, "select_ratio"),
    ],
)
def test_bad_parameters_are_recipe_errors(op, says):
    with pytest.raises(UsageError, match=says):
        Pipeline([op])
