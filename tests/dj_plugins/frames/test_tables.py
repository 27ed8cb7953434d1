"""pandas, Polars and Arrow tables go in and come back with their types."""

import subprocess
import sys
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pandas.testing import assert_frame_equal
from polars.testing import assert_frame_equal as assert_polars_equal

from dj_core import ABSENT, STATS, Dataset, DjError, Mapper, Pipeline, Reads, UsageError, Writes
from dj_plugins.frames.records import FrameRecords
from tests.support.files import read_jsonl, write_jsonl
from tests.support.formats import in_a_new_folder  # noqa: F401
from tests.support.ops import (
    BytesFilter,
    CountMapper,
    FieldGrouper,
    LongestSelector,
    QuotientFilter,
    ReplaceMapper,
    SplitMapper,
    TokenSetDeduplicator,
)

TEXTS = ["one|two", "x", "three and four", "fives"]
LONG = BytesFilter(min_len=2)
KEPT = [0, 2, 3]
BIG = 2**62 + 1
WHEN = datetime(2024, 3, 31, 1, 30, tzinfo=UTC)


class Put(Mapper):
    """Writes a value in the first row, or in all."""

    text_key: Reads[str] = "text"
    key: Writes[str]
    value: Any
    everywhere: bool = False

    def process(self, row):
        return {self.key: self.value} if self.everywhere or row["text"] == TEXTS[0] else {}


def pandas_frame():
    frame = pd.DataFrame(
        {
            "text": TEXTS,
            "small": np.array([1, 2, 3, 4], "int8"),
            "flag": [True, False, True, True],
            "single": np.array([0.5, 1, np.nan, np.inf], "float32"),
            "big": pd.array([BIG, 1, None, 3], "Int64"),
            "maybe": pd.array([True, None, None, False], "boolean"),
            "string": pd.array(["a", "b", None, "d"], "string[python]"),
            "grade": pd.Categorical(["low", "high", None, "low"], ["unused", "low", "high"], True),
            "zoned": pd.date_range(
                "2024-03-30 02:00:00.000000001", periods=4, freq="7h", tz="Europe/Oslo"
            ),
            "span": pd.to_timedelta([1, 2, None, 4], "s"),
            "month": pd.period_range("2024-01", periods=4, freq="M"),
            "range": pd.interval_range(0, 4),
            "bin": pd.cut([1, 5, np.nan, 9], 3),
            "whole bin": pd.cut([1, 5, 99, 9], [0, 5, 10]),
            "months": pd.Categorical(pd.period_range("2024-01", periods=4, freq="M")),
            "sparse": pd.arrays.SparseArray([0, 0, 1, 0]),
            "complex": [1j, 2, 3, 4],
            "arrow": pd.array([[1], [], None, [2]], pd.ArrowDtype(pa.list_(pa.int16()))),
            "price": [Decimal("1.10"), None, Decimal("3"), Decimal("4.000")],
            "raw": [b"\xff", b"", None, b"a"],
            "meta": [{"a": 1}, {}, {"b": [1.5]}, np.nan],
            "mixed": [1, "two", Fraction(1, 3), pd.NA],
        }
    )
    frame.index = pd.MultiIndex.from_tuples(
        [("a", 1), ("a", 2), ("b", 1), ("b", 1)], names=["x", "y"]
    )
    frame.attrs["origin"] = "test"
    return frame


def polars_frame():
    return pl.DataFrame(
        [
            pl.Series("text", TEXTS),
            pl.Series("small", [1, 2, None, 4], pl.Int8),
            pl.Series("huge", [2**100, 2, None, 4], pl.Int128),
            pl.Series("single", [0.5, 1, float("nan"), None], pl.Float32),
            pl.Series("grade", ["low", "high", None, "low"], pl.Enum(["unused", "low", "high"])),
            pl.Series("kind", ["a", "b", None, "a"], pl.Categorical),
            pl.Series("zoned", [WHEN, WHEN, None, WHEN], pl.Datetime("ns", "Europe/Oslo")),
            pl.Series("clock", [time(1), None, time(2), time(3)]),
            pl.Series("price", [Decimal("1.10"), None, Decimal(3), None], pl.Decimal(9, 2)),
            pl.Series("raw", [b"\xff", b"", None, b"a"]),
            pl.Series("pair", [[1, 2], [3, 4], None, [5, 6]], pl.Array(pl.UInt8, 2)),
            pl.Series("meta", [{"a": 1}, None, {"a": None}, None], pl.Struct({"a": pl.Int16})),
            pl.Series("", [None] * 4),
        ]
    )


