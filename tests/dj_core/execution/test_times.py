"""The parts of a run's time. No test here depends on how fast the machine is."""

import asyncio
import time
from pathlib import Path

import pytest

from dj_core import DjError, Filter, InterVar, Mapper, Pipeline, Reads, Shared, Writes, loop
from dj_core.cli.summary import summarize
from dj_core.execution.timeline import wall_times
from dj_core.runtime.outcome import WHOLE_TASK, Outcome
from tests.support.files import write_jsonl
from tests.support.ops import LongestSelector, ReplaceMapper, TokenSetDeduplicator

ROWS = [{"text": f"row {n}", "parts": ["a", "b"]} for n in range(4)]
PAUSE = 0.01


class Dear(InterVar[int]):
    text_key: Reads[str] = "text"

    def compute(self, row):
        time.sleep(PAUSE)
        return 1


class Cheap(Filter):
    dear = Shared(Dear)

    def compute_stats(self, row):
        return {"dear": row[self.dear]}

    def keep(self, stats):
        return True


class Marking(Mapper):
    text_key: Reads[Writes[str]] = "text"
    dear = Shared(Dear)

    def process(self, row):
        return {self.text_key: row[self.text_key] * row[self.dear]}


class Asking(Mapper):
    text_key: Reads[Writes[str]] = "text"

    async def process(self, row):
        await asyncio.sleep(PAUSE)
        return {}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_jsonl("in.jsonl", ROWS)


def parts_of(report):
    assert all(part.seconds >= 0 for part in report.times)
    assert sum(part.seconds for part in report.times) == pytest.approx(report.seconds)
    return {(part.kind, part.index, part.name): part.seconds for part in report.times}


@pytest.mark.parametrize("in_memory", [False, True])
def test_every_step_has_its_part_and_the_table_adds_up(in_memory):
    ops = [Cheap(), Cheap(), Asking(), TokenSetDeduplicator(), LongestSelector()]
    pipeline = Pipeline(ops, np=2, fusion_strategy="greedy")
    report = pipeline.process(ROWS).report if in_memory else pipeline.run("in.jsonl", "res.jsonl")
    parts = parts_of(report)
    assert parts["inter_var", 0, "dear"] >= len(ROWS) * PAUSE / 2
    assert ("inter_var", 1, "dear") not in parts
    wanted = [("read", None), ("op", 2), ("dataset_step", 3), ("dataset_step", 4)]
    assert all(parts[kind, index, ""] > 0 for kind, index in wanted)
    assert in_memory or parts["write", None, ""] > 0

    *lines, total = summarize(report).partition("\n\n")[0].splitlines()[1:]
    assert next(line for line in lines if line.startswith("+ dear")).split()[2] != "0.00"
    assert sum(round(float(line.split()[-2]) * 100) for line in lines) == round(
        report.seconds * 100
    )
    assert sum(int(line.split()[-1][:-1]) for line in lines) == 100
    assert total.split() == ["total", f"{report.seconds:.2f}", "100%"]


def test_a_resumed_run_shows_only_its_own_time(monkeypatch):
    def no_room(*arguments):
        raise OSError("no room")

    with monkeypatch.context() as patch:
        patch.setattr("dj_core.execution.output.publishing.Publisher.publish", no_room)
        with pytest.raises(DjError, match="no room"):
            Pipeline([Cheap()], np=1).run("in.jsonl", "res.jsonl")
    report = Pipeline([Cheap()], np=1).run("in.jsonl", "res.jsonl")
    assert report.rows_resumed == len(ROWS)
    assert {kind for kind, _, _ in parts_of(report)} == {"write", "other"}


def test_the_inter_vars_of_a_paths_matches_are_counted_once():
    report = Pipeline([Marking(text_key="parts[*]")]).process(ROWS).report
    assert parts_of(report)["inter_var", 0, "dear"] >= 2 * len(ROWS) * PAUSE
    assert report.ops[0].seconds + report.inter_vars["dear"].seconds <= report.seconds


def test_workers_side_by_side_share_the_wall_time():
    read, op = ("read", None, ""), ("op", 0, "")
    assert wall_times({read: 2, op: 6, WHOLE_TASK: 10}, 5, ()) == {read: 1, op: 3}
    assert wall_times({read: 2, op: 6, WHOLE_TASK: 10}, 20, ()) == {read: 2, op: 6}


def test_batches_that_wait_together_take_no_time_from_other_ops():
    block = Pipeline([Cheap(), Asking()]).recipe.plan.body
    work, wait = ("op", 0, ""), ("op", 1, "")
    assert wall_times({work: 4, wait: 600, WHOLE_TASK: 10}, 10, block) == {work: 4, wait: 6}


def test_rows_that_fail_outside_the_ops_and_rows_at_a_loops_cap_are_counted():
    class Binary(Mapper):
        text_key: Reads[Writes[str]] = "text"

        def process(self, row):
            return {"text": b"x"} if row["text"] == "b" else {}

    Path("in.jsonl").write_text('{"text": "aaaaaaaa"}\n{\n[\n{"text": "b"}\n')
    ops = [loop("changed", [ReplaceMapper(old="aa", new="a")], 2), Binary()]
    report = Pipeline(ops, np=1).run("in.jsonl", "res.jsonl")
    assert (report.failed_reading, report.failed_writing, report.rows_failed) == (2, 1, 3)
    assert report.blocks[0].capped == 1
    table = {line.split()[0]: line.split()[1:-2] for line in summarize(report).splitlines() if line}
    assert (table["read"], table["write"]) == (["4", "2"], ["2", "1"])


def test_the_counts_in_an_older_checkpoint_have_no_times():
    stored = Outcome.__new__(Outcome)
    stored.__setstate__({"rows_in": 3})
    (total := Outcome()).add_counts(stored)
    assert (total.rows_in, total.times) == (3, {})
