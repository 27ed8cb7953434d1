"""Readers and writers: what a pack implements to add a file format."""

import io
import os
import shutil
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO, ClassVar, Self

import numpy as np

from dj_core.contracts.columns import Indices
from dj_core.contracts.errors import UsageError
from dj_core.contracts.records import DictRecords, Records, Rows

NewShard = Callable[[], AbstractContextManager[BinaryIO]]
"""A writer calls this function to open the next file of a sharded output."""
RowValidator = Callable[[Sequence[dict[str, Any]]], Iterable[str]]
"""Takes the first rows of a source, and describes each problem that it finds in them."""


@dataclass(frozen=True)
class BadRow:
    """Records input that a reader could not make a row of, such as a malformed line."""

    line: int
    """Its line, counted from 1 at the start of the piece."""
    error: str
    """What is wrong with it."""
    as_read: str
    """The input as text, for `errors.jsonl`."""

    @classmethod
    def of_bytes(cls, line: int, error: str, data: bytes, whole: bool = True) -> Self:
        """Shows the bytes as text. Unless `whole`, it shows only their start."""
        return cls(line, error, data[: None if whole else 1000].decode(errors="backslashreplace"))


@dataclass(frozen=True)
class Chunk:
    """Holds the rows that were read from a piece. Lines count from 1 at the start of the piece."""

    records: Records
    """The rows that could be read."""
    lines: Indices
    """The line of each of those rows."""
    span: int
    """The number of lines in the piece, blank and bad ones included."""
    bad: Sequence[BadRow] = ()
    """The input that could not be made into rows."""
    truncated: bool = False
    """The file breaks off here, so an unknown number of rows is lost: the run exits 3."""
    skipped: int = 0
    """The records that the format does not take for rows, such as a crawl's requests."""

    @classmethod
    def of_error(cls, error: str, as_read: str = "", truncated: bool = False) -> Self:
        """One line, which is no row."""
        bad = [BadRow(1, error, as_read)]
        return cls(DictRecords([]), np.empty(0, np.int64), 1, bad, truncated)

    def moved_down(self, lines: int, span: int) -> Self:
        """The same rows, that many lines further on, in a piece of `span` lines."""
        bad = [replace(row, line=row.line + lines) for row in self.bad]
        return replace(self, lines=self.lines + lines, span=span, bad=bad)


class WantedFields(list[str]):
    """The `fields` of `Piece.read`, with a hint: ops will want some of them as `Texts`."""

    def __init__(self, names: Iterable[str], as_texts: Iterable[str]) -> None:
        super().__init__(names)
        self.as_texts = frozenset(as_texts)


class Piece(ABC):
    """A piece is a part of an input file that one worker can read by itself. It must pickle."""

    file: str
    """The name of the input file."""
    size: int
    """The bytes of the file that the piece stands for, for the progress bar."""
    continues: bool
    """Whether the piece's lines count on from those of the piece before."""

    @abstractmethod
    def read(self, fields: Sequence[str]) -> Chunk:
        """The piece's rows. `fields` are the top-level ones that ops will ask for."""

    def smaller_pieces(self, piece_bytes: int) -> "Iterator[Piece] | None":
        """Streams a piece that is too large to hold, such as a large row group, in a worker.

        Where this is not `None`, a run reads these pieces in place of this one.
        """
        return None


@dataclass
class ReadyPiece(Piece):
    """This piece holds rows that the reader has read already."""

    file: str
    size: int
    continues: bool
    chunk: Chunk
    """The rows, which `read` returns."""

    def read(self, fields: Sequence[str]) -> Chunk:
        return self.chunk


