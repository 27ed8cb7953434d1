"""JSON strings to `Texts`, without the detour through Python strings."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from dj_core.contracts.columns import Indices, Texts
from dj_core.kernels.kernel import kernel

Bytes: TypeAlias = NDArray[np.uint8]
u8: Any = np.uint8
u64: Any = np.uint64  # A signed index costs a test for a negative one.

_BLOCK = 16
_COPIED = 64
_QUOTE, _BACKSLASH, _U, _OPEN, _CLOSE = b'"\\u{}'
_ESCAPED = np.frombuffer(bytes.maketrans(b"bfnrt", b"\b\f\n\r\t"), np.uint8)


def is_utf8(data: bytes) -> bool:
    parts = (b"   " + data[:3], data, data[-3:].rjust(3) + b" ")
    return all(_bytes_fit(np.frombuffer(part, np.uint8)) for part in parts)


def deepest(data: bytes) -> int:
    """How deep valid JSON nests."""
    return _deepest(np.frombuffer(data, np.uint8))


def unescaped(values: Sequence[Any]) -> Texts | None:
    """The texts of valid JSON values, given as bytes. `None` unless each is a whole string."""
    ends = np.cumsum(np.fromiter(map(len, values), np.int64, len(values)))
    source = np.frombuffer(b"".join([*values, bytes(_COPIED)]), np.uint8)
    data, offsets = np.empty(len(source) + Texts.PADDING, np.uint8), np.zeros(len(ends) + 1, int)
    if not _unescape(source, ends, data, offsets):
        return None
    data = data[: offsets[-1] + Texts.PADDING]
    data[-Texts.PADDING :] = 0
    return Texts(data, offsets[:-1], offsets[1:])


@kernel
def _bytes_fit(data: Bytes) -> bool:
    """Whether each byte from the fourth on suits the three before it. It compiles to vectors."""
    wrong = False
    for at in range(len(data) - 3):
        third, second, last = data[u64(at)], data[u64(at + 1)], data[u64(at + 2)]
        byte = data[u64(at + 3)]
        continues = (last >= u8(0xC0)) | (second >= u8(0xE0)) | (third >= u8(0xF0))
        wrong |= continues != (u8(byte & u8(0xC0)) == u8(0x80))
        # These rule out overlong forms, surrogates and what lies past U+10FFFF.
        wrong |= (byte > u8(0xF4)) | (u8(byte & u8(0xFE)) == u8(0xC0))
        wrong |= (last == u8(0xE0)) & (byte < u8(0xA0)) | (last == u8(0xED)) & (byte > u8(0x9F))
        wrong |= (last == u8(0xF0)) & (byte < u8(0x90)) | (last == u8(0xF4)) & (byte > u8(0x8F))
    return not wrong


@kernel
def _is_mark(byte: int) -> bool:
    return (byte == _BACKSLASH) | (byte == _QUOTE)


@kernel
def _next_mark(source: Bytes, at: int, end: int) -> int:
    """Where the next backslash or quote is, or the end."""
    while at + _BLOCK <= end:
        found = False
        for byte in range(_BLOCK):
            found |= _is_mark(source[u64(at + byte)])
        if found:
            break
        at += _BLOCK
    while at < end and not _is_mark(source[u64(at)]):
        at += 1
    return at


@kernel
def _deepest(data: Bytes) -> int:
    at = depth = most = 0
    while at < len(data):
        byte = data[u64(at)]
        if byte == _QUOTE:
            at = _next_mark(data, at + 1, len(data))
            while at < len(data) and data[u64(at)] == _BACKSLASH:
                at = _next_mark(data, at + 2, len(data))
        # This bit is all that tells square brackets from curly ones.
        depth += (byte | 0x20 == _OPEN) - (byte | 0x20 == _CLOSE)
        most, at = max(most, depth), at + 1
    return most


@kernel
def _hex4(source: Bytes, at: int) -> int:
    value = 0
    for digit in range(4):
        byte = source[u64(at + digit)]
        value = value << 4 | (byte & 0xF) + 9 * (byte >> 6)
    return value


@kernel
def _encode(code: int, data: Bytes, size: int) -> int:
    following = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000)
    data[u64(size)] = code >> 6 * following | (0xFF80 >> following & 0xFF if following else 0)
    for byte in range(following):
        data[u64(size + following - byte)] = 0x80 | code >> 6 * byte & 0x3F
    return size + following + 1


@kernel
def _copy_block(source: Bytes, at: int, data: Bytes, size: int) -> int:
    """Copy a whole block, and return how much of it comes before a backslash."""
    plain = u8(_COPIED)
    for byte in range(_COPIED):
        value = data[u64(size + byte)] = source[u64(at + byte)]
        plain = min(plain, u8(byte) if value == u8(_BACKSLASH) else u8(_COPIED))
    return int(plain)


@kernel
def _unescape(source: Bytes, ends: Indices, data: Bytes, offsets: Indices) -> bool:
    at = size = 0
    for row in range(len(ends)):
        end = ends[row] - 1
        if at >= end or source[at] != _QUOTE:
            return False
        at += 1
        while at < end:
            plain = min(_copy_block(source, at, data, size), end - at)
            at, size = at + plain, size + plain
            if plain == _COPIED or at == end:
                continue
            if source[u64(at + 1)] != _U:
                data[u64(size)] = _ESCAPED[source[u64(at + 1)]]
                at, size = at + 2, size + 1
                continue
            code, at = _hex4(source, at + 2), at + 6
            if 0xD800 <= code < 0xE000:
                paired = at + 6 <= end and source[at] == _BACKSLASH and source[at + 1] == _U
                low = _hex4(source, at + 2) if paired else 0
                if code >= 0xDC00 or not 0xDC00 <= low < 0xE000:
                    return False
                code, at = 0x10000 + (code - 0xD800 << 10) + low - 0xDC00, at + 6
            size = _encode(code, data, size)
        offsets[row + 1], at = size, end + 1
    return True