def arrow_table():
    columns = {
        "text": pa.array(TEXTS, pa.string_view()),
        "small": pa.array([1, 2, 3, 4], pa.int8()),
        "single": pa.array([0.5, 1, float("nan"), None], pa.float32()),
        "grade": pa.DictionaryArray.from_arrays(
            pa.array([1, 2, None, 1], pa.int8()), ["unused", "low", "high"], ordered=True
        ),
        "zoned": pa.array([1, 2, None, 2**62], pa.timestamp("ns", "Europe/Oslo")),
        "price": pa.array([Decimal("1.10"), None, Decimal(3), None], pa.decimal128(9, 2)),
        "tags": pa.array([["a"], [], None, ["b"]], pa.list_(pa.string_view())),
        "map": pa.array([[("k", 1)], [], None, []], pa.map_(pa.string(), pa.int32())),
        "meta": pa.array([{"a": 1}, None, {"a": None}, None], pa.struct({"a": pa.int16()})),
        "id": pa.array([bytes(16)] * 4, pa.uuid()),
    }
    schema = pa.table(columns).schema.with_metadata({"origin": "test"})
    schema = schema.set(1, pa.field("small", pa.int8(), False, {"unit": "m"}))
    table = pa.table(columns, schema)
    return pa.concat_tables([table[:1], table[1:]])


def take(table, rows):
    if isinstance(table, pa.Table):
        return pa.concat_tables([table[:0], *(table.slice(row, 1) for row in rows)])
    return table.iloc[rows] if isinstance(table, pd.DataFrame) else table[np.array(rows, int)]


def without(table, name):
    if isinstance(table, pa.Table):
        return table.drop_columns(name)
    return table.drop(columns=name) if isinstance(table, pd.DataFrame) else table.drop(name)


def assert_same(found, expected):
    assert type(found) is type(expected)
    if isinstance(found, pd.DataFrame):
        assert_frame_equal(found, expected, check_exact=True)
        assert found.attrs == expected.attrs
    elif isinstance(found, pl.DataFrame):
        assert_polars_equal(found, expected, check_exact=True)
    else:
        assert found.schema.equals(expected.schema, check_metadata=True)
        assert repr(found.to_pylist()) == repr(expected.to_pylist())


def processed(table, *ops, **settings):
    return Pipeline(ops, **settings).process(table).data


@pytest.fixture(params=[pandas_frame, polars_frame, arrow_table])
def table(request):
    return request.param()


def test_kept_rows_come_back_as_they_went_in(table):
    assert_same(processed(table, LONG), take(table, KEPT))
    assert_same(processed(table, BytesFilter(min_len=99)), take(table, []))
    assert_same(processed(take(table, []), LONG), take(table, []))


def test_through_workers_and_whole_dataset_steps(table):
    first = Dataset(take(table, [0, 1, 2, 3, 0]), np=2).process([LONG, TokenSetDeduplicator()])
    ordered = first.process([LongestSelector(), CountMapper()])
    assert_same(without(ordered.data, "count"), take(table, [2, 0, 3]))
    assert [row["count"] for row in ordered] == [3, 1, 1]
    assert ordered.stats == [{"bytes": 14}, {"bytes": 7}, {"bytes": 5}]
    assert_same(first.head(2), take(table, [0, 2]))
    nothing = first.process(BytesFilter(min_len=99))
    assert_same(nothing.data, take(table, []))
    assert list(nothing.to_pandas().columns) == list(first.rows[0])


