"""Kernels that read UTF-8: character classes, lines and words.

Row i is `data[starts[i]:ends[i]]`, and padding follows it. Indices are cast to `u64` in hot
loops, since a signed index costs a test for a negative one.
"""

from typing import Any

import numpy as np

from dj_core import Indices, kernel
from dj_plugins.text.ngrams import mix
from dj_plugins.text.ragged import Bytes, Hashes, Small

u64: Any = np.uint64

# Bits of the class table. They lie a byte apart, so a sum of entries holds a count of each.
ALPHANUMERIC = 1
LETTER = 1 << 8
SPECIAL = 1 << 16

# Bits of the lower-case table.
CODE_POINT = (1 << 21) - 1
STRIPPED = 1 << 21
IRREGULAR = 1 << 22

_EACH_BYTE = 0x0101010101010101
_ALL_BITS = u64(2**64 - 1)
_HIGH_BITS = u64(0x8080808080808080)
_SEED = u64(0x243F6A8885A308D3)
_MULTIPLIER = u64(0x9E3779B97F4A7C15)


@kernel
def _load8(data: Bytes, at: int) -> Any:
    """Eight bytes as one little-endian number. This compiles to a single load."""
    chunk = u64(0)
    for byte in range(8):
        chunk |= u64(data[u64(at + byte)]) << u64(8 * byte)
    return chunk


@kernel
def _decode(data: Bytes, at: int) -> tuple[Any, int]:
    """The code point that starts here, and where the next starts."""
    lead = np.int64(data[u64(at)])
    if lead < 0x80:
        return u64(lead), at + 1
    code = (lead & 0x1F) << 6 | data[u64(at + 1)] & 0x3F
    if lead < 0xE0:
        return u64(code), at + 2
    code = code << 6 | data[u64(at + 2)] & 0x3F
    if lead < 0xF0:
        return u64(code), at + 3
    return u64((code << 6 | data[u64(at + 3)] & 0x3F) & CODE_POINT), at + 4


@kernel
def _length(data: Bytes, start: int, end: int) -> Any:
    length = 0
    for at in range(start, end):
        length += data[u64(at)] & 0xC0 != 0x80
    return length


@kernel
def count_characters(data: Bytes, starts: Indices, ends: Indices, lengths: Indices) -> None:
    for row in range(len(starts)):
        lengths[row] = _length(data, starts[row], ends[row])


@kernel
def count_classes(
    data: Bytes, starts: Indices, ends: Indices, classes: Small, counts: Indices
) -> None:
    """Fill each row of `counts`: characters, alphanumeric ones, letters, special ones."""
    for row in range(len(starts)):
        at, end = starts[row], ends[row]
        counts[row, 0] = _length(data, at, end)
        while at < end:
            stop = min(at + 255, end)  # No count may outgrow its byte.
            packed = 0
            while at < stop:
                if at + 8 <= stop and not _load8(data, at) & _HIGH_BITS:
                    for byte in range(8):
                        packed += classes[data[u64(at + byte)]]
                    at += 8
                    continue
                mixed_until = min(at + 16, stop)
                while at < mixed_until:
                    code, at = _decode(data, at)
                    packed += classes[code]
            counts[row, 1] += packed & 0xFF
            counts[row, 2] += packed >> 8 & 0xFF
            counts[row, 3] += packed >> 16


@kernel
def _has_byte_below(chunk: Any, limit: int) -> Any:
    return (chunk - u64(_EACH_BYTE * limit)) & ~chunk & _HIGH_BITS


@kernel
def _next_break(data: Bytes, at: int, end: int) -> tuple[int, int]:
    """Where the next line break starts and ends; the end of the row if there is none."""
    while at < end:
        chunk = _load8(data, at)
        # A break starts with a control character, C2 or E2, and the last two differ in one bit.
        leads = (chunk | u64(_EACH_BYTE * 0x20)) ^ u64(0xE2E2E2E2E2E2E2E2)
        if not _has_byte_below(chunk, 0x1F) | _has_byte_below(leads, 1):
            at += 8
            continue
        stop = min(at + 8, end)
        while at < stop:
            code, after = _decode(data, at)
            if data[u64(at)] & 0xC0 == 0x80:
                after = at + 1
            elif code == 0x0D and after < end and data[after] == 0x0A:
                return at, after + 1
            elif 0x0A <= code <= 0x0D or 0x1C <= code <= 0x1E or code == 0x85 or code | 1 == 0x2029:
                return at, after
            at = after
    return end, end


@kernel
def measure_lines(
    data: Bytes, starts: Indices, ends: Indices, counts: Indices, longest: Indices
) -> None:
    """Count each row's lines, and the characters of its longest."""
    for row in range(len(starts)):
        at, end = starts[row], ends[row]
        count = most = 0
        while at < end:
            stop, after = _next_break(data, at, end)
            if stop - at > most:
                most = max(most, _length(data, at, stop))
            count += 1
            at = after
        counts[row], longest[row] = count, most


@kernel
def locate_lines(
    data: Bytes, starts: Indices, ends: Indices, line_starts: Indices, line_ends: Indices
) -> None:
    line = 0
    for row in range(len(starts)):
        at = starts[row]
        while at < ends[row]:
            line_starts[line] = at
            line_ends[line], at = _next_break(data, at, ends[row])
            line += 1


