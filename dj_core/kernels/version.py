"""Tells when a cached kernel is out of date."""

import inspect
from collections.abc import Callable, Sequence
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
import xxhash

_CONSTANTS = (int, float, complex, str, bytes, np.generic, np.dtype, type)
_LIBRARIES = ("math", "numba", "numpy")


def version_of(function: Callable[..., Any]) -> str:
    """Changes with the function's code, and with any function or constant that it uses."""
    return xxhash.xxh3_128_hexdigest(repr(_ingredients(function, set())).encode())


def _ingredients(value: Any, seen: set[Any], names: Sequence[str] = ()) -> Any:
    """What Numba freezes into compiled code. Of a module, only `names` are looked at."""
    if callable(value) and not isinstance(value, type):
        # A kernel, and a function that Numba compiles, both wrap a plain one.
        value = inspect.unwrap(value)
        if str(getattr(value, "__module__", "")).partition(".")[0] in _LIBRARIES:
            return getattr(value, "__name__", None)
    if isinstance(value, FunctionType) and value not in seen:
        seen.add(value)
        code, names = _ingredients(value.__code__, seen), _names(value.__code__)
        used = [value.__globals__.get(name) for name in names]
        return code, _ingredients((value.__defaults__, *used), seen, names)
    if isinstance(value, ModuleType) and (key := (value, *names)) not in seen:
        seen.add(key)
        return [_ingredients(vars(value).get(name), seen, names) for name in names]
    if isinstance(value, CodeType):
        return value.co_code, value.co_names, _ingredients(value.co_consts, seen)
    if isinstance(value, tuple):
        return [_ingredients(item, seen, names) for item in value]
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, xxhash.xxh3_128_hexdigest(value.tobytes())
    if isinstance(value, frozenset):
        return sorted(map(repr, value))
    return value if isinstance(value, _CONSTANTS) else None


def _names(code: CodeType) -> list[str]:
    inner = (const for const in code.co_consts if isinstance(const, CodeType))
    return [*code.co_names, *(name for const in inner for name in _names(const))]
