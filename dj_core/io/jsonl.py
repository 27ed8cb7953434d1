"""Parses JSON rows. Only the fields that ops read are decoded, and the rest keep their bytes."""

import codecs
import io
import json
import re
import sys
from collections.abc import Container, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from dj_core.contracts.columns import Indices, Texts
from dj_core.contracts.encodings import shown, utf8_error
from dj_core.contracts.fields import ABSENT
from dj_core.contracts.formats import BadRow, Chunk, WantedFields
from dj_core.contracts.json_values import JSON_ENCODER, decode_json
from dj_core.io.files import SHOWN_BYTES, InputFile, too_long
from dj_core.io.json_records import (
    NEEDS_ESCAPES,
    Decoded,
    JsonRecords,
    RawStrings,
    cells_at,
    field_decoder,
)
from dj_core.io.json_texts import deepest, is_utf8, unescaped

_REFUSED = (ValueError, RecursionError)
_FRAMES_PER_LEVEL = 4
_WORTH_A_KERNEL = 1 << 20
# A call of a kernel has a fixed cost, which for a small file is more than the work.
_FEW_BYTES = 128 << 10
_QUOTE = ord('"')
# Joining files leaves their byte-order marks, and DOS's end-of-file byte, between rows.
_DEBRIS = re.compile(b"(?:" + codecs.BOM_UTF8 + rb"|\x1a\Z|\s)*")


@dataclass(frozen=True)
class JsonParser:
    """Checks rows of JSON, and decodes the fields that ops will ask for."""

    max_row_size: int
    """The most bytes that one row may have."""
    max_nesting: int
    """The deepest that one row may nest."""

    def __call__(self, data: bytes, fields: Sequence[str]) -> Chunk:
        """Parses text that has one row on each line."""
        lines = io.BytesIO(data).readlines()
        return self._parse(data, lines, np.arange(1, len(lines) + 1), len(lines), fields)

    def parse_values(
        self, texts: Sequence[bytes], numbers: Indices, span: int, fields: Sequence[str]
    ) -> Chunk:
        """Parses rows that may span lines. `numbers` are the lines on which they start."""
        chunk = self._parse(b"".join(texts), texts, numbers, span, fields)
        assert isinstance(chunk.records, JsonRecords)
        # In valid JSON a line break is only ever white space.
        chunk.records.lines = [
            b" ".join(map(bytes.strip, row.splitlines())) if b"\n" in row or b"\r" in row else row
            for row in chunk.records.lines
        ]
        return chunk

    def _parse(
        self,
        data: bytes,
        texts: Sequence[bytes],
        numbers: Indices,
        span: int,
        fields: Sequence[str],
    ) -> Chunk:
        """Parses `texts`, each of which is one row or blank. `data` is all of them joined."""
        if (frames := 200 + _FRAMES_PER_LEVEL * self.max_nesting) > sys.getrecursionlimit():
            sys.setrecursionlimit(frames)
        wanted = tuple(field for field in fields if not NEEDS_ESCAPES.search(field))
        lines = list(map(bytes.strip, texts))
        if (
            (as_texts := fields.as_texts if isinstance(fields, WantedFields) else ())
            and max(map(len, lines), default=0) <= self.max_row_size
            and (encoded := _decode_texts(data, lines, wanted, as_texts))
            and self._is_shallow(lines, encoded)
        ):
            return Chunk(JsonRecords(lines, encoded), numbers, span)
        refused = self._past_limits(lines)
        rows = None if refused else _decode_clean(data, lines, wanted)
        if rows is not None:
            columns = {field: cells_at(rows, at) for at, field in enumerate(wanted)}
            return Chunk(JsonRecords(lines, columns), numbers, span)
        decoder, rows, kept, bad = field_decoder(wanted), [], [], []
        for at, line in enumerate(lines):
            if at in refused:
                bad.append(BadRow(int(numbers[at]), refused[at], shown(line[:SHOWN_BYTES])))
                continue
            if not line.startswith(b"{"):
                debris = _DEBRIS.match(line)
                if not (line := line[debris.end() if debris else 0 :]):
                    continue
                lines[at] = line
            try:
                rows.append(_decode_one(line, decoder, wanted))
                kept.append(at)
            except _REFUSED as error:
                bad.append(BadRow(int(numbers[at]), _worded(error), shown(line)))
        columns = {field: cells_at(rows, at) for at, field in enumerate(wanted)}
        return Chunk(JsonRecords([lines[at] for at in kept], columns), numbers[kept], span, bad)

    def _is_shallow(self, lines: list[bytes], columns: dict[str, Decoded]) -> bool:
        # Each level takes two bytes outside the row's texts, so few rows need a look.
        if raw := next((c.cells for c in columns.values() if isinstance(c, RawStrings)), None):
            most = 2 * self.max_nesting
            deep = [line for line, c in zip(lines, raw, strict=True) if len(line) - len(c) > most]
            return not (deep and nested_too_deep(deep, self.max_nesting))
        outside = np.fromiter(map(len, lines), np.int64, len(lines))
        for texts in columns.values():
            outside -= texts.ends - texts.starts if isinstance(texts, Texts) else 0
        suspects = [lines[at] for at in (outside > 2 * self.max_nesting).nonzero()[0].tolist()]
        return deepest(b"".join(suspects)) <= self.max_nesting

    def _past_limits(self, lines: list[bytes]) -> dict[int, str]:
        longest = max(map(len, lines), default=0)
        refused: dict[int, str] = {}
        if longest > self.max_nesting:
            message = f"the row is nested deeper than max_nesting ({self.max_nesting}); raise that"
            refused.update(dict.fromkeys(nested_too_deep(lines, self.max_nesting), message))
        if longest > self.max_row_size:
            long = [at for at, line in enumerate(lines) if len(line) > self.max_row_size]
            refused.update(dict.fromkeys(long, too_long(self.max_row_size)))
        return refused


