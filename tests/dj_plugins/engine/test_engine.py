import pytest

from dj_core import DjError, Fused, If, Pipeline, While, branch, loop, walk
from tests.support.files import read_jsonl, write_jsonl

ROWS = [{"text": "one two three"}, {"text": "one"}, {"text": "a a a a"}]
COUNT = {"words_num_filter": {"min_num": 2}}
REPEATS = {"word_repetition_filter": {"rep_len": 2}}
NOTHING = {"text_length_filter": {"min_len": 99}}


def kinds(pipeline):
    return [type(node) for node in walk(pipeline.recipe.optimized().body)]


def test_pruning_frees_ops_to_fuse_and_keeps_the_result():
    ops = [
        COUNT,
        branch("False", [NOTHING], [branch("1 < 2", [REPEATS])]),
        loop("False", [NOTHING]),
    ]
    plain, pruned = Pipeline(ops), Pipeline(ops, passes=["prune_branches"])
    assert {If, While} <= set(kinds(plain))
    assert [type(node) for node in pruned.recipe.optimized().body] == [Fused]
    assert not {If, While} & set(kinds(pruned))
    before, after = plain.process(ROWS), pruned.process(ROWS)
    assert (after.rows, after.stats) == (before.rows, before.stats)
    assert after.rows == ROWS[:1]


def test_pruning_leaves_what_depends_on_the_row_and_what_loops():
    ops = [branch("text == 'one'", [NOTHING]), loop("True", [COUNT], 2)]
    assert {If, While} <= set(kinds(Pipeline(ops, passes=["prune_branches"])))


def test_the_log_keeps_finished_and_failed_runs(tmp_path, monkeypatch):
    monkeypatch.setenv("DJ_RUN_LOG", str(log := tmp_path / "logs" / "runs.jsonl"))
    source = write_jsonl(tmp_path / "in.jsonl", [*ROWS, {"text": None}])
    Pipeline([COUNT], np=1).run(source, tmp_path / "a.jsonl")
    with pytest.raises(DjError):
        Pipeline([COUNT], np=1, skip_op_error=False).run(source, tmp_path / "b.jsonl")
    lines = read_jsonl(log)
    assert [line["event"] for line in lines] == ["started", "finished", "started", "failed"]
    assert (lines[1]["rows_in"], lines[1]["rows_out"], lines[1]["rows_failed"]) == (4, 2, 1)


def test_a_failing_observer_costs_the_run_nothing(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("DJ_RUN_LOG", str(tmp_path))
    source = write_jsonl(tmp_path / "in.jsonl", ROWS)
    assert Pipeline([COUNT], np=1).run(source, tmp_path / "a.jsonl").rows_out == 2
    assert "observer.run_log failed: IsADirectoryError" in caplog.text
