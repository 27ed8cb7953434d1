"""Builds command lines for pip, or for uv in an environment that has no pip."""

import os
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

from dj_core.contracts.errors import UsageError

_PIP = (sys.executable, "-m", "pip")


class NoInstaller(UsageError):
    """The environment has neither pip nor uv."""


def installer_command(verb: Literal["install", "uninstall"], *arguments: str) -> list[str]:
    """Return the pip or uv command that changes this environment, without asking a question."""
    if _has_pip():
        return [*_PIP, verb, *(["--yes"] if verb == "uninstall" else []), *arguments]
    return [_uv(), "pip", verb, "--python", sys.executable, *arguments]


def build_command(out: Path) -> list[str]:
    if _has_pip():
        return [*_PIP, "wheel", "--no-deps", "--wheel-dir", str(out)]
    return [_uv(), "build", "--wheel", "--python", sys.executable, "--out-dir", str(out)]


def editable_install_hint() -> str:
    return "pip install -e ." if _has_pip() else "uv pip install -e ."


def _has_pip() -> bool:
    return find_spec("pip") is not None


def _uv() -> str:
    folders = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
    # `uv run` says where it is, as it need not be on the path.
    if (uv := shutil.which("uv", path=folders) or os.environ.get("UV")) is None:
        raise NoInstaller("this environment has neither pip nor uv; run `python -m ensurepip`")
    return uv