@kernel
def split_tokens(
    data: Bytes, starts: Indices, ends: Indices, separators: Bytes, edges: Small, offsets: Indices
) -> None:
    """Write to `edges` where each token starts and ends, counted from the start of its row."""
    count = 0
    for row in range(len(starts)):
        start, size = starts[row], ends[row] - starts[row]
        was_separator = np.uint8(1)
        for at in range(size):
            # Always written and seldom kept: a branch here would be guessed wrong at every word.
            is_separator = separators[data[u64(start + at)]]
            edges[u64(count)] = at
            count += is_separator ^ was_separator
            was_separator = is_separator
        edges[count] = size
        count += count & 1
        offsets[row + 1] = count >> 1


@kernel
def _skip(data: Bytes, at: int, end: int, table: Small, bit: int) -> int:
    """Where the first character without this bit starts, or the end."""
    while at < end:
        code, after = _decode(data, at)
        if not table[code] & bit:
            break
        at = after
    return at


@kernel
def _skip_back(data: Bytes, end: int, table: Small, bit: int) -> int:
    """Where the last character without this bit ends. There must be one."""
    while True:
        back = end - 1
        while data[u64(back)] & 0xC0 == 0x80:
            back -= 1
        if not table[_decode(data, back)[0]] & bit:
            return end
        end = back


@kernel
def count_words(
    data: Bytes,
    starts: Indices,
    edges: Small,
    first: Indices,
    last: Indices,
    classes: Small,
    counts: Indices,
) -> None:
    """Count each row's tokens that hold more than special characters."""
    for row in range(len(starts)):
        start, count = starts[row], 0
        for token in range(first[row], last[row]):
            at, end = start + edges[u64(2 * token)], start + edges[u64(2 * token + 1)]
            count += _skip(data, at, end, classes, SPECIAL) < end
        counts[row] = count


@kernel
def strip_words(
    data: Bytes,
    starts: Indices,
    edges: Small,
    first: Indices,
    last: Indices,
    classes: Small,
    word_starts: Indices,
    word_ends: Indices,
    offsets: Indices,
) -> None:
    """Locate what is left of each token without the special characters at its ends."""
    count = 0
    for row in range(len(starts)):
        for token in range(first[row], last[row]):
            end = starts[row] + edges[2 * token + 1]
            at = _skip(data, starts[row] + edges[2 * token], end, classes, SPECIAL)
            if at == end:
                continue
            word_starts[count], word_ends[count] = at, _skip_back(data, end, classes, SPECIAL)
            count += 1
        offsets[row + 1] = count


@kernel
def join_words(
    data: Bytes, starts: Indices, ends: Indices, offsets: Indices, joined: Bytes, row_ends: Indices
) -> None:
    """Copy the words into one buffer, each followed by a space."""
    size = 0
    for row in range(len(row_ends)):
        for word in range(offsets[row], offsets[row + 1]):
            for at in range(starts[word], ends[word]):
                joined[u64(size)] = data[u64(at)]
                size += 1
            joined[size] = 0x20
            size += 1
        row_ends[row] = size


@kernel
def _hash_ascii(data: Bytes, at: int, end: int) -> tuple[Any, bool]:
    """A hash of the lower case, eight bytes at a time, and whether the word was ASCII indeed."""
    state, seen = _SEED * u64(end - at), u64(0)
    while at < end:
        chunk = _load8(data, at) & _ALL_BITS >> u64(8 * max(at + 8 - end, 0))
        seen |= chunk
        # The high bit of each byte tells whether it is at least A, and whether it is past Z.
        from_a, past_z = chunk + u64(_EACH_BYTE * (128 - 65)), chunk + u64(_EACH_BYTE * (128 - 91))
        state = mix(state ^ (chunk | (from_a & ~past_z & _HIGH_BITS) >> u64(2)))
        at += 8
    return state, not seen & _HIGH_BITS


@kernel
def _hash_unicode(data: Bytes, at: int, end: int, lower_case: Small) -> tuple[Any, bool]:
    """A hash of the lower case, and whether every character was regular."""
    state, seen = _SEED, 0
    while at < end:
        code, at = _decode(data, at)
        seen |= lower_case[code]
        state = ((state << u64(29) | state >> u64(35)) ^ u64(lower_case[code])) * _MULTIPLIER
    return mix(state), not seen & IRREGULAR


@kernel
def hash_words(
    data: Bytes,
    starts: Indices,
    edges: Small,
    first: Indices,
    last: Indices,
    lower_case: Small,
    hashes: Hashes,
    offsets: Indices,
    irregular: Indices,
) -> int:
    """Hash each token, lowercased and then stripped, unless that leaves nothing.

    A word with an irregular character gets its place in `hashes`, start and end noted in
    `irregular`, for Python to lowercase. Returns their number.
    """
    count = noted = 0
    for row in range(len(starts)):
        row_start = starts[row]
        for token in range(first[row], last[row]):
            start, end = row_start + edges[u64(2 * token)], row_start + edges[u64(2 * token + 1)]
            at = _skip(data, start, end, lower_case, STRIPPED)
            if at == end:
                continue
            stop = _skip_back(data, end, lower_case, STRIPPED)
            value, is_exact = _hash_ascii(data, at, stop)
            if not is_exact:
                value, is_exact = _hash_unicode(data, at, stop, lower_case)
            if not is_exact:
                irregular[noted, 0], irregular[noted, 1], irregular[noted, 2] = count, start, end
                noted += 1
            hashes[u64(count)] = value
            count += 1
        offsets[row + 1] = count
    return noted
