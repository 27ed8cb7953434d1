"""Arrays as JSON. `tally.js` unpacks them."""

import zlib
from base64 import b64encode
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dj_plugins.views.analysis.rules import Rules


def packed(array: NDArray[Any]) -> dict[str, str]:
    """Bytes stay bytes, other integers get 32 bits, and the rest 64-bit floats."""
    kind = "u1" if array.dtype == np.uint8 else "i4" if array.dtype.kind in "iu" else "f8"
    data = zlib.compress(array.astype(f"<{kind}").tobytes(), 3)
    return {"array": kind, "deflated": b64encode(data).decode()}


def packed_steps(integers: NDArray[Any]) -> dict[str, Any]:
    """Packs the differences between neighbours, which take no room where integers rise evenly."""
    return {**packed(np.diff(integers.astype(np.int64), prepend=0)), "isDifferences": True}


def packed_checks(parts: Sequence[Rules]) -> dict[str, dict[str, str]]:
    """Join the rules of several calls, which must number their ranges alike."""
    arrays: dict[str, list[NDArray[Any]]] = {
        "needed": [rules.needed for rules in parts],
        "sizes": [np.bincount(rules.rows, minlength=len(rules.needed)) for rules in parts],
        "ranges": [rules.ranges for rules in parts],
        "opensItem": [rules.opens_item.astype(np.uint8) for rules in parts],
        "values": [rules.values for rules in parts],
    }
    return {name: packed(np.concatenate(array)) for name, array in arrays.items()}
