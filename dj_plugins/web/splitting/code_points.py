"""The `code_points` inter-var."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from dj_core import Batch, Column, Indices, InterVar, Texts, kernel
from dj_plugins.text.parameters import TextKey
from dj_plugins.web.splitting.characters import Codes
from dj_plugins.web.splitting.hashing import at, u64

_ASCII_RUN = 16


@kernel
def _decode(
    data: NDArray[np.uint8], starts: Indices, ends: Indices, codes: Codes, offsets: Indices
) -> None:
    count = 0
    for row in range(len(starts)):
        position, end = starts[row], ends[row]
        while position < end:
            # These few bytes are copied in vector instructions, and kept if all are ASCII.
            if position + _ASCII_RUN <= end:
                bits = 0
                for step in range(_ASCII_RUN):
                    bits |= at(data, position + step)
                if bits < 0x80:
                    for step in range(_ASCII_RUN):
                        codes[u64(count + step)] = data[u64(position + step)]
                    position, count = position + _ASCII_RUN, count + _ASCII_RUN
                    continue
            stop = min(end, position + _ASCII_RUN)
            while position < stop:
                code, position = at(data, position), position + 1
                if code >= 0x80:
                    following = 1 + (code >= 0xE0) + (code >= 0xF0)
                    code &= 0x3F >> following
                    for _ in range(following):
                        code, position = code << 6 | at(data, position) & 0x3F, position + 1
                codes[u64(count)], count = code, count + 1
        offsets[row + 1] = count


@kernel
def _encode(
    codes: Codes, starts: Indices, ends: Indices, data: NDArray[np.uint8], offsets: Indices
) -> None:
    count = 0
    for row in range(len(starts)):
        for position in range(starts[row], ends[row]):
            code = at(codes, position)
            if code < 0x80:
                data[u64(count)], count = code, count + 1
                continue
            following = 1 + (code >= 0x800) + (code >= 0x10000)
            data[count] = (0xFF80 >> following | code >> 6 * following) & 0xFF
            for byte in range(1, following + 1):
                data[count + byte] = 0x80 | code >> 6 * (following - byte) & 0x3F
            count += following + 1
        offsets[row + 1] = count


def packed(parts: Sequence[tuple[NDArray[Any], Indices, Indices]]) -> tuple[Any, Indices]:
    """Copy the ranges from `starts` to `ends` of several arrays into one. Also return offsets."""
    pieces = [
        array[start:end]
        for array, starts, ends in parts
        for start, end in zip(starts.tolist(), ends.tolist(), strict=True)
    ]
    return np.concatenate([parts[0][0][:0], *pieces]), np.cumsum([0, *map(len, pieces)])


@dataclass(frozen=True, eq=False)
class CodePointColumn(Column[str]):
    """Holds texts with one number for each character. Row i is `codes[starts[i]:ends[i]]`."""

    codes: Codes
    """The Unicode code points of all rows."""
    starts: Indices
    """The position of each row's first character."""
    ends: Indices
    """The position just after each row's last character."""

    def __post_init__(self) -> None:
        for array in (self.codes, self.starts, self.ends):
            array.flags.writeable = False

    @classmethod
    def decode(cls, texts: Texts) -> Self:
        """Turn UTF-8 into code points."""
        codes = np.empty(int((texts.ends - texts.starts).sum()), np.uint32)
        offsets = np.zeros(len(texts) + 1, np.int64)
        _decode(texts.data, texts.starts, texts.ends, codes, offsets)
        return cls(codes[: offsets[-1]], offsets[:-1], offsets[1:])

    def encode(self) -> Texts:
        """Turn the code points back into UTF-8."""
        data = np.empty(4 * int(self.lengths.sum()) + Texts.PADDING, np.uint8)
        offsets = np.zeros(len(self) + 1, np.int64)
        _encode(self.codes, self.starts, self.ends, data, offsets)
        data[offsets[-1] :][: Texts.PADDING] = 0
        return Texts(data[: offsets[-1] + Texts.PADDING], offsets[:-1], offsets[1:])

    @property
    def lengths(self) -> Indices:
        """The number of characters in each text."""
        return self.ends - self.starts

    @property
    def longest(self) -> int:
        """The number of characters in the longest row."""
        return int(self.lengths.max(initial=0))

    def __len__(self) -> int:
        return len(self.starts)

    def to_list(self) -> list[str]:
        return self.encode().to_list()

    def take(self, rows: Indices) -> Self:
        return type(self)(self.codes, self.starts[rows], self.ends[rows])

    @classmethod
    def concat(cls, parts: Sequence[Self]) -> Self:
        codes, offsets = packed([(part.codes, part.starts, part.ends) for part in parts])
        return cls(codes, offsets[:-1], offsets[1:])


class CodePoints(InterVar[str]):
    """The text with one number for each character, for kernels that count characters.

    A row-wise op gets the string, and a batch op a `CodePointColumn`.
    """

    text_key: TextKey = "text"

    def compute_batch(self, batch: Batch) -> CodePointColumn:
        return CodePointColumn.decode(batch.texts(self.text_key))
