"""Reading WebDataset shards, whole and damaged."""

import bz2
import gzip
import io
import json
import lzma
import math
import os
import pickle
import subprocess
import tarfile
from pathlib import Path

import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st

from dj_core import DamagedFile, InputFile, Settings, UsageError
from dj_plugins.formats.tar_members import headers, read_data
from dj_plugins.formats.tar_reader import TarReader
from dj_plugins.formats.tar_scan import Scan, plain_samples
from dj_plugins.formats.tar_streams import ChunkStream
from tests.support.files import dj, read_jsonl
from tests.support.formats import convert, errors_of, read, saved
from tests.support.shards import PICTURES, library, members_of, numbered, packed, samples_of

FORMATS = [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT]
LONG = "f" * 70 + "/" + "é" * 30


def keys(found):
    return [row["__key__"] for row in found.rows]


def special(name, type):
    info = tarfile.TarInfo(name)
    info.type, info.linkname = type, "/etc/passwd"
    return info


def parsed(data):
    read = io.BytesIO(data).read
    return [(header.name, read_data(read, header.size)) for header in headers(read)]


@settings(max_examples=60)
@given(
    st.lists(
        st.tuples(st.text("ab./ é\udcff中=\n", min_size=1, max_size=200), st.integers(0, 1100))
    ),
    st.sampled_from(FORMATS[1:]),
)
def test_members_are_those_that_tarfile_finds(members, format):
    members = [(f"{name}x", b"\xff" * size) for name, size in members]
    data = packed(members, format)
    with tarfile.open(fileobj=io.BytesIO(data)) as archive:
        assert parsed(data) == [(info.name, archive.extractfile(info).read()) for info in archive]


@pytest.mark.parametrize("format", FORMATS[1:])
def test_a_size_too_large_for_the_plain_header(format):
    (info := tarfile.TarInfo("a.mp4")).size = 9 << 30
    assert next(headers(io.BytesIO(info.tobuf(format)).read)).size == 9 << 30


@pytest.mark.parametrize("format", FORMATS)
def test_samples_are_those_that_webdataset_finds(format):
    members = [
        ("__meta__/a.json", b"{}"),
        special("v1.0", tarfile.DIRTYPE),
        ("v1.0/a.left.JPG", b"1"),
        ("README", b"no dot"),
        special("v1.0/a.link", tarfile.SYMTYPE),
        special("v1.0/a.hard", tarfile.LNKTYPE),
        ("v1.0/a.right.jpg", b""),
        ("./b.bin", b"3"),
        (f"{LONG}.bin", b"4"),
        ("v1.0/a.bin", b"5"),
        ("../../outside.bin", b"6"),
        ("/absolute.bin", b"7"),
    ]
    path = saved("deep/down/a.tar", packed(members, format))
    found = read(path, piece_bytes=1)
    assert found.rows == samples_of(path)
    assert keys(found) == ["v1.0/a", "./b", LONG, "v1.0/a", "../../outside", "/absolute"]
    assert found.lines == [1, 2, 3, 4, 5, 6]
    assert convert(path, "res.tar").records_skipped == 4
    assert not list(Path().rglob("*.bin"))


def test_the_hidden_files_of_macos_do_not_part_a_sample():
    members = {"d/._a.jpg": b"x", "d/a.jpg": b"1", "d/._a.txt": b"x", "d/a.txt": b"2"}
    assert read(saved("a.tar", packed(members))).rows == [
        {"__key__": "d/a", "jpg": b"1", "txt": "2"}
    ]


def test_members_are_decoded_by_their_last_extension():
    members = {
        "a.txt": "\ufeffé\n".encode(),
        "a.meta.json": '{"width": 3}'.encode("utf-16"),
        "a.json.gz": gzip.compress(b"[1]"),
        "a.cls": b"7\n",
        "a.id": b"007",
        "a.prompt": b"asked for",
        "a.pickle": pickle.dumps(1),
        "a.bad.txt": b"\xe9",
        "a.bad.json": b"{",
    }
    values = ["é\n", {"width": 3}, [1], 7, "007", "asked for", pickle.dumps(1), b"\xe9", b"{"]
    (row,) = read(saved("a.tar", packed(members)), text_keys="prompt").rows
    assert row == {"__key__": "a", **{n[2:]: v for n, v in zip(members, values, strict=True)}}
    assert read("a.tar", read_options={"encoding": "cp1252"}).rows[0]["bad.txt"] == "é"


