"""Object stores, against an S3 server on loopback."""

import gzip
import os
from pathlib import Path

import pytest

from dj_core import DjError, UsageError
from tests.support.formats import convert, errors_of, jsonl, read, saved
from tests.support.s3 import assert_reads_and_writes_s3, s3_server
from tests.support.shards import members_of, numbered, packed

s3fs = pytest.importorskip("s3fs")
pytestmark = pytest.mark.xdist_group("s3")

ROWS = [{"id": n, "text": f"row {n} é"} for n in range(500)]


@pytest.fixture(scope="module")
def options():
    with s3_server() as storage_options:
        yield storage_options


@pytest.fixture(scope="module")
def s3(options):
    fs = s3fs.S3FileSystem(use_listings_cache=False, **options)
    fs.mkdir("bucket")
    fs.pipe("bucket/in/a.jsonl", jsonl(ROWS[:400]) + b"bad\n")
    fs.pipe("bucket/in/sub/b.jsonl.gz", gzip.compress(jsonl(ROWS[400:])))
    return fs


def test_a_prefix_in_and_a_file_out(s3, options):
    report = convert("s3://bucket/in", "s3://bucket/one/res.jsonl", np=2, storage_options=options)
    assert s3.cat("bucket/one/res.jsonl") == jsonl(ROWS)
    assert s3.find("bucket/one") == ["bucket/one/res.jsonl", "bucket/one/res_stats.jsonl"]
    assert [(e["file"], e["line"]) for e in errors_of(report)] == [("s3://bucket/in/a.jsonl", 401)]
    assert sorted(os.listdir("res.run")) == ["errors.jsonl", "report.json"]


def test_parquet_shards_out_and_a_glob_in(s3, options):
    saved("a.jsonl", jsonl(ROWS))
    for size in (2000, 4000):
        target = "s3://bucket/shards/res.parquet"
        convert("a.jsonl", target, export_shard_size=size, storage_options=options)
    assert len(s3.glob("bucket/shards/*.parquet")) > 1
    assert read("s3://bucket/shards/*.parquet", storage_options=options).rows == ROWS
    source = {"type": "remote", "source": "s3", "path": "s3://bucket/shards/"}
    assert read(dataset=[source], storage_options=options).rows == ROWS


def test_a_failed_run_uploads_nothing(s3, options):
    saved("a.jsonl", jsonl(ROWS) + b"bad")
    with pytest.raises(DjError, match="line 501"):
        convert(
            "a.jsonl", "s3://bucket/none/res.jsonl", skip_op_error=False, storage_options=options
        )
    assert s3.find("bucket/none") == []
    assert not list(Path().rglob("*.partial"))


@pytest.mark.parametrize(
    ("source", "target", "says"),
    [
        ("s3://bucket/gone.jsonl", "res.jsonl", "does not exist"),
        ("s3://bucket/in/a.jsonl", "s3://bucket/in/a.jsonl", "would replace the input"),
        ("s3://bucket/in", "s3://bucket/in/res.jsonl", "inside the input"),
        ("s3://bucket/in", "s3://no-bucket/res.jsonl", "no-bucket"),
        ("nonsense://a/b.jsonl", "res.jsonl", "nonsense"),
    ],
)
def test_refusals(s3, options, source, target, says):
    with pytest.raises(UsageError, match=says):
        convert(source, target, storage_options=options)


def test_credentials_in_a_recipe_are_refused_and_not_shown():
    with pytest.raises(UsageError, match="environment variables") as refusal:
        convert("a.jsonl", "res.jsonl", storage_options={"secret": "hunter2"})
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize("executor", ["default", "datasets"])
def test_workers_read_and_write_the_store(executor, options):
    assert_reads_and_writes_s3(executor, options)


def test_splits_and_a_card_that_is_never_a_users(s3, options):
    def export(**settings):
        target = "s3://bucket/card/res.jsonl"
        convert(saved("a.jsonl", jsonl(ROWS)), target, storage_options=options, **settings)
        return [name.rpartition("/")[2] for name in s3.find("bucket/card")]

    settings = {"export_card": True, "export_stats": False}
    export(export_split={"a": 0.5, "b": 0.5}, **settings)
    assert export(export_split={"c": 1}, **settings) == ["README.md", "res-c.jsonl"]
    s3.pipe("bucket/card/README.md", b"mine")
    with pytest.raises(UsageError, match="has been edited"):
        export(**settings)
    assert export(export_stats=False) == ["README.md", "res.jsonl"]


def test_shards_and_loose_samples_in_and_shards_out(s3, options):
    s3.pipe({f"bucket/tars/{n}.tar": packed(numbered(10, 10 * n)) for n in range(2)})
    s3.pipe({f"bucket/loose/0/{name}": data for name, data in numbered(2, 20).items()})
    s3.pipe("bucket/loose/0_stats.json", b"{}")
    source, target = "s3://bucket/{tars/{0..1}.tar,loose}", "s3://bucket/packed/res.tar"
    *shards, _ = convert(source, target, export_shard_size=50_000, storage_options=options).outputs
    copies = [saved(f"{number}.tar", s3.cat(url)) for number, url in enumerate(shards)]
    assert (members_of(*copies), len(shards)) == (list(numbered(22).items()), 2)
    with pytest.raises(UsageError, match=r"tars/2\.tar does not exist"):
        read("s3://bucket/tars/{0..2}.tar", storage_options=options)
    s3.pipe("bucket/tars/1.tar.INCOMPLETE", b"")
    with pytest.raises(UsageError, match="is incomplete"):
        read("s3://bucket/tars/{0..1}.tar", storage_options=options)
