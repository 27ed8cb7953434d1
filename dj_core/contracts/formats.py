"""Readers and writers: what a pack implements to add a file format."""

import shutil
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from dj_core.contracts.columns import Indices
from dj_core.contracts.records import Records, Rows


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


class Reader(ABC):
    @abstractmethod
    def split(self, file: str, piece_bytes: int) -> Iterator[Piece]:
        """Cut a file into pieces of about that size, the same way every time."""


class Writer(ABC):
    """Encodes rows in the workers, and joins the parts in order. Picklable."""

    @abstractmethod
    def encode(self, rows: Rows) -> bytes:
        """One part. Raise `RowErrors` for rows that the format cannot hold."""

    def assemble(self, parts: Iterable[Path], out: BinaryIO) -> None:
        """Write the whole file. `parts` yields each part as it is finished."""
        for part in parts:
            with part.open("rb") as source:
                shutil.copyfileobj(source, out, 1 << 20)