@pytest.mark.parametrize("member", ["json", "meta.v2.json"])
def test_json_members_can_be_filtered_on(member):
    saved("a.tar", packed({f"{n}.{member}": b'{"width": %d}' % n for n in range(5)}))
    bounds = {"field_key": f"{member}.width", "min_value": 3}
    convert("a.tar", "res.jsonl", {"specified_numeric_field_filter": bounds})
    assert read_jsonl("res.jsonl") == [{"__key__": str(n), member: {"width": n}} for n in (3, 4)]


@pytest.mark.parametrize(
    ("name", "compress"),
    [
        ("a.tar.gz", gzip.compress),
        ("a.TGZ", gzip.compress),
        ("a.tar.zst", zstandard.compress),
        ("a.tar.bz2", bz2.compress),
        ("a.tar.xz", lzma.compress),
        ("no-suffix", gzip.compress),
    ],
)
def test_compressed_shards(name, compress):
    data = packed(numbered(20))
    assert read(saved(name, compress(data)), 5000).rows == read(saved("a.tar", data)).rows


def test_a_duplicate_or_oversized_member_costs_its_sample():
    members = [("a.txt", b"1"), ("b.txt", b"2"), ("b.TXT", b"3"), ("c.mp4", bytes(9000))]
    found = read(saved("a.tar", packed([*members, ("d.txt", b"4")])), max_row_size=5000)
    assert (keys(found), found.lines, found.truncated) == (["a", "d"], [1, 4], False)
    assert "two members for the field 'txt'" in found.errors[2]
    assert "max_row_size" in found.errors[3]


@pytest.mark.parametrize("format", ["gnu", "posix"])
def test_a_sparse_member_is_never_taken_for_its_file(format):
    with open("a.bin", "wb") as file:
        for hole in range(40):
            file.seek(hole << 16)
            file.write(b"x")
    saved("b.txt", "whole")
    command = ["tar", "--sparse", f"--format={format}", "-cf", "a.tar", "a.bin", "b.txt"]
    if subprocess.run(command).returncode or os.path.getsize("a.tar") > 1 << 20:
        pytest.skip("this needs GNU tar, and a file system with holes")
    found = read("a.tar")
    assert (keys(found), "sparse" in found.errors[1]) == (["b"], True)


def test_a_shard_that_is_cut_anywhere_gives_only_whole_samples():
    members = {f"{LONG}{n}.{end}": b"x" * 600 for n in range(3) for end in ("jpg", "txt")}
    data, each = packed(members), 2 * (3 + 2) * 512
    whole = read(saved("a.tar", data)).rows
    for size in [*range(0, 3 * each + 1, 256), 1, 3 * each - 1]:
        found = read(saved("a.tar", data[:size]), piece_bytes=size % 512 * 100 + 1)
        # A sample is known to be whole once the three blocks of the next header are there.
        count = max(size - 3 * 512, 0) // each
        assert (found.rows, found.truncated) == (whole[:count], True), size
        assert list(found.errors) == [count + 1]
    assert not read(saved("a.tar", data[: 3 * each + 512])).truncated


@pytest.mark.parametrize(
    "damaged",
    [
        lambda data, at: data[:at] + b"?" + data[at + 1 :],
        lambda data, at: data[:at] + bytes(1024) + data[at + 1024 :],
        lambda data, at: data[:at] + bytes(3 << 20),
        lambda data, at: gzip.compress(data[:at]) + b"\x1f\x8b",
    ],
)
def test_damage_is_never_taken_for_the_end(damaged):
    data = packed({f"{n}.{end}": b"x" for n in range(4) for end in ("jpg", "txt")})
    found = read(saved("a.tar", damaged(data, 5 * 1024)))
    assert (keys(found), found.truncated) == (["0", "1"], True)
    assert "the sample '2' may be incomplete" in found.errors[3]


@settings(max_examples=150)
@given(st.integers(0, 3000), st.binary(min_size=1, max_size=8))
def test_any_damage_to_headers_is_survived_or_reported(at, noise):
    data = packed({f"{LONG}{n}.txt": b"x" for n in range(2)})
    try:
        assert len(parsed(data[:at] + noise + data[at + len(noise) :])) == 2
    except DamagedFile as error:
        assert "the tar file" in str(error)  # noqa: PT017


NAMES = ["a.jpg", "a.txt", "a.TXT", "b.jpg", "b.x.json", "c.jpg", "d/e.txt", "f.jpg", "g.jpg"]


