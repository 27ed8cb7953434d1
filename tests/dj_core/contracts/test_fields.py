import pytest

from dj_core import ABSENT, lookup, same_value
from dj_core.contracts.fields import assigned, overlap
from dj_core.contracts.units import parse_size


def test_a_literal_key_wins_over_the_nested_reading():
    assert lookup({"a.b": 1, "a": {"b": 2}}, "a.b") == 1
    assert lookup({"a": {"b.c": 3}}, "a.b.c") == 3
    assert lookup({"a": {"b": None}}, "a.b") is None
    assert lookup({"a": "text"}, "a.b") is ABSENT


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ({"a.b": 1, "a": {"b": 2}}, {"a.b": 9, "a": {"b": 2}}),
        ({"a": {"b": 2, "c": 3}}, {"a": {"b": 9, "c": 3}}),
        ({}, {"a": {"b": 9}}),
        ({"a": "kept"}, {"a": "kept", "a.b": 9}),
    ],
)
def test_a_write_goes_where_a_read_looks_and_destroys_nothing(row, expected):
    before = repr(row)
    assert assigned(row, "a.b", 9) == expected
    assert lookup(expected, "a.b") == 9
    assert repr(row) == before


def test_paths_overlap_only_at_dots():
    assert overlap("meta", "meta.lang")
    assert overlap("*", "text")
    assert not overlap("meta", "metadata")
    assert not overlap("meta.a", "meta.b")


def test_same_value_tells_types_apart():
    assert same_value({"a": [float("nan")]}, {"a": [float("nan")]})
    assert not same_value([1], [1.0])
    assert not same_value(1, True)


@pytest.mark.parametrize(
    ("text", "size"), [("0", 0), ("100B", 100), ("124KB", 126_976), ("1.5MiB", 1_572_864)]
)
def test_sizes(text, size):
    assert parse_size(text) == size
