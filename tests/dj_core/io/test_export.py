import bz2
import gzip
import json
import lzma
import os
import subprocess
import sys
from pathlib import Path

import pytest
import zstandard

from dj_core import DjError, UsageError
from tests.support.files import DJ, read_jsonl
from tests.support.formats import DROP_ALL, convert, errors_of, jsonl, read, saved

ROWS = [{"id": str(n), "text": f"row {n * n} é"} for n in range(600)]
CLEAN = jsonl(ROWS)
UNPACK = {
    "gz": gzip.decompress,
    "bz2": bz2.decompress,
    "xz": lzma.decompress,
    "zst": lambda data: zstandard.decompress(data, 1 << 20),
}


def tree():
    return {str(path): path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize("suffix", UNPACK)
def test_compressed_output_is_read_by_the_usual_library(suffix):
    saved("a.jsonl", CLEAN)
    convert("a.jsonl", f"res.jsonl.{suffix}", np=2)
    assert UNPACK[suffix](Path(f"res.jsonl.{suffix}").read_bytes()) == CLEAN
    assert len(read_jsonl("res_stats.jsonl")) == len(ROWS)
    convert("a.jsonl", f"res.jsonl.{suffix}", DROP_ALL)
    packed = Path(f"res.jsonl.{suffix}").read_bytes()
    assert packed
    assert UNPACK[suffix](packed) == b""


def test_json_is_an_array_and_export_type_beats_the_suffix():
    saved("a.jsonl", CLEAN)
    convert("a.jsonl", "res.JSON")
    assert json.loads(Path("res.JSON").read_bytes()) == ROWS
    convert("a.jsonl", "res.json", DROP_ALL)
    assert json.loads(Path("res.json").read_bytes()) == []
    convert("a.jsonl", "res.json", export_type="jsonl")
    assert Path("res.json").read_bytes() == CLEAN
    with pytest.raises(UsageError, match="export_type"):
        convert("a.jsonl", "res.xlsx")


@pytest.mark.parametrize("ending", ["jsonl", "json", "jsonl.gz", "csv", "parquet"])
def test_shards_stay_under_the_size_and_replace_older_ones(ending):
    saved("a.jsonl", CLEAN)
    convert("a.jsonl", f"out/res.{ending}", export_shard_size=2000)
    report = convert("a.jsonl", f"out/res.{ending}", export_shard_size="6KB")
    shards = sorted(Path("out").glob("res-*"))
    assert 1 < len(shards) < 7
    assert [s.name for s in shards] == [
        f"res-0{n}-of-0{len(shards)}.{ending}" for n in range(len(shards))
    ]
    assert report.outputs == [*map(str, shards), "out/res_stats.jsonl"]
    assert max(shard.stat().st_size for shard in shards) <= 6144
    assert read("out").rows == ROWS


@pytest.mark.parametrize("ending", ["jsonl", "parquet"])
def test_a_row_larger_than_a_shard_gets_its_own_and_a_warning(ending, caplog):
    rows = [{"text": "a"}, {"text": os.urandom(2000).hex()}, {"text": "b"}]
    convert(saved("a.jsonl", jsonl(rows)), f"out/res.{ending}", export_shard_size=1500)
    assert [read(str(path)).rows for path in sorted(Path("out").glob("res-*"))] == [
        [r] for r in rows
    ]
    assert f"res-01-of-03.{ending}" in caplog.text


def test_one_output_for_each_input_even_after_a_sort():
    saved("in/a.jsonl", jsonl([{"text": "a", "n": 1}, {"text": "a", "n": 3}]))
    saved(
        "in/sub/b.jsonl.gz", gzip.compress(jsonl([{"text": "bb", "n": 2}, {"text": "bb", "n": 4}]))
    )
    saved("in/a.json", jsonl([{"text": "", "n": 9}]))
    top = {"topk_specified_field_selector": {"field_key": "n", "topk": 4}}
    convert("in", "out", {"text_length_filter": {"min_len": 1}}, top, export_per_file=True)
    assert [row["n"] for row in read_jsonl("out/a.jsonl.jsonl")] == [3, 1]
    assert [row["n"] for row in read_jsonl("out/sub/b.jsonl")] == [4, 2]
    assert read_jsonl("out/sub/b_stats.jsonl") == [{"__dj__stats__": {"text_len": 2}}] * 2
    assert read_jsonl("out/a.json.jsonl") == []
    assert Path("out.run/report.json").exists()


@pytest.mark.parametrize(
    ("source", "target", "settings"),
    [
        ("d/a.jsonl", "d/../d/a.jsonl", {}),
        ("d/a.jsonl", "soft.jsonl", {}),
        ("soft.jsonl", "d/a.jsonl", {}),
        ("d/a.jsonl", "hard.jsonl", {}),
        ("d", "d/new/res.jsonl", {}),
        ("d", "alias/res.jsonl", {}),
        ("alias/", "d/res.jsonl", {}),
        (".", "out/res.jsonl", {}),
        ("d/*.jsonl", "d/res.jsonl", {}),
        ("d/*.jsonl", "alias/res.parquet", {}),
        ("**/a*.jsonl", "new/again.jsonl", {}),
        ("x_stats.jsonl", "x.jsonl", {}),
        ("x.run/rejects.jsonl", "x.jsonl", {}),
        ("x-00-of-09.jsonl", "x.jsonl", {"export_shard_size": 99}),
        ("d", "res.jsonl", {"work_dir": "d/work"}),
        ("d/a.jsonl", "d", {"export_per_file": True}),
        ("d", "d/clean", {"export_per_file": True}),
    ],
)
def test_an_export_onto_or_into_the_input_is_refused(source, target, settings):
    for name in ("d/a.jsonl", "x_stats.jsonl", "x.run/rejects.jsonl", "x-00-of-09.jsonl"):
        saved(name, CLEAN)
    os.symlink("d/a.jsonl", "soft.jsonl")
    os.symlink("d", "alias")
    os.link("d/a.jsonl", "hard.jsonl")
    before = tree()
    with pytest.raises(UsageError, match="input"):
        convert(source, target, **settings)
    assert tree() == before


@pytest.mark.parametrize(("source", "work_dir"), [("a.jsonl", "."), ("*.jsonl", None), ("a*", ".")])
def test_an_export_beside_the_input_is_allowed(source, work_dir):
    saved("a.jsonl", CLEAN)
    assert convert(source, "out/res.jsonl", work_dir=work_dir).rows_out == len(ROWS)


def test_a_folder_or_a_pipe_is_not_replaced():
    saved("a.jsonl", CLEAN)
    os.mkdir("folder")
    os.mkfifo("pipe.jsonl")
    for target in ("folder", "new/", "pipe.jsonl"):
        with pytest.raises(UsageError, match="folder"):
            convert("a.jsonl", target)


def test_a_replaced_output_keeps_its_link_and_its_mode():
    os.chmod(saved("far/res.jsonl", "old"), 0o600)
    os.symlink("far/res.jsonl", "res.jsonl")
    convert(saved("a.jsonl", CLEAN), "res.jsonl")
    assert Path("far/res.jsonl").read_bytes() == CLEAN
    assert os.stat("res.jsonl").st_mode & 0o777 == 0o600


@pytest.mark.parametrize("settings", [{}, {"export_shard_size": 999}])
def test_a_failed_run_leaves_the_earlier_output_and_no_draft(settings):
    convert(saved("a.jsonl", jsonl(ROWS[:5])), "out/res.jsonl", work_dir="w", **settings)
    before = {name: data for name, data in tree().items() if name.startswith("out")}
    saved("a.jsonl", CLEAN + b"bad")
    with pytest.raises(DjError, match="line 601"):
        convert("a.jsonl", "out/res.jsonl", work_dir="w", skip_op_error=False, **settings)
    assert {name: data for name, data in tree().items() if name.startswith("out")} == before


@pytest.mark.parametrize(
    ("value", "options", "written"),
    [
        ("b'hi'", {"binary": "base64"}, b'"aGk="'),
        ("[float('nan')]", {"non_finite": "literal"}, b"[NaN]"),
        ("float('inf')", {"non_finite": "as_null"}, b"null"),
    ],
)
def test_a_value_that_json_cannot_hold_names_its_field_and_row(value, options, written):
    saved("a.jsonl", '{"text": "a"}\n{"text": "b"}\n')
    code = f"lambda row: {{**row, 'x': {value} if row['text'] == 'b' else 1}}"
    op = {"python_lambda_mapper": {"lambda_str": code}}
    [error] = errors_of(convert("a.jsonl", "res.jsonl", op))
    assert (error["line"], error["op"]) == (2, "export")
    assert "field 'x'" in error["error"]
    assert next(iter(options)) in error["error"]
    convert("a.jsonl", "res.jsonl", op, export_extra_args=options)
    assert Path("res.jsonl").read_bytes().endswith(b'"x":%s}\n' % written)


def test_standard_input_to_standard_output_with_a_printing_op():
    chatty = {"python_lambda_mapper": {"lambda_str": "lambda row: print('chatter') or row"}}
    saved("r.yaml", json.dumps({"dataset_path": "-", "export_path": "-", "process": [chatty]}))
    done = subprocess.run([*DJ, "run", "r.yaml"], input=gzip.compress(CLEAN), capture_output=True)
    assert (done.returncode, done.stdout) == (0, CLEAN), done.stderr
    assert b"chatter" in done.stderr


def test_redirected_standard_input_is_not_replaced(monkeypatch):
    saved("r.yaml", "{dataset_path: '-', export_path: a.jsonl, process: []}")
    with open(saved("a.jsonl", CLEAN), "rb") as source:
        done = subprocess.run([*DJ, "run", "r.yaml"], stdin=source, capture_output=True)
    assert done.returncode == 2
    assert b"would replace the input" in done.stderr


def test_plain_jsonl_imports_no_heavy_library():
    saved("a.jsonl", CLEAN)
    code = (
        "import sys, dj_core; dj_core.Pipeline([]).run('a.jsonl', 'res.jsonl');"
        "print({'pyarrow', 'fsspec', 'zstandard', 'dj_plugins.formats'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
