"""Optional libraries, and how many threads they may use."""

import os
from importlib.util import find_spec

from dj_core import UsageError, current_worker


def require(user: str, extra: str, *modules: str) -> None:
    """Raise `UsageError` unless the modules are installed. Imports none of them."""
    if missing := [module for module in modules if find_spec(module) is None]:
        raise UsageError(
            f"{user} needs {' and '.join(missing)}; "
            f'run pip install ".[{extra}]" in the dj-fusion checkout'
        )


def thread_share() -> int:
    """This worker's share of the cores, so that the workers together do not oversubscribe."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(1, (cores or 1) // current_worker().count)
