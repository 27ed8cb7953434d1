"""How the values of fields are compared."""

from typing import Any

import numpy as np
import xxhash


def as_number(value: Any) -> float | None:
    """A number, or a string that holds one. Anything else, NaN too, is `None`."""
    if isinstance(value, int):
        return value
    try:
        number = float(value)
    except (TypeError, ValueError):
        return None
    return number if number == number else None


def as_rank(value: Any) -> float | None:
    """`as_number`, where a list of numbers counts as its mean."""
    if not isinstance(value, list | tuple):
        return as_number(value)
    try:
        items = np.asarray(value)
        with np.errstate(all="ignore"):
            return as_number(items.mean()) if items.size else None
    except (TypeError, ValueError, OverflowError):
        return None


def _canonical(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _canonical(value[key]) for key in sorted(value) if value[key] is not None}
    if isinstance(value, list | tuple):
        return [_canonical(item) for item in value]
    if isinstance(value, float):
        return int(value) if value.is_integer() else float(value)
    return value


def identity(value: Any) -> bytes:
    """A short key that equal values share: 1 equals 1.0, and a null field equals an absent one."""
    return xxhash.xxh3_128_digest(repr(_canonical(value)).encode())
