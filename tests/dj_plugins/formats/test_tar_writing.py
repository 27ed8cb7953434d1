"""Writing WebDataset shards, from shards and from other formats."""

import gzip
import io
import json
import os
import random
import runpy
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from dj_core import ABSENT, DjError, Mapper, load_recipe, run
from tests.support.files import read_jsonl
from tests.support.formats import convert, errors_of, jsonl, read, saved
from tests.support.ops import SplitMapper
from tests.support.shards import (
    PICTURES,
    assert_curates_shards,
    library,
    members_of,
    numbered,
    packed,
    picture,
    samples_of,
)

EXAMPLE = Path(__file__).resolve().parents[3] / "examples" / "pictures"


class Writes(Mapper):
    values: dict

    def process(self, row):
        return self.values


def shards_in(report):
    return [path for path in report.outputs if ".tar" in path]


@pytest.mark.parametrize(
    "output", [{}, {"export_per_file": True}, {"export_shard_size": 50_000}], ids=str
)
def test_the_library_s_shards_come_through_a_filter_byte_for_byte(output):
    Path("in").mkdir()
    with library().ShardWriter("in/%05d.tar", maxcount=8, verbose=0) as writer:
        for n in range(80):
            odd = {"txt": b"\xe9 not UTF-8", "json": b'{"a" : 1.10}', "seg.png": b"", "cls": n}
            writer.write({"__key__": f"é/{n}", "jpg": picture(16 + n % 10), **odd})
    op = {"image_shape_filter": {"min_width": 20}}
    report = convert("in/{00000..00009}.tar", "out/res.tar", op, np=2, **PICTURES, **output)
    stored = samples_of(*sorted(Path("in").iterdir()))
    assert samples_of(*shards_in(report)) == [s for s in stored if s["cls"][-1:] >= b"4"]
    assert (report.rows_out, report.exit_status) == (48, 0)
    assert sum(len(read_jsonl(path)) for path in report.outputs if "_stats" in path) == 48
    if "export_shard_size" in output:
        *full, last = map(os.path.getsize, shards_in(report))
        assert 50_000 - 12_000 < min(full) <= max(last, *full) <= 50_000


def test_a_run_without_ops_copies_the_archive():
    data = packed(numbered(30))
    convert(saved("a.tar", data), "res.tar")
    assert Path("res.tar").read_bytes().rstrip(b"\0") == data.rstrip(b"\0")


@pytest.mark.parametrize("name", ["res.tar.gz", "res.tgz", "res.tar.bz2", "res.tar.xz"])
def test_the_library_reads_all_of_a_compressed_shard(name):
    convert(saved("a.tar", packed({f"{n}.bin": bytes(1 << 20) for n in range(5)})), name)
    assert samples_of(name) == samples_of("a.tar")


def test_only_changed_members_are_written_anew():
    members = {
        "a.JPG": b"1",
        "a.TXT": b"old",
        "a.json": b'{"n": 1.50,  "w": 2}',
        "a.same.json": b"[ 1 ]",
        "a.json.gz": gzip.compress(b"1"),
        "a.gone": b"2",
        "a.cls": b"3",
    }
    values = {"txt": "é", "json.w": 3, "json.gz": [2], "gone": ABSENT, "cls": 0.5, "score": 4}
    ops = [Writes(values={**values, "same.json": 5}), Writes(values={"same.json": [1]})]
    convert(saved("a.tar", packed(members)), "res.tar", *ops)
    found = dict(members_of("res.tar"))
    assert gzip.decompress(found.pop("a.json.gz")) == b"[2]"
    assert found == {
        "a.JPG": b"1",
        "a.TXT": "é".encode(),
        "a.json": b'{"n":1.50,"w":3}',
        "a.same.json": b"[ 1 ]",
        "a.cls.json": b"0.5",
        "a.score.json": b"4",
    }


def test_a_changed_text_keeps_an_extension_that_only_text_keys_explains():
    saved("a.tar", packed({"a.prompt": b"old"}))
    convert("a.tar", "res.tar", Writes(values={"prompt": "new"}), text_keys="prompt")
    assert members_of("res.tar") == [("a.prompt", b"new")]


def test_a_picture_of_another_format_gets_its_extension():
    members = {"a.jpg": picture(40), "b.jpg": picture(40), "b.webp": b"taken"}
    op = {"image_resize_mapper": {"max_side": 20, "format": "webp"}}
    convert(saved("a.tar", packed(members)), "res.tar", op, **PICTURES)
    found = [(name, data[8:12]) for name, data in members_of("res.tar")]
    assert found == [("a.webp", b"WEBP"), ("b.2.webp", b"WEBP"), ("b.webp", b"")]
    assert sorted(os.listdir()) == ["a.tar", "res.run", "res.tar", "res_stats.jsonl"]


