"""SHA-1 and MD5 of very many short messages.

`LANES` messages are hashed side by side, so that every step is a loop that compiles to vector
instructions. An array holds rows of `LANES` words, one for each message. Both hashes are written
as a recurrence over such rows instead of as rotating variables.
"""

import math
from typing import Final, TypeAlias

import numpy as np
from numpy.typing import NDArray

from dj_core import Indices, kernel

Bytes: TypeAlias = NDArray[np.uint8]
Words: TypeAlias = NDArray[np.uint32]

# Numba widens 32-bit arithmetic unless it is cast back, and checks signed indices for negatives.
u32 = np.uint32
u64 = np.uint64

LANES: Final = 32
SCRATCH_WORDS: Final = 85 * LANES

# The initial state, oldest row first. SHA-1's c, d and e are held before their rotation by 30.
SHA1_START: Final = np.array([0x0F4B87C3, 0x40C951D8, 0x62EB73FA, 0xEFCDAB89, 0x67452301], u32)
MD5_START: Final = np.array([0x67452301, 0x10325476, 0x98BADCFE, 0xEFCDAB89], u32)

_MD5_SHIFTS: Final = [7, 12, 17, 22], [5, 9, 14, 20], [4, 11, 16, 23], [6, 10, 15, 21]
_MD5_ORDER: Final = (1, 0), (5, 1), (3, 5), (7, 0)
MD5_STEPS: Final = np.array(
    [
        (int(abs(math.sin(step + 1)) * 2**32), shifts[step % 4], (stride * step + first) % 16)
        for part, (shifts, (stride, first)) in enumerate(zip(_MD5_SHIFTS, _MD5_ORDER, strict=True))
        for step in range(16 * part, 16 * part + 16)
    ],
    u32,
)
"""For each step its constant, its rotation and the word of the block that it takes."""


@kernel
def _rotate(word: np.uint32, bits: int) -> np.uint32:
    return u32(u32(word << u32(bits)) | u32(word >> u32(32 - bits)))


@kernel
def _swap(word: np.uint32) -> np.uint32:
    return u32(_rotate(u32(word & 0x00FF00FF), 24) | _rotate(u32(word & 0xFF00FF00), 8))


