"""One decoded field of a frame."""

from typing import Any

import numpy as np

from dj_core.contracts.columns import Indices, Mask, Objects, Texts
from dj_core.contracts.fields import ABSENT

_CONTAINERS = {dict, list}
_FEW_ROWS = 8


def fresh(value: Any) -> Any:
    """A copy that an op can change without touching anyone else's."""
    if type(value) is dict:
        return {key: fresh(item) for key, item in value.items()}
    if type(value) is list:
        return [fresh(item) for item in value]
    return value


class Field:
    """The Python value in every slot, and a UTF-8 buffer of the strings, made on demand."""

    def __init__(self, values: Objects) -> None:
        self.values = values
        self.types: set[type] = set(map(type, values))
        self._texts: Texts | None = None
        self._stale: Mask = np.ones(len(values), bool)

    def set(self, slots: Indices, values: Objects) -> None:
        self.values[slots] = values
        self.types.update(map(type, values))
        self._stale[slots] = True

    def inherit(self, parents: Indices) -> None:
        self.values = np.concatenate([self.values, self.values[parents]])
        self._stale = np.ones(len(self.values), bool)
        self._texts = None

    def read(self, slots: Indices) -> list[Any]:
        values: list[Any] = self.values[slots].tolist()
        return [fresh(value) for value in values] if self.types & _CONTAINERS else values

    def unusable(self, slots: Indices, text: bool) -> dict[int, str]:
        """By position, what is wrong with values that are missing, null or, for text, no string."""
        if self.types <= {str} or not (text or self.types & {type(None), type(ABSENT)}):
            return {}
        return {
            position: _fault(value)
            for position, value in enumerate(self.values[slots].tolist())
            if value is None or value is ABSENT or (text and not isinstance(value, str))
        }

    def texts(self, slots: Indices) -> Texts:
        """The strings in these slots, which must all hold one."""
        stale = slots[self._stale[slots]]
        if self._texts is not None and not len(stale):
            return self._texts.take(slots)
        encoded = Texts.from_strings(self.values[stale].tolist())
        if self._texts is not None and len(slots) * _FEW_ROWS < len(self.values):
            # Appending would copy the whole buffer for the sake of a few rows.
            return Texts.from_strings(self.values[slots].tolist())
        if self._texts is None or len(stale) == len(self.values):
            data, shift = encoded.data, 0
            starts, ends = np.zeros((2, len(self.values)), np.int64)
        else:
            data, shift = np.concatenate([self._texts.data, encoded.data]), len(self._texts.data)
            starts, ends = self._texts.starts.copy(), self._texts.ends.copy()
        starts[stale], ends[stale] = encoded.starts + shift, encoded.ends + shift
        self._texts = Texts(data, starts, ends)
        self._stale[stale] = False
        return self._texts.take(slots)


def _fault(value: Any) -> str:
    if value is ABSENT:
        return "is missing"
    return "is null" if value is None else f"holds {type(value).__name__}, not text"
