"""Workers read the input, however it is stored, and the driver reads none of it."""

import csv
import gzip
import io
import json
import os
import threading
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zstandard

from dj_core import Chunk, DictRecords, DjError, Mapper, Pipeline, Reader, ReadyPiece, UsageError
from dj_core.io.selection import FileChooser
from tests.support.executors import Blocked
from tests.support.files import read_jsonl
from tests.support.formats import convert, errors_of, jsonl, saved

ROWS = [{"id": n, "text": f"row {n * n} " + "word " * (n % 7)} for n in range(1200)]


def as_parquet(rows, **options):
    pq.write_table(pa.Table.from_pylist(rows), sink := io.BytesIO(), **options)
    return sink.getvalue()


def as_csv(rows):
    writer = csv.DictWriter(out := io.StringIO(), list(rows[0]))
    writer.writeheader()
    writer.writerows(rows)
    return out.getvalue()


STORED = {
    "jsonl": jsonl,
    "jsonl.gz": lambda rows: gzip.compress(jsonl(rows)),
    "jsonl.zst": lambda rows: zstandard.compress(jsonl(rows)),
    "json": json.dumps,
    "csv": as_csv,
    "parquet": as_parquet,
    "groups.parquet": lambda rows: as_parquet(rows, row_group_size=50),
}


class Placed(Mapper):
    def process(self, row):
        time.sleep(0.0003)
        return {"pid": os.getpid()}


@pytest.mark.parametrize("suffix", STORED)
def test_every_worker_gets_rows_of_a_single_file(suffix):
    report = convert(saved(f"a.{suffix}", STORED[suffix](ROWS)), "res.jsonl", Placed(), np=2)
    rows = read_jsonl("res.jsonl")
    assert [row["text"] for row in rows] == [row["text"] for row in ROWS]
    assert len({row["pid"] for row in rows}) == report.resources["stages"][0]["workers"]


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize("suffix", ["jsonl", "jsonl.gz", "parquet"])
def test_files_of_any_size_keep_their_order_and_their_lines(suffix, workers):
    sizes, start, expected = [3, 1, 700, 2, 2, 40, 1, 300, *[5] * 30], 0, []
    for number, size in enumerate(sizes):
        rows = [*ROWS[start : start + size], {"id": -1, "text": None}]
        name = saved(f"in/{number:02}.{suffix}", STORED[suffix](rows))
        start, expected = start + size, [*expected, (name, size + 1)]
    report = convert("in", "res.jsonl", "text_length_filter", np=workers, max_error_rate=1)
    assert [row["id"] for row in read_jsonl("res.jsonl")] == [
        row["id"] for row in ROWS[:start] if len(row["text"]) >= 10
    ]
    assert [(error["file"], error["line"]) for error in errors_of(report)] == expected


def test_small_files_share_a_batch_and_their_errors_stay_in_order():
    class Counted(Mapper):
        def process_batch(self, batch):
            return {"batch": [len(batch)] * len(batch)}

    for number in range(200):
        saved(f"in/{number:03}.jsonl", b"bad\n" * (number % 50 == 1) + jsonl([ROWS[number]]))
    report = convert("in", "res.jsonl", Counted())
    assert max(row["batch"] for row in read_jsonl("res.jsonl")) > 20
    assert [e["file"] for e in errors_of(report)] == [f"in/{n:03}.jsonl" for n in (1, 51, 101, 151)]


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize("suffix", ["jsonl.gz", "parquet", "json"])
def test_a_run_resumes_inside_a_file(suffix, workers):
    # In reverse, the blocked row is the 900th, which is several pieces into every format.
    source, op = saved(f"a.{suffix}", STORED[suffix](ROWS[::-1])), Blocked(skip_op_error=False)
    convert(source, "whole/res.jsonl.gz", op, np=workers)
    Path("blocked").touch()
    with pytest.raises(DjError, match="blocked failed"):
        convert(source, "res.jsonl.gz", op, np=workers)
    Path("blocked").unlink()
    assert 0 < convert(source, "res.jsonl.gz", op, np=workers).rows_resumed < len(ROWS)
    assert Path("res.jsonl.gz").read_bytes() == Path("whole/res.jsonl.gz").read_bytes()


class Notes(Reader):
    """A reader as the first release describes one: it reads the rows as it cuts the file."""

    def __init__(self, lock=None):
        self.lock = lock

    def split(self, file, piece_bytes):
        for number, line in enumerate(Path(file).read_text().splitlines()):
            chunk = Chunk(DictRecords([{"text": line, "pid": os.getpid()}]), np.array([1]), 1)
            yield ReadyPiece(file, len(line), number > 0, chunk)


@pytest.mark.parametrize("is_picklable", [True, False])
def test_a_packs_reader_runs_in_a_worker_if_it_can_be_sent_there(is_picklable, monkeypatch):
    choose, reader = FileChooser.as_format, Notes(None if is_picklable else threading.Lock())
    monkeypatch.setattr(
        FileChooser, "as_format", lambda *given: choose(*given)._replace(reader=reader)
    )
    convert(saved("a.txt", "one\ntwo\nthree\n"), "res.jsonl", np=2)
    rows = read_jsonl("res.jsonl")
    assert [row["text"] for row in rows] == ["one", "two", "three"]
    assert (rows[0]["pid"] != os.getpid()) == is_picklable


def test_any_file_that_needs_a_setting_is_refused_before_a_row_is_processed():
    class Touch(Mapper):
        def process(self, row):
            Path("processed").touch()
            return {}

    for number in range(5):
        saved(f"in/{number}.csv", "id,text\n1,café\n".encode("cp1252" if number == 4 else "utf-8"))
    with pytest.raises(UsageError, match=r"4\.csv.*encoding"):
        convert("in", "res.jsonl", Touch(), np=2)
    assert not Path("processed").exists()


@pytest.mark.parametrize("change", ["truncate", "append", "replace", "empty"])
@pytest.mark.parametrize("suffix", ["jsonl", "jsonl.gz", "parquet"])
def test_an_input_that_changes_during_the_run_publishes_nothing(suffix, change):
    for name in "ab":
        data = Path(saved(f"in/{name}.{suffix}", STORED[suffix](ROWS))).read_bytes()

    class Changing(Mapper):
        def process(self, row):
            if row["id"] == 0 and "a." in row.file:
                new = {"truncate": data[:999], "append": data * 2, "replace": data, "empty": b""}
                saved(f"in/b.{suffix}", new[change])
            return {}

    with pytest.raises(DjError, match=rf"in/b\.{suffix}"):
        Pipeline([Changing()], np=1).run("in", "res.jsonl")
    assert not Path("res.jsonl").exists()


def test_an_overlong_row_beside_a_tiny_one_is_not_cut_into_tiny_pieces():
    saved("in.jsonl", jsonl([{"text": "a" * 16_000_000}, {"text": "b"}]))
    ops = ["alphanumeric_filter", "text_length_filter", "word_repetition_filter"]
    report = convert("in.jsonl", "res.jsonl", *ops, max_row_size="1MB", np=1)
    assert (report.rows_in, report.rows_failed) == (2, 1)
    assert report.resources["piece_bytes"] == os.path.getsize("in.jsonl") // 8
