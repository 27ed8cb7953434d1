import logging
import os
import shutil
import sys
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from subprocess import PIPE

import numba
import numpy as np
import pytest

from dj_core import kernel
from dj_core.kernels import targets
from dj_core.kernels.kernel import _log_once
from dj_core.kernels.machine_code import MachineCode
from dj_core.kernels.version import version_of
from tests.support import processes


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


def start(folder, at=1, **env):
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("NUMBA_")}
    env = {**inherited, "XDG_CACHE_HOME": str(folder / "cache"), **env}
    command = [sys.executable, folder / "script.py", str(at)]
    return processes.start(command, env=env, stdout=PIPE, stderr=PIPE, text=True)


def run(folder, at=1, offset=0, script=SCRIPT, **env):
    (folder / "script.py").write_text(script.format(offset=offset))
    out, err = start(folder, at, **env).communicate()
    return out.strip() or err.splitlines()[-1]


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


def test_another_numba_compiles_anew(tmp_path):
    assert run(tmp_path) == "1 True"
    installed, other = Path(find_spec("numba").origin).parent, tmp_path / "site" / "numba"
    other.mkdir(parents=True)
    for entry in installed.iterdir():
        if entry.name not in ("_version.py", "__pycache__"):
            (other / entry.name).symlink_to(entry)
    source = (installed / "_version.py").read_text()
    assert numba.__version__ in source
    (other / "_version.py").write_text(source.replace(numba.__version__, numba.__version__ + "1"))
    assert run(tmp_path, PYTHONPATH=str(other.parent)) == "1 True"
    assert run(tmp_path) == "1 False"


NO_LOCKS = """
import errno, fcntl
def flock(*_):
    raise OSError(errno.ENOLCK, "No locks available")
fcntl.flock = flock
"""


def test_processes_share_a_cache_on_a_file_system_without_locks(tmp_path):
    (tmp_path / "script.py").write_text(NO_LOCKS + SCRIPT.format(offset=0))
    assert [p.communicate()[0][0] for p in [start(tmp_path) for _ in range(3)]] == ["1"] * 3
    assert run(tmp_path, script=NO_LOCKS + SCRIPT) == "1 False"
    assert sorted(f.suffix for f in (tmp_path / "__pycache__").iterdir()) == [".kernel", ".lock"]


LOADER = SCRIPT.replace('"numba" in', '"numba" in sys.modules, "llvmlite" in')
NO_LIBRARIES = """
import ctypes
class Refusing(ctypes.CDLL):
    def __init__(self, name, *args, **kwargs):
        if str(name).endswith(".kernel"):
            raise OSError("failed to map segment from shared object")
        super().__init__(name, *args, **kwargs)
ctypes.CDLL = Refusing
"""


def test_llvmlite_loads_only_what_the_system_cannot(tmp_path):
    assert run(tmp_path, script=LOADER) == "1 True True"
    assert run(tmp_path, script=LOADER) == "1 False False"
    assert run(tmp_path, script=NO_LIBRARIES + LOADER) == "1 False True"
    without_a_linker = [run(tmp_path, offset=1, script=LOADER, PATH="") for _ in range(2)]
    assert without_a_linker == ["2 True True", "2 False True"]


def ship(folder, **env):
    """Give the script's kernel the files that a wheel would have."""
    assert run(folder, DJ_KERNELS_EXPORT=str(folder), **env) == "1 True"
    assert {f.parent.name for f in folder.glob("__kernels__/*/*")} == {*targets.PORTABLE_CPUS}


def test_shipped_code_is_used_only_for_its_source_and_cpu(tmp_path):
    ship(tmp_path)
    assert run(tmp_path) == "1 False"
    assert run(tmp_path, offset=5) == "6 True"
    assert "IndexError" in run(tmp_path, at=5, NUMBA_BOUNDSCHECK="1")
    shutil.rmtree(tmp_path / "__kernels__" / targets.best_portable_cpu())
    assert run(tmp_path) == "1 True"


def test_a_shipped_object_file_needs_the_llvmlite_that_wrote_it(tmp_path):
    ship(tmp_path, PATH="")
    assert run(tmp_path) == "1 False"
    for file in tmp_path.glob("__kernels__/*/*"):
        replace(MachineCode.read(file), llvmlite="0.1").write(file)
    assert run(tmp_path) == "1 True"


@pytest.mark.skipif(targets.PORTABLE_CPUS[0] != "x86-64", reason="these are levels of x86-64")
def test_a_cpu_gets_only_a_level_that_it_has_whole():
    features = targets._host().features
    assert targets._x86_level(features) == targets.best_portable_cpu()
    newest = ",".join(f"+{name}" for name in targets._V4)
    assert targets._x86_level(newest) == "x86-64-v4"
    assert targets._x86_level(newest.replace("+avx512bw", "-avx512bw")) == "x86-64-v3"
    assert targets._x86_level(newest.replace("+bmi2", "-bmi2")) == "x86-64"


@pytest.fixture
def log(tmp_path, monkeypatch, caplog):
    """What is logged, with an empty cache in `tmp_path`."""
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(logging.getLogger("dj"), "propagate", True)
    caplog.set_level(logging.INFO, "dj")
    _log_once.cache_clear()
    return caplog


def test_a_change_in_numba_is_reported_and_not_cached(tmp_path, monkeypatch, log):
    with monkeypatch.context() as changed:
        changed.delattr(numba.core.dispatcher._DispatcherBase, "inspect_llvm")
        assert kernel(scaled.python)(2, 3) == 6
    assert "The kernel scaled starts slowly: it cannot be taken out of Numba" in log.text
    assert not list(tmp_path.glob("*.kernel"))
    assert kernel(scaled.python)(2, 3) == 6
    assert MachineCode.read(*tmp_path.glob("*.kernel")).object_file


def test_a_kernel_with_a_mistake_raises_and_is_not_cached(tmp_path, log):
    with pytest.raises(numba.TypingError, match="getitem"):
        kernel(quotient.python)(1, 2)
    assert not list(tmp_path.glob("*.kernel"))


def test_a_kernel_that_needs_numba_says_so_in_every_run(log):
    for _ in range(2):
        _log_once.cache_clear()
        assert kernel(doubled.python)(np.ones(1)) == 2
    assert log.text.count("The kernel doubled starts slowly: it needs Numba to run") == 2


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
