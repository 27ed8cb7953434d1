"""Streams of bytes that can take back what was read too far."""

import os
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator
from typing import BinaryIO

from dj_core import DamagedFile


class Stream(ABC):
    @abstractmethod
    def look_ahead(self, size: int) -> bytes:
        """Reads so many bytes, or fewer at the end or at a fault."""

    def read(self, size: int) -> bytes:
        """Reads so many bytes, or fewer at the end. Raises `DamagedFile` at a fault."""
        return self.look_ahead(size)

    @abstractmethod
    def put_back(self, data: bytes, used: int = 0) -> None:
        """Takes back the bytes that were read last, less the first `used` of them."""


class FileStream(Stream):
    """Reads a file that can seek."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    def look_ahead(self, size: int) -> bytes:
        return self._file.read(size)

    def put_back(self, data: bytes, used: int = 0) -> None:
        self._file.seek(used - len(data), os.SEEK_CUR)


class ChunkStream(Stream):
    """Reads chunks that come only once, such as those of a download."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks
        self._held: deque[memoryview] = deque()
        self._fault: DamagedFile | None = None

    def look_ahead(self, size: int) -> bytes:
        parts = []
        while size and (self._held or self._fetch()):
            parts.append((chunk := self._held.popleft())[:size])
            if len(chunk) > size:
                self._held.appendleft(chunk[size:])
            size -= len(parts[-1])
        return b"".join(parts)

    def read(self, size: int) -> bytes:
        if len(data := self.look_ahead(size)) < size and self._fault:
            raise self._fault
        return data

    def put_back(self, data: bytes, used: int = 0) -> None:
        self._held.appendleft(memoryview(data)[used:])

    def _fetch(self) -> bool:
        try:
            if (chunk := next(self._chunks, None)) is not None:
                self._held.append(memoryview(chunk))
        except DamagedFile as fault:
            self._fault = fault
        return bool(self._held)
