"""Finds the samples in the stream of a tar file."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dj_core import InputFile
from dj_plugins.formats.tar_members import BLOCK, Member, headers, read_data, skip_data
from dj_plugins.formats.tar_records import KEY, Place, Sample, key_of
from dj_plugins.formats.tar_streams import Stream

_MAGIC = int.from_bytes(b"\0ust", "little")
_MAGIC_WORD = 256 // 4
_OCTAL = 8 ** np.arange(10, -1, -1)
_MTIME = np.frombuffer(b" mtime=", np.uint8)
# It finds a key and an extension, or neither, in each of many names that end with a zero byte.
_PLAIN_NAME = re.compile(r"(?!__)((?:[^\0/]*+/)*+[^\0/.]+)\.([^\0]*)\0|[^\0]*\0")
_ZERO = np.uint8(ord("0"))


class BadSample(NamedTuple):
    key: str
    error: str


def duplicate_error(field: str) -> str:
    return f"the sample has two members for the field {field!a}; give each sample its own key"


class Scan:
    """Yields samples, and raises `DamagedFile` at a fault. It reads `window` bytes at a time.

    A sample is known to be whole only when the next one starts, or the archive ends.
    """

    def __init__(self, source: InputFile, stream: Stream, window: int, offset: int = 0) -> None:
        self._source = source
        self._stream = stream
        self._window = window
        self.offset = offset
        """Where the sample after the last one yielded starts. The stream stands there at first."""
        self.key: str | None = None
        """At a fault, the sample that was being read."""
        self.skipped = 0

    def __iter__(self) -> Iterator[Sample | BadSample]:
        while True:
            data, used = self._stream.look_ahead(self._window), 0
            for sample in plain_samples(data, self._source.max_row_size):
                self.offset, used = self.offset + sample.stop - used, sample.stop
                yield sample
            self._stream.put_back(data, used)
            if 2 * used < self._window:
                self.key, stop = None, self.offset + self._window
                yield from self.one_by_one(stop)
                if self.key is None:
                    return

    def one_by_one(self, stop: float) -> Iterator[Sample | BadSample]:
        """Reads any members, until a sample starts beyond `stop`. At the end, `key` is `None`."""
        read, largest = self._stream.read, self._source.max_row_size
        members: dict[str, Member] = {}
        key, error, total = None, "", 0
        for name, offset, blocks, size, is_file, is_sparse, field in headers(read, self.offset):
            if not is_file or (own_key := key_of(name)) is None:
                self.skipped += 1
                skip_data(read, size)
                continue
            if own_key != key:
                self.offset, self.key = offset, own_key
                if key is not None:
                    yield BadSample(key, error) if error else Sample.of(key, members)
                    if offset > stop:
                        self._stream.put_back(blocks)
                        return
                key, members, error, total = own_key, {}, "", 0
            if field is None:
                field = name[len(own_key) + 1 :].lower()
            if field in members or field == KEY:
                error = duplicate_error(field)
            elif is_sparse:
                error = f"{name!a} is a sparse member; pack the shard without --sparse"
            elif (total := total + len(blocks) + size) > largest:
                error = self._source.too_long
            if error:
                skip_data(read, size)
            else:
                members[field] = Member(name, blocks, read_data(read, size))
        self.key = None
        if key is not None:
            yield BadSample(key, error) if error else Sample.of(key, members)


def plain_samples(data: bytes, largest: int) -> list[Sample]:
    """Returns the whole samples at the start of the data, up to the first that is unusual."""
    samples: list[Sample] = []
    places: dict[str, Place] = {}
    key, first = None, 0
    for (own_key, extension), start, data_start, data_stop in _plain_members(data):
        if not own_key:
            break
        if own_key != key:
            if start - first > largest:
                break
            if key is not None:
                samples.append(Sample(key, places, data, first, start))
            key, places, first = own_key, {}, start
        if (field := extension.lower()) in places or field == KEY:
            break
        places[field] = extension, start, data_start, data_stop
    return samples


def _plain_members(data: bytes) -> Iterator[tuple[tuple[str, str], int, int, int]]:
    """Checks all headers at once, and yields the key, extension and offsets of the first members.

    It stops at anything but a file with a short name, whose PAX header has at most its time.
    """
    blocks = np.frombuffer(data, np.uint8, len(data) // BLOCK * BLOCK).reshape(-1, BLOCK)
    at = np.flatnonzero(blocks[:-1].view("<u4")[:, _MAGIC_WORD] == _MAGIC)
    heads = blocks[at]
    size_digits, sum_digits = heads[:, 124:135] - _ZERO, heads[:, 148:154] - _ZERO
    sizes = size_digits @ _OCTAL
    sums = heads.sum(1, np.uint32) - heads[:, 148:156].sum(1, np.uint32) + 8 * ord(" ")
    ends = at + 1 + -(-sizes // BLOCK)
    is_file, body = heads[:, 156] == ord("0"), blocks[at + 1, :100]
    is_time = (
        (heads[:, 156] == ord("x"))
        & (body[:, 0] - _ZERO == sizes // 10)
        & (body[:, 1] - _ZERO == sizes % 10)
        & (body[:, 2:9] == _MTIME).all(1)
        & (body[np.arange(len(at)), (sizes - 1) % 100] == ord("\n"))
        & (sizes < 100)
    )
    is_plain = (
        (is_file | is_time)
        & (at == np.append(0, ends)[:-1])
        & (size_digits < 8).all(1)
        & (sum_digits < 8).all(1)
        & (heads[:, [135, 154, 155]] | ord(" ") == ord(" ")).all(1)
        & (sums == sum_digits @ _OCTAL[-6:])
        & (heads[:, 345] == 0)
    )
    files = np.flatnonzero(is_file & np.logical_and.accumulate(is_plain))
    starts, data_starts = np.append(0, ends[files])[:-1] * BLOCK, (at[files] + 1) * BLOCK
    names = b"\0".join([*heads[files, :100].view("S100").ravel().tolist(), b""])
    if names.count(0) != len(files):
        return iter(())
    found = _PLAIN_NAME.findall(names.decode("utf-8", "surrogateescape"))
    offsets = starts.tolist(), data_starts.tolist(), (data_starts + sizes[files]).tolist()
    return zip(found, *offsets, strict=True)
