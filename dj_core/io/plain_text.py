"""Plain text: one row for the whole file, or one for each line that is not blank."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from dj_core.contracts.fields import assigned
from dj_core.contracts.formats import BadRow, Chunk, Piece, Reader, ReadyPiece
from dj_core.contracts.records import DictRecords
from dj_core.io.compression import Damaged
from dj_core.io.encodings import shown, utf8_error
from dj_core.io.files import SHOWN_BYTES, InputFile, too_long
from dj_core.io.line_pieces import line_pieces
from dj_core.io.pipes import is_pipe
from dj_core.recipe.settings import Settings


@dataclass(frozen=True)
class _TextParser:
    field: str
    max_row_size: int

    def __call__(self, data: bytes, fields: Sequence[str]) -> Chunk:
        lines = data.removesuffix(b"\n").split(b"\n") if data else []
        return self.parse([line.rstrip(b"\r") for line in lines])

    def parse(self, texts: list[bytes], keep_blank: bool = False) -> Chunk:
        rows, numbers, bad = [], [], []
        for number, text in enumerate(texts, 1):
            if len(text) > self.max_row_size:
                bad.append(BadRow(number, too_long(self.max_row_size), shown(text[:SHOWN_BYTES])))
            elif keep_blank or text.strip() not in (b"", b"\x1a"):
                try:
                    rows.append({self.field: text.decode()})
                    numbers.append(number)
                except UnicodeDecodeError as error:
                    bad.append(BadRow(number, utf8_error(error), shown(text)))
        if "." in self.field:
            rows = [assigned({}, self.field, row[self.field]) for row in rows]
        return Chunk(DictRecords(rows), np.array(numbers, np.int64), len(texts), bad)


@dataclass
class _Document(Piece):
    file: str
    size: int
    continues: bool
    source: InputFile
    parser: _TextParser

    def read(self, fields: Sequence[str]) -> Chunk:
        text = bytearray()
        try:
            for chunk in self.source.text():
                text += chunk
                if len(text) > self.source.max_row_size:
                    return Chunk.of_error(self.source.too_long, shown(bytes(text[:SHOWN_BYTES])))
        except Damaged as error:
            return Chunk.of_error(str(error), shown(bytes(text)), truncated=True)
        document = bytes(text).replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        return self.parser.parse([document], keep_blank=True)


class TextReader(Reader):
    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    def split(self, file: str, piece_bytes: int) -> Iterator[Piece]:
        source = InputFile(file, self.settings)
        parser = _TextParser(self.settings.text_keys[0], source.max_row_size)
        if source.options.sample_by == "document":
            return _as_document(source, parser)
        source.require_known_encoding()
        return line_pieces(source, piece_bytes, parser)


def _as_document(source: InputFile, parser: _TextParser) -> Iterator[Piece]:
    document = _Document(source.name, 0, False, source, parser)
    if is_pipe(source.name):
        yield ReadyPiece(source.name, 0, False, document.read(()))
    else:
        yield replace(document, size=source.size())
