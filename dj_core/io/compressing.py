"""Compresses output as gzip, zstd, bzip2 or xz."""

import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, BinaryIO, cast

_MEMBER_BYTES = 4 << 20


def compress(data: bytes, codec: str) -> bytes:
    """Returns one member of a compressed file. Members may be joined."""
    if codec == "gzip":
        return zlib.compress(data, 6, wbits=31)
    if codec == "zstd":
        import zstandard

        return zstandard.ZstdCompressor(write_checksum=True).compress(data)
    if codec == "bzip2":
        import bz2

        return bz2.compress(data)
    import lzma

    return lzma.compress(data, preset=3)


@contextmanager
def compressing(
    out: BinaryIO, codec: str | None, threads: int = 0, is_one_stream: bool = False
) -> Iterator[BinaryIO]:
    """Yields a file that compresses into `out`. Any number of threads above 0 gives equal bytes.

    `is_one_stream` is for readers that stop after the first member, as Python's `tarfile` may.
    """
    if codec is None:
        yield out
    elif codec == "zstd":
        import zstandard

        # One frame, because some readers of zstd stop silently after the first.
        compressor = zstandard.ZstdCompressor(write_checksum=True, threads=threads)
        with compressor.stream_writer(out, closefd=False) as stream:
            yield cast(BinaryIO, stream)
    elif is_one_stream:
        with _stream(out, codec) as file:
            yield file
    else:
        yield cast(BinaryIO, members := _Members(out, codec, max(threads, 1)))
        members.finish()


def _stream(out: BinaryIO, codec: str) -> Any:
    if codec == "gzip":
        from isal import igzip

        return igzip.IGzipFile("", "wb", fileobj=out, mtime=0)  # type: ignore[no-untyped-call]
    if codec == "bzip2":
        import bz2

        return bz2.BZ2File(out, "wb")
    import lzma

    return lzma.LZMAFile(out, "wb", preset=3)


class _Members(io.RawIOBase):
    """Compresses what is written as members of a fixed size, several at a time."""

    def __init__(self, out: BinaryIO, codec: str, threads: int) -> None:
        self._out = out
        self._codec = codec
        self._threads = threads
        self._held = bytearray()

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._held += memoryview(data)
        if len(self._held) > self._threads * _MEMBER_BYTES:
            self._compress((len(self._held) - 1) // _MEMBER_BYTES * _MEMBER_BYTES)
        return len(data)

    def finish(self) -> None:
        self._compress(max(len(self._held), 1))

    def _compress(self, size: int) -> None:
        from concurrent.futures import ThreadPoolExecutor

        blocks = [self._held[at : at + _MEMBER_BYTES] for at in range(0, size, _MEMBER_BYTES)]
        del self._held[:size]
        with ThreadPoolExecutor(self._threads) as pool:
            self._out.writelines(pool.map(partial(compress, codec=self._codec), blocks))