def test_a_format_that_is_only_read_gives_up_its_extension():
    op = {"image_resize_mapper": {"max_side": 20}}
    convert(saved("a.tar", packed({"a.ppm": picture(40, "PPM")})), "res.tar", op, image_key="ppm")
    assert [(name, data[1:4]) for name, data in members_of("res.tar")] == [("a.png", b"PNG")]


def test_a_misnamed_picture_that_keeps_its_format_keeps_its_name():
    op = {"image_resize_mapper": {"max_side": 20}}
    convert(saved("a.tar", packed({"a.jpg": picture(40, "PNG")})), "res.tar", op, **PICTURES)
    assert [(name, data[1:4]) for name, data in members_of("res.tar")] == [("a.jpg", b"PNG")]


def test_rows_of_jsonl_come_back_from_a_shard_and_the_library_decodes_them():
    row = {"text": "é", "id": 7, "Up/../x": "a", "up_.._x": "b", "meta": {"k": [1]}, "cls": "7"}
    convert(saved("a.jsonl", jsonl([row, {**row, "id": 8, "none": None}])), "res.tar")
    first, second = read("res.tar").rows
    assert first.pop("__key__") != second.pop("__key__")
    assert [first, second] == [row, {**row, "id": 8}]
    decoded = next(iter(library().WebDataset("res.tar", shardshuffle=False).decode()))
    assert {name: value for name, value in decoded.items() if name[0] != "_"} == {
        "text": "é",
        "id": 7,
        "up_.._x.txt": "a",
        "2.up_.._x.txt": "b",
        "meta.json": {"k": [1]},
        "cls.txt": "7",
    }


def test_the_files_in_parquet_become_members():
    image, frame = picture(16), picture(17, "PNG")
    row = {"__key__": 5, "image": {"bytes": image, "path": "x.jpg"}, "frames": [frame, b"?"]}
    pq.write_table(pa.Table.from_pylist([row]), "a.parquet")
    convert("a.parquet", "res.tar")
    expected = [("5.image.jpg", image), ("5.frames.0.png", frame), ("5.frames.1", b"?")]
    assert members_of("res.tar") == expected
    assert read("res.tar").rows[0]["image"] == image


def test_files_at_any_depth_become_members():
    image = picture(16)
    row = {"__key__": "a", "frames": [[image], []], "pair": {"image": {"bytes": image}, "n": 1}}
    pq.write_table(pa.Table.from_pylist([row]), "a.parquet")
    convert("a.parquet", "res.tar")
    assert dict(members_of("res.tar")) == {
        "a.frames.0.0.jpg": image,
        "a.frames.1.json": b"[]",
        "a.pair.image.jpg": image,
        "a.pair.n.json": b"1",
    }
    op = {"image_shape_filter": {"min_width": 17}}
    assert convert("res.tar", "again.tar", op, image_key="pair.image").rows_out == 0


def test_a_list_of_files_reads_back_as_a_list():
    small, large = picture(16), picture(40)
    lists = [[small], [small, large] * 6, []]
    rows = [{"__key__": str(n), "images": it, "clips": [it, []]} for n, it in enumerate(lists)]
    pq.write_table(pa.Table.from_pylist(rows), "a.parquet")
    convert("a.parquet", "res.tar")
    assert read("res.tar").rows == rows
    ops = [{"image_shape_filter": {"min_width": 17}}, {"image_resize_mapper": {"max_side": 20}}]
    convert("res.tar", "again.tar", *ops)
    resized, empty = read("again.tar").rows
    assert (resized["clips"], empty) == (rows[1]["clips"], rows[2])
    assert resized["images"][::2] == [small] * 6
    assert [Image.open(io.BytesIO(it)).width for it in resized["images"][1::2]] == [20] * 6


def test_numbered_members_after_a_gap_stay_fields_of_their_own():
    saved("a.tar", packed({"k.a.0": b"x", "k.a.2": b"y", "k.b": b"z", "k.b.0": b"w"}))
    assert read("a.tar").rows == [
        {"__key__": "k", "a": [b"x"], "a.2": b"y", "b": b"z", "b.0": b"w"}
    ]


def test_a_converted_picture_from_parquet_gets_its_new_extension():
    pq.write_table(pa.Table.from_pylist([{"__key__": "a", "jpg": picture(16)}]), "a.parquet")
    convert("a.parquet", "res.tar", {"image_resize_mapper": {"format": "png"}}, image_key="jpg")
    assert [(name, data[:4]) for name, data in members_of("res.tar")] == [("a.png", b"\x89PNG")]


