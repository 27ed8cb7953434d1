"""Folders of shards, and img2dataset's three layouts."""

import io
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dj_core import UsageError
from tests.support.formats import convert, jsonl, read, saved
from tests.support.shards import PICTURES, members_of, numbered, packed

KEYS = [f"{number:04}" for number in range(12)]


def table(rows):
    pq.write_table(pa.Table.from_pylist(rows), data := io.BytesIO())
    return data.getvalue()


def downloaded(layout):
    for shard in range(2):
        members, stem = numbered(6, 6 * shard), f"in/{shard:05}"
        rows = [{"key": name[:4], "jpg": data} for name, data in members.items() if "jpg" in name]
        described = [{"key": row["key"]} for row in rows] + [{"key": "failed"}]
        saved(f"{stem}.parquet", table(rows if layout == "parquet" else described))
        saved(f"{stem}_stats.json", '{\n    "count": 7\n}')
        if "webdataset" in layout:
            saved(f"{stem}.tar", packed(members))
        for name, data in members.items() if "files" in layout else ():
            saved(f"{stem}/{name}", data)


@pytest.mark.parametrize("path", ["in", "in/", "./in/*"])
@pytest.mark.parametrize("layout", ["webdataset", "files", "webdataset and files", "parquet"])
def test_an_img2dataset_folder_gives_each_sample_once(layout, path, caplog):
    downloaded(layout)
    found = read(path, piece_bytes=3000)
    assert [row.get("__key__") or row["key"] for row in found.rows] == KEYS
    assert [row["jpg"] for row in found.rows] == list(numbered(12).values())[::3]
    assert (found.errors, caplog.messages) == ({}, [])


@pytest.mark.parametrize("workers", [1, 2])
def test_loose_files_become_a_shard_for_each_folder(workers):
    downloaded("files")
    settings = {"export_per_file": True, "np": workers, **PICTURES}
    convert("in", "out", "image_shape_filter", **settings)
    assert members_of("out/00000.tar", "out/00001.tar") == list(numbered(12).items())
    assert [row["__key__"] for row in read("out").rows] == KEYS


def test_the_tables_can_be_asked_for_and_one_without_its_shard_is_no_data(caplog):
    downloaded("webdataset")
    assert len(read("in", suffixes=".parquet").rows) == len(read("in/*.parquet").rows) == 14
    Path("in/00001.tar").unlink()
    assert len(read("in").rows) == 6
    assert "whose shard is missing, such as in/00001.parquet" in caplog.text


def test_the_files_that_ops_have_made_beside_a_shard_are_no_input(caplog):
    saved("in/a.tar", packed(numbered(2)))
    saved("in/__dj__produced_data__/some_mapper/frame_0.jpg", bytes(100_000))
    saved("in/__dj__stats__.size=1/b.tar", packed(numbered(2, 2)))
    assert sorted(row["__key__"] for row in read("in").rows) == KEYS[:4]
    assert not caplog.messages


def test_notes_and_summaries_beside_shards_are_skipped():
    saved("in/train/a.tar", packed(numbered(3)))
    saved("in/train/sizes.json", '{"a.tar": 3}')
    saved("in/README.md", "About")
    assert [row["__key__"] for row in read("in").rows] == KEYS[:3]


@pytest.mark.parametrize("name", ["data.jsonl", "book.txt"])
def test_an_archive_beside_other_data_is_skipped(name, caplog):
    saved(f"in/{name}", jsonl([{"text": "x" * 20_000}]))
    saved("in/backup.tar", packed({"old.txt": b"old"}))
    assert read("in").files == [f"in/{name}"]
    assert "Skipped 1 tar file(s) beside other data" in caplog.text
    assert read("in", suffixes="tar").files == ["in/backup.tar"]


def test_loose_files_that_are_taken_for_folders_are_refused():
    downloaded("files")
    with pytest.raises(UsageError, match="not a folder of samples"):
        convert("in/00000", "res.tar", read_options={"format": "sample_folder"})


def test_a_glob_picks_some_folders_of_loose_files():
    downloaded("files")
    assert [row["__key__"] for row in read("in/0000[1-3]*").rows] == KEYS[6:]
