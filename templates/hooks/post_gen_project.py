"""Writes the entry points, the manifest and dj-fusion's origin, after plain `cookiecutter`."""

import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

# An installer leaves these in a template that came in a wheel.
for cache in list(Path().rglob("__pycache__")):
    shutil.rmtree(cache)

dj = [sys.executable, "-m", "dj_core"] if find_spec("dj_core") else ["dj"]
if not shutil.which(dj[0]) or subprocess.run([*dj, "pack", "sync"]).returncode:
    print("To finish the pack, install dj-fusion and run `dj pack sync` in its folder.")
elif find_spec("dj_core"):
    from dj_core.sdk.project import Project
    from dj_core.sdk.scaffold.environment import start_environment

    start_environment(Project.at(Path()))
