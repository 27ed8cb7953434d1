"""Finds a path's matches in the rows of a batch, and shows them to an op as rows."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np

from dj_core.contracts.columns import Indices, to_objects
from dj_core.contracts.errors import FieldError
from dj_core.contracts.fields import locate
from dj_core.contracts.op import Op
from dj_core.contracts.path_search import Location
from dj_core.contracts.paths import FieldPath
from dj_core.runtime.fields import Field, PathField, fresh
from dj_core.runtime.isolate import Isolated
from dj_core.runtime.row_batch import RowBatch
from dj_core.runtime.sharing import SharedValues

T = TypeVar("T")


def _values_of(row: Mapping[str, Any], path: FieldPath) -> list[Any]:
    """Return a path's matches. Raises `FieldError` if the row lacks the list that it leads into."""
    if literal := locate(row, path.name):
        return [literal[1]]
    root = row.get(path.root)
    if not (values := path.values(root)) and not path.applies_to(root):
        raise FieldError(f"the field '{path.name}' is missing")
    return values


class MatchBatch(RowBatch):
    """Has a row for each match, in which the path reads as that match alone.

    Its other fields are those of the match's own row. Nothing is written to it.
    """

    def __init__(self, parent: RowBatch, owners: Indices, values: Mapping[str, Sequence[Any]]):
        """`owners` has the parent's slot for each match, and `values` the matches by path."""
        super().__init__(parent.records, parent.origins)
        self.record_of = parent.record_of[owners]
        self._parent = parent
        self._owners = owners
        self._matches = {path: PathField(to_objects(found)) for path, found in values.items()}

    def field(self, path: str) -> Field:
        if path in self._matches:
            return self._matches[path]
        if path not in self._fields:
            self._fields[path] = Field(to_objects(self._parent.field(path).read(self._owners)))
        return self._fields[path]

    def to_dict(self, slot: int) -> dict[str, Any]:
        matches = {path: fresh(field.values[slot]) for path, field in self._matches.items()}
        return self._parent.to_dict(int(self._owners[slot])) | matches


class RowMatches:
    """Holds the matches of some paths in some rows. Several paths are paired, match by match."""

    def __init__(self, batch: RowBatch, paths: Sequence[FieldPath], slots: Indices) -> None:
        self.errors: dict[int, Exception] = {}
        self.rows: dict[int, dict[str, Any]] = {}
        """By slot, the top-level fields that the paths lead into."""
        self.spans: dict[int, range] = {}
        """By slot, the numbers of the row's matches."""
        self.paths = {path.name: path for path in paths}
        self.values: dict[str, list[Any]] = {name: [] for name in self.paths}
        """By path, the value of each match."""
        owners: list[int] = []
        holders = batch.holders(list(self.paths), slots)
        for slot, row in zip(slots.tolist(), holders, strict=True):
            try:
                found = _paired(row, paths)
            except FieldError as error:
                self.errors[slot] = error
                continue
            self.rows[slot] = row
            self.spans[slot] = range(len(owners), len(owners) + len(found[0]))
            owners += [slot] * len(found[0])
            for values, more in zip(self.values.values(), found, strict=True):
                values += more
        self.owners: Indices = np.array(owners, np.int64)
        self.batch = MatchBatch(batch, self.owners, self.values)
        self._locations: dict[tuple[str, int], list[Location]] = {}

    def location(self, name: str, match: int) -> Location:
        """Return where a match lies. Few are changed, so a row's are found only when asked for."""
        slot = int(self.owners[match])
        if (name, slot) not in self._locations:
            row, path = self.rows[slot], self.paths[name]
            found = [it] if (it := locate(row, name)) else path.matches(row[path.root])
            self._locations[name, slot] = [location for location, _ in found]
        return self._locations[name, slot][match - self.spans[slot].start]

    @contextmanager
    def sharing(self, of_rows: SharedValues) -> Iterator[SharedValues]:
        """Give the matches inter-vars of their own, since those of the rows read them joined."""
        shared = of_rows.for_batch(self.batch)
        try:
            yield shared
        finally:
            shared.release()

    def call(
        self, op: Op, of_rows: SharedValues, call: Callable[[SharedValues, Indices], Isolated[T]]
    ) -> Isolated[T]:
        """Make an op's call on all matches, with no more at once than it takes rows."""
        limits = [op.batch_size, *(part.max_batch_rows for part in (op, *op.inter_vars))]
        size = min(filter(None, limits), default=len(self.batch) or 1)
        called: Isolated[T] = Isolated()
        for start in range(0, len(self.batch), size):
            with self.sharing(of_rows) as shared:
                done = call(shared, np.arange(start, min(start + size, len(self.batch))))
            called.results += done.results
            self.fail(done.errors)
        return called

    def fail(self, errors: Mapping[int, Exception]) -> None:
        """Fail the row of each of these matches, with the error of its first one that failed."""
        for match in sorted(errors):
            self.errors.setdefault(int(self.owners[match]), errors[match])


def _paired(row: Mapping[str, Any], paths: Sequence[FieldPath]) -> list[list[Any]]:
    found = [_values_of(row, path) for path in paths]
    if len(paths) > 1 and len(set(map(len, found))) > 1:
        counts = ", ".join(f"'{p.name}' has {len(f)}" for p, f in zip(paths, found, strict=True))
        raise FieldError(f"paths that are edited together need equally many matches, but {counts}")
    return found


def without_match(batch: RowBatch, path: FieldPath, slots: Indices) -> list[int]:
    """Return the slots that read as an empty text because the path has no match in them."""
    values = batch.field(path.name).values[slots]
    empty = slots[np.array([isinstance(value, str) and not value for value in values], bool)]
    rows = zip(empty.tolist(), batch.holders([path.name], empty), strict=True)
    return [slot for slot, row in rows if not _values_of(row, path)]
