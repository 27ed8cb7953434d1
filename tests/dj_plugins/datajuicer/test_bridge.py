"""The bridge without Data-Juicer, and `with_data_juicer.py` in an environment that has it."""

import json
import os
import shutil
import subprocess
from importlib.util import find_spec
from pathlib import Path

import pytest

import dj_plugins.datajuicer
from dj_core import Pipeline, UsageError
from tests.support.shared import SHARED, needs_shared

HERE = Path(__file__).parent
LOOPBACK_ONLY = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]

without_it = pytest.mark.skipif(bool(find_spec("data_juicer")), reason="Data-Juicer is installed")


@without_it
def test_its_op_names_get_the_command_that_installs_it():
    with pytest.raises(UsageError, match=r'pii_redaction_mapper.*pip install "\.\[datajuicer\]"'):
        Pipeline(["pii_redaction_mapper"])
    with pytest.raises(UsageError, match=r"unknown op 'text_lenght_filter'\. Did you mean"):
        Pipeline(["text_lenght_filter"])


@needs_shared
def test_the_list_of_names_is_complete():
    listed = Path(dj_plugins.datajuicer.__file__).with_name("op_names.txt").read_text().split()
    assert listed == sorted(json.loads((SHARED / "conformance/signatures.json").read_bytes()))


def test_with_data_juicer(tmp_path):
    if not (python := os.environ.get("DJ_BRIDGE_PYTHON")):
        pytest.skip("DJ_BRIDGE_PYTHON names no Python that has Data-Juicer; `make test` sets it")
    if not shutil.which("unshare") or subprocess.run([*LOOPBACK_ONLY, "true"]).returncode:
        pytest.skip("Data-Juicer cannot be kept off the network here")
    (installed := tmp_path / "acme_ops-1.dist-info").mkdir()
    (installed / "METADATA").write_text("Name: acme-ops\nVersion: 1\n")
    (installed / "entry_points.txt").write_text("[data_juicer.ops]\nacme = acme_ops\n")
    shutil.copy(HERE / "acme_ops.py", tmp_path)
    options = ["-q", "--noconftest", "-p", "no:cacheprovider", "--basetemp", tmp_path / "runs"]
    result = subprocess.run(
        [*LOOPBACK_ONLY, python, "-m", "pytest", *options, HERE / "with_data_juicer.py"],
        env={**os.environ, "PYTHONPATH": str(tmp_path), "HF_HOME": str(tmp_path / "hf")},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr
