import gzip
import json
import random
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import feather

from dj_core import DjError, UsageError
from tests.support.formats import DROP_ALL, SHOUT, convert, errors_of, jsonl, read, saved

ROWS = [{"id": n, "text": f"row {n}"} for n in range(3000)]
SHORT = {"text_length_filter": {"min_len": 2}}


def rich_table():
    columns = {
        "text": pa.array(["a", "bb", "ccc"], pa.large_string()),
        "small": pa.array([1, None, 3], pa.int8()),
        "huge": pa.array([0, 2**64 - 1, 1], pa.uint64()),
        "single": pa.array([0.1, 0.2, 0.3], pa.float32()),
        "price": pa.array([Decimal("1.10")] * 3, pa.decimal128(30, 2)),
        "day": pa.array([date(2024, 1, 2)] * 3),
        "nanos": pa.array([1, 2, 1_700_000_000_123_456_789], pa.timestamp("ns", "Europe/Paris")),
        "blob": pa.array([b"\xff", b"", None]),
        "kind": pa.array(["x", "y", "x"]).dictionary_encode(),
        "pairs": pa.array([[("k", 1)], [], None], pa.map_(pa.string(), pa.int16())),
        "nested": pa.array([{"a": [1.5], "b": None}, None, {"a": [], "b": "z"}]),
    }
    table = pa.table(columns, metadata={"origin": "test"})
    strict = table.schema.field("huge").with_nullable(False).with_metadata({"unit": "x"})
    return table.cast(table.schema.set(2, strict))


@pytest.mark.parametrize("ops", [[], [SHOUT], ["document_deduplicator"]])
def test_parquet_keeps_its_schema_metadata_and_values(ops):
    pq.write_table(rich_table(), "a.parquet", row_group_size=2)
    expected = pq.read_table("a.parquet").slice(1)
    if SHOUT in ops:
        expected = expected.set_column(0, "text", pa.array(["bb!", "ccc!"], pa.large_string()))
    assert convert("a.parquet", "res.parquet", SHORT, *ops).rows_failed == 0
    result = pq.read_table("res.parquet")
    assert result.schema.equals(expected.schema, check_metadata=True)
    assert result.drop_columns("kind") == expected.drop_columns("kind")
    assert result["kind"].to_pylist() == ["y", "x"]


def test_an_empty_result_keeps_the_schema():
    pq.write_table(rich_table(), "a.parquet")
    convert("a.parquet", "none.parquet", DROP_ALL)
    convert("none.parquet", "again.parquet")
    schema = pq.read_schema("a.parquet")
    assert pq.read_schema("again.parquet").equals(schema, check_metadata=True)
    convert(saved("a.jsonl", jsonl(ROWS[:1])), "none.parquet", DROP_ALL)
    assert len(pq.read_table("none.parquet")) == 0


def test_typed_values_become_json_without_loss():
    when = datetime(2024, 1, 2, 3, 4, 5, 6, UTC)
    columns = {"price": [Decimal("1.10")] * 2, "when": [when] * 2, "blob": [None, b"x"]}
    pq.write_table(pa.table({**columns, "nanos": pa.array([1, 1], pa.timestamp("ns"))}), "a.pq")
    [error] = errors_of(convert("a.pq", "res.jsonl"))
    assert (error["line"], "field 'blob'" in error["error"]) == (2, True)
    assert Path("res.jsonl").read_text() == (
        '{"price":1.10,"when":"2024-01-02T03:04:05.000006Z","blob":null,'
        '"nanos":"1970-01-01T00:00:00.000000001"}\n'
    )


def stream(table, path):
    with pa.ipc.new_stream(path, table.schema) as writer:
        writer.write_table(table, 1000)


def packed(table, path):
    pq.write_table(table, path)
    saved(path, gzip.compress(Path(path).read_bytes()))


WRITERS = {
    "groups.parquet": lambda table, path: pq.write_table(table, path, row_group_size=100),
    "one-group.PARQUET": pq.write_table,
    "no-suffix": pq.write_table,
    "packed.parquet.gz": packed,
    "file.arrow": lambda table, path: feather.write_feather(table, path, chunksize=1000),
    "stream.arrow": stream,
}


@pytest.mark.parametrize("name", WRITERS)
def test_any_layout_gives_the_rows_with_their_numbers(name):
    WRITERS[name](pa.Table.from_pylist(ROWS), name)
    for piece_bytes in (2000, 1 << 20):
        found = read(name, piece_bytes)
        assert (found.rows, found.lines, found.errors) == (ROWS, list(range(1, 3001)), {})


