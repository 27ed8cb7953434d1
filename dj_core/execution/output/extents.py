"""Treats ranges of several files as one sequence of bytes."""

import io
import os
import sys
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

_BLOCK_BYTES = 1 << 20
_SEARCH_BYTES = 64 << 10


class Extent(NamedTuple):
    path: str
    offset: int
    size: int

    @classmethod
    def of(cls, path: Path, within: tuple[int, int] | None = None) -> "Extent":
        return cls(str(path), *(within or (0, path.stat().st_size)))

    def blocks(self) -> Iterator[bytes]:
        with open(self.path, "rb", buffering=0) as source:
            at, stop = self.offset, self.offset + self.size
            while at < stop:
                if not (block := os.pread(source.fileno(), min(_BLOCK_BYTES, stop - at), at)):
                    raise OSError(f"{self.path} is shorter than when it was written")
                at += len(block)
                yield block

    def copy_to(self, out: BinaryIO) -> None:
        done = 0
        if sys.platform == "linux" and isinstance(out, io.BufferedWriter):
            out.flush()
            # Not every file system allows it. A real fault shows again in the plain copy.
            with open(self.path, "rb", buffering=0) as source, suppress(OSError):
                while done < self.size and (
                    sent := os.sendfile(
                        out.fileno(), source.fileno(), self.offset + done, self.size - done
                    )
                ):
                    done += sent
        for block in Extent(self.path, self.offset + done, self.size - done).blocks():
            out.write(block)


class Extents:
    """Some extents, one after the other. Those that are adjacent in one file are joined."""

    def __init__(self, extents: Iterable[Extent]) -> None:
        self.extents: list[Extent] = []
        self.starts: list[int] = []
        self.size = 0
        for extent in extents:
            self.append(extent)

    def append(self, extent: Extent) -> None:
        last = self.extents[-1] if self.extents else None
        if last and (last.path, last.offset + last.size) == extent[:2]:
            self.extents[-1] = Extent(last.path, last.offset, last.size + extent.size)
        elif extent.size:
            self.extents.append(extent)
            self.starts.append(self.size)
        self.size += extent.size

    def between(self, start: int, stop: int) -> list[Extent]:
        found = []
        at = bisect_right(self.starts, start) - 1
        while start < min(stop, self.size):
            path, offset, size = self.extents[at]
            skipped = start - self.starts[at]
            found.append(Extent(path, offset + skipped, min(size - skipped, stop - start)))
            at, start = at + 1, start + found[-1].size
        return found

    def shard_ends(self, limit: int) -> list[int]:
        """Cuts lines into shards of at most `limit` bytes. A longer line is a shard by itself."""
        ends, start = [], 0
        while self.size - start > limit:
            start = self._end_of_last_line(start, start + limit) or self._end_of_line(start + limit)
            ends.append(start)
        return ends if ends and start == self.size else [*ends, self.size]

    def _read(self, start: int, stop: int) -> bytes:
        return b"".join(block for extent in self.between(start, stop) for block in extent.blocks())

    def _end_of_last_line(self, start: int, stop: int) -> int | None:
        for high in range(stop, start, -_SEARCH_BYTES):
            low = max(start, high - _SEARCH_BYTES)
            if (found := self._read(low, high).rfind(b"\n")) >= 0:
                return low + found + 1
        return None

    def _end_of_line(self, start: int) -> int:
        for low in range(start, self.size, _SEARCH_BYTES):
            if (found := self._read(low, low + _SEARCH_BYTES).find(b"\n")) >= 0:
                return low + found + 1
        return self.size
