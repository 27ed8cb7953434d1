import gc
import os
import tempfile
from pathlib import Path

import pytest

from dj_core import STATS, Dataset, DjError, Pipeline, UsageError
from dj_core.execution.run import run_job
from tests.support.executors import RECIPES, Blocked, write_inputs
from tests.support.files import read_jsonl, write_jsonl
from tests.support.ops import (
    BytesFilter,
    CountMapper,
    LongestSelector,
    QuotientFilter,
    ReplaceMapper,
    TokenCountFilter,
)

ROWS = [{"id": n, "n": n % 250, "text": "word " * (n % 9)} for n in range(600)]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "tmp"))


@pytest.mark.parametrize("recipe", ["row-wise", "whole-dataset"])
def test_a_chain_of_single_ops_gives_what_one_run_does(recipe):
    write_inputs()
    ops, settings = RECIPES[recipe]
    Pipeline(ops, **settings).run("data/*.jsonl", "one/res.jsonl")
    dataset, errors = Dataset("data/*.jsonl", np=2), []
    for op in ops:
        dataset = dataset.process(op)
        errors += dataset.errors
    dataset.export("chain/res.jsonl")
    for name in ("res.jsonl", "res_stats.jsonl"):
        assert Path("chain", name).read_bytes() == Path("one", name).read_bytes()
    assert dataset.rows == read_jsonl("one/res.jsonl")
    assert sorted(map(repr, errors)) == sorted(map(repr, read_jsonl("one/res.run/errors.jsonl")))


def test_rows_in_memory_give_what_a_pipeline_does():
    ops = [TokenCountFilter(min_num=2), QuotientFilter(), LongestSelector(top=300)]
    expected = Pipeline(ops, keep_rejects=True).process(ROWS)
    done = Dataset(iter(ROWS)).process(ops, keep_rejects=True)
    for name in ("rows", "stats", "meta", "errors", "rejects"):
        assert getattr(done, name) == getattr(expected, name) != []
    assert done.data == expected.rows
    assert done.report.rows_out == 300


def test_an_op_runs_on_a_dataset_or_on_what_one_takes():
    op, kept = TokenCountFilter(min_num=8), ROWS[8::9]
    assert op.run(ROWS) == op.run(write_jsonl(Path("in.jsonl"), ROWS)) == kept
    assert op.run(Dataset(ROWS)).stats == [{"tokens": 8}] * len(kept)
    assert op.run({"a": ROWS, "b": []}) == {"a": kept, "b": []}
    assert op.run(kept[:1], keep_stats_in_res_ds=True) == [{**kept[0], STATS: {"tokens": 8}}]
    assert Dataset("in.jsonl").rows == Dataset(ROWS).rows == ROWS


def test_exporter_and_tracer():
    ops = [ReplaceMapper(old="word", new="w")]
    done = Dataset(ROWS).process(ops, export_path="out/res.parquet", open_tracer=True)
    assert Dataset("out/res.parquet").rows == done.rows
    assert len(read_jsonl("out/res.run/trace/00-replace_mapper.jsonl")) == 10


@pytest.mark.parametrize("change", [False, True])
def test_a_link_with_a_work_dir_resumes(change):
    def attempt(rows):
        first = Dataset(rows).process(BytesFilter())
        return first.process(Blocked(skip_op_error=False), work_dir="work")

    Path("blocked").touch()
    with pytest.raises(DjError, match="blocked failed on line 301"):
        attempt(ROWS)
    Path("blocked").unlink()
    done = attempt(rows := [{**ROWS[0], "id": -1}, *ROWS[1:]] if change else ROWS)
    assert (done.rows, done.report.rows_resumed > 0) == (rows, not change)


def test_kept_rows_go_with_the_dataset():
    datasets = [Dataset(ROWS).process([]), Dataset(ROWS).export("out/res.jsonl")]
    assert os.listdir("tmp")
    del datasets
    gc.collect()
    assert os.listdir("tmp") == []
    assert sorted(os.listdir("out/res.run")) == ["errors.jsonl", "report.json"]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (3, "takes a path, rows or a Hugging Face dataset, not int"),
        (["text"], "a row is a dict"),
        ({"text": "one row"}, r"write \[row\]"),
        ([{"text": "a", "lazy": lambda: 0}], "cannot be sent to a worker"),
        ("absent.jsonl", "does not exist"),
    ],
)
def test_what_is_no_dataset(data, message):
    with pytest.raises(UsageError, match=message):
        Dataset(data).process(BytesFilter())


@pytest.fixture
def runs(monkeypatch):
    """Gets an entry for each job that a dataset starts."""
    started = []
    monkeypatch.setattr("dj_core.api.kept.run_job", lambda *it: started.append(1) or run_job(*it))
    return started


def test_looking_at_a_path_starts_no_run_and_counting_it_starts_one(runs):
    write_jsonl("in.jsonl", ROWS)
    dataset = Dataset("in.jsonl", np=1)
    assert repr(dataset) == "Dataset('in.jsonl', not read yet)"
    assert (bool(dataset), dataset._repr_html_()) == (True, None)
    assert (dataset.head(), dataset.head(0), dataset.head(999)) == (ROWS[:5], [], ROWS)
    assert Dataset("in.jsonl", limit=2).head() == ROWS[:2]
    assert runs == []
    assert (list(dataset), len(dataset), dataset.rows) == (ROWS, 600, ROWS)
    assert repr(dataset) == "Dataset(600 rows from 'in.jsonl', fields ['id', 'n', 'text'])"
    assert runs == [1]


def test_length_head_and_repr_of_rows_and_of_results(runs):
    given = Dataset(ROWS, np=1)
    assert (len(given), given.head(2), runs) == (600, ROWS[:2], [])
    done = given.process([TokenCountFilter(min_num=8), CountMapper()])
    assert (len(done), done.head(1)) == (66, [{**ROWS[8], "count": 8}])
    assert repr(Dataset({"a": [], "b": ROWS[:1]})) == (
        "Dataset({'a': Dataset(0 rows from list, fields []), "
        "'b': Dataset(1 row from list, fields ['id', 'n', 'text'])})"
    )
    assert Dataset([])
    assert repr(Dataset([{"code": lambda: 0}])) == "Dataset(1 row from list, fields ['code'])"
    assert runs == [1]
    with pytest.raises(UsageError, match="pick one from `splits`"):
        len(Dataset({"a": ROWS}))
    with pytest.raises(UsageError, match="cannot be -1"):
        given.head(-1)


def test_a_stream_is_read_only_as_far_as_it_is_asked_for():
    datasets = pytest.importorskip("datasets")
    read = []

    class Noting(BytesFilter):
        def compute_stats_batch(self, batch):
            read.append(len(batch))
            return super().compute_stats_batch(batch)

    table = datasets.Dataset.from_list(ROWS)
    stream = Dataset(table.to_iterable_dataset()).process(Noting())
    assert (repr(stream), bool(stream)) == ("Dataset(a stream from IterableDataset)", True)
    with pytest.raises(TypeError, match="a stream has no length"):
        len(stream)
    assert read == []
    assert (list(stream), sum(read)) == (ROWS, 600)
    read.clear()
    assert (stream.head(2), len(read), len(Dataset(table))) == (ROWS[:2], 1, 600)
