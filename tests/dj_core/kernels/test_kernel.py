import os
import subprocess
import sys

import numpy as np
import pytest

from dj_core import kernel
from dj_core.kernels.version import version_of


@kernel
def scaled(value, factor):
    return value * factor


@kernel
def mixed(table, out, small, factor, flag, wide):
    for row in range(table.shape[0]):
        out[row] = scaled(table[row, 1], factor) + small + np.sqrt(table[row, 0])
    return wide if flag else np.uint64(0)


@kernel
def quotient(values, by):
    return values[0] // by


@kernel
def doubled(values):
    return values * 2


@pytest.mark.parametrize("stride", [1, 2])
def test_a_kernel_equals_its_python(stride):
    table = np.arange(24, dtype=np.uint16).reshape(12, 2)[::stride]
    ours, plain = np.zeros((2, len(table)))
    scalars = (np.int8(-3), 0.5, True, np.uint64(2**64 - 1))
    assert mixed(table, ours, *scalars) == mixed.python(table, plain, *scalars) == 2**64 - 1
    assert ours == pytest.approx(plain)


def test_errors_and_allocation_go_through_numba():
    assert quotient(np.array([-7]), 2) == -4
    with pytest.raises(ZeroDivisionError):
        quotient(np.array([7]), 0)
    assert doubled(np.arange(3)).tolist() == [0, 2, 4]


SCRIPT = """
import sys, numpy as np, dj_core

@dj_core.kernel
def pick(values, at):
    return values[at] + {offset}

print(pick(np.arange(9)[:3], int(sys.argv[1])), "numba" in sys.modules)
"""


def run(folder, at=1, offset=0, script=SCRIPT, **env):
    (folder / "script.py").write_text(script.format(offset=offset))
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("NUMBA_")}
    env = {**inherited, "XDG_CACHE_HOME": str(folder / "cache"), **env}
    command = [sys.executable, folder / "script.py", str(at)]
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    return done.stdout.strip() or done.stderr.splitlines()[-1]


def test_the_cache_spares_numba_and_follows_the_source(tmp_path):
    assert [run(tmp_path), run(tmp_path)] == ["1 True", "1 False"]
    assert "IndexError" in run(tmp_path, at=5, NUMBA_BOUNDSCHECK="1")
    for cached in (tmp_path / "__pycache__").glob("*.kernel"):
        cached.write_bytes(cached.read_bytes()[:-9])
    assert run(tmp_path) == "1 True"
    assert run(tmp_path, offset=5) == "6 True"


def test_a_package_folder_that_cannot_be_written_to(tmp_path):
    # A file in the folder's place stops root too, which permissions would not.
    (tmp_path / "__pycache__").touch()
    assert [run(tmp_path), run(tmp_path)] == ["1 True", "1 False"]
    assert list((tmp_path / "cache").rglob("*.kernel"))


USER = """
import numpy as np, dj_core, helpers

@dj_core.kernel
def total(values):
    return helpers.shifted(({expression})[0])

print(total(np.zeros(1, np.int64)))
"""
HELPERS = """
import dj_core
from constants import SHIFT

@dj_core.kernel
def shifted(value):
    return value + SHIFT
"""


@pytest.mark.parametrize("expression", ["values", "values.copy()"])
def test_the_cache_follows_what_a_kernel_uses_from_other_files(tmp_path, expression):
    (tmp_path / "helpers.py").write_text(HELPERS)
    for shift in ("1", "22"):
        (tmp_path / "constants.py").write_text(f"SHIFT = {shift}")
        assert run(tmp_path, script=USER.format(expression=expression)) == shift


def test_a_version_changes_with_code_constants_and_tables():
    def version(table="[1, 2]", step="1", body="x + STEP"):
        source = f"TABLE = np.array({table}); STEP = {step}\n"
        source += f"inner = kernel(lambda x: {body})\n"
        source += "outer = lambda at: [inner(TABLE[at]) + outer(0) for _ in range(2)]"
        exec(source, scope := {"np": np, "kernel": kernel})
        return version_of(scope["outer"])

    assert version() == version()
    assert len({version(), version("[1, 3]"), version(step="1.0"), version(body="x - STEP")}) == 4
