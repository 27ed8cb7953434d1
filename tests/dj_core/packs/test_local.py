"""`custom_operator_paths`."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import cloudpickle
import pytest

from dj_core import Pipeline, UsageError, steps
from tests.support.files import dj, read_jsonl, write_jsonl
from tests.support.packs import PREAMBLE, a_filter, an_inter_var

pytestmark = pytest.mark.usefixtures("bench")


def write(path, source):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text(PREAMBLE + source)


def mark(*paths, op="shout_filter"):
    pipeline = Pipeline([op], custom_operator_paths=list(paths))
    return pipeline.process([{"text": "a"}]).stats[0]["mark"]


@pytest.mark.parametrize("forkable", [True, False])
def test_local_ops_run_fused_in_workers(forkable):
    source = a_filter(stat="os.getppid()") + f"    forkable = {forkable}\n"
    write("my ops.py", f"import os\n{source}")
    write_jsonl("in.jsonl", [{"text": "one two"}, {"text": "one"}])
    process = [{"words_num_filter": {"min_num": 2}}, "shout_filter"]
    paths = {"dataset_path": "in.jsonl", "export_path": "res.jsonl"}
    recipe = {**paths, "custom_operator_paths": ["my ops.py"], "np": 2, "process": process}
    Path("r.yaml").write_text(json.dumps(recipe))
    done = dj("run", "r.yaml")
    assert done.returncode == 0, done.stderr
    assert [row["__dj__stats__"]["size"] for row in read_jsonl("res_stats.jsonl")] == [2]
    assert json.loads(Path("res.run/report.json").read_text())["inter_vars"]["words"]["reused"] > 0


def test_an_edit_takes_effect_at_once():
    for value in (1, 2):
        write("ops.py", a_filter(stat=value))
        assert mark("ops.py") == value


def test_a_folder_of_files_and_a_package():
    write("loose/a.py", a_filter())
    write("loose/b.py", a_filter("OtherFilter", stat=2))
    assert (mark("loose"), mark("loose", op="other_filter")) == (1, 2)
    write("my_package/__init__.py", "")
    write("my_package/parts.py", an_inter_var())
    write("my_package/ops.py", "from .parts import Clauses\n" + a_filter(stat=3, shares="Clauses"))
    assert mark("my_package") == 3


def test_an_op_travels_to_a_process_that_lacks_its_file():
    write("far/ops.py", an_inter_var() + a_filter(stat=7, shares="Clauses"))
    plan = Pipeline(["shout_filter"], custom_operator_paths=["far/ops.py"]).recipe.plan
    pickled = cloudpickle.dumps([step.op for step in steps(plan.body)])
    shutil.rmtree("far")
    script = (
        "import pickle, sys; from dj_core import Pipeline\n"
        "print(Pipeline(pickle.load(sys.stdin.buffer)).process([{'text': 'a,b'}]).stats)"
    )
    output = subprocess.check_output([sys.executable, "-c", script], input=pickled)
    assert output == b"[{'mark': 7, 'size': 2}]\n"


def test_a_recipes_own_op_comes_before_an_installed_one(bench):
    bench.install("dj-acme", a_filter(stat=1))
    write("ops.py", a_filter(stat=2))
    assert (mark("ops.py"), mark("ops.py", op="dj-acme/shout_filter")) == (2, 1)


@pytest.mark.parametrize(
    ("files", "path", "problem"),
    [
        ({}, "gone.py", r"gone.py is no \.py file"),
        ({"ops.py": "1 / 0"}, "ops.py", "ops.py, line 3: ZeroDivisionError"),
        ({"ops.py": "def"}, "ops.py", r"SyntaxError.*line 3"),
        ({"two/a.py": a_filter(), "two/b.py": a_filter()}, "two", "both named 'shout_filter'"),
        ({"json/__init__.py": ""}, "json", "has the same name; rename"),
    ],
)
def test_mistakes_are_named(files, path, problem):
    for name, source in files.items():
        write(name, source)
    with pytest.raises(UsageError, match=problem):
        mark(path)
