"""JSON strings to `Texts`, without the detour through Python strings."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from dj_core.contracts.columns import Indices, Texts
from dj_core.kernels.kernel import kernel

Bytes: TypeAlias = NDArray[np.uint8]
u64: Any = np.uint64  # A signed index costs a test for a negative one.

_BLOCK = 16
_QUOTE, _BACKSLASH, _U, _OPEN, _CLOSE = b'"\\u{}'
_ESCAPED = np.frombuffer(bytes.maketrans(b"bfnrt", b"\b\f\n\r\t"), np.uint8)


def is_utf8(data: bytes) -> bool:
    return _is_utf8(np.frombuffer(data, np.uint8))


def deepest(data: bytes) -> int:
    """How deep valid JSON nests."""
    return _deepest(np.frombuffer(data, np.uint8))


def unescaped(values: Sequence[Any]) -> Texts | None:
    """The texts of valid JSON values, given as bytes. `None` unless each is a whole string."""
    ends = np.cumsum(np.fromiter(map(len, values), np.int64, len(values)))
    source = np.frombuffer(b"".join(values), np.uint8)
    data, offsets = np.empty(len(source) + Texts.PADDING, np.uint8), np.zeros(len(ends) + 1, int)
    if not _unescape(source, ends, data, offsets):
        return None
    data = data[: offsets[-1] + Texts.PADDING]
    data[-Texts.PADDING :] = 0
    return Texts(data, offsets[:-1], offsets[1:])


@kernel
def _is_utf8(data: Bytes) -> bool:
    at = 0
    while at < len(data):
        stop = min(at + 2 * _BLOCK, len(data))
        if stop == at + 2 * _BLOCK:
            seen = np.uint8(0)
            for byte in range(2 * _BLOCK):
                seen = np.uint8(seen | data[u64(at + byte)])
            if seen < 0x80:
                at = stop
        while at < stop:
            lead = data[u64(at)]
            at += 1
            if lead < 0x80:
                continue
            following = 1 + (lead >= 0xE0) + (lead >= 0xF0)
            # These bounds rule out overlong forms, surrogates and what lies past U+10FFFF.
            low = 0xA0 if lead == 0xE0 else 0x90 if lead == 0xF0 else 0x80
            high = 0x9F if lead == 0xED else 0x8F if lead == 0xF4 else 0xBF
            if not 0xC2 <= lead <= 0xF4 or at + following > len(data):
                return False
            if not low <= data[u64(at)] <= high or data[u64(at + following - 1)] & 0xC0 != 0x80:
                return False
            if following == 3 and data[u64(at + 1)] & 0xC0 != 0x80:
                return False
            at += following
    return True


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
def _unescape(source: Bytes, ends: Indices, data: Bytes, offsets: Indices) -> bool:
    at = size = 0
    for row in range(len(ends)):
        end = ends[row] - 1
        if at >= end or source[at] != _QUOTE:
            return False
        at += 1
        while at < end:
            plain = _next_mark(source, at, end) - at
            for byte in range(plain):
                data[u64(size + byte)] = source[u64(at + byte)]
            at, size = at + plain, size + plain
            if at == end:
                break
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
