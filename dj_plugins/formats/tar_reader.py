"""Reads WebDataset shards: neighbouring members whose names start alike are one row."""

import io
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from dj_core import BadRow, Chunk, DamagedFile, InputFile, Piece, Reader, ReadyPiece, Settings
from dj_plugins.formats.tar_members import Member, Read, headers, read_data, skip_data
from dj_plugins.formats.tar_records import KEY, Sample, SampleRecords, key_of
from dj_plugins.formats.tar_values import Decoder

_BUFFER_BYTES = 64 << 10


class BadSample(NamedTuple):
    key: str
    error: str
    size: int = 0


def chunk_of(samples: Iterable[Sample | BadSample], decoder: Decoder, skipped: int = 0) -> Chunk:
    good, lines, bad = [], [], []
    for line, sample in enumerate(samples, 1):
        if isinstance(sample, Sample):
            good.append(sample)
            lines.append(line)
        else:
            bad.append(BadRow(line, sample.error, json.dumps({KEY: sample.key})))
    records, span = SampleRecords(good, decoder), len(good) + len(bad)
    return Chunk(records, np.array(lines, np.int64), span, bad, skipped=skipped)


def duplicate_error(field: str) -> str:
    return f"the sample has two members for the field {field!a}; give each sample its own key"


class _Scan:
    """Groups the members of a stream into samples. Raises `DamagedFile` at a fault."""

    def __init__(self, source: InputFile, read: Read, offset: int = 0) -> None:
        self._source = source
        self._read = read
        self.offset = offset
        """Where the sample that comes next starts."""
        self.key: str | None = None
        """The sample that is being read."""
        self.skipped = 0

    def __iter__(self) -> Iterator[Sample | BadSample]:
        """A sample is known to be whole only when the next one starts, or the archive ends."""
        read, largest = self._read, self._source.max_row_size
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
                    yield BadSample(key, error) if error else Sample(key, members, total)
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
        if key is not None:
            yield BadSample(key, error) if error else Sample(key, members, total)


@dataclass
class _Samples(Piece):
    """Some samples of a local file. Another worker is sent only their place, and reads them."""

    file: str
    size: int
    continues: bool
    source: InputFile
    decoder: Decoder
    offset: int
    count: int
    skipped: int
    samples: list[Sample | BadSample] | None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "samples": None}

    def read(self, fields: Sequence[str]) -> Chunk:
        if self.samples is not None:
            return chunk_of(self.samples, self.decoder, self.skipped)
        with _buffered(self.source) as file:
            file.seek(self.offset)
            samples = islice(_Scan(self.source, file.read, self.offset), self.count)
            try:
                return chunk_of(samples, self.decoder, self.skipped)
            except DamagedFile as error:
                # The file has changed since it was cut, which stops the run when the task ends.
                return Chunk.of_error(str(error), truncated=True)


class TarReader(Reader):
    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    def check(self, file: str) -> None:
        InputFile(file, self.settings).sniff()  # It refuses a Git LFS pointer.

    def split(self, file: str, piece_bytes: int) -> Iterator[Piece]:
        source, decoder = InputFile(file, self.settings), Decoder.of(self.settings)
        # Finding the samples takes all the bytes, and a remote file should be fetched only once.
        is_local = source.workers_can_seek and "://" not in file
        with _buffered(source) if is_local else io.BufferedReader(_Content(source)) as stream:
            scan, offset, continues = _Scan(source, stream.read), 0, False

            def piece(samples: list[Sample | BadSample], stop: int) -> Piece:
                skipped, scan.skipped = scan.skipped, 0
                if not is_local:
                    chunk = chunk_of(samples, decoder, skipped)
                    return ReadyPiece(file, source.progress(), continues, chunk)
                place = offset, len(samples), skipped
                return _Samples(file, stop - offset, continues, source, decoder, *place, samples)

            held: list[Sample | BadSample] = []
            held_bytes, fault = 0, None
            try:
                for sample in scan:
                    held.append(sample)
                    if (held_bytes := held_bytes + (sample.size or _BUFFER_BYTES)) >= piece_bytes:
                        yield piece(held, scan.offset)
                        held, held_bytes, offset, continues = [], 0, scan.offset, True
            except DamagedFile as error:
                fault = _fault(error, scan.key)
            yield piece(held, source.size() if is_local else 0)
            if fault is not None:
                yield ReadyPiece(file, 0, True, replace(fault, records=SampleRecords([], decoder)))


def _fault(error: DamagedFile, key: str | None) -> Chunk:
    if key is None:
        return Chunk.of_error(f"{error}, so none of it can be read", truncated=True)
    message = f"{error}, so the sample {key!a} may be incomplete, and any after it are lost"
    return Chunk.of_error(message, json.dumps({KEY: key}), truncated=True)


def _buffered(source: InputFile) -> io.BufferedReader:
    return io.BufferedReader(source.open(), _BUFFER_BYTES)  # type: ignore[type-var]


class _Content(io.RawIOBase):
    """Presents the decompressed content of a file as a stream."""

    def __init__(self, source: InputFile) -> None:
        self._chunks = filter(None, source.content())
        self._held = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        held = self._held or memoryview(next(self._chunks, b""))
        data, self._held = held[: len(buffer)], held[len(buffer) :]
        buffer[: len(data)] = data
        return len(data)
