"""Holds some rows of a table in Arrow, and remembers which rows of the table they are."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dj_core import DictRecords, Edits, Indices, Records, is_missing
from dj_plugins.formats.arrow_records import ArrowRecords
from dj_plugins.formats.arrow_values import TablePickle, take_rows

Cells = NDArray[np.object_]

_CELLS_TO_WEIGH = 256
_PLAIN = {str, int, bool, bytes, type(None)}


class FrameRecords(ArrowRecords):
    """Rows of a table. Its columns of Python objects stay as they are, beside the Arrow ones."""

    def __init__(
        self, table: pa.Table, objects: Mapping[str, Cells], positions: Indices, library: str
    ) -> None:
        super().__init__(table)
        self.objects = objects
        self.object_fields = list(objects)
        self.positions = positions
        self.library = library

    @classmethod
    def of(
        cls,
        columns: Mapping[str, pa.ChunkedArray | Cells],
        count: int,
        library: str,
        metadata: Mapping[bytes, bytes] | None = None,
    ) -> Self:
        objects = {name: cells for name, cells in columns.items() if isinstance(cells, np.ndarray)}
        table = pa.table({**columns, **dict.fromkeys(objects, pa.nulls(count))}, metadata=metadata)
        return cls(table, objects, np.arange(count), library)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (TablePickle(self.table), self.objects, self.positions, self.library)

    def __len__(self) -> int:
        return len(self.positions)

    def column(self, name: str) -> list[Any]:
        if name in self.objects and name not in self._columns:
            self._columns[name] = _plain_cells(self.objects[name].tolist())
        return super().column(name)

    def json_lines(self, edits: Edits) -> list[bytes]:
        return Records.json_lines(self, edits) if self.objects else super().json_lines(edits)

    def slice(self, start: int, count: int) -> Self:
        return self._with(self.table.slice(start, count), slice(start, start + count))

    def take(self, rows: Indices) -> Self:
        is_all = np.array_equal(rows, np.arange(len(self)))
        return self._with(self.table if is_all else take_rows(self.table, rows), rows)

    def _with(self, table: pa.Table, rows: Any) -> Self:
        objects = {name: cells[rows] for name, cells in self.objects.items()}
        return type(self)(table, objects, self.positions[rows], self.library)

    @classmethod
    def concat(cls, parts: Sequence[Self]) -> Self:
        return cls(
            pa.concat_tables(part.table for part in parts),
            {name: np.concatenate([it.objects[name] for it in parts]) for name in parts[0].objects},
            np.concatenate([part.positions for part in parts]),
            parts[0].library,
        )

    def memory_size(self) -> int:
        step = max(1, len(self) // _CELLS_TO_WEIGH)
        sample = {name: _plain_cells(it[::step].tolist()) for name, it in self.objects.items()}
        return super().memory_size() + step * DictRecords([sample]).memory_size()


def _plain_cells(cells: list[Any]) -> list[Any]:
    """Returns objects as ops expect them. In such a column, pandas takes NaN for a gap too."""
    if set(map(type, cells)) <= _PLAIN:
        return cells
    return [None if isinstance(it, float) and it != it else it for it in map(_plain, cells)]


def _plain(value: Any) -> Any:
    """Turns NumPy's arrays, which is how pandas reads lists from Parquet, into lists."""
    if type(value) in _PLAIN:
        return value
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind not in "mM":
        return _plain(value.tolist()) if value.dtype.kind == "O" else value.tolist()
    if type(value) is dict:
        return {key: _plain(item) for key, item in value.items()}
    if type(value) is list:
        return list(map(_plain, value))
    return None if is_missing(value) else value
