import gzip
import json
import subprocess
from pathlib import Path

import pytest

from dj_core import DjError, UsageError
from dj_core.cli.main import main
from tests.support.executors import Blocked
from tests.support.files import DJ
from tests.support.formats import convert, jsonl, saved
from tests.support.processes import start

LENGTHS = {"text_length_filter": {"min_len": 7}}


@pytest.fixture(autouse=True)
def files(in_a_new_folder):
    for file in range(7):
        ids = range(file * 100, file * 100 + 100)
        rows = jsonl({"id": n, "text": f"row {n}", "odd": n % 2} for n in ids)
        saved(f"in/{file % 2}/{file}.jsonl.gz", gzip.compress(rows))


def tree(folder):
    paths = (path for path in Path(folder).rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


def task(index, count=3, *ops, **settings):
    array = {"export_per_file": True, "task_index": index, "task_count": count}
    return convert("in", "out", *ops or [LENGTHS], **array, **settings)


def report(capsys, *arguments):
    status = main(["report", *arguments])
    return status, capsys.readouterr().out


@pytest.mark.parametrize(
    "settings",
    [{"export_type": "jsonl.gz"}, {"export_type": "parquet", "export_partition_by": "odd"}],
)
def test_tasks_that_run_together_write_what_one_run_writes(settings, capsys):
    whole = convert("in", "whole", LENGTHS, export_per_file=True, **settings)
    recipe = {"dataset_path": "in", "export_path": "out", "export_per_file": True, "np": 1}
    saved("r.yaml", json.dumps({**recipe, **settings, "process": [LENGTHS]}))
    command = [*DJ, "run", "r.yaml", "--task_count", "3", "--task_index"]
    tasks = [start([*command, str(n)], stdout=subprocess.DEVNULL) for n in range(3)]
    assert [started.wait() for started in tasks] == [0, 0, 0]
    assert tree("out") == tree("whole")
    status, text = report(capsys, "out", "--json")
    total = json.loads(text)
    assert (status, total["rows_in"], total["rows_out"]) == (0, 700, whole.rows_out)
    assert total["ops"][0]["dropped"] == whole.ops[0].dropped == 100
    assert len(total["outputs"]) == len(whole.outputs)


def test_a_task_resumes_alone_and_is_named_until_then(capsys):
    # The files are in the order 0, 2, 4, 6, 1, 3, 5, so task 0 of 5 has files 0 and 3.
    op = Blocked(skip_op_error=False)
    Path("blocked").touch()
    task(1, 5, op)
    with pytest.raises(DjError, match="blocked failed"):
        task(0, 5, op)
    status, text = report(capsys, "out.run")
    assert (status, text.splitlines()[-1].rpartition(": ")[2]) == (1, "0,2-4")
    Path("blocked").unlink()
    assert task(0, 5, op).rows_resumed == 100
    assert json.loads(report(capsys, "out", "--json")[1])["missing_tasks"] == [2, 3, 4]


def test_a_task_of_another_recipe_counts_as_missing(capsys):
    task(0, 2, "text_length_filter")
    task(1, 2)
    assert json.loads(report(capsys, "out", "--json")[1])["missing_tasks"] == [0]


def test_a_task_may_have_no_file():
    assert (task(8, 9).rows_in, tree("out")) == (0, {})


def test_a_task_removes_stale_outputs_but_not_those_of_other_tasks():
    for index in range(2):
        task(index, 2)
    Path("in/0/0.jsonl.gz").unlink()
    task(0, 3)
    assert {name for name in tree("out") if "stats" not in name} == {
        f"{file % 2}/{file}.jsonl" for file in range(1, 7)
    }


@pytest.mark.parametrize(
    ("settings", "says"),
    [
        ({"process": ["document_deduplicator"]}, "document_deduplicator.*in one run without"),
        ({"export_per_file": False}, "set export_per_file"),
        ({"task_index": 3}, "counts from 0"),
        ({"task_count": None}, "both task_index and task_count"),
    ],
)
def test_refusals(settings, says):
    array = {"export_per_file": True, "task_index": 0, "task_count": 3}
    with pytest.raises(UsageError, match=says):
        convert("in", "out", **{**array, **settings})