def test_many_batches_give_what_dicts_give(monkeypatch):
    monkeypatch.setattr("dj_core.api.pipeline._TABLE_BYTES_PER_BATCH", 500)
    rows = [{"n": n % 7, "text": f"a{n % 50}|b " * (n % 4 + 1)} for n in range(200)]
    ops = [QuotientFilter(), SplitMapper(), TokenSetDeduplicator(), LongestSelector(top=40)]
    pipeline = Pipeline([*ops, CountMapper()], keep_rejects=True)
    expected = pipeline.process(rows)
    for table in (pd.DataFrame(rows), pl.DataFrame(rows), pa.Table.from_pylist(rows)):
        found = pipeline.process(table)
        for name in ("rows", "stats", "meta", "errors", "rejects"):
            assert getattr(found, name) == getattr(expected, name) != []
        assert found.to_arrow().to_pylist() == found.to_polars().to_dicts() == expected.rows
        assert found.to_pandas().to_dict("records") == expected.rows


def test_columns_that_no_op_uses_never_become_python_values(table, monkeypatch):
    asked, column = set(), FrameRecords.column
    monkeypatch.setattr(
        FrameRecords, "column", lambda it, name: asked.add(name) or column(it, name)
    )
    processed(table, LONG, ReplaceMapper(old="o"), CountMapper())
    assert asked.isdisjoint(["small", "meta", "grade"])


def test_children_of_a_split_row_repeat_its_other_cells(table):
    found = processed(table, SplitMapper())
    assert_same(without(found, "text"), without(take(table, [0, 0, 1, 2, 3]), "text"))
    assert [row["text"] for row in Dataset(found)] == ["one", "two", *TEXTS[1:]]


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("text", "new"),
        ("small", 9),
        ("single", 0.25),
        ("single", None),
        ("grade", "high"),
        ("zoned", WHEN + timedelta(1)),
        ("price", Decimal("2.50")),
        ("meta", {"a": 5}),
    ],
)
def test_a_changed_column_keeps_a_type_that_holds_the_value(table, key, value):
    found = processed(table, Put(key=key, value=value))
    assert_same(take(found, [1, 2, 3]), take(table, [1, 2, 3]))
    assert Dataset(found).rows[0][key] == value


@pytest.mark.parametrize(
    ("key", "value", "types"),
    [
        ("small", 1000, ["int64", "Int64", "int64"]),
        ("small", None, ["Int8", "Int8", "int8"]),
        ("small", 0.5, ["float64", "Float64", "double"]),
        ("single", 0.1, ["float64", "Float64", "double"]),
        ("new", BIG, ["Int64", "Int64", "int64"]),
        ("new", True, ["boolean", "Boolean", "bool"]),
        ("new", b"\0", ["object", "Binary", "binary"]),
        ("new", date(2024, 1, 1), ["object", "Date", "date32[day]"]),
        ("new", [1], ["object", "List(Int64)", "list<item: int64>"]),
    ],
)
def test_other_values_get_a_type_that_holds_them(key, value, types):
    put = Put(key=key, value=value)
    found = [processed(make(), put) for make in (pandas_frame, polars_frame, arrow_table)]
    assert [str(found[0][key].dtype), str(found[1][key].dtype), str(found[2][key].type)] == types
    assert [Dataset(table).rows[0][key] for table in found] == [value] * 3


def test_a_new_category_is_added_after_the_others():
    put, wanted = Put(key="grade", value="best"), ["unused", "low", "high", "best"]
    assert processed(pandas_frame(), put)["grade"].dtype == pd.CategoricalDtype(wanted, True)
    assert processed(polars_frame(), put)["grade"].dtype == pl.Enum(wanted)
    grade = processed(arrow_table(), put)["grade"].combine_chunks()
    assert (grade.dictionary.to_pylist(), grade.type.ordered) == (wanted, True)


def test_a_struct_that_gains_a_member_keeps_the_types_of_the_others():
    put = Put(key="meta.b", value="x")
    assert processed(polars_frame(), put)["meta"].dtype == pl.Struct(
        {"a": pl.Int16, "b": pl.String}
    )
    assert processed(arrow_table(), put)["meta"].type.field("a").type == pa.int16()
    cells = processed(frame := pandas_frame(), put)["meta"].tolist()
    assert cells[0] == {"a": 1, "b": "x"}
    assert cells[2] is frame["meta"].iloc[2]
    assert frame["meta"].iloc[0] == {"a": 1}


def test_a_column_goes_only_when_every_row_has_lost_it(table):
    assert_same(
        processed(table, Put(key="small", value=ABSENT, everywhere=True)), without(table, "small")
    )
    assert Dataset(processed(table, Put(key="small", value=ABSENT))).rows[0]["small"] is None


