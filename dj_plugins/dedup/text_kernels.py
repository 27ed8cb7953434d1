"""Kernels that bring UTF-8 texts to the form in which they are compared, and cut them up."""

from typing import Final, TypeAlias

import numpy as np
from numpy.typing import NDArray

from dj_core import Indices, Mask, kernel

Bytes: TypeAlias = NDArray[np.uint8]

# Numba checks a signed index for a negative, which an unsigned one spares.
u64 = np.uint64

SPACE: Final = 0x20
DELETE: Final = -1
GIVE_UP: Final = -2


@kernel
def _decode(data: Bytes, at: int) -> tuple[int, int]:
    """The code point that starts at a byte, and its length in bytes."""
    lead = int(data[u64(at)])
    if lead < 0x80:
        return lead, 1
    second = int(data[u64(at + 1)]) & 0x3F
    if lead < 0xE0:
        return (lead & 0x1F) << 6 | second, 2
    third = int(data[u64(at + 2)]) & 0x3F
    if lead < 0xF0:
        return (lead & 0x0F) << 12 | second << 6 | third, 3
    return (lead & 0x07) << 18 | second << 12 | third << 6 | int(data[at + 3]) & 0x3F, 4


@kernel
def translate(
    data: Bytes,
    starts: Indices,
    ends: Indices,
    table: NDArray[np.int32],
    out: Bytes,
    out_ends: Indices,
    given_up: Mask,
) -> None:
    """Replace each code point by its entry in the table, which may be `DELETE`.

    A row is given up at a `GIVE_UP` entry or a code point past the table.
    """
    size = 0
    for row in range(len(starts)):
        at, end = starts[row], ends[row]
        while at < end:
            point, width = _decode(data, at)
            at += width
            point = table[u64(point)] if point < len(table) else GIVE_UP
            if 0 <= point < 0x80:
                out[u64(size)] = point
                size += 1
            elif point >= 0x800:
                if point >= 0x10000:
                    out[size] = 0xF0 | point >> 18
                    size += 1
                    out[size] = 0x80 | point >> 12 & 0x3F
                else:
                    out[u64(size)] = 0xE0 | point >> 12
                out[u64(size + 1)] = 0x80 | point >> 6 & 0x3F
                out[u64(size + 2)] = 0x80 | point & 0x3F
                size += 3
            elif point >= 0x80:
                out[u64(size)] = 0xC0 | point >> 6
                out[u64(size + 1)] = 0x80 | point & 0x3F
                size += 2
            elif point == GIVE_UP:
                given_up[row] = True
                break
        out_ends[row] = size


@kernel
def trim(data: Bytes, starts: Indices, ends: Indices, is_space: Mask) -> None:
    """Move each row's start and end inwards past whitespace."""
    for row in range(len(starts)):
        while starts[row] < ends[row]:
            point, width = _decode(data, starts[row])
            if point >= len(is_space) or not is_space[point]:
                break
            starts[row] += width
        while starts[row] < ends[row]:
            last = ends[row] - 1
            while data[last] & 0xC0 == 0x80:
                last -= 1
            point, _ = _decode(data, last)
            if point >= len(is_space) or not is_space[point]:
                break
            ends[row] = last


@kernel
def cut_words(
    data: Bytes, starts: Indices, ends: Indices, out: Bytes, edges: Indices, offsets: Indices
) -> None:
    """Copy each row's words to `out`, each followed by one space.

    Token i is `out[edges[i]:edges[i + 1]]` with its space, and row r's are from `offsets[r]` on.
    """
    size = tokens = edges[0] = offsets[0] = 0
    for row in range(len(starts)):
        in_word = 0
        for at in range(starts[row], ends[row]):
            # No branch: where a word ends is too hard to predict.
            byte = out[u64(size)] = data[u64(at)]
            letter = int(byte != SPACE)
            size += letter | in_word
            edges[u64(tokens + 1)] = size
            tokens += in_word & ~letter
            in_word = letter
        out[size] = SPACE
        size += in_word
        edges[tokens + 1] = size
        tokens += in_word
        offsets[row + 1] = tokens


@kernel
def cut_at(
    data: Bytes,
    starts: Indices,
    ends: Indices,
    out: Bytes,
    edges: Indices,
    offsets: Indices,
    separates: Mask,
) -> None:
    """As `cut_words`, for the tokens, empty ones too, between the characters of a table."""
    size = tokens = edges[0] = offsets[0] = 0
    for row in range(len(starts)):
        at = starts[row]
        while at <= ends[row]:
            point, width = _decode(data, at) if at < ends[row] else (-1, 1)
            if point < 0 or (point < len(separates) and separates[point]):
                out[size] = SPACE
                size += 1
                tokens += 1
                edges[tokens] = size
            else:
                for byte in range(at, at + width):
                    out[u64(size)] = data[u64(byte)]
                    size += 1
            at += width
        offsets[row + 1] = tokens


@kernel
def cut_characters(
    data: Bytes, starts: Indices, ends: Indices, out: Bytes, edges: Indices, offsets: Indices
) -> None:
    """As `cut_words`, for code points, with no space after them."""
    size = tokens = offsets[0] = 0
    for row in range(len(starts)):
        for at in range(starts[row], ends[row]):
            byte = out[u64(size)] = data[u64(at)]
            edges[u64(tokens)] = size
            tokens += int(byte & 0xC0 != 0x80)
            size += 1
        offsets[row + 1] = tokens
    edges[tokens] = size
