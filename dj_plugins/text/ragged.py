"""Arrays that hold several entries for each row, and arithmetic on their rows."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from dj_core import Indices

Bytes: TypeAlias = NDArray[np.uint8]
Small: TypeAlias = NDArray[np.uint32]
Hashes: TypeAlias = NDArray[np.uint64]
Ratios: TypeAlias = NDArray[np.float64]


class Spans(NamedTuple):
    """Locates pieces of text for a kernel. Piece j is the UTF-8 in `data[starts[j]:ends[j]]`.

    Row i has the pieces from `offsets[i]` up to `offsets[i + 1]`.
    """

    data: Bytes
    """The buffer of bytes."""
    starts: Indices
    """The offset of each piece's first byte."""
    ends: Indices
    """The offset just after each piece's last byte."""
    offsets: Indices
    """The number of each row's first piece, and then the number of all pieces."""


def offsets_of(counts: Indices) -> Indices:
    """Return where each row's entries begin, and where the last row's end."""
    offsets = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=offsets[1:])
    return offsets


def ratio(parts: NDArray[Any], wholes: NDArray[Any]) -> Ratios:
    """Divide each part by its whole, giving 0 where the whole is 0."""
    ratios: Ratios = np.divide(parts, wholes, out=np.zeros(len(parts)), where=wholes > 0)
    return ratios