def scanned(data, scan_with, window):
    source = InputFile("a.tar", Settings(max_row_size=6000))
    scan, found = Scan(source, ChunkStream(iter([data[:999], data[999:]])), window), []
    try:
        for sample in scan_with(scan):
            found.append(pickle.loads(pickle.dumps(sample)))
    except DamagedFile as error:
        found.append((str(error), scan.key))
    return found, scan.skipped


@settings(max_examples=200)
@given(st.randoms(use_true_random=True))
def test_checking_many_headers_at_once_finds_what_reading_them_in_turn_does(rng):
    odd = [f"{LONG}.jpg", "x" * 96 + ".jpg", "README", "a.__key__", "é.txt", "d/.hidden"]
    nested, format = packed({"inner.txt": b"1"})[:1024], rng.choice(FORMATS)
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w", format=format) as archive:
        for _ in range(rng.randrange(30)):
            info = tarfile.TarInfo(rng.choice(odd if rng.random() < 0.1 else NAMES))
            content = rng.choice([b"", b"x", b"x" * 512, b"x" * 700] * 5 + [nested, b"x" * 5000])
            info.size, info.mtime = len(content), rng.choice([1, 1.5, 1234567890.1234567])
            archive.addfile(info, io.BytesIO(content))
    data = bytearray(file.getvalue())
    if rng.random() < 0.5:
        at = rng.randrange(0, len(data), 512) + rng.choice([0, 1, 5, 130, 135, 150, 155, 156, 345])
        data[at] = rng.choice(b"\0 07x\xff")
    data = bytes(data[: rng.choice([None, rng.randrange(len(data))])])
    expected = scanned(data, lambda scan: scan.one_by_one(math.inf), 0)
    assert scanned(data, iter, rng.choice([600, 5000, 20_000, 1 << 20])) == expected


def test_the_shards_of_the_library_need_no_reading_in_turn():
    with library().TarWriter(file := io.BytesIO()) as writer:
        for number in range(5):
            writer.write({"__key__": f"d/{number}", "txt": "a", "jpg": bytes(number * 300)})
    assert [s.key for s in plain_samples(file.getvalue(), 10_000)] == ["d/0", "d/1", "d/2", "d/3"]


def test_a_truncated_shard_gives_the_samples_before_the_fault_and_exit_3():
    cut, rest = packed(first := numbered(10)), numbered(10, 10)
    saved("in/0.tar", cut[: cut.index(b"0006.txt") + 515])
    saved("in/1.tar", packed(rest))
    recipe = {"dataset_path": "in", "export_path": "res.tar", "max_error_rate": 1, **PICTURES}
    saved("r.yaml", json.dumps({**recipe, "np": 2, "process": ["image_shape_filter"]}))
    assert dj("run", "r.yaml").returncode == 3
    assert members_of("res.tar") == [*list(first.items())[:18], *rest.items()]
    (error,) = read_jsonl("res.run/errors.jsonl")
    assert (error["file"], error["line"]) == ("in/0.tar", 7)
    assert "truncated, so the sample '0006' may be incomplete" in error["error"]


def test_a_git_lfs_pointer_is_refused():
    saved("a.tar", "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12\n")
    with pytest.raises(UsageError, match="Git LFS"):
        read("a.tar")


def test_a_piece_of_a_local_shard_travels_without_its_samples():
    size = len(data := packed(numbered(100)))
    pieces = list(TarReader(Settings()).split(saved("a.tar", data), 50_000))
    assert sum(piece.size for piece in pieces) == size
    assert len(pieces) > 4
    assert max(len(pickle.dumps(piece)) for piece in pieces) < 2000


def test_errors_and_rejects_name_the_sample_without_its_bytes():
    members = {"a.jpg": b"\xff" * 2000, "a.txt": b"\xe9", "b.jpg": b"\xff", "b.txt": b"x"}
    op = "text_length_filter"
    report = convert(saved("a.tar", packed(members)), "res.tar", op, keep_rejects=True, **PICTURES)
    (error,) = errors_of(report)
    assert json.loads(error["row"]) == {"__key__": "a", "jpg": "<2,000 bytes>", "txt": "<1 bytes>"}
    (reject,) = read_jsonl("res.run/rejects.jsonl")
    assert (reject["line"], json.loads(reject["row"])["txt"]) == (2, "x")
    assert Path("res.tar").read_bytes() == bytes(1024)