def nested_too_deep(lines: Sequence[bytes], limit: int) -> list[int]:
    """Returns the positions of the lines that nest deeper than the limit."""
    return [
        at
        for at, line in enumerate(lines)
        if len(line) > limit
        and line.count(b"[") + line.count(b"{") > limit
        and deepest(line) > limit
    ]


def _decode_texts(
    data: bytes, lines: list[bytes], fields: tuple[str, ...], as_texts: Container[str]
) -> dict[str, Decoded] | None:
    """Decodes the fields. Returns `None` if a row is bad, or lacks a string in `as_texts`."""
    raw = tuple(field for field in fields if field in as_texts)
    plain = tuple(field for field in fields if field not in as_texts)
    try:
        rows = list(map(field_decoder(plain, raw).decode, lines))
    except _REFUSED:
        return None
    columns: dict[str, Decoded] = {f: cells_at(rows, at) for at, f in enumerate(plain)}
    for at, field in enumerate(raw, len(plain)):
        cells = cells_at(rows, at)
        if len(data) < _FEW_BYTES and all(cell and memoryview(cell)[0] == _QUOTE for cell in cells):
            columns[field] = RawStrings(cells)
        elif len(data) >= _FEW_BYTES and (texts := unescaped(cells)) is not None:
            columns[field] = texts
        else:
            return None
    return columns if _is_utf8(data, _FEW_BYTES) else None


def _decode_clean(data: bytes, lines: list[bytes], fields: tuple[str, ...]) -> list[Any] | None:
    """Decodes all rows at once. Returns `None` if any is bad."""
    with suppress(*_REFUSED):
        if _is_utf8(data, _WORTH_A_KERNEL):
            return list(map(field_decoder(fields).decode, lines))
    return None


def _is_utf8(data: bytes, kernel_from: int) -> bool:
    """Checks all the bytes, since msgspec checks only the strings that it decodes."""
    if data.isascii():
        return True
    return is_utf8(data) if len(data) >= kernel_from else not InputFile.utf8_fault(data)


def _decode_one(line: bytes, decoder: Any, fields: tuple[str, ...]) -> Any:
    if not line.isascii():
        line.decode()
    try:
        return decoder.decode(line)
    except msgspec.MsgspecError:
        values = decode_json(line)
    # It is refused by msgspec and taken by Python: for NaN, a vast number or a lone surrogate.
    if not isinstance(values, dict):
        raise ValueError("a row must be a JSON object, in { }")
    JSON_ENCODER.encode(values)
    return decoder.type(*(values.get(field, ABSENT) for field in fields))


def _worded(error: Exception) -> str:
    if isinstance(error, UnicodeDecodeError):
        return utf8_error(error)
    if isinstance(error, UnicodeEncodeError):
        return f"a lone surrogate, {error.object[error.start]!a}, is no character"
    if isinstance(error, json.JSONDecodeError):
        return f"malformed JSON at character {error.pos + 1}: {error.msg.removesuffix(' at')}"
    return str(error)
