"""Loops that read characters: replacing them, trimming, and finding the lines that ftfy may fix."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

from dj_core import kernel

Array: TypeAlias = NDArray[Any]

_LF, _CR, _HASH, _AMPERSAND, _SEMICOLON = b"\n\r#&;"
_LONGEST_ENTITY = 24

# What `find_lines` says of a line. The first four are also flags of the characters in it.
REPLACEABLE = 1
UNSTABLE = 2
"""Normalisation may change it."""
DAMAGED = 4
"""It looks like mojibake, or holds a terminal escape."""
MARKUP = 8
"""A `<` is in this line or an earlier one."""
ENTITY = 16
ALPHANUMERIC = 32
"""A flag of characters only: it can be part of an entity's name."""


@kernel
def _decode(data: Array, at: int) -> tuple[int, int]:
    """The code point at a position, and the next position."""
    lead = data[at] + 0
    if lead < 0x80:
        return lead, at + 1
    second = data[at + 1] & 0x3F
    if lead < 0xE0:
        return (lead & 0x1F) << 6 | second, at + 2
    rest = second << 6 | data[at + 2] & 0x3F
    if lead < 0xF0:
        return (lead & 0x0F) << 12 | rest, at + 3
    return (lead & 0x07) << 18 | rest << 6 | data[at + 3] & 0x3F, at + 4


@kernel
def _copy(source: Array, start: int, end: int, out: Array, size: int) -> int:
    """Append to the first `size` bytes of `out`, and return the new size."""
    # Indices that count from 0 let the compiler drop its check for negative ones, and vectorise.
    piece, room = source[start:end], out[size:]
    for at in range(len(piece)):
        room[at] = piece[at]
    return size + end - start


@kernel
def _skip(data: Array, at: int, end: int, stops: Array) -> int:
    """The position of the next byte that is marked in `stops`, or `end`."""
    rest = data[at:end]
    for offset in range(len(rest)):
        if stops[rest[offset]]:
            return at + offset
    return end


@kernel
def splice(
    data: Array,
    starts: Array,
    ends: Array,
    spans: Array,
    new_data: Array,
    new_starts: Array,
    new_ends: Array,
    out: Array,
    out_ends: Array,
) -> None:
    """Write out each row that has spans (row, start, end), with a new text in place of each."""
    size = written = done = 0
    for span in range(len(spans)):
        row = spans[span, 0]
        if span == 0 or spans[span - 1, 0] != row:
            done = starts[row]
        size = _copy(data, done, spans[span, 1], out, size)
        size = _copy(new_data, new_starts[span], new_ends[span], out, size)
        done = spans[span, 2]
        if span + 1 == len(spans) or spans[span + 1, 0] != row:
            size = _copy(data, done, ends[row], out, size)
            out_ends[written] = size
            written += 1


@kernel
def translate(
    data: Array,
    starts: Array,
    ends: Array,
    leads: Array,
    entries: Array,
    new_data: Array,
    new_ends: Array,
    crlf_is_one: bool,
    out: Array,
    out_ends: Array,
    changed: Array,
) -> None:
    """Replace each character that has an entry. Rows not yet `changed` are written only if so."""
    size = 0
    for row in range(len(starts)):
        done, end = starts[row], ends[row]
        at = _skip(data, done, end, leads)
        while at < end:
            char, after = _decode(data, at)
            entry = entries[char]
            if entry:
                changed[row] = True
                size = _copy(data, done, at, out, size)
                if not (crlf_is_one and char == _CR and after < end and data[after] == _LF):
                    size = _copy(new_data, new_ends[entry - 1], new_ends[entry], out, size)
                done = after
            at = after if after == end or leads[data[after]] else _skip(data, after, end, leads)
        if changed[row]:
            size = _copy(data, done, end, out, size)
        out_ends[row] = size


@kernel
def trim(data: Array, starts: Array, ends: Array, is_space: Array) -> None:
    """Move each row's start and end inwards past spaces."""
    for row in range(len(starts)):
        while starts[row] < ends[row]:
            char, after = _decode(data, starts[row])
            if not is_space[char]:
                break
            starts[row] = after
        while starts[row] < ends[row]:
            last = ends[row] - 1
            while data[last] & 0xC0 == 0x80:
                last -= 1
            if not is_space[_decode(data, last)[0]]:
                break
            ends[row] = last


@kernel
def _is_entity(data: Array, name: int, end: int, flags: Array) -> bool:
    """Whether what follows an ampersand has the shape of `#39;` or `amp;`."""
    if name < end and data[name] == _HASH:
        name += 1
    at = name
    while at < end and at - name < _LONGEST_ENTITY and flags[data[at]] & ALPHANUMERIC:
        at += 1
    return bool(name < at < end and data[at] == _SEMICOLON)


@kernel
def find_lines(
    data: Array,
    starts: Array,
    ends: Array,
    line_break: int,
    max_chars: int,
    stops: Array,
    flags: Array,
    steps: Array,
    first_steps: Array,
    last_steps: Array,
    found: Array,
) -> int:
    """Note (row, start, end, flags) of each line that may need fixing, and count them.

    A line ends after the byte `line_break`, or after `max_chars`. Mojibake is found by the
    shift-and method: each bit of two words stands for a step of a telltale sequence, and `steps`
    has the bits that each character fits. A line with no byte in `stops` is plain.
    """
    count = 0
    first_low, first_high = first_steps[0], first_steps[1]
    last_low, last_high = last_steps[0], last_steps[1]
    for row in range(len(starts)):
        at, end, markup = starts[row], ends[row], 0
        while at < end:
            start, plain_end = at, min(end, at + max_chars)
            at = _skip(data, start, plain_end, stops)
            if at == plain_end:
                continue
            if data[at] == line_break:
                at += 1
                continue
            at, seen, low, high, complete = start, markup, 0, 0, 0
            for _ in range(max_chars):
                char, at = _decode(data, at)
                seen |= flags[char]
                low = (low << 1 | first_low) & steps[char, 0]
                high = (high << 1 | first_high) & steps[char, 1]
                complete |= low & last_low | high & last_high
                if char == _AMPERSAND and _is_entity(data, at, end, flags):
                    seen |= ENTITY
                if char == line_break or at == end:
                    break
            markup = seen & MARKUP
            if complete:
                seen |= DAMAGED
            if seen & (REPLACEABLE | UNSTABLE | DAMAGED | ENTITY):
                if count < len(found):
                    found[count, 0], found[count, 1] = row, start
                    found[count, 2], found[count, 3] = at, seen
                count += 1
    return count
