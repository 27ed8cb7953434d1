"""What signals do to `dj run`, in a terminal and as `nohup dj run ... &` from a script."""

import json
import signal
import sys
from pathlib import Path

import pytest

from tests.support.files import write_jsonl
from tests.support.processes import (
    INHERITED,
    assert_gone,
    descendants,
    end_jobs,
    interrupt,
    start,
    wait_until,
)

OPS = """
import time
from dj_core import TextMapper

class WaitingMapper(TextMapper):
    def transform(self, text):
        while True:
            open("waiting", "w").close()
            time.sleep(0.01)
"""
RECIPE = {
    "dataset_path": "in.jsonl",
    "export_path": "res.jsonl",
    "np": 1,
    "custom_operator_paths": ["ops.py"],
    "process": ["waiting_mapper"],
}


@pytest.fixture(autouse=True)
def ignored_here(tmp_path, monkeypatch):
    """This process has the signals ignored, as the tests have when they run in the background."""
    monkeypatch.chdir(tmp_path)
    before = {number: signal.signal(number, signal.SIG_IGN) for number in INHERITED}
    yield
    for number, handler in before.items():
        signal.signal(number, handler)


def waiting_run(**options):
    write_jsonl("in.jsonl", [{"text": "a"}])
    Path("ops.py").write_text(OPS)
    Path("recipe.yaml").write_text(json.dumps(RECIPE))
    job = start([sys.executable, "-m", "dj_core", "run", "recipe.yaml"], **options)
    wait_until(Path("waiting").exists, job)
    return job


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGHUP, -1)])
def test_a_signal_ends_the_run_and_its_workers(number, status):
    interrupt(job := waiting_run(), number)
    assert job.returncode == status


def test_a_run_in_the_background_goes_on_until_sigterm():
    job = waiting_run(ignored=INHERITED)
    for process in (job, *descendants(job)):
        for number in INHERITED:
            process.send_signal(number)
    for _ in range(3):
        Path("waiting").unlink()
        wait_until(Path("waiting").exists, job)
    assert job.poll() is None
    interrupt(job, signal.SIGTERM)
    assert job.returncode == 130


def test_a_job_that_a_test_leaves_is_ended_with_its_children():
    job = start(["sh", "-c", "sleep 600 & wait"])
    wait_until(lambda: descendants(job), job)
    children = descendants(job)
    end_jobs()
    assert_gone(children)
    assert job.returncode is not None