def test_mixed_values_make_objects_in_pandas_and_an_error_elsewhere():
    pipeline = Pipeline([Put(key="small", value="one")])
    assert pipeline.process(pandas_frame()).data["small"].tolist() == ["one", 2, 3, 4]
    for result in map(pipeline.process, (polars_frame(), arrow_table())):
        with pytest.raises(DjError, match=r"field 'small' holds both.*to_pandas"):
            _ = result.data
        assert result.to_pandas()["small"].tolist()[:2] == ["one", 2]


def test_stats_become_a_column_on_request(table):
    found = processed(table, LONG, keep_stats_in_res_ds=True)
    assert [row[STATS] for row in Dataset(found)] == [{"bytes": 7}, {"bytes": 14}, {"bytes": 5}]


def test_ops_see_plain_values_and_the_gaps_of_pandas_as_null():
    row = Dataset(pandas_frame()).rows[2]
    assert [row[name] for name in ("single", "big", "string", "grade", "span")] == [None] * 5
    assert Dataset(pandas_frame()).rows[3]["meta"] is None
    assert np.isnan(Dataset(polars_frame()).rows[2]["single"])
    chat = [{"messages": [{"role": "user", "parts": ["a"], "scores": [1, 2]}]}]
    assert Dataset(pa.Table.from_pylist(chat).to_pandas()).rows == chat
    result = Pipeline([LONG]).process(
        pd.DataFrame({"text": ["ab", np.nan, "\ud800x"]}, dtype=object)
    )
    assert (result.rows, [it["line"] for it in result.errors]) == ([{"text": "ab"}], [2, 3])


def test_column_names_that_are_not_strings():
    frame = pd.DataFrame([["a b", 1], ["c", 2]])
    found = processed(frame, ReplaceMapper(old=" ", text_key="0"))
    assert found.to_dict("list") == {0: ["ab", "c"], 1: [1, 2]}
    frame.columns = pd.MultiIndex.from_tuples([("body", "en"), ("n", "")])
    found = processed(
        frame, ReplaceMapper(old=" ", text_key="body.en"), QuotientFilter(min_value=7)
    )
    assert found.to_dict("list") == {("body", "en"): ["ab"], ("n", ""): [1]}


def test_groups_get_new_rows_with_lists_of_the_old_types():
    rows = {"text": TEXTS, "n": np.array([1, 2, 1, 2], "int8")}
    assert processed(pl.DataFrame(rows), FieldGrouper()).schema["n"] == pl.List(pl.Int8)
    found = processed(pd.DataFrame(rows, index=list("abcd")), FieldGrouper())
    assert found.to_dict("index")[1] == {"text": ["x", "fives"], "n": [2, 2]}


def test_a_frame_that_changes_later_leaves_the_dataset_alone():
    frame = pd.DataFrame({"text": TEXTS, "n": range(4)})
    dataset = Dataset(frame)
    frame.loc[0, "n"] = 99
    assert LONG.run(dataset).data["n"].tolist() == KEPT


def test_pandas_reads_its_dtypes_from_an_export():
    frame = pd.DataFrame({"text": TEXTS, "big": pd.array([BIG, 1, None, 2], "Int64")})
    Pipeline([LONG, TokenSetDeduplicator()], np=1).run(frame, "res.parquet")
    assert_frame_equal(pd.read_parquet("res.parquet"), frame.iloc[KEPT].reset_index(drop=True))


@pytest.mark.parametrize("first_row", [0, 1], ids=["in the first batch", "in a later batch"])
def test_pandas_can_read_a_column_whose_type_an_op_has_changed(first_row):
    numbers = pd.array([1, 2, None, 4], "Int16")
    frame = pd.DataFrame({"text": np.roll(TEXTS, first_row), "n": numbers, "same": numbers})
    frame.to_parquet("in.parquet", row_group_size=1)
    pipeline = Pipeline([Put(key="n", value=0.5)], np=1, batch_size=1)
    pipeline.run("in.parquet", "res.parquet")
    in_memory = pipeline.process(pa.Table.from_pandas(frame)).data.to_pandas()
    for read in (pd.read_parquet("res.parquet"), in_memory):
        assert (read["n"][first_row], read["same"].dtype) == (0.5, "Int16")