@kernel
def _load_block(data: Bytes, start: int, left: int, block: Words, lane: int) -> None:
    """Put the next 64 of `left` bytes, and the end mark if it fits, into a zeroed lane."""
    word = u32(0)
    for row in range(min(left // 4 + 1, 16)):
        at = start + 4 * row
        word = u32(data[u64(at)] | u32(data[u64(at + 1)]) << 8)
        word = u32(word | u32(data[u64(at + 2)]) << 16 | u32(data[u64(at + 3)]) << 24)
        block[u64(row * LANES + lane)] = word
    if 0 <= left < 64:
        used = 8 * (left % 4)
        block[u64(left // 4 * LANES + lane)] = word & ((1 << used) - 1) | 0x80 << used


@kernel
def _sha1_step(chain: Words, block: Words, at: int, mixed: np.uint32) -> None:
    a, e = _rotate(chain[at + 4 * LANES], 5), _rotate(chain[at], 30)
    chain[at + 5 * LANES] = a + mixed + e + block[at]


@kernel
def _sha1_inputs(chain: Words, at: int) -> tuple[np.uint32, np.uint32, np.uint32]:
    return chain[at + 3 * LANES], _rotate(chain[at + 2 * LANES], 30), _rotate(chain[at + LANES], 30)


@kernel
def _sha1_block(chain: Words, block: Words) -> None:
    for at in range(16 * LANES):
        block[at] = _swap(block[at])
    for at in range(64 * LANES):
        mixed = block[at + 13 * LANES] ^ block[at + 8 * LANES] ^ block[at + 2 * LANES] ^ block[at]
        block[at + 16 * LANES] = _rotate(u32(mixed), 1)
    for at in range(20 * LANES):
        b, c, d = _sha1_inputs(chain, at)
        _sha1_step(chain, block, at, u32((d ^ b & (c ^ d)) + 0x5A827999))
    for at in range(20 * LANES, 40 * LANES):
        b, c, d = _sha1_inputs(chain, at)
        _sha1_step(chain, block, at, u32((b ^ c ^ d) + 0x6ED9EBA1))
    for at in range(40 * LANES, 60 * LANES):
        b, c, d = _sha1_inputs(chain, at)
        _sha1_step(chain, block, at, u32((b & c | d & (b | c)) + 0x8F1BBCDC))
    for at in range(60 * LANES, 80 * LANES):
        b, c, d = _sha1_inputs(chain, at)
        _sha1_step(chain, block, at, u32((b ^ c ^ d) + 0xCA62C1D6))
    for at in range(3 * LANES):
        total = _rotate(chain[at], 30) + _rotate(chain[at + 80 * LANES], 30)
        chain[at] = _rotate(u32(total), 2)
    for at in range(3 * LANES, 5 * LANES):
        chain[at] += chain[at + 80 * LANES]


@kernel
def _md5_block(chain: Words, block: Words) -> None:
    for step in range(64):
        constant, bits, word = MD5_STEPS[step, 0], MD5_STEPS[step, 1], MD5_STEPS[step, 2]
        for lane in range(LANES):
            at = step * LANES + lane
            b, c, d = chain[at + 3 * LANES], chain[at + 2 * LANES], chain[at + LANES]
            if step < 16:
                mixed = u32(d ^ b & (c ^ d))
            elif step < 32:
                mixed = u32(c ^ d & (b ^ c))
            elif step < 48:
                mixed = u32(b ^ c ^ d)
            else:
                mixed = u32(c ^ (b | ~d))
            total = u32(chain[at] + mixed + constant + block[u64(word * LANES + lane)])
            chain[at + 4 * LANES] = b + _rotate(total, bits & 31)
    for at in range(4 * LANES):
        chain[at] += chain[at + 64 * LANES]


@kernel
def digest_spans(
    data: Bytes,
    starts: Indices,
    ends: Indices,
    md5: bool,
    chain: Words,
    block: Words,
    lanes: Indices,
    out: NDArray[np.uint64],
) -> None:
    """For each span, 8 bytes of its MD5, big-endian, or 4 of its SHA-1, little-endian.

    `chain` and `block` are scratch of `SCRATCH_WORDS`, and `lanes` of `2 * LANES` entries.
    At least 4 bytes must follow each span.
    """
    # For each lane, its span (or -1) and how many bytes of it are left, less than 0 at its end.
    spans, lefts = lanes[:LANES], lanes[LANES:]
    spans[:] = -1
    waiting = done = 0
    while done < len(starts):
        for at in range(16 * LANES):
            block[at] = 0
        for lane in range(LANES):
            if spans[lane] < 0:
                if waiting == len(starts):
                    continue
                spans[lane], lefts[lane] = waiting, ends[u64(waiting)] - starts[u64(waiting)]
                waiting += 1
                for row in range(4):
                    chain[row * LANES + lane] = MD5_START[row] if md5 else SHA1_START[row]
                chain[4 * LANES + lane] = SHA1_START[4]
            span, left = u64(spans[lane]), lefts[lane]
            _load_block(data, ends[span] - left, left, block, lane)
            if left < 56:
                bits = 8 * (ends[span] - starts[span])
                block[14 * LANES + lane] = u32(bits) if md5 else _swap(u32(bits >> 32))
                block[15 * LANES + lane] = u32(bits >> 32) if md5 else _swap(u32(bits))
        if md5:
            _md5_block(chain, block)
        else:
            _sha1_block(chain, block)
        for lane in range(LANES):
            if spans[lane] >= 0 and lefts[lane] < 56:
                if md5:
                    high, low = _swap(chain[lane]), _swap(chain[3 * LANES + lane])
                    out[u64(spans[lane])] = u64(high) << u64(32) | u64(low)
                else:
                    out[u64(spans[lane])] = _swap(chain[4 * LANES + lane])
                spans[lane] = -1
                done += 1
            lefts[lane] -= 64
