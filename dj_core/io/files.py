"""Opens one input file, wherever it lies and however it is compressed or encoded."""

import codecs
import io
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import BinaryIO

from dj_core.contracts import encodings
from dj_core.contracts.errors import UsageError
from dj_core.contracts.formats import Chunk
from dj_core.io import compression, pipes
from dj_core.io.compression import DamagedFile
from dj_core.io.names import split_name
from dj_core.io.remote import Store, is_url
from dj_core.io.sources import walk
from dj_core.recipe.io_settings import IoSettings

_HEAD_BYTES = 64 << 10
_CHUNK_BYTES = 256 << 10
SHOWN_BYTES = 1000
"""How much of an oversized row `errors.jsonl` shows."""
LFS_POINTER_BYTES = 1024
"""A Git LFS pointer is smaller than this, by its specification."""
_LFS_POINTER = re.compile(rb"version https://\S+/spec/v1\s+(ext-.+\s+)*oid \w+:\w+\s+size \d+")


def too_long(limit: int) -> str:
    return f"the row is longer than max_row_size ({limit:,} bytes); raise that to read it"


def refuse_empty_archive(name: str) -> None:
    """Raises `UsageError` if the name of a file of zero bytes says that it is compressed."""
    if suffix := split_name(name)[2]:
        raise UsageError(
            f"{name} is empty (0 bytes), which no whole .{suffix} file is: it was truncated while "
            "it was written or downloaded. Fetch it again, or remove it."
        )


@dataclass(frozen=True)
class Lines:
    """Some whole lines as UTF-8, or else the error of one line that could not be read."""

    data: bytes
    size: int
    """The number of stored bytes that the lines came from."""
    fault: Chunk | None = None