def test_a_result_says_that_rows_have_failed():
    result = Pipeline([LONG]).process(pd.DataFrame({"body": TEXTS}))
    assert repr(result).startswith("Result(0 rows, 4 failed, ")


def test_a_table_is_exported_with_its_types():
    frame = pandas_frame()[["text", "small", "big", "grade", "zoned", "price", "raw", "single"]]
    assert Pipeline([LONG], np=1).run(frame, "res.parquet").rows_out == 3
    written = pq.read_table("res.parquet")
    assert (written["small"].type, written["zoned"].type.tz) == (pa.int8(), "Europe/Oslo")
    assert written.to_pylist() == Pipeline([LONG]).process(frame).rows
    Dataset(pandas_frame()[["big", "meta"]], np=1).export("res.jsonl")
    assert read_jsonl("res.jsonl")[::2] == [
        {"big": BIG, "meta": {"a": 1}},
        {"big": None, "meta": {"b": [1.5]}},
    ]


def test_any_dataset_converts_to_any_table():
    rows = [{"n": BIG, "meta": {"a": 1}, "any": 1}, {"meta": {"b": 2}, "any": "x"}]
    frame = Dataset(write_jsonl("in.jsonl", rows), np=1).to_pandas()
    assert frame["n"].tolist() == [BIG, pd.NA]
    assert frame[["meta", "any"]].values.tolist() == [[{"a": 1}, 1], [{"b": 2}, "x"]]
    pq.write_table(typed := arrow_table().select(["small", "zoned", "price", "meta"]), "in.parquet")
    assert Dataset("in.parquet", np=1).to_arrow().equals(typed)
    nothing = Dataset("in.parquet", np=1).process(QuotientFilter(field_key="small", min_value=99))
    assert nothing.to_arrow().equals(typed[:0])
    assert Dataset(typed).to_polars().schema == pl.from_arrow(typed).schema
    assert Pipeline([]).process(rows[:1]).to_polars().to_dicts() == rows[:1]
    assert Dataset([]).to_pandas().shape == Dataset([]).to_arrow().shape == (0, 0)


def test_a_record_batch_comes_back_as_one():
    batch = pa.record_batch({"text": TEXTS})
    assert processed(batch, LONG) == batch.take(KEPT)
    assert processed(batch, BytesFilter(min_len=99)) == batch[:0]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (pd.DataFrame([[1, 2]], columns=[1, "1"]), "2 columns named '1'"),
        (pa.table([[1], [2]], names=["a", "a"]), "2 columns named 'a'"),
        (pl.LazyFrame({"text": TEXTS}), r"collect\(\)"),
        (pd.DataFrame({"text": ["a"], "code": [lambda: 0]}), "cannot be sent to a worker"),
    ],
)
def test_tables_that_are_refused(data, message):
    with pytest.raises(UsageError, match=message):
        Dataset(data).process(LONG)


def test_pandas_and_polars_are_needed_only_when_they_are_given():
    script = """
import sys, pyarrow as pa
from dj_core import Dataset, Pipeline, UsageError
from tests.support.ops import ReplaceMapper
pipeline = Pipeline([ReplaceMapper(old="a")])
pipeline.process(iter([{"text": "a"}]))
assert not {"pandas", "polars"} & sys.modules.keys()
class Uninstalled:
    def find_spec(name, *_):
        if name in ("pandas", "polars"):
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, Uninstalled)
result = pipeline.process(pa.table({"text": ["ab"]}))
assert result.data.to_pylist() == [{"text": "b"}]
result.to_pandas()
"""
    root = Path(__file__).parents[3]
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, cwd=root)
    assert done.stderr.endswith("pandas is not installed; run pip install pandas\n")


def test_bins_are_exported_as_intervals():
    frame = pd.DataFrame({"text": TEXTS[:3], "bin": pd.cut([1, 99, 9], [0, 5, 10])})
    Pipeline([]).run(frame, "res.parquet")
    assert pd.read_parquet("res.parquet")["bin"].array.left.fillna(-1).tolist() == [0, -1, 5]
