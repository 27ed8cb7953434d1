"""Parquet and Arrow files, in. Their rows' lines are their numbers in the file."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from dj_core import BadRow, Chunk, InputFile, Piece, Reader, Settings, UsageError
from dj_plugins.formats.arrow_records import ArrowRecords
from dj_plugins.formats.arrow_values import invalid_cells, take_rows

_DAMAGE = (pa.ArrowException, OSError, UnicodeDecodeError)
_BUFFER_BYTES = 1 << 20
_MOST_ROWS = 20_000
# A dictionary can hide how large rows are, so a large row group is decoded in small steps.
_ROWS_AT_ONCE = 512
_LARGEST_GROUP_IN_PIECES = 4


def _chunk(table: pa.Table) -> Chunk:
    rows = np.arange(len(table))
    faults = invalid_cells(table)
    bad = [BadRow(row + 1, error, as_read) for row, (error, as_read) in sorted(faults.items())]
    good = np.delete(rows, list(faults))
    return Chunk(ArrowRecords(take_rows(table, good) if bad else table), good + 1, len(rows), bad)


def _lost(what: str, error: Exception, rows: int = 1) -> Chunk:
    chunk = Chunk.of_error(f"{what} cannot be read: {error}", truncated=True)
    return chunk.moved_down(0, rows)


@dataclass
class _Decoded(Piece):
    """Rows that the parent had to decode, or in their place its error."""

    file: str
    size: int
    continues: bool
    rows: pa.Table | Chunk

    def read(self, fields: Sequence[str]) -> Chunk:
        return self.rows if isinstance(self.rows, Chunk) else _chunk(self.rows)


@dataclass
class _RowGroup(Piece):
    file: str
    size: int
    continues: bool
    source: InputFile
    number: int
    rows: int

    def read(self, fields: Sequence[str]) -> Chunk:
        with self.source.open() as stream:
            try:
                return _chunk(_parquet(stream).read_row_group(self.number, use_threads=False))
            except _DAMAGE as error:
                return _lost(f"a row group of {self.rows} rows", error, self.rows)


def _parquet(stream: BinaryIO) -> pq.ParquetFile:
    return pq.ParquetFile(
        stream, buffer_size=_BUFFER_BYTES, pre_buffer=False, page_checksum_verification=True
    )


def _regrouped(batches: Iterable[pa.RecordBatch], piece_bytes: int) -> Iterator[pa.Table]:
    """Tables of about that size. The rows before an error come out before it is raised."""
    held: list[pa.RecordBatch] = []
    size = 0
    try:
        for batch in batches:
            count = min(batch.nbytes // piece_bytes, len(batch))
            if count > 1:
                table = pa.Table.from_batches([batch])
                cuts = (take_rows(table, r) for r in np.array_split(np.arange(len(batch)), count))
                pieces: Iterable[pa.RecordBatch] = (b for cut in cuts for b in cut.to_batches())
            else:
                pieces = [batch]
            for piece in pieces:
                held.append(piece)
                if (size := size + piece.nbytes) >= piece_bytes:
                    yield pa.Table.from_batches(held)
                    held, size = [], 0
    except _DAMAGE:
        if held:
            yield pa.Table.from_batches(held)
        raise
    if held:
        yield pa.Table.from_batches(held)


class _TableReader(Reader):
    format: str

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    def split(self, file: str, piece_bytes: int) -> Iterator[Piece]:
        source = InputFile(file, self.settings)
        if source.head and source.sniff() != self.format:
            raise UsageError(
                f"{file} is no {self.format.title()} file; "
                "name its real format with read_options: {format: ...}"
            )
        return self._numbered(source, piece_bytes)

    def _numbered(self, source: InputFile, piece_bytes: int) -> Iterator[Piece]:
        continues = False
        with source.unpacked() as stream:
            try:
                for piece in self._pieces(source, stream, piece_bytes):
                    piece.continues, continues = continues, True
                    yield piece
            except _DAMAGE as error:
                lost = _lost("the file is truncated or damaged, and the rest", error)
                yield _Decoded(source.name, 0, continues, lost)

    @abstractmethod
    def _pieces(self, source: InputFile, stream: BinaryIO, piece_bytes: int) -> Iterator[Piece]: ...


def _check_names(schema: pa.Schema, file: str) -> None:
    if twice := sorted({name for name in schema.names if schema.names.count(name) > 1}):
        raise UsageError(f"{file} has several columns named '{twice[0]}'; rename all but one")


class ParquetReader(_TableReader):
    """Workers read the small row groups. The parent streams a large one, and hands it out."""

    format = "parquet"

    def _pieces(self, source: InputFile, stream: BinaryIO, piece_bytes: int) -> Iterator[Piece]:
        parquet = _parquet(stream)
        _check_names(parquet.schema_arrow, source.name)
        if not parquet.metadata.num_rows:
            yield _Decoded(source.name, 0, False, parquet.schema_arrow.empty_table())
        for number in range(parquet.num_row_groups):
            group = parquet.metadata.row_group(number)
            rows = group.num_rows
            stored = sum(group.column(at).total_compressed_size for at in range(group.num_columns))
            small = group.total_byte_size <= _LARGEST_GROUP_IN_PIECES * piece_bytes
            if small and rows <= _MOST_ROWS and source.workers_can_seek:
                yield _RowGroup(source.name, stored, False, source, number, rows)
                continue
            step = max(1, min(_ROWS_AT_ONCE, rows * piece_bytes // max(group.total_byte_size, 1)))
            batches, left = parquet.iter_batches(step, [number], use_threads=False), rows
            try:
                for table in _regrouped(batches, piece_bytes):
                    left -= len(table)
                    yield _Decoded(source.name, stored * len(table) // rows, False, table)
            except _DAMAGE as error:
                yield _Decoded(source.name, 0, False, _lost(f"{left} rows", error, left))


class ArrowReader(_TableReader):
    """Arrow's file format, which Feather is, and its stream format, which `datasets` writes."""

    format = "arrow"

    def _pieces(self, source: InputFile, stream: BinaryIO, piece_bytes: int) -> Iterator[Piece]:
        options = pa.ipc.IpcReadOptions(use_threads=False)
        is_file = stream.read(8).startswith(b"ARROW1")
        # A file is a stream with an index at its end, which a truncated one lacks.
        stream.seek(8 if is_file else 0)
        reader = pa.ipc.open_stream(stream, options=options)
        _check_names(reader.schema, source.name)
        yield _Decoded(source.name, 0, False, reader.schema.empty_table())
        done = 0
        for table in _regrouped(reader, piece_bytes):
            size, done = stream.tell() - done, stream.tell()
            yield _Decoded(source.name, size, False, table)
        if is_file:
            pa.ipc.open_file(stream, options=options)
