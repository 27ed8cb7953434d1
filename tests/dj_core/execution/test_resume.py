"""Real processes, killed for real."""

import json
import os
import random
import resource
import shutil
import signal
import subprocess
import sys
import time
from functools import partial
from itertools import pairwise
from pathlib import Path

import pytest

from tests.dj_core.execution.test_reading import STORED
from tests.support import processes
from tests.support.files import read_jsonl, write_jsonl
from tests.support.formats import saved
from tests.support.processes import interrupt, wait_until

ROOT = Path(__file__).resolve().parents[3]
ROWS = [{"id": n, "text": f"row {n % 700} " + "word " * 20} for n in range(900)]

JOB = """
import logging, os, sys, time
from dj_core import DjError, Pipeline, TextMapper
from tests.support.ops import *

class Slow(TextMapper):
    pure = False

    def transform(self, text):
        time.sleep(float(os.environ.get("PAUSE", 0)))
        with open("calls", "a") as calls:
            calls.write(".")
        return text.upper()

logging.basicConfig()
ops = [Slow(), BytesFilter(), TokenCountFilter(min_num=int(os.environ.get("MIN", 1)))]
ops += [TokenSetDeduplicator(), LongestSelector(top=650)] if os.environ.get("BARRIERS") else []
try:
    source, target = os.environ.get("PATHS", "in.jsonl out/res.jsonl").split()
    Pipeline(ops, np=2, export_shard_size=os.environ.get("SHARD", 0)).run(source, target)
except DjError as error:
    print(error, file=sys.stderr)
    sys.exit(error.exit_status)
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_jsonl("in.jsonl", ROWS)
    Path("job.py").write_text(JOB)


def start_job(preexec_fn=None, **env):
    env = {**os.environ, "PYTHONPATH": str(ROOT), **env}
    return processes.start(
        [sys.executable, "job.py"],
        env=env,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=preexec_fn,
    )


def finish(**options):
    job = start_job(**options)
    return job.communicate()[1], job.returncode


def committed_tasks():
    return list(Path("out").glob("res.run/scratch-*/stage0-*.progress"))


def whole_drafts():
    drafts = Path("out").glob("res.run/scratch-*/stage0-*.progress.draft")
    return [draft for draft in drafts if draft.stat().st_size]


def has_seen(rows):
    return Path("calls").exists() and Path("calls").stat().st_size >= rows


def started_and_killed(signal_number=signal.SIGKILL):
    job = start_job(PAUSE="0.01")
    wait_until(committed_tasks, job)
    interrupt(job, signal_number)


def published():
    return [Path("out", name).read_bytes() for name in ("res.jsonl", "res_stats.jsonl")]


def report():
    return json.loads(Path("out/res.run/report.json").read_text())


@pytest.mark.parametrize("barriers", ["", "yes"])
def test_killed_at_random_moments(barriers):
    assert finish(BARRIERS=barriers) == ("", 0)
    expected, rng = published(), random.Random(barriers)
    piece_rows = report()["resources"]["piece_bytes"] // 100 + 1
    for _ in range(10):
        for name in ("out/res.jsonl", "out/res_stats.jsonl", "calls"):
            Path(name).unlink(missing_ok=True)
        job = start_job(PAUSE="0.0003", BARRIERS=barriers)
        calls = rng.randrange(len(ROWS) + len(ROWS) // 3)
        wait_until(partial(has_seen, min(calls, len(ROWS))), job)
        time.sleep(rng.random() * 0.05 * (calls > len(ROWS)))
        interrupt(job)
        if Path("out/res.jsonl").exists():
            assert published() == expected
            continue
        had_a_piece = bool(committed_tasks() or whole_drafts())
        assert finish(BARRIERS=barriers)[1] == 0
        assert published() == expected
        assert (report()["rows_resumed"] > 0) == had_a_piece
        assert report()["rows_in"] == len(ROWS)
        assert Path("calls").stat().st_size <= len(ROWS) + 2 * piece_rows
        assert sorted(os.listdir("out")) == ["res.jsonl", "res.run", "res_stats.jsonl"]
        assert sorted(os.listdir("out/res.run")) == ["errors.jsonl", "report.json"]


@pytest.mark.parametrize("suffix", ["jsonl.gz", "parquet"])
def test_shards_killed_at_twenty_random_moments_resume_to_the_same_bytes(suffix):
    for number, (start, stop) in enumerate(pairwise([0, 500, 600, 700, 800, 900])):
        saved(f"in/{number}.{suffix}", STORED[suffix](ROWS[start:stop]))
    options = {"PATHS": f"in out/res.{suffix}", "SHARD": "30KB" if "gz" in suffix else "4KB"}

    def outputs():
        return {path.name: path.read_bytes() for path in Path("out").iterdir() if path.is_file()}

    assert finish(**options) == ("", 0)
    expected, rng = outputs(), random.Random(suffix)
    assert len(expected) > 2
    for _ in range(5):
        shutil.rmtree("out")
        Path("calls").unlink()
        # One run is killed four times on its way, the last perhaps while it publishes.
        for calls in [*sorted(rng.sample(range(1, 800), 3)), len(ROWS)]:
            job = start_job(PAUSE="0.0005", **options)
            while job.poll() is None and not has_seen(calls):
                time.sleep(0.002)
            time.sleep(rng.random() * 0.08 * (calls == len(ROWS)))
            job.kill()
            job.communicate()
        was_finished = Path("out/res.run/report.json").exists()
        assert finish(**options)[1] == 0
        assert outputs() == expected
        assert was_finished or report()["rows_resumed"] > 0


def test_ctrl_c():
    started_and_killed(signal.SIGINT)
    assert finish()[1] == 0
    assert report()["rows_resumed"] > 0
    assert len(read_jsonl("out/res.jsonl")) == len(ROWS)


def test_no_room_for_the_output():
    def small_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))

    message, status = finish(preexec_fn=small_files, PYTHONDONTWRITEBYTECODE="1")
    assert (status, "Free some space" in message) == (1, True)
    assert not Path("out/res.jsonl").exists()
    assert finish()[1] == 0
    assert report()["rows_resumed"] > 0
    assert len(read_jsonl("out/res.jsonl")) == len(ROWS)


@pytest.mark.parametrize("changed", ["the recipe", "the input"])
def test_a_change_starts_afresh_and_says_why(changed):
    started_and_killed()
    if changed == "the input":
        write_jsonl("in.jsonl", ROWS[1:])
    message, _ = finish(MIN="2" if changed == "the recipe" else "1")
    assert f"{changed} has changed" in message
    assert report()["rows_resumed"] == 0


def test_a_damaged_piece_is_done_again():
    started_and_killed()
    for piece in Path("out").glob("res.run/scratch-*/*.rows"):
        piece.write_bytes(b"")
    assert finish()[1] == 0
    assert len(read_jsonl("out/res.jsonl")) == len(ROWS)


@pytest.mark.parametrize(
    ("draft_is_whole", "old_commit_stays", "resumes"),
    [(False, True, True), (True, True, True), (True, False, True), (False, False, False)],
)
def test_killed_at_each_step_of_a_commit(draft_is_whole, old_commit_stays, resumes):
    started_and_killed()
    for draft in whole_drafts():
        draft.replace(draft.with_suffix(""))
    for commit in committed_tasks():
        data = commit.read_bytes()
        Path(f"{commit}.draft").write_bytes(data if draft_is_whole else data[: len(data) // 2])
        if not old_commit_stays:
            commit.unlink()
    assert finish()[1] == 0
    assert (report()["rows_resumed"] > 0) == resumes
    assert read_jsonl("out/res.jsonl") == [{**row, "text": row["text"].upper()} for row in ROWS]


def test_a_second_run_on_the_same_output_is_refused():
    first = start_job(PAUSE="1")
    wait_until(Path("calls").exists, first)
    message, status = finish()
    interrupt(first)
    assert (status, "another run is still writing" in message) == (2, True)
