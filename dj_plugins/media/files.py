"""One media file of a row: on disk or held in the row, opened at most once."""

import io
import os
import stat
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO, ClassVar, Final, TypeVar

from dj_core import DjError
from dj_plugins.media.budget import DECODE_CACHE, DEFAULT_BUDGET
from dj_plugins.media.lfs import LFS_POINTER_PROBLEM, MAX_POINTER_BYTES, is_pointer

T = TypeVar("T")

ReadAt = Callable[[int, int], bytes]
"""Reads a file: given an offset and a count, it returns the bytes."""

MAX_PIXELS: Final = 178_956_970
"""The size at which Pillow refuses an image."""

MAX_OPEN_FILES: Final = 64

_LONGEST_LIKELY_PATH = 1000

_descriptor_lock = threading.RLock()
"""This is held while a descriptor is in use, as opening one file may close another."""


class MediaError(ValueError):
    """A file is missing, corrupt or too large. The message names it."""


class _PositionedReader(io.RawIOBase):
    """Reads a file from a position of its own, so that readers cannot move one another."""

    def __init__(self, descriptor: int, size: int, name: str) -> None:
        self._descriptor = descriptor
        self._size = size
        self._position = 0
        self.name = name

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count = os.preadv(self._descriptor, [buffer], self._position)
        self._position += count
        return count

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self._size)[whence])
        return self._position

    def close(self) -> None:
        if not self.closed:
            os.close(self._descriptor)
        super().close()


class MediaFile:
    """A media file on disk or held in the row. Nothing is read until it is asked for."""

    _open: ClassVar[dict[int, "MediaFile"]] = {}
    """The files that hold a descriptor, by that descriptor."""

    def __init__(
        self,
        name: str,
        path: str = "",
        data: bytes | None = None,
        max_pixels: int = MAX_PIXELS,
        budget: int = DEFAULT_BUDGET,
    ) -> None:
        self.name = name
        """The path as the row has it, or the place in the row of the bytes."""
        self.path = path
        """Where the file is. Empty for bytes held in the row."""
        self.data = data
        """The bytes that the row holds, or `None` for a file on disk."""
        self.max_pixels = max_pixels
        """The most pixels that a picture or a frame of it may have."""
        self.budget = budget
        """The bytes of decoded media that this worker may keep."""
        self._descriptor: int | None = None
        self._size = -1 if data is None or is_pointer(data) else len(data)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"

    @property
    def file_size(self) -> int:
        """The size in bytes."""
        if self._size < 0:
            with _descriptor_lock:
                self._opened()
        return self._size

    def read_at(self, offset: int, count: int) -> bytes:
        """Return up to `count` bytes from `offset`."""
        if self.data is not None and self._size >= 0:
            return self.data[offset : offset + count]
        with _descriptor_lock:
            return os.pread(self._opened(), count, offset)

    def parse(self, parser: Callable[[ReadAt], T]) -> T:
        """Return `parser(self.read_at)`. This is faster where the parser makes many reads."""
        if self.data is not None:
            return parser(self.read_at)
        with _descriptor_lock:
            descriptor = self._opened()
            return parser(lambda offset, count: os.pread(descriptor, count, offset))

    def reader(self) -> BinaryIO:
        """Return a new file object, which the caller may move and must close."""
        if self.data is not None and self._size >= 0:
            return io.BytesIO(self.data)
        with _descriptor_lock:
            return io.BufferedReader(
                _PositionedReader(os.dup(self._opened()), self._size, self.path)
            )

    def error(self, problem: str) -> MediaError:
        """Return an error that names this file, for the caller to raise."""
        return MediaError(f"{self.path or self.name}: {problem}")

    @contextmanager
    def naming_errors(self) -> Iterator[None]:
        """Turn whatever a decoder raises into an error that names this file."""
        try:
            yield
        except (MediaError, DjError):
            raise
        except Exception as error:
            cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
            raise self.error(f"cannot be decoded ({cause}); replace the file") from error

    def oversized(self, what: str) -> MediaError:
        """Return the error for a picture that has more than `max_pixels`."""
        return self.error(
            f"{what} is over the limit of {self.max_pixels:,} pixels; raise max_pixels to allow it"
        )

    def check_pixels(self, width: int, height: int) -> None:
        """Fail if a picture of this size has more than `max_pixels`."""
        if width * height > self.max_pixels:
            raise self.oversized(f"{width}x{height}")

    def release(self) -> None:
        """Close the file and drop what was decoded. A later read opens it again."""
        DECODE_CACHE.drop(self)
        with _descriptor_lock:
            self._close()

    def _close(self) -> None:
        if self._descriptor is not None:
            del self._open[self._descriptor]
            os.close(self._descriptor)
            self._descriptor = None

    def _opened(self) -> int:
        if self._descriptor is not None:
            return self._descriptor
        if self.data is not None:
            # Bytes held in the row have no size only if they are a pointer.
            raise self.error(LFS_POINTER_PROBLEM)
        if len(self._open) >= MAX_OPEN_FILES:
            next(reversed(self._open.values()))._close()
        try:
            # Without O_NONBLOCK, a named pipe would hang the worker.
            descriptor = os.open(self.path, os.O_RDONLY | os.O_NONBLOCK)
        except (OSError, ValueError) as error:
            if len(self.name) > _LONGEST_LIKELY_PATH:
                remedy = 'if it is a file in base64, give it as {"bytes": ...}'
                raise MediaError(f"{self.name[:60]}... is no file; {remedy}") from None
            remedy = "; download it first, as URLs are not fetched" if "://" in self.path else ""
            raise self.error(f"{getattr(error, 'strerror', error)}{remedy}") from error
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode):
            os.close(descriptor)
            raise self.error("is not a regular file")
        size = status.st_size
        if size < MAX_POINTER_BYTES and is_pointer(os.pread(descriptor, size, 0)):
            os.close(descriptor)
            raise self.error(LFS_POINTER_PROBLEM)
        self._descriptor, self._size = descriptor, size
        self._open[descriptor] = self
        return descriptor
