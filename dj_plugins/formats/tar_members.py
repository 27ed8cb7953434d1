"""Reads and writes the members of a tar file.

`tarfile` is so slow over a header that it would be most of a filter's run. It also
takes a file that breaks off between two members for a whole one.
"""

import re
import struct
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple
from zlib import adler32

from dj_core import DamagedFile

BLOCK = 512
END_OF_ARCHIVE = bytes(2 * BLOCK)

Read = Callable[[int], bytes]
"""Reads so many bytes of a stream, or fewer at its end."""

_HEADER = struct.Struct("100s24x12s12x8sc100x6s82xc").unpack_from
_FILE_TYPES = frozenset((b"0", b"\0", b"7", b"S"))
_TYPES_WITHOUT_DATA = frozenset((b"1", b"2", b"3", b"4", b"5", b"6"))
_EXTENDED_TYPES = frozenset((b"x", b"X", b"L", b"K", b"g"))
_ONLY_A_TIME = re.compile(rb"\d+ mtime=[\d.]+\n").fullmatch
_FIELD_COMMENT = "dj-field:"
_LONGEST_HEADERS = 16 << 20
# Programs fill up their last record with zeros. More than this is a download that never ended.
_MOST_PADDING = 2 << 20
_SKIP_BYTES = 1 << 20
# This is the start of the year 2000. A fixed time makes equal rows give equal files.
_MODIFIED = 946_684_800


class Member(NamedTuple):
    """One file of an archive."""

    name: str
    header: bytes
    """All the blocks that stand before its data."""
    data: bytes

    @classmethod
    def new(cls, name: str, data: bytes, field: str | None = None) -> "Member":
        """Makes a member. `field` is noted in its header, where the name does not tell it."""
        import tarfile

        info = tarfile.TarInfo(name)
        info.size, info.mtime = len(data), _MODIFIED
        if field is not None:
            info.pax_headers = {"comment": _FIELD_COMMENT + field}
        return cls(name, info.tobuf(tarfile.PAX_FORMAT, "utf-8", "surrogateescape"), data)

    def blocks(self) -> tuple[bytes, bytes, bytes]:
        return self.header, self.data, END_OF_ARCHIVE[: -len(self.data) % BLOCK]


def joined(members: Iterable[Member]) -> bytes:
    return b"".join([block for member in members for block in member.blocks()])


class Header(NamedTuple):
    name: str
    offset: int
    blocks: bytes
    size: int
    is_file: bool
    is_sparse: bool
    field: str | None
    """The field that `Member.new` has noted."""


def headers(read: Read, offset: int = 0) -> Iterator[Header]:
    """Yields the header of everything but folders. Raises `DamagedFile` at a fault.

    After each, the caller must call `read_data` or `skip_data`. The stream stands at `offset`.
    """
    blocks, extended = b"", dict[bytes, bytes]()
    while True:
        block = read(BLOCK)
        try:
            name, size_text, checksum, kind, magic, has_prefix = _HEADER(block)
            # Adler-32 holds one more than the sum of the bytes, and is much faster than sum().
            total = (adler32(block) & 0xFFFF) - (adler32(checksum) & 0xFFFF) + 256
            stated = int(checksum.strip(b"\0 "), 8)
            if (total != stated and not _has_checksum(block, stated)) or len(block) < BLOCK:
                raise ValueError
            size = int(size_text.strip(b"\0 ") or b"0", 8) if size_text < b"\x80" else -1
            if size_text[0] == 0x80:
                size = int.from_bytes(size_text[1:])
            if is_extended := kind in _EXTENDED_TYPES:
                if not 0 <= size <= _LONGEST_HEADERS - len(blocks):
                    raise ValueError
                body = _read_all(read, size + -size % BLOCK)
                if not _ONLY_A_TIME(body, 0, size):
                    extended.update(_attributes(kind, body[:size]))
            elif (size := int(extended.get(b"size", size)) if extended else size) < 0:
                raise ValueError
        except (ValueError, struct.error):
            _check_end(read, block, offset + len(blocks), expects_member=bool(blocks))
            return
        if kind == b"g":
            offset += BLOCK + len(body)
            continue
        if is_extended:
            blocks += block + body
            continue
        blocks += block
        name = name.partition(b"\0")[0]
        if has_prefix != b"\0" and magic == b"ustar\0":
            name = block[345:500].partition(b"\0")[0] + b"/" + name
        field, is_sparse = None, kind == b"S"
        if is_sparse and block[482]:
            blocks += _sparse_map(read)
        if extended:
            name = extended.get(b"GNU.sparse.name") or extended.get(b"path") or name
            is_sparse |= any(key.startswith(b"GNU.sparse.") for key in extended)
            comment = extended.get(b"comment", b"").decode(errors="surrogateescape")
            field = comment[len(_FIELD_COMMENT) :] if comment.startswith(_FIELD_COMMENT) else None
            extended = {}
        if kind in _TYPES_WITHOUT_DATA:
            size = 0
        if kind != b"5":
            text = name.decode("utf-8", "surrogateescape")
            yield Header(text, offset, blocks, size, kind in _FILE_TYPES, is_sparse, field)
        offset += len(blocks) + size + -size % BLOCK
        blocks = b""


def read_data(read: Read, size: int) -> bytes:
    data, padding = read(size), -size % BLOCK
    if len(data) < size or len(read(padding)) < padding:
        raise DamagedFile("the tar file is truncated")
    return data


def skip_data(read: Read, size: int) -> None:
    for left in range(size + -size % BLOCK, 0, -_SKIP_BYTES):
        _read_all(read, min(left, _SKIP_BYTES))


def _read_all(read: Read, size: int) -> bytes:
    if len(data := read(size)) < size:
        raise DamagedFile("the tar file is truncated")
    return data


def _has_checksum(block: bytes, stated: int) -> bool:
    """Some old programs add the bytes up as signed numbers."""
    counted = block[:148] + b" " * 8 + block[156:]
    return stated in (sum(counted), sum(memoryview(counted).cast("b")))


def _attributes(kind: bytes, body: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Yields what a GNU or PAX header says of the next member. Raises `ValueError`."""
    if kind == b"L":
        yield b"path", body.partition(b"\0")[0]
    at = 0
    while kind in b"xX" and at < len(body) and body[at]:
        space = body.index(b" ", at)
        end = at + int(body[at:space])
        if end <= space or body[end - 1 : end] != b"\n":
            raise ValueError
        key, _, value = body[space + 1 : end - 1].partition(b"=")
        yield key, value
        at = end


def _sparse_map(read: Read) -> bytes:
    blocks = [_read_all(read, BLOCK)]
    while blocks[-1][504] and len(blocks) * BLOCK < _LONGEST_HEADERS:
        blocks.append(_read_all(read, BLOCK))
    return b"".join(blocks)


def _check_end(read: Read, block: bytes, offset: int, expects_member: bool) -> None:
    """Raises `DamagedFile` unless a block that is no header starts the archive's closing zeros."""
    if len(block) < BLOCK and (any(block) or not block or expects_member):
        raise DamagedFile("the tar file is truncated")
    if any(block) or expects_member:
        problem = f"is damaged at byte {offset:,}" if offset else "is damaged, or is none at all"
        raise DamagedFile(f"the tar file {problem}")
    rest = read(_MOST_PADDING)
    if rest.strip(b"\0"):
        raise DamagedFile(
            f"the tar file is damaged at byte {offset:,}, or another was appended to it there"
        )
    if len(rest) == _MOST_PADDING:
        raise DamagedFile(f"the tar file has only zeros at byte {offset:,} and far beyond")
