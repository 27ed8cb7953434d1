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
from typing import BinaryIO, ClassVar, Self

import numpy as np

from dj_core.contracts.columns import Indices
from dj_core.contracts.errors import UsageError
from dj_core.contracts.records import DictRecords, Records, Rows

NewShard = Callable[[], AbstractContextManager[BinaryIO]]
"""Opens the next file of a sharded output."""


@dataclass(frozen=True)
class BadRow:
    """Input that is no row, such as a malformed line."""

    line: int
    error: str
    as_read: str


@dataclass(frozen=True)
class Chunk:
    """What a piece holds. Lines count from 1 at the start of the piece."""

    records: Records
    lines: Indices
    span: int
    """The number of lines in the piece, blank and bad ones included."""
    bad: Sequence[BadRow] = ()
    truncated: bool = False
    """The file breaks off here, so an unknown number of rows is lost: the run exits 3."""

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
    """A part of an input file that one worker can read by itself. Picklable."""

    file: str
    size: int
    """The bytes of the file that the piece stands for, for the progress bar."""
    continues: bool
    """Whether the piece's lines count on from those of the piece before."""

    @abstractmethod
    def read(self, fields: Sequence[str]) -> Chunk:
        """The piece's rows. `fields` are the top-level ones that ops will ask for."""


@dataclass
class ReadyPiece(Piece):
    """Rows that the reader has read already, which travel to the worker."""

    file: str
    size: int
    continues: bool
    chunk: Chunk

    def read(self, fields: Sequence[str]) -> Chunk:
        return self.chunk


class Reader(ABC):
    @abstractmethod
    def split(self, file: str, piece_bytes: int) -> Iterator[Piece]:
        """Cut a file into pieces of about that size, the same way every time.

        Before the run it is called once without being iterated. Raise `UsageError` then for a file
        that needs a setting. `InputFile` opens paths, URLs and pipes, and decompresses.
        """

    def size(self, file: str) -> int:
        """The bytes of a remote dataset, or 0 if unknown. It is not asked of files."""
        return 0

    def fingerprint(self, file: str) -> str | None:
        """What changes when a remote dataset does. Without it, a run cannot be resumed."""
        return None


class Writer(ABC):
    """Encodes rows in the workers, and joins the parts in order. Picklable."""

    has_schema: ClassVar[bool] = False
    """Whether a file states its columns. An empty output then gets one part, of no rows."""

    @abstractmethod
    def encode(self, rows: Rows) -> bytes:
        """One part. Raise `RowErrors` for rows that the format cannot hold."""

    def assemble(self, parts: Iterable[Path], out: BinaryIO) -> None:
        """Write the whole file. `parts` yields each part as it is finished.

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