def test_a_shard_becomes_parquet_and_a_bad_caption_costs_one_row():
    saved("a.tar", packed({**numbered(5), "bad.txt": b"\xe9"}))
    (error,) = errors_of(convert("a.tar", "res.parquet"))
    assert "'txt' is a tar member that does not decode" in error["error"]
    assert pq.read_table("res.parquet").to_pylist() == read("a.tar").rows[:5]


@pytest.mark.parametrize("key", ["../x", "/x", "a.b", "", "d/", "__m__/a", "a\0b", 1.5])
def test_a_key_that_cannot_name_members_costs_its_row(key):
    rows = [{"__key__": key, "txt": "a"}, {"__key__": "v1.0/b", "txt": "b"}, {"txt": None}]
    first, second = errors_of(convert(saved("a.jsonl", jsonl(rows)), "res.tar"))
    assert ("__key__" in first["error"], "needs a member" in second["error"]) == (True, True)
    assert members_of("res.tar") == [("v1.0/b.txt", b"b")]


def test_stats_are_a_member_only_if_asked_for():
    saved("a.tar", packed({"a.txt": b"four"}))
    op = {"text_length_filter": {"min_len": 1}}
    convert("a.tar", "res.tar", op, keep_stats_in_res_ds=True, **PICTURES)
    assert members_of("res.tar") == [("a.txt", b"four"), ("a.dj_stats.json", b'{"text_len":4}')]
    assert read("res.tar").rows[0]["__dj__stats__"] == {"text_len": 4}


def test_each_split_adds_a_number_to_the_key():
    ops = [SplitMapper(text_key="txt"), SplitMapper(text_key="txt", separator=",")]
    convert(saved("a.tar", packed({"a.txt": b"1|2,3", "b.txt": b"4"})), "res.tar", *ops)
    expected = {"a_0.txt": b"1", "a_1_0.txt": b"2", "a_1_1.txt": b"3", "b.txt": b"4"}
    assert members_of("res.tar") == list(expected.items())


@pytest.mark.parametrize("settings", [{}, {"np": 2, "export_shard_size": 4096}], ids=str)
def test_equal_keys_from_different_shards_stay_different_samples(settings):
    rng = random.Random(0)
    stored = [(rng.choice(["a", "a", "a-1", "b"]), b"%d" % number) for number in range(40)]
    for number, (key, data) in enumerate(stored):
        saved(f"in/{number:02}.tar", packed({f"{key}.{rng.choice(['x', 'y'])}": data}))
    shards = shards_in(convert("in", "res.tar", **settings))
    found = [tuple(sample.values()) for sample in samples_of(*shards)]
    assert [data for _, data in found] == [data for _, data in stored]
    for at, (key, _) in enumerate(stored):
        repeats = at and key in (stored[at - 1][0], found[at - 1][0])
        assert found[at][0].rpartition("-")[0] == key if repeats else found[at][0] == key
    assert max(map(os.path.getsize, shards)) <= settings.get("export_shard_size", 1 << 20)


def test_splits_and_partitions_of_shards():
    saved("in/lang=en/0.tar", packed(numbered(20)))
    settings = {"export_split": {"train": 0.5, "test": 0.5}, "export_partition_by": "lang"}
    shards = shards_in(convert("in", "out", **settings, **PICTURES))
    assert shards == ["out/test/lang=en/part.tar", "out/train/lang=en/part.tar"]
    assert sorted(members_of(*shards)) == list(numbered(20).items())


def test_whole_dataset_steps_keep_the_members():
    assert_curates_shards("default")


class Blocked(Mapper):
    pure = False

    def process(self, row):
        if row["__key__"] == "0090" and os.path.exists("blocked"):
            raise ValueError("blocked")
        return {}


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
@pytest.mark.parametrize("workers", [1, 2])
def test_a_run_resumes_inside_a_shard(compress, workers):
    saved("a.tar", compress(packed(numbered(100))))
    saved("blocked", "")
    with pytest.raises(DjError, match=r"line 91 of a\.tar"):
        convert("a.tar", "res.tar", Blocked(skip_op_error=False), np=workers)
    os.remove("blocked")
    assert convert("a.tar", "res.tar", Blocked(skip_op_error=False), np=workers).rows_resumed
    assert members_of("res.tar") == list(numbered(100).items())


def test_the_example():
    shutil.copytree(EXAMPLE, "examples/pictures")
    runpy.run_path("examples/pictures/make_shards.py", run_name="__main__")
    report = run(load_recipe("examples/pictures/recipe.yaml"))
    samples = samples_of(*shards_in(report))
    assert (report.rows_in, report.rows_out, len(samples)) == (24, 12, 12)
    assert all(sample["webp"][8:12] == b"WEBP" and json.loads(sample["json"]) for sample in samples)
