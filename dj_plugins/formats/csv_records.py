"""The records of a CSV file, parsed by the `csv` module, such that a bad one costs only itself."""

import csv
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from dj_core import BadRow, InputFile
from dj_plugins.formats.csv_layout import Layout, dialect

_STRETCH_BYTES = 256 << 10
_SHOWN_BYTES = 1000
_QUOTE_REMEDY = "if quotes are plain text in this file, set read_options: {quote_char: null}"

csv.field_size_limit(max(csv.field_size_limit(), (1 << 31) - 1))


@dataclass(slots=True)
class Record:
    line: int
    cells: list[str]
    raw: bytes


class _Unreadable(Exception):
    """A line that never reaches the parser."""


class _TooLong(Exception):
    pass


class RecordStream:
    def __init__(self, source: InputFile, layout: Layout) -> None:
        self.source = source
        self.layout = layout
        self.dialect = dialect(layout.delimiter, source.options.quote_char, layout.spaced)
        self.lines_done = layout.title_lines
        self.truncated = False
        self.stored_bytes = 0
        self._fresh = islice(self._lines(), layout.title_lines, None)
        self._again: deque[bytes | _Unreadable] = deque()
        self._held: list[bytes] = []
        # Lines are parsed again only as far as this allows, which keeps the time linear.
        self._allowance = _STRETCH_BYTES

    def _lines(self) -> Iterator[bytes | _Unreadable]:
        for stretch in self.source.lines(_STRETCH_BYTES):
            self.stored_bytes += stretch.size
            self._allowance += 2 * len(stretch.data)
            if stretch.fault is None:
                yield from stretch.data.removesuffix(b"\x1a").splitlines(keepends=True)
            else:
                self.truncated |= stretch.fault.truncated
                yield _Unreadable(stretch.fault.bad[0].error, stretch.fault.bad[0].as_read)

    def _next_line(self) -> bytes | _Unreadable | None:
        return self._again.popleft() if self._again else next(self._fresh, None)

    def _feed(self) -> Iterator[str]:
        size = 0
        while (line := self._next_line()) is not None:
            if isinstance(line, _Unreadable):
                raise line
            size = len(line) + (size if self._held else 0)
            self._held.append(line)
            if size > self.source.max_row_size + len(b"\r\n"):
                raise _TooLong
            yield line.decode(errors="surrogateescape")

    def __iter__(self) -> Iterator[Record | BadRow]:
        while True:
            try:
                for cells in csv.reader(self._feed(), strict=True, **self.dialect):
                    yield Record(self.lines_done + 1, cells, self._release())
                return
            except csv.Error as error:
                yield self._misquoted(error)
            except _Unreadable as unreadable:
                error_text, start = unreadable.args
                row = BadRow(self.lines_done + 1, error_text, shown(self._release()) + start)
                self.lines_done += 1
                yield row
            except _TooLong:
                yield self._skip_long_row()

    def _release(self) -> bytes:
        raw = b"".join(self._held)
        self.lines_done += len(self._held)
        self._held.clear()
        return raw

    def _misquoted(self, error: csv.Error) -> Record | BadRow:
        """A quote that is not closed has taken in the lines after it, which get another chance."""
        self._allowance -= (cost := sum(map(len, self._held[1:])))
        if self._allowance >= 0:
            self._again.extendleft(reversed(self._held[1:]))
            del self._held[1:]
        else:
            self._allowance += cost
        line, alone, raw = self.lines_done + 1, len(self._held) == 1, self._release()
        if self.layout.delimiter == "\t" and alone and raw.endswith((b"\n", b"\r")):
            # Most TSV has no quoting, and a text may well start with a quotation mark.
            cells = raw.rstrip(b"\r\n").decode(errors="surrogateescape").split("\t")
            return Record(line, cells, raw)
        return BadRow(line, f"a quote is misplaced or open ({error}); {_QUOTE_REMEDY}", shown(raw))

    def _skip_long_row(self) -> BadRow:
        last, quoted = self._held[-1], len(self._held) > 1
        row = BadRow(
            self.lines_done + 1, self.source.too_long, shown(self._release()[:_SHOWN_BYTES])
        )
        while self._stays_open(last, quoted) and (line := self._next_line()) is not None:
            last, quoted = line if isinstance(line, bytes) else b"", True
            self.lines_done += 1
        return row

    def _stays_open(self, line: bytes, quoted: bool) -> bool:
        """Whether the line ends inside a quoted cell."""
        opening = self.source.options.quote_char if quoted else ""
        reader = csv.reader([f"{opening}{line.decode(errors='replace')}", ""], **self.dialect)
        next(reader, None)
        return reader.line_num > 1


def shown(raw: bytes) -> str:
    return raw.rstrip(b"\r\n").decode(errors="backslashreplace")
