"""Reads gzip, zstd, bzip2 and xz."""

import re
import sys
import zlib
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO

SUFFIXES = {
    "gz": "gzip", "gzip": "gzip", "zst": "zstd", "zstd": "zstd", "bz2": "bzip2", "xz": "xz",
}  # fmt: skip

_MAGIC = re.compile(
    rb"(?P<gzip>\x1f\x8b)"
    rb"|(?P<zstd>\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18)"
    rb"|(?P<bzip2>BZh[1-9](?:1AY&SY|\x17rE8P\x90))"
    rb"|(?P<xz>\xfd7zXZ\x00)"
)
_CHUNK_BYTES = 256 << 10


class DamagedFile(Exception):
    """Says that the rest of a file cannot be read, as when an archive breaks off."""


def codec_of(head: bytes) -> str | None:
    """Returns the name of the compression that a file's first bytes show, if any."""
    return found.lastgroup if (found := _MAGIC.match(head)) else None


def decompress(source: BinaryIO, codec: str, can_rewind: bool = True) -> Iterator[bytes]:
    """Yields the content of every member. Raises `DamagedFile` after all that could be read."""
    chunks, data_errors = _gzip(source, can_rewind) if codec == "gzip" else _OTHERS[codec](source)
    try:
        yield from chunks
    except EOFError:
        raise DamagedFile(f"the {codec} data is truncated") from None
    except data_errors as error:
        # An error of the operating system has a number, and says nothing about the data.
        if getattr(error, "errno", None):
            raise
        raise DamagedFile(f"the {codec} data is damaged ({error})") from None


_Content = tuple[Iterator[bytes], tuple[type[Exception], ...]]
"""The decompressed chunks, and the errors that the library raises on bad data."""


def _chunks(file: Any, size: int = _CHUNK_BYTES) -> Iterator[bytes]:
    with file:
        while chunk := file.read1(size):
            yield chunk


def _gzip(source: BinaryIO, can_rewind: bool) -> _Content:
    import gzip

    from isal import igzip, isal_zlib

    def content() -> Iterator[bytes]:
        # ISA-L is over twice as fast as zlib, but drops the last chunk before a fault. zlib
        # reads that chunk again, and reads all of a pipe, which cannot go back far.
        given = 0
        if can_rewind:
            try:
                for chunk in _chunks(igzip.open(source)):  # type: ignore[no-untyped-call]
                    given += len(chunk)
                    yield chunk
                return
            except (EOFError, gzip.BadGzipFile, isal_zlib.error):  # type: ignore[misc]
                source.seek(0)
        file = gzip.open(source)  # noqa: SIM115
        file.seek(given)
        yield from _chunks(file, 16 << 10)

    return content(), (gzip.BadGzipFile, zlib.error)


def _zstd(source: BinaryIO) -> _Content:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd

    long_windows: dict[int, int] = {zstd.DecompressionParameter.window_log_max: 31}
    return _chunks(zstd.ZstdFile(source, options=long_windows)), (zstd.ZstdError,)


def _bzip2(source: BinaryIO) -> _Content:
    import bz2

    return _members(source, bz2.BZ2Decompressor), (OSError,)


def _xz(source: BinaryIO) -> _Content:
    import lzma

    return _members(source, lzma.LZMADecompressor), (lzma.LZMAError,)


def _members(source: BinaryIO, new_decompressor: Callable[[], Any]) -> Iterator[bytes]:
    """Stands in for `bz2.open` and `lzma.open`, which stop silently at a damaged later member."""
    data = b""
    while data := data or source.read(_CHUNK_BYTES):
        if data := data.lstrip(b"\0"):
            member = new_decompressor()
            while not member.eof:
                chunk, data = member.decompress(data, _CHUNK_BYTES), b""
                if chunk:
                    yield chunk
                elif not (member.eof or (data := source.read(_CHUNK_BYTES))):
                    raise EOFError
            data = member.unused_data


_OTHERS = {"zstd": _zstd, "bzip2": _bzip2, "xz": _xz}
