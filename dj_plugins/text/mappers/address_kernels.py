"""Linear-time scanners that find what the patterns for e-mail addresses and links match.

Each looks for a byte that every match has, and works outwards from it. Both note
(row, start, end) of the matches that `found` has room for, and return how many there are.
"""

from dj_core import kernel
from dj_plugins.text.mappers.edit_kernels import Array

_OPEN, _CLOSE, _DOT, _SLASH, _W = b"()./w"
_LOWER_CASE = 32

# Flags of characters. `addresses.CLASSES` has the pattern of each.
MAILBOX = 1 << 0
MAIL_HOST = 1 << 1
LOWER = 1 << 2
WORD = 1 << 3
LETTER = 1 << 4
DIGIT = 1 << 5
SCHEME = 1 << 6
AFTER_SCHEME = 1 << 7
HOST = 1 << 8
BODY = 1 << 9
ENDING = 1 << 10


@kernel
def _note(found: Array, count: int, row: int, start: int, end: int) -> int:
    if count < len(found):
        found[count, 0], found[count, 1], found[count, 2] = row, start, end
    return count + 1


@kernel
def _next_anchor(data: Array, at: int, end: int, anchors: Array) -> int:
    rest = data[at:end]
    for offset, byte in enumerate(rest):
        if anchors[byte]:
            return at + offset
    return end


@kernel
def _ahead(data: Array, at: int, end: int, flags: Array) -> tuple[int, int]:
    """The flags of the character at a position (none at the end), and where it ends."""
    if at >= end:
        return 0, at
    char, after = data[at] + 0, at + 1
    if char >= 0x80:
        width = 2 + (char >= 0xE0) + (char >= 0xF0)
        char &= 0x7F >> width
        for after in range(at + 2, at + width + 1):
            char = char << 6 | data[after - 1] & 0x3F
    return flags[char] + 0, after


@kernel
def _behind(data: Array, at: int, first: int, flags: Array) -> tuple[int, int]:
    """The flags of the character before a position (none at `first`), and where it starts."""
    if at <= first:
        return 0, at
    start = at - 1
    while data[start] & 0xC0 == 0x80:
        start -= 1
    return _ahead(data, start, at, flags)[0], start


@kernel
def _run_end(data: Array, at: int, end: int, flags: Array, wanted: int) -> int:
    while True:
        kind, after = _ahead(data, at, end, flags)
        if not kind & wanted:
            return at
        at = after


@kernel
def _run_start(data: Array, at: int, first: int, flags: Array, wanted: int, most: int) -> int:
    for _ in range(most):
        kind, before = _behind(data, at, first, flags)
        if not kind & wanted:
            break
        at = before
    return at


@kernel
def find_emails(
    data: Array, starts: Array, ends: Array, anchors: Array, flags: Array, found: Array
) -> int:
    count = 0
    for row in range(len(starts)):
        done, end = starts[row], ends[row]
        at = _next_anchor(data, done, end, anchors)
        while at < end:
            start = _run_start(data, at, done, flags, MAILBOX, at - done)
            dot = _run_end(data, at + 1, end, flags, MAIL_HOST) - 2
            while dot > at + 1 and not (data[dot] == _DOT and flags[data[dot + 1]] & LOWER):
                dot -= 1
            if start < at < dot - 1:
                done = _run_end(data, dot + 1, end, flags, LOWER)
                count = _note(found, count, row, start, done)
            at = _next_anchor(data, at + 1, end, anchors)
    return count


@kernel
def _brackets_end(data: Array, at: int, end: int, flags: Array) -> int:
    """The end of `(...)`, which may hold non-empty brackets one level deep; -1 if it is not so."""
    while True:
        at = _run_end(data, at + 1, end, flags, BODY)
        if at < end and data[at] == _CLOSE:
            return at + 1
        if at == end or data[at] != _OPEN:
            return -1
        close = _run_end(data, at + 1, end, flags, BODY)
        if close == at + 1 or close == end or data[close] != _CLOSE:
            return -1
        at = close


@kernel
def _last_part(data: Array, at: int, end: int, flags: Array) -> tuple[int, int]:
    """Follow a link's characters and brackets, and return the last of them that can end it."""
    last_start = last_end = -1
    while at < end:
        kind, after = _ahead(data, at, end, flags)
        if data[at] == _OPEN:
            kind, after = BODY | ENDING, _brackets_end(data, at, end, flags)
        if after < 0 or not kind & BODY:
            break
        if kind & ENDING:
            last_start, last_end = at, after
        at = after
    return last_start, last_end


@kernel
def _word_edge(data: Array, at: int, end: int, first: int, flags: Array, wanted: int) -> int:
    """The first word boundary from `at` on with a wanted character after it, or `end`."""
    previous = _behind(data, at, first, flags)[0]
    while at < end:
        kind, after = _ahead(data, at, end, flags)
        if kind & wanted and (kind ^ previous) & WORD:
            break
        previous, at = kind, after
    return at


@kernel
def _scheme_start(data: Array, colon: int, done: int, first: int, flags: Array) -> int:
    """Where `http:` starts, or -1. Like its siblings, it looks back no further than `done`."""
    start = _run_start(data, colon, done, flags, SCHEME, colon - done)
    last = _behind(data, colon, start, flags)[1]
    start = _word_edge(data, start, last, first, flags, LETTER)
    return start if start < last else -1


@kernel
def _host_start(data: Array, slash: int, done: int, first: int, flags: Array) -> int:
    """Where `example.com/` starts, or -1."""
    dot = _run_start(data, slash, done, flags, LETTER, 4) - 1
    if dot <= done or data[dot] != _DOT or _behind(data, slash, done, flags)[1] <= dot + 1:
        return -1
    start = _run_start(data, dot, done, flags, HOST, dot - done)
    start = _word_edge(data, start, dot, first, flags, HOST)
    return start if start < dot else -1


@kernel
def _www_start(data: Array, dot: int, done: int, first: int, flags: Array) -> int:
    """Where `www2.` starts, or -1."""
    start = _run_start(data, dot, done, flags, DIGIT, 3) - 3
    for at in range(start, start + 3):
        if at < done or data[at] | _LOWER_CASE != _W:
            return -1
    return -1 if _behind(data, start, first, flags)[0] & WORD else start


@kernel
def find_links(
    data: Array, starts: Array, ends: Array, anchors: Array, flags: Array, found: Array
) -> int:
    """A link is a scheme, `www.` or a host, then two or more parts, as many as can end one."""
    count = 0
    for row in range(len(starts)):
        first = done = starts[row]
        end = ends[row]
        at = _next_anchor(data, done, end, anchors)
        while at < end:
            start, body = -1, at + 1
            if data[at] == _DOT:
                start = _www_start(data, at, done, first, flags)
            elif data[at] == _SLASH:
                start = _host_start(data, at, done, first, flags)
            else:
                kind, body = _ahead(data, body, end, flags)
                if kind & AFTER_SCHEME:
                    start = _scheme_start(data, at, done, first, flags)
            last_start, last_end = _last_part(data, body, end if start >= 0 else body, flags)
            if last_start > body:
                if data[at] == _DOT:
                    # In `a.www.b.com/cd` the host starts earlier, and the leftmost match wins.
                    slash = _run_end(data, at, end, flags, HOST)
                    if slash + 1 < last_start and data[slash] == _SLASH:
                        host = _host_start(data, slash, done, first, flags)
                        start = host if 0 <= host < start else start
                count = _note(found, count, row, start, last_end)
                done = last_end
            at = _next_anchor(data, max(at + 1, done), end, anchors)
    return count
