"""Tables by code point, read from the library that defines the result, a plane at a time."""

from abc import ABC, abstractmethod
from typing import Any, Final

import numpy as np

from dj_core import Mask, Texts

CODE_POINTS: Final = 0x110000
_PLANE: Final = 0x10000
_FOUR_BYTE_LEAD: Final = 0xF0


class PlaneTables(ABC):
    """Filling all 17 planes would slow the start, and most text stays within one or two."""

    def __init__(self) -> None:
        self._filled: set[int] = set()

    @abstractmethod
    def fill(self, where: slice, chars: str) -> None:
        """Fill in the entries of some consecutive characters."""

    def cover(self, texts: Texts) -> None:
        """Make sure that every character of the texts has its entries."""
        for plane in _planes(texts) - self._filled:
            where = slice(plane * _PLANE, (plane + 1) * _PLANE)
            codes = np.arange(where.start, where.stop, dtype="<u4")
            self.fill(where, codes.tobytes().decode("utf-32-le", "surrogatepass"))
            self._filled.add(plane)


def _planes(texts: Texts) -> set[int]:
    data = texts.data[texts.starts.min() : texts.ends.max()] if len(texts) else texts.data[:0]
    if data.max(initial=0) < _FOUR_BYTE_LEAD:
        return {0}
    leads = np.flatnonzero(data[:-1] >= _FOUR_BYTE_LEAD)
    planes = (data[leads] & 7) << 2 | data[leads + 1] >> 4 & 3
    return {0, *np.flatnonzero(np.bincount(planes)[: CODE_POINTS // _PLANE]).tolist()}


def matched(pattern: Any, chars: str) -> Mask:
    """Which characters lie within a match of a compiled pattern."""
    mask = np.zeros(len(chars), bool)
    for match in pattern.finditer(chars):
        mask[match.start() : match.end()] = True
    return mask
