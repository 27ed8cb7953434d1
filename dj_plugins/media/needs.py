"""Checks for optional libraries, and says how many threads they may use."""

from importlib.util import find_spec

from dj_core import UsageError, current_worker, usable_cores


def require(user: str, extra: str, *modules: str, package: str = "") -> None:
    """Raise `UsageError` unless the modules are installed. Imports none of them.

    `user` is the op's name. The message says to install the `extra` of `package`, or of dj-fusion.
    """
    if missing := [module for module in modules if find_spec(module) is None]:
        target = f'"{package}[{extra}]"' if package else f'".[{extra}]" in the dj-fusion checkout'
        raise UsageError(f"{user} needs {' and '.join(missing)}; run pip install {target}")


def thread_share() -> int:
    """Return this worker's share of the cores that the CPU affinity and the cgroup allow."""
    return max(1, int(usable_cores() / current_worker().count))
