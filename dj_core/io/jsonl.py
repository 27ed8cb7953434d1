"""JSON Lines. Only the fields that ops read are decoded, and the rest keep their bytes."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from operator import attrgetter
from typing import Any, Self

import msgspec
import numpy as np

from dj_core.contracts.columns import Indices
from dj_core.contracts.fields import ABSENT
from dj_core.contracts.formats import BadRow, Chunk, Piece, Reader, Writer
from dj_core.contracts.records import JSON_ENCODER, Edits, Records, Rows, edited

_MEMBERS = msgspec.json.Decoder(dict[str, msgspec.Raw])
_ANY = msgspec.json.Decoder()


@lru_cache(maxsize=64)
def _decoder(fields: tuple[str, ...]) -> msgspec.json.Decoder[Any]:
    names = {f"f{at}": field for at, field in enumerate(fields)}
    row = msgspec.defstruct("Row", [(name, Any, ABSENT) for name in names], rename=names, gc=False)
    return msgspec.json.Decoder(row)


def _columns(rows: list[Any], fields: Sequence[str]) -> dict[str, list[Any]]:
    return {field: list(map(attrgetter(f"f{at}"), rows)) for at, field in enumerate(fields)}


class JsonRecords(Records):
    """Valid JSON objects, each as its original bytes."""

    def __init__(self, lines: list[bytes], decoded: Mapping[str, list[Any]] | None = None) -> None:
        self.lines = lines
        self._decoded = decoded or {}

    def __len__(self) -> int:
        return len(self.lines)

    def column(self, name: str) -> list[Any]:
        if name in self._decoded:
            return self._decoded[name]
        return _columns(list(map(_decoder((name,)).decode, self.lines)), [name])[name]

    def to_dict(self, row: int) -> dict[str, Any]:
        values: dict[str, Any] = _ANY.decode(self.lines[row])
        return values

    def take(self, rows: Indices) -> Self:
        # Knowing that no row has a field costs nothing to keep, and saves a second parse.
        absent = [
            name for name, cells in self._decoded.items() if cells.count(ABSENT) == len(cells)
        ]
        lines = [self.lines[row] for row in rows.tolist()]
        return type(self)(lines, dict.fromkeys(absent, [ABSENT] * len(lines)))

    @classmethod
    def concat(cls, parts: Sequence[Self]) -> Self:
        return cls(list(chain.from_iterable(part.lines for part in parts)))

    def as_read(self, row: int) -> str:
        return self.lines[row].decode()

    def json_line(self, row: int, edit: Mapping[str, Any]) -> bytes:
        if not edit:
            return self.lines[row]
        return JSON_ENCODER.encode(edited(_MEMBERS.decode(self.lines[row]), edit))

    def json_lines(self, edits: Edits) -> list[bytes]:
        return self._encode_into(self.lines.copy(), edits, edits)


def parse_lines(data: bytes, fields: Sequence[str]) -> Chunk:
    lines = data.split(b"\n")
    if not lines[-1]:
        lines.pop()
    decode = _decoder(tuple(fields)).decode
    good, numbers, rows, bad = [], [], [], []
    for number, line in enumerate(lines, 1):
        if line := line.strip():
            try:
                line.isascii() or line.decode()
                rows.append(decode(line))
            except (ValueError, RecursionError) as error:
                bad.append(BadRow(number, str(error), line.decode(errors="backslashreplace")))
            else:
                good.append(line)
                numbers.append(number)
    records = JsonRecords(good, _columns(rows, fields))
    return Chunk(records, np.array(numbers, np.int64), len(lines), bad)


@dataclass
class _ByteRange(Piece):
    """The lines that start within a range of bytes."""

    file: str
    start: int
    size: int
    continues: bool

    def read(self, fields: Sequence[str]) -> Chunk:
        with open(self.file, "rb") as source:
            if self.start:
                source.seek(self.start - 1)
                source.readline(self.size + 1)
            data = source.read(max(0, self.start + self.size - source.tell()))
            if data and not data.endswith(b"\n"):
                data += source.readline()
        return parse_lines(data if self.start else data.removeprefix(b"\xef\xbb\xbf"), fields)


class JsonlReader(Reader):
    def split(self, file: str, piece_bytes: int) -> Iterator[Piece]:
        size = os.path.getsize(file)
        for start in range(0, size, piece_bytes):
            yield _ByteRange(file, start, min(piece_bytes, size - start), continues=start > 0)


class JsonlWriter(Writer):
    def encode(self, rows: Rows) -> bytes:
        return b"\n".join([*rows.json_lines(), b""])
