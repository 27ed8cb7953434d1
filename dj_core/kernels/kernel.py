"""The `kernel` decorator."""

import logging
import os
from collections.abc import Callable
from contextlib import nullcontext
from contextvars import ContextVar
from functools import cache, cached_property, update_wrapper
from types import FunctionType
from typing import Any, Generic, ParamSpec, TypeVar

from dj_core.contracts.worker import current_worker, untimed
from dj_core.kernels import store
from dj_core.kernels.native import NativeFunction, Signature, build, signature_of
from dj_core.kernels.version import version_of

P = ParamSpec("P")
R = TypeVar("R")

_building_native: ContextVar[bool] = ContextVar("building_native", default=False)


class Kernel(Generic[P, R]):
    """A function that is compiled when it is first called. `python` is the function itself."""

    def __init__(self, function: Callable[P, R]) -> None:
        self.python = function
        self._native: dict[Signature, NativeFunction | None] = {}
        update_wrapper(self, function)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        result: R
        if not kwargs and (signature := signature_of(args)) is not None:
            if signature not in self._native:
                with untimed():
                    self._native[signature] = self._load(signature, args)
            if (native := self._native[signature]) is not None:
                succeeded, result = native(args)
                if succeeded:
                    return result
                # Only Numba can rebuild the exception.
                self._through_numba(*args)
                raise RuntimeError(f"the kernel {self.python.__name__} failed")
        with nullcontext() if "_through_numba" in vars(self) else untimed():
            result = self._through_numba(*args, **kwargs)
        return result

    def __reduce__(self) -> str:
        return self.python.__qualname__

    def _load(self, signature: Signature, args: tuple[Any, ...]) -> NativeFunction | None:
        if os.environ.get("NUMBA_DISABLE_JIT", "0") != "0" or self.python.__closure__:
            return None

        def compile_now() -> bytes:
            from numba.core.errors import NumbaError

            token = _building_native.set(True)
            try:
                return build(self._bare, signature, args)
            except NumbaError:
                # It allocates, or has a mistake that the call through Numba will report.
                return b""
            finally:
                _building_native.reset(token)

        code = store.fetch(
            self.python, (version_of(self.python), signature), compile_now, _announce
        )
        return NativeFunction(code, signature) if code else None

    @property
    def _numba_type_(self) -> Any:
        # Numba asks for this when one kernel calls another.
        return (self._bare if _building_native.get() else self._inner)._numba_type_

    @cached_property
    def _bare(self) -> Any:
        import numba

        # Without reference counts, a helper that takes arrays is free to call in a hot loop.
        bare = numba.njit(
            no_cpython_wrapper=True, no_cfunc_wrapper=True, forceinline=True, _nrt=False
        )(self.python)
        # Numba would compile it anew for each constant that it is called with.
        typed = bare.get_call_template
        bare.get_call_template = lambda args, kws: typed(
            tuple(map(numba.types.unliteral, args)), kws
        )
        return bare

    @cached_property
    def _inner(self) -> Any:
        import numba

        return numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True)(self.python)

    @cached_property
    def _through_numba(self) -> Any:
        import numba

        # Numba's own cache would answer with code that has no bounds checks.
        cached = not numba.config.BOUNDSCHECK and store.has_source(self.python)
        # That cache watches one source file only, but its files are named after the function.
        old = self.python
        function = FunctionType(
            old.__code__, old.__globals__, None, old.__defaults__, old.__closure__
        )
        function.__qualname__ = f"{old.__qualname__}_{version_of(self.python)}"
        try:
            return numba.njit(cache=cached, nogil=True)(function)
        except RuntimeError:
            # Neither the package's folder nor the user's cache is writable.
            numba.config.CACHE_DIR = str(store.private_folder())
            return numba.njit(cache=cached, nogil=True)(function)


@cache
def _announce() -> None:
    if current_worker().rank == 0:
        logging.getLogger("dj").info("Compiling kernels. Later runs load them from a cache.")


def kernel(function: Callable[P, R]) -> Kernel[P, R]:
    """Compile a loop over NumPy arrays with Numba on first use, and cache it on disk.

    A kernel that takes contiguous arrays and numbers by position, allocates nothing and returns
    a number or `None` is loaded without importing Numba, which saves most of a second.

    Kernels may call kernels. One is compiled again when it changes, or when any kernel or constant
    that it uses does.
    """
    return Kernel(function)
