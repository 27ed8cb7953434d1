import json
import os
import pty
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from dj_core.cli.main import main
from tests.support.files import DJ, dj, read_jsonl, write_jsonl

RECIPE = """
dataset_path: in.jsonl
export_path: out/res.jsonl
process:
  - whitespace_normalization_mapper:
  - words_num_filter: {min_num: 2}
  - word_repetition_filter: {rep_len: 2}
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("r.yaml").write_text(RECIPE)
    write_jsonl("in.jsonl", [{"text": text} for text in (" one two", "one", "one two three")])


def test_run_prints_one_table_and_tokenises_each_row_once():
    done = dj("run", "--np", "2", "--config", "r.yaml", "--fusion_strategy", "greedy")
    assert done.returncode == 0
    assert [line.split()[:4] for line in done.stdout.splitlines()[1:3]] == [
        ["whitespace_normalization_mapper", "3", "0", "1"],
        ["words_num_filter", "3", "1", "0"],
    ]
    assert "words: computed for 3 rows, reused for 2" in done.stdout
    assert read_jsonl("out/res.jsonl") == [{"text": "one two"}, {"text": "one two three"}]


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["run", "r.yaml"], 3, "1 failed (50.0%), which is above max_error_rate"),
        (["run", "r.yaml", "--max_error_rate", "0.5"], 0, "errors.jsonl"),
        (["run", "r.yaml", "--skip_op_error", "false"], 1, "line 2 of in.jsonl"),
        (["run", "r.yaml", "--np", "0"], 2, "override: np should be greater than 0"),
        (["run", "r.yaml", "--executor_type", "spark"], 2, "'spark'"),
        (["run", "gone.yaml"], 2, "cannot read the recipe"),
        (["run"], 2, "name one recipe"),
        (["rnu"], 2, "Did you mean 'run'?"),
    ],
)
def test_exit_statuses(arguments, status, words, capsys):
    write_jsonl("in.jsonl", [{"text": "one two"}, {"text": None}])
    assert main(arguments) == status
    assert words in "".join(capsys.readouterr())
    assert Path("out/res.jsonl").exists() == (status in (0, 3))


def test_a_terminal_gets_a_progress_bar():
    ours, theirs = pty.openpty()
    subprocess.run(["stty", "cols", "80", "rows", "24"], stdin=theirs, check=True)
    subprocess.run([*DJ, "run", "r.yaml"], stderr=theirs, stdout=subprocess.DEVNULL, check=True)
    os.close(theirs)
    shown = b""
    with suppress(OSError):
        while chunk := os.read(ours, 4096):
            shown += chunk
    os.close(ours)
    assert b"%|" in shown


def test_explain_reads_no_data(capsys):
    os.remove("in.jsonl")
    assert main(["explain", "r.yaml", "--passes"]) == 0
    shown = capsys.readouterr().out
    assert (
        shown.index("== As written")
        < shown.index("== After reorder")
        < shown.index("== After fuse")
    )
    assert "fused, shares words {" in shown
    assert (
        "not moved ahead: it reads 'text', which whitespace_normalization_mapper may write" in shown
    )


def test_a_probed_plan_can_be_saved_and_run(capsys):
    assert main(["explain", "r.yaml", "--probe", "--json"]) == 0
    Path("plan.json").write_text(saved := capsys.readouterr().out)
    assert main(["run", "plan.json"]) == 0
    assert json.loads(Path("out/res.run/report.json").read_text())["plan"] == json.loads(saved)
    assert len(read_jsonl("out/res.jsonl")) == 2


def test_control_characters_from_a_recipe_do_not_reach_the_terminal(capsys):
    Path("r.yaml").write_text('process: ["\\e[2Jgone"]')
    assert main(["explain", "r.yaml"]) == 2
    assert "\\x1b[2Jgone" in capsys.readouterr().err
