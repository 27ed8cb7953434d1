"""Compiled loops for batch methods."""

import logging
import os
import tempfile
from collections.abc import Callable
from functools import update_wrapper
from pathlib import Path
from typing import Any, Generic, ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")

_log = logging.getLogger("dj")


class Kernel(Generic[P, R]):
    """A function that Numba compiles when it is first called, and caches on disk."""

    def __init__(self, function: Callable[P, R]) -> None:
        self.python = function
        self._compiled: Any = None
        update_wrapper(self, function)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        result: R = (self._compiled or self._dispatcher())(*args, **kwargs)
        return result

    @property
    def _numba_type_(self) -> Any:
        # Numba asks for this when one kernel calls another.
        return self._dispatcher()._numba_type_

    def _dispatcher(self) -> Any:
        if self._compiled is None:
            import numba

            try:
                self._compiled = numba.njit(cache=True, nogil=True)(self.python)
            except RuntimeError:
                # Numba found neither the package's folder nor the user's cache writable.
                numba.config.CACHE_DIR = str(_fallback_cache())
                self._compiled = numba.njit(cache=True, nogil=True)(self.python)
        return self._compiled


def _fallback_cache() -> Path:
    folder = Path(tempfile.gettempdir(), f"dj-kernels-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    status = folder.lstat()
    # The cache holds code, so a folder that someone else can write to will not do.
    if status.st_uid == os.getuid() and not status.st_mode & 0o022:
        return folder
    _log.warning("No private folder for compiled kernels; set NUMBA_CACHE_DIR to keep them.")
    return Path(tempfile.mkdtemp(prefix="dj-kernels-"))


def kernel(function: Callable[P, R]) -> Kernel[P, R]:
    """Compile a loop over NumPy arrays with Numba, without importing Numba until it runs.

    Kernels may call kernels. Numba refreshes a cached kernel only when its own file changes,
    so keep a kernel and those that it calls in one file.
    """
    return Kernel(function)
