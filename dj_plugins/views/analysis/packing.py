"""Arrays as JSON. `tally.js` unpacks them."""

import zlib
from base64 import b64encode
from typing import Any

import numpy as np
from numpy.typing import NDArray


def packed(array: NDArray[Any]) -> dict[str, str]:
    """Bytes stay bytes, other integers get 32 bits, and the rest 64-bit floats."""
    kind = "u1" if array.dtype == np.uint8 else "i4" if array.dtype.kind in "iu" else "f8"
    data = zlib.compress(array.astype(f"<{kind}").tobytes(), 3)
    return {"array": kind, "deflated": b64encode(data).decode()}
