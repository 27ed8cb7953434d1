"""Reads WebDataset shards: neighbouring members whose names start alike are one row."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np

from dj_core import BadRow, Chunk, DamagedFile, InputFile, Piece, Reader, ReadyPiece, Settings
from dj_plugins.formats.tar_records import KEY, Sample, SampleRecords
from dj_plugins.formats.tar_scan import BadSample, Scan
from dj_plugins.formats.tar_streams import ChunkStream, FileStream
from dj_plugins.formats.tar_values import Decoder

# A window reaches this far beyond a piece, to hold the header that shows its last sample whole.
_MARGIN_BYTES = 4 << 10
_LARGEST_WINDOW = 4 << 20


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
        with self.source.open() as file:
            file.seek(self.offset)
            scan = Scan(self.source, FileStream(file), _window(self.size), self.offset)
            try:
                return chunk_of(islice(scan, self.count), self.decoder, self.skipped)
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
        with source.open() if is_local else nullcontext() as opened:
            stream = FileStream(opened) if opened else ChunkStream(source.content())
            scan, offset, continues = Scan(source, stream, _window(piece_bytes)), 0, False

            def piece(samples: list[Sample | BadSample], stop: int) -> Piece:
                skipped, scan.skipped = scan.skipped, 0
                if not is_local:
                    chunk = chunk_of(samples, decoder, skipped)
                    return ReadyPiece(file, source.progress(), continues, chunk)
                place = offset, len(samples), skipped
                return _Samples(file, stop - offset, continues, source, decoder, *place, samples)

            held: list[Sample | BadSample] = []
            fault = None
            try:
                for sample in scan:
                    held.append(sample)
                    if scan.offset - offset >= piece_bytes:
                        yield piece(held, scan.offset)
                        held, offset, continues = [], scan.offset, True
            except DamagedFile as error:
                fault = _fault(error, scan.key)
            yield piece(held, source.size() if is_local else 0)
            if fault is not None:
                yield ReadyPiece(file, 0, True, replace(fault, records=SampleRecords([], decoder)))


def _window(piece_bytes: int) -> int:
    return min(piece_bytes, _LARGEST_WINDOW) + _MARGIN_BYTES


def _fault(error: DamagedFile, key: str | None) -> Chunk:
    if key is None:
        return Chunk.of_error(f"{error}, so none of it can be read", truncated=True)
    message = f"{error}, so the sample {key!a} may be incomplete, and any after it are lost"
    return Chunk.of_error(message, json.dumps({KEY: key}), truncated=True)
