"""The Ray that a run starts for itself, and what is left when its driver is killed."""

import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from dj_core import Dataset, UsageError
from tests.support.files import read_jsonl, write_jsonl
from tests.support.processes import assert_gone, interrupt, is_alive, start, wait_until

pytestmark = pytest.mark.xdist_group("ray")

ROWS = [{"text": f"row {n} " + "word " * 20} for n in range(400)]
OPS = """
import os, time
from dj_core import TextMapper

class WaitingMapper(TextMapper):
    def transform(self, text):
        while text.startswith("row 399") and os.path.exists("wait"):
            open("waiting", "w").close()
            time.sleep(0.05)
        return text
"""
RECIPE = {
    "dataset_path": "in.jsonl",
    "export_path": "out/res.jsonl",
    "np": 1,
    "custom_operator_paths": ["ops.py"],
    "process": ["waiting_mapper"],
}


def waiting_job(executor):
    """A run that has reached its last row, and stays there while the file `wait` exists."""
    Path("wait").touch()
    Path("waiting").unlink(missing_ok=True)
    command = [sys.executable, "-m", "dj_core", "run", "recipe.yaml", "--executor_type", executor]
    job = start(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    wait_until(Path("waiting").exists, job)
    assert job.poll() is None, job.communicate()[1]
    return job


def addresses(processes):
    found = (c for process in processes if is_alive(process) for c in process.net_connections())
    return {end.ip.removeprefix("::ffff:") for c in found for end in (c.laddr, c.raddr) if end}


def test_no_process_outlives_it_and_any_executor_continues(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_jsonl("in.jsonl", ROWS)
    Path("ops.py").write_text(OPS)
    Path("recipe.yaml").write_text(json.dumps(RECIPE))
    interrupt(waiting_job("datasets"))
    interrupt(job := waiting_job("datasets"), signal.SIGINT)
    assert job.returncode == 130
    job = waiting_job("ray")
    (home,) = {Path(c.environ()["HOME"]) for c in psutil.Process(job.pid).children()}
    interrupt(job)
    assert (home != Path.home(), home.exists()) == (True, False)
    assert not Path("out/res.jsonl").exists()

    job = waiting_job("ray")
    started = psutil.Process(job.pid).children(recursive=True)
    assert addresses(started) == {"127.0.0.1"}
    Path("wait").unlink()
    assert job.wait() == 0, job.stderr.read()
    assert_gone(started)
    assert read_jsonl("out/res.jsonl") == ROWS
    assert json.loads(Path("out/res.run/report.json").read_text())["rows_resumed"] > 300
    assert sorted(os.listdir("out/res.run")) == ["errors.jsonl", "report.json"]


TWICE = """
import os, psutil, ray
from dj_plugins.ray.cluster import connected

folders = []
for _ in range(2):
    with connected(None, 1, 0) as started:
        assert started
        folders.append(ray._private.worker._global_node.get_temp_dir_path())
assert not any(map(os.path.exists, folders))
assert not psutil.Process().children()
assert "ray" not in os.environ.get("PYTHONBREAKPOINT", "")
"""


def test_one_program_starts_it_again_and_again():
    done = subprocess.run([sys.executable, "-c", TWICE], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize(
    ("scheme", "message"), [("", "refused. Start the cluster"), ("ray://", "ray job submit")]
)
def test_an_address_that_cannot_be_joined(scheme, message):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"{scheme}127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(UsageError, match=message):
            Dataset(ROWS).process([], executor_type="ray", ray_address=address)
