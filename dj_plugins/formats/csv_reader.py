"""CSV and TSV, in. Every cell stays a string."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from dj_core import (
    BadRow,
    Chunk,
    DictRecords,
    Indices,
    InputFile,
    Piece,
    Reader,
    Settings,
    UsageError,
)
from dj_plugins.formats.csv_layout import detect
from dj_plugins.formats.csv_records import Record, RecordStream, shown

_log = logging.getLogger("dj")


class _CsvRecords(DictRecords):
    """They know the header even when no row is left."""

    header: Sequence[str] = ()

    def names(self) -> list[str]:
        return list(self.header)

    def take(self, rows: Indices) -> Self:
        taken = super().take(rows)
        taken.header = self.header
        return taken


@dataclass
class _Rows(Piece):
    """The parent must parse the file to know where rows end; a worker checks them."""

    file: str
    size: int
    continues: bool
    header: list[str]
    """An unnamed column has an empty name."""
    rows: list[tuple[int, list[str], bytes | None]] = field(default_factory=list)
    """Line, cells and, for a row that may be bad, its bytes."""
    bad: list[BadRow] = field(default_factory=list)
    span: int = 0
    truncated: bool = False

    def read(self, fields: Sequence[str]) -> Chunk:
        rows, lines, bad = [], [], list(self.bad)
        names = [name or f"column_{at}" for at, name in enumerate(self.header, 1)]
        unnamed = [name for name, given in zip(names, self.header, strict=True) if not given]
        for line, cells, raw in self.rows:
            if raw is not None and (error := self._fault(cells, raw)):
                bad.append(BadRow(line, error, shown(raw)))
                continue
            row = dict(zip(names, cells, strict=False))
            for name in unnamed:
                if not row.get(name):
                    row.pop(name, None)
            rows.append(row)
            lines.append(line)
        records = _CsvRecords(rows)
        records.header = [name for name in self.header if name]
        return Chunk(records, np.array(lines, np.int64), self.span, bad, self.truncated)

    def _fault(self, cells: list[str], raw: bytes) -> str | None:
        if error := InputFile.utf8_fault(raw):
            return error
        if any(cells[len(self.header) :]) or any(self.header[len(cells) :]):
            return f"the row has {len(cells)} cell(s), and the header has {len(self.header)}"
        return None


class CsvReader(Reader):
    def __init__(self, settings: Settings, usual_delimiter: str) -> None:
        self.settings = settings
        self.usual_delimiter = usual_delimiter
        self._title_told = False

    def split(self, file: str, piece_bytes: int) -> Iterator[Piece]:
        source = InputFile(file, self.settings)
        source.require_known_encoding()
        layout = detect(source, self.usual_delimiter, self.settings.text_keys[0])
        if layout.title_lines and source.options.skip_rows is None and not self._title_told:
            _log.info("The header of %s is taken from line %d.", file, layout.title_lines + 1)
            self._title_told = True
        stream = RecordStream(source, layout)
        records = iter(stream)
        header = source.options.column_names or _header(
            next(filter(_filled, records), None), stream
        )
        if twice := [name for name, count in Counter(header).items() if name and count > 1]:
            raise UsageError(
                f"the header of {file} has '{twice[0]}' more than once. Rename a column, or set "
                f"read_options: {{skip_rows: {stream.lines_done}, column_names: [...]}}."
            )
        return _pieces(stream, records, header, piece_bytes)


def _filled(record: Record | BadRow) -> bool:
    return isinstance(record, BadRow) or any(map(str.strip, record.cells))


def _is_row(record: Record | BadRow, header: list[str]) -> bool:
    """In a table of one column, a blank in quotes is a value, which is how writers mark it."""
    if isinstance(record, BadRow) or _filled(record):
        return True
    return len(header) == len(record.cells) == 1 and bool(
        record.raw.decode(errors="replace").strip()
    )


def _header(first: Record | BadRow | None, stream: RecordStream) -> list[str]:
    if first is None:
        return []
    error = first.error if isinstance(first, BadRow) else InputFile.utf8_fault(first.raw)
    if error or isinstance(first, BadRow):
        raise UsageError(f"cannot read the header of {stream.source.name}: {error}")
    return [name.strip() for name in first.cells]


def _pieces(
    stream: RecordStream, records: Iterator[Record | BadRow], header: list[str], piece_bytes: int
) -> Iterator[Piece]:
    piece, held = _Rows(stream.source.name, 0, False, header), 0
    lines_before = bytes_before = 0
    for record in records:
        if not _is_row(record, header):
            continue
        if isinstance(record, BadRow):
            piece.bad.append(BadRow(record.line - lines_before, record.error, record.as_read))
            held += len(record.as_read)
        else:
            sound = len(record.cells) == len(header) and not InputFile.utf8_fault(record.raw)
            raw = None if sound else record.raw
            piece.rows.append((record.line - lines_before, record.cells, raw))
            held += len(record.raw)
        if held >= piece_bytes:
            piece.span, lines_before = stream.lines_done - lines_before, stream.lines_done
            piece.size, bytes_before = stream.stored_bytes - bytes_before, stream.stored_bytes
            yield piece
            piece, held = _Rows(stream.source.name, 0, True, header), 0
    piece.span, piece.size = stream.lines_done - lines_before, stream.stored_bytes - bytes_before
    piece.truncated = stream.truncated
    yield piece
