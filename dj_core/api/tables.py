"""Gives rows out as tables, and shows the first of them."""

import reprlib
from collections.abc import Iterable, Iterator
from importlib import import_module
from itertools import chain
from typing import Any

import numpy as np

from dj_core.api.sources import source_of
from dj_core.contracts.errors import UsageError
from dj_core.contracts.records import Rows
from dj_core.contracts.source import Source
from dj_core.execution.html_tables import escaped, html_table

SHOWN_ROWS = 5
_PIECE_BYTES = 1 << 16
_SHOWN_FIELDS = 20
_LONGEST_CELL = 160


class TableMethods:
    """Converts the rows of a `Dataset` or a `Result`. A pack does the work, through `dj_source`."""

    _source: Source

    def _batches(self) -> Iterator[Rows]:
        raise NotImplementedError

    def _first_given(self, count: int) -> list[Rows]:
        """Returns the first rows as they were before any op."""
        pieces = () if self._source.is_stream else self._source.pieces(_PIECE_BYTES)
        return first_rows((Rows(piece.read(()).records) for piece in pieces), count)

    def to_pandas(self) -> Any:
        """Return the rows as a pandas DataFrame. If one was given, they keep its index."""
        return self._as_table(_library("pandas").DataFrame())

    def to_polars(self) -> Any:
        """Return the rows as a Polars DataFrame."""
        return self._as_table(_library("polars").DataFrame())

    def to_arrow(self) -> Any:
        """Return the rows as an Arrow table."""
        return self._as_table(_library("pyarrow").table({}))

    def _as_table(self, empty: Any) -> Any:
        # Without rows, only the input still knows the columns.
        batches, target = list(self._batches()) or self._first_given(0), source_of(empty)
        builder = self._source if type(self._source) is type(target) else target
        return builder.rebuild(lambda: iter(batches), None)


def _library(name: str) -> Any:
    try:
        return import_module(name)
    except ImportError:
        raise UsageError(f"{name} is not installed; run pip install {name}") from None


def first_rows(batches: Iterable[Rows], count: int) -> list[Rows]:
    """Returns the first rows, and reads no batch after the one that completes them."""
    found = []
    for rows in batches:
        taken = min(count, len(rows))
        edits = {row: edit for row, edit in rows.edits.items() if row < taken}
        found.append(Rows(rows.records.take(np.arange(taken)), edits))
        if not (count := count - taken):
            break
    return found


def fields_of(batches: Iterable[Rows]) -> list[str]:
    """Returns the names of the fields that these rows have, or that their source states."""
    names = (chain(*rows.views()) if len(rows) else rows.records.names() for rows in batches)
    return list(dict.fromkeys(chain.from_iterable(names)))


def rows_text(count: int) -> str:
    return f"{count:,} row{'' if count == 1 else 's'}"


def listed(fields: list[str]) -> str:
    more = [f"and {len(fields) - _SHOWN_FIELDS:,} more"] if len(fields) > _SHOWN_FIELDS else []
    return ", ".join([*map(repr, fields[:_SHOWN_FIELDS]), *more])


def rows_html(title: str, batches: list[Rows]) -> str:
    """Returns a line of text, and under it a table of the rows with long values cut short."""
    fields = fields_of(batches)[:_SHOWN_FIELDS]
    rows = (row for rows in batches for row in rows.views())
    cells = [[_cell(row[name]) if name in row else "" for name in fields] for row in rows]
    return f"<p>{escaped(title)}</p>{html_table(list(map(str, fields)), cells, len(fields))}"


def _cell(value: Any) -> str:
    if isinstance(value, bytes):
        return f"{len(value):,} bytes"
    text = str(value) if not isinstance(value, dict | list) else reprlib.repr(value)
    return text if len(text) <= _LONGEST_CELL else f"{text[: _LONGEST_CELL - 1]}…"