@pytest.mark.parametrize(
    ("name", "kept"), [("file.arrow", 2000), ("stream.arrow", 2000), ("groups.parquet", 0)]
)
def test_a_truncated_file_keeps_what_it_can_and_says_so(name, kept):
    WRITERS[name](pa.Table.from_pylist(ROWS), name)
    saved(name, Path(name).read_bytes()[:-2000])
    found = read(name)
    assert (found.rows, found.truncated, list(found.errors)) == (ROWS[:kept], True, [kept + 1])


@pytest.mark.parametrize("piece_bytes", [500, 1 << 20])
def test_a_damaged_row_group_costs_only_its_rows(piece_bytes):
    pq.write_table(pa.Table.from_pylist(ROWS), "a.parquet", 1000, write_page_checksum=True)
    data = bytearray(Path("a.parquet").read_bytes())
    data[pq.read_metadata("a.parquet").row_group(1).column(1).dictionary_page_offset + 99] ^= 1
    found = read(saved("a.parquet", data), piece_bytes)
    assert (found.rows, found.truncated) == (ROWS[:1000] + ROWS[2000:], True)
    assert (list(found.errors), found.lines[-1]) == ([1001], 3000)


def test_invalid_utf8_costs_one_row():
    pq.write_table(pa.table({"text": pa.array([b"a", b"\xff", b"c"]).view(pa.string())}), "a.pq")
    found = read("a.pq")
    assert (found.lines, found.errors) == ([1, 3], {2: "field 'text' holds invalid UTF-8"})


def test_a_misnamed_file_is_refused():
    with pytest.raises(UsageError, match="no Parquet file"):
        read(saved("a.parquet", jsonl(ROWS)))


def test_the_schema_is_inferred_across_all_pieces():
    late = {"id": 0.5, "text": "x", "meta": {"tags": ["a"]}}
    saved("a.jsonl", jsonl([{"text": None, "meta": {}}, *ROWS, late]))
    convert("a.jsonl", "res.parquet", np=2, keep_stats_in_res_ds=True)
    rows = pq.read_table("res.parquet").to_pylist()
    assert rows[0] == {"text": None, "meta": {"tags": None}, "id": None}
    assert rows[1:] == [*({**row, "meta": None} for row in ROWS), late]


@pytest.mark.parametrize(
    ("before", "value"), [(1, "one"), (1, True), (0.5, 2**60 + 1), (None, {}), (2**63, -1)]
)
@pytest.mark.parametrize("row", [3, 2500])
def test_values_of_no_common_type_name_the_field_and_row(before, value, row):
    rows = [{"text": "a", "odd": value if n == row else before} for n in range(1, 3001)]
    saved("a.jsonl", jsonl(rows))
    with pytest.raises(DjError, match=rf"row {row} of res.parquet.*field 'odd'.*json_fields"):
        convert("a.jsonl", "res.parquet")
    assert not Path("res.parquet").exists()
    convert("a.jsonl", "res.parquet", export_extra_args={"json_fields": "odd"})
    assert json.loads(pq.read_table("res.parquet")["odd"][row - 1].as_py()) == value


@pytest.mark.parametrize("text", [str(2**64), "0.1234567890123456789", "1e400", '[1, "a"]'])
def test_a_value_that_parquet_would_alter_costs_its_row(text):
    report = convert(saved("a.jsonl", f'{{"text": "a"}}\n{{"n": {text}}}'), "res.parquet")
    [error] = errors_of(report)
    assert (error["line"], "field 'n'" in error["error"]) == (2, True)
    assert pq.read_table("res.parquet").to_pylist() == [{"text": "a"}]


def test_random_rows_of_one_shape_survive_parquet():
    rng = random.Random(1)

    def maybe(value):
        return value if rng.random() < 0.7 else None

    rows = [
        {
            "text": chr(rng.randrange(1, 0xD800)),
            "n": maybe(rng.randrange(-(2**63), 2**63)),
            "x": maybe(rng.uniform(-1, 1) * 10.0 ** rng.randrange(-300, 300)),
            "meta": maybe({"tags": maybe([maybe({"ok": maybe(True)})] * rng.randrange(3))}),
        }
        for _ in range(1000)
    ]
    convert(saved("a.jsonl", jsonl(rows)), "b.parquet", np=2)
    convert("b.parquet", "c.jsonl")
    assert read("c.jsonl").rows == rows