class Reader(ABC):
    """Reads one file format. Workers get a copy of it, so it should be picklable."""

    folder_export_type: ClassVar[str | None] = None
    """The format that a folder of outputs gets by default, if the reader's own has no writer."""

    @abstractmethod
    def split(self, file: str, piece_bytes: int) -> Iterator[Piece]:
        """Cut a file into pieces of about that size, the same way every time.

        It runs in a worker, which processes each piece as it is yielded or hands it to other
        workers, so a file of any size can be streamed. `InputFile` opens paths, URLs and pipes,
        and decompresses.
        """

    def check(self, file: str) -> None:
        """Raises `UsageError`, before the run, for a file that needs a setting.

        By default it calls `split` and does not iterate over the result.
        """
        self.split(file, 256 << 10)

    def can_seek(self, file: str) -> bool:
        """Whether `split` yields only positions in this file, which the driver can hand out."""
        return False

    def size(self, file: str) -> int:
        """The bytes of a remote dataset, or 0 if unknown. It is not asked of files."""
        return 0

    def fingerprint(self, file: str) -> str | None:
        """What changes when a remote dataset does. Without it, a run cannot be resumed."""
        return None


class Writer(ABC):
    """Writes one file format. It runs in the workers, so it must be picklable.

    Each batch is encoded as a part, and the parts are then joined in order.
    """

    keeps_input_format: bool = False
    """Whether files of this format are exported in it when a folder of outputs names no format."""
    has_schema: ClassVar[bool] = False
    """Whether a file states its columns. An empty output then gets one part, of no rows."""

    @abstractmethod
    def encode(self, rows: Rows) -> bytes:
        """One part. Raise `RowErrors` for rows that the format cannot hold."""

    def with_schema_of(self, parts: Sequence[Path]) -> "Writer | None":
        """A writer that gives any of these parts the columns that all of them need.

        Several workers can then write the shards of one output. With `None`, one writes them all.
        It may raise `RowErrors` as `assemble` does.
        """
        return None

    def assemble(self, parts: Iterable[Path], out: BinaryIO) -> None:
        """Write the whole file from its parts.

        With `has_schema`, `RowErrors` by position in the output stops the run and names the row.
        """
        for part in parts:
            append_file(part, out)

    def assemble_shards(self, parts: Iterable[Path], limit: int, new_shard: NewShard) -> None:
        """Write one or more whole files. Only one that holds a single row may pass `limit`."""
        raise UsageError("this format cannot be cut into shards; remove export_shard_size")

    @staticmethod
    def pack(
        rows: Iterable[bytes],
        limit: int,
        new_shard: NewShard,
        head: bytes = b"",
        between: bytes = b"",
        tail: bytes = b"",
    ) -> None:
        """`assemble_shards` for a format whose rows stand one after the other."""
        waiting = iter(rows)
        row = next(waiting, None)
        while True:
            with new_shard() as out:
                out.write(head)
                room, gap = limit - len(head) - len(tail), None
                while row is not None and (gap is None or len(gap) + len(row) <= room):
                    out.write(text := (gap or b"") + row)
                    room, gap, row = room - len(text), between, next(waiting, None)
                out.write(tail)
            if row is None:
                return


class ArchiveWriter(Writer):
    """Writes a format in which named rows stand one after the other, as samples do in a tar file.

    The engine cuts the shards, and gives a row whose name is that of the row before it another
    name, such as `a-1`. It copies the rows at most once, and compresses a file as one stream.
    """

    ending: ClassVar[bytes] = b""
    """The bytes that close every file."""

    @abstractmethod
    def encode_rows(self, rows: Rows) -> Sequence[tuple[str, bytes | memoryview]]:
        """Returns each row's name and bytes. Raises `RowErrors` for rows that it cannot hold."""

    @abstractmethod
    def renamed(self, row: bytes, name: str) -> bytes:
        """Returns the bytes of a row from `encode_rows`, under another name."""

    def encode(self, rows: Rows) -> bytes:
        return b"".join(data for _, data in self.encode_rows(rows))

    def assemble(self, parts: Iterable[Path], out: BinaryIO) -> None:
        super().assemble(parts, out)
        out.write(self.ending)


def append_file(path: Path, out: BinaryIO) -> None:
    with path.open("rb", buffering=0) as source:
        if sys.platform == "linux" and isinstance(out, io.BufferedWriter):
            out.flush()
            try:
                while os.sendfile(out.fileno(), source.fileno(), None, 1 << 30):
                    pass
            except OSError:
                pass  # Not every file allows it. A real fault shows again in the plain copy.
            else:
                return
        shutil.copyfileobj(source, out, 1 << 20)