class InputFile:
    """Gives a reader the content of a path, a URL or `-`. It can be pickled.

    The first look at the content raises `UsageError` for a Git LFS pointer or an empty archive.
    """

    def __init__(self, name: str, settings: IoSettings) -> None:
        self.name = name
        """The path or the URL, as the run lists it."""
        self.options = settings.read_options
        """The recipe's `read_options`."""
        self.max_row_size = settings.max_row_size
        """The most bytes that one row may have."""
        self._store = Store(name, settings.storage_options) if is_url(name) else None
        # A worker on a cluster has another working directory.
        self._path = name if name.startswith("/") else f"{os.getcwd()}/{name}"
        self.is_pipe = pipes.is_pipe(name)
        """Whether it can be read only once, as standard input can."""
        self._offset = self._counted = 0
        # A small file is read whole at the first look, so that it is opened only once.
        self._whole: bytes | None = None
        self._can_seek = True

    def __getstate__(self) -> dict[str, object]:
        state = {key: value for key, value in vars(self).items() if not key.endswith("head")}
        return {**state, "_whole": None}

    @property
    def format(self) -> str:
        """The format that `read_options` or else the file's suffix names, such as `jsonl`."""
        return self.options.format or split_name(self.name)[1]

    def sniff(self) -> str | None:
        """Returns `parquet`, `arrow`, `tar` or `jsonl`, if the first bytes show that."""
        if self._plain_head.startswith((b"ustar\0", b"ustar  \0"), 257):
            return "tar"
        if self._plain_head.startswith(b"PAR1"):
            return "parquet"
        if self._plain_head.startswith((b"ARROW1", b"\xff\xff\xff\xff")):
            return "arrow"
        return "jsonl" if self.head.lstrip()[:1] in b"{[" else None

    @property
    def too_long(self) -> str:
        """The error message for a row that is longer than `max_row_size`."""
        return too_long(self.max_row_size)

    @staticmethod
    def utf8_fault(row: bytes) -> str | None:
        """Returns the error message for a row that is not UTF-8, or else `None`."""
        try:
            row.decode()
        except UnicodeDecodeError as error:
            return encodings.utf8_error(error)
        return None

    def open(self) -> BinaryIO:
        """Opens the bytes as they are stored."""
        if self._whole is not None:
            return io.BytesIO(self._whole)
        if self._store is not None:
            return self._store.open()
        if self.is_pipe:
            return pipes.open_pipe(self.name)
        try:
            return open(self._path, "rb")
        except (FileNotFoundError, PermissionError) as error:
            raise UsageError(f"cannot read the input '{self.name}': {error.strerror}") from None

    def unpacked(self) -> BinaryIO:
        """Opens the decompressed bytes, as far as they can be read, as a file that can seek."""
        if self.workers_can_seek:
            return self.open()
        from tempfile import TemporaryFile

        copy = TemporaryFile()  # noqa: SIM115
        with suppress(DamagedFile):
            copy.writelines(self.content())
        copy.seek(0)
        return copy

    def size(self) -> int:
        """Returns the number of stored bytes."""
        with self.open() as source:
            return source.seek(0, os.SEEK_END)

    def files_inside(self) -> dict[str, int]:
        """Returns the size of each file directly in this folder, in the order of their names."""
        entries = self._store.listing()[0] if self._store else sorted(walk(self._path))
        start = len((self.name if self._store else self._path).rstrip("/")) + 1
        sizes = {entry.name[start:].lstrip("/"): entry.size for entry in entries}
        return {name: size for name, size in sizes.items() if "/" not in name}

    @cached_property
    def _stored_head(self) -> bytes:
        with self.open() as source:
            start = source.read(_HEAD_BYTES if self.is_pipe else _CHUNK_BYTES)
            # An HTTP server may ignore requests for a range, and start from the beginning.
            self._can_seek = getattr(getattr(source, "raw", None), "has_ranges", True)
        if not start:
            refuse_empty_archive(self.name)
        if len(start) < LFS_POINTER_BYTES and _LFS_POINTER.match(start):
            raise UsageError(
                f"{self.name} is a Git LFS pointer, and not the data that it points to. "
                "Run git lfs pull in its repository."
            )
        if len(start) < _CHUNK_BYTES and not self.is_pipe:
            self._whole = start
        return start[:_HEAD_BYTES]

    @cached_property
    def codec(self) -> str | None:
        """The compression that the first bytes show, such as `gzip`."""
        return compression.codec_of(self._stored_head)

    @property
    def workers_can_seek(self) -> bool:
        """Whether a worker can open the file and go straight to its piece."""
        return self.codec is None and self._can_seek and not self.is_pipe

    @property
    def has_seekable_lines(self) -> bool:
        """Whether a worker can find the start of a line from any position in the file."""
        return self.workers_can_seek and self.encoding == encodings.UTF8 and self.newline == b"\n"

    def content(self) -> Iterator[bytes]:
        """Yields the decompressed bytes. Raises `DamagedFile` at a fault in the archive."""
        self._offset = self._counted = 0
        codec = self.codec
        with self.open() as source:
            plain = iter(lambda: source.read(_CHUNK_BYTES), b"")
            chunks = compression.decompress(source, codec, not self.is_pipe) if codec else plain
            for chunk in chunks:
                self._offset = source.tell()
                yield chunk

    def progress(self) -> int:
        """Returns the number of stored bytes that were read since the last call."""
        count, self._counted = self._offset - self._counted, self._offset
        return count

    @cached_property
    def _plain_head(self) -> bytes:
        if self.codec is None:
            return self._stored_head
        head = bytearray()
        with suppress(DamagedFile):
            for chunk in self.content():
                head += chunk[:_HEAD_BYTES]
                if len(head) >= _HEAD_BYTES:
                    break
        return bytes(head[:_HEAD_BYTES])

    @cached_property
    def encoding(self) -> str:
        """The encoding that a byte-order mark or `read_options` names; by default UTF-8."""
        return encodings.encoding_of(self._plain_head, self.options.encoding)

    @cached_property
    def head(self) -> bytes:
        """The start of the text, as UTF-8."""
        head = next(encodings.as_utf8([self._plain_head], self.encoding))
        return head.removeprefix(codecs.BOM_UTF8)

    @cached_property
    def newline(self) -> bytes:
        """The line ending: CR if most lines end with CR alone, and otherwise LF."""
        lone = self.head.count(b"\r") - self.head.count(b"\r\n") if b"\r" in self.head else 0
        return b"\r" if lone and lone > self.head.count(b"\n") else b"\n"

    def require_known_encoding(self) -> None:
        """Raises `UsageError` if no encoding is set and the start of the text does not decode."""
        try:
            codecs.utf_8_decode(b"" if self.options.encoding else self.head)
        except UnicodeDecodeError as error:
            line = self.head.count(self.newline, 0, error.start) + 1
            raise UsageError(
                f"{self.name} is not {self.encoding.upper()}: line {line} does not decode. Name "
                "its encoding, as in read_options: {encoding: cp1252} (Western Windows), gb18030 "
                "or shift_jis. With utf-8, each such row is recorded as an error."
            ) from None

    def text(self) -> Iterator[bytes]:
        """Yields the content as UTF-8, in chunks of any size, without a byte-order mark."""
        start: bytes | None = b""
        for chunk in encodings.as_utf8(self.content(), self.encoding):
            if start is None:
                yield chunk
            elif (start := start + chunk) not in (b"", b"\xef", b"\xef\xbb"):
                yield start.removeprefix(codecs.BOM_UTF8)
                start = None
        if start:
            yield start

    def lines(self, size: int) -> Iterator[Lines]:
        """Yields whole lines, about `size` bytes at a time. It never holds an oversized line."""
        whole, partial, skipping = bytearray(), bytearray(), False
        damage = None
        try:
            for chunk in self.text():
                for start in range(0, len(chunk), size):
                    data = chunk[start : start + size]
                    first = data.find(self.newline)
                    length = len(partial) + (len(data) if first < 0 else first)
                    # One byte of grace for the CR of a CRLF.
                    if not skipping and length > self.max_row_size + 1:
                        yield from self._flush(whole)
                        partial += data[:SHOWN_BYTES] if first < 0 else data[:first]
                        yield self._fault(too_long(self.max_row_size), partial[:SHOWN_BYTES])
                        partial, skipping = bytearray(), True
                    if skipping:
                        data, skipping = (b"", True) if first < 0 else (data[first + 1 :], False)
                    if end := data.rfind(self.newline) + 1:
                        whole += partial
                        whole += data[:end]
                        partial = bytearray()
                    partial += data[end:]
                    if len(whole) >= size:
                        yield from self._flush(whole)
        except DamagedFile as error:
            damage = f"{error}, so the file is lost from here on"
        if damage is None:
            whole += partial
        yield from self._flush(whole)
        if damage is not None:
            yield self._fault(damage, partial, truncated=True)

    def _flush(self, whole: bytearray) -> Iterator[Lines]:
        if whole:
            lines = Lines(bytes(whole), self.progress())
            whole.clear()
            yield lines

    def _fault(self, error: str, start: bytearray, truncated: bool = False) -> Lines:
        chunk = Chunk.of_error(error, encodings.shown(bytes(start)), truncated)
        return Lines(b"", self.progress(), chunk)
