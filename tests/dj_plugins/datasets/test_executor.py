import os
import signal

import pytest

from tests.support.executors import (
    Placed,
    assert_buys_each_answer_once,
    assert_isolates,
    assert_resumes,
    assert_same_as_default,
    every_recipe,
    run_on,
    write_inputs,
)
from tests.support.files import read_jsonl
from tests.support.shards import assert_curates_shards


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_inputs()


@every_recipe
def test_it_leaves_what_the_default_executor_does(recipe):
    assert_same_as_default("datasets", recipe)


def test_shards():
    assert_curates_shards("datasets")


class Unforkable(Placed):
    forkable = False


@pytest.mark.parametrize("op", [Placed(), Unforkable(num_proc=1)])
def test_a_stage_is_one_map_with_a_process_for_each_rank(op):
    environment = os.environ
    (stage,) = run_on("datasets", [op, "fix_unicode_mapper"]).resources["stages"]
    places = {(row["rank"], row["pid"]) for row in read_jsonl("datasets/res.jsonl")}
    assert sorted(rank for rank, _ in places) == list(range(stage["workers"]))
    assert os.getpid() not in dict(places).values()
    assert stage["start_method"] == ("fork" if op.forkable else "spawn")
    assert stage["peak_worker_memory"] > 0
    assert os.environ is environment


@pytest.mark.parametrize("how", ["segfault", "exit", "panic"])
def test_a_row_that_kills_its_worker_is_isolated(how):
    assert_isolates("datasets", how, "its worker died")


def test_workers_end_in_a_program_that_blocks_sigterm():
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    try:
        assert_isolates("datasets", "segfault", "its worker died")
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def test_a_row_that_stalls_is_isolated():
    assert_isolates("datasets", "hang", "row_timeout", row_timeout=1)


def test_a_failed_run_is_continued():
    assert_resumes("datasets")


def test_paid_calls_keep_their_limits():
    assert_buys_each_answer_once("datasets")
