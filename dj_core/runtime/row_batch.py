"""A batch of rows on its way through a plan."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from dj_core.contracts.columns import Indices, Mask, Objects, Texts, to_objects
from dj_core.contracts.fields import (
    ABSENT,
    STATS,
    assigned,
    holder,
    lookup,
    overlap,
    prefixes,
    same_value,
    top_keys,
)
from dj_core.contracts.paths import FieldPath, as_list, parse_path
from dj_core.contracts.records import DictRecords, Records, edited
from dj_core.runtime.fields import Field, PathField, TextBuffer, fresh


@dataclass(frozen=True)
class Origins:
    """Holds the file and the line that each row of a batch came from.

    `pieces` numbers the stretch of the input that a row was read in, and its entry in `lines`
    counts from the start of that stretch.
    """

    files: Objects
    """The input file of each row."""
    pieces: Indices
    """The stretch of the input that each row was read in."""
    lines: Indices
    """The line of each row within its stretch."""

    @classmethod
    def of(cls, file: str, piece: int, lines: Indices) -> Self:
        """Return the origins of rows that all come from one stretch."""
        return cls(np.full(len(lines), file, object), np.full(len(lines), piece), lines)

    def take(self, rows: Indices) -> Self:
        """Return the origins of the rows at these positions."""
        return type(self)(self.files[rows], self.pieces[rows], self.lines[rows])

    @classmethod
    def concat(cls, parts: Sequence[Self]) -> Self:
        """Join the origins of several batches."""
        return cls(
            np.concatenate([part.files for part in parts]),
            np.concatenate([part.pieces for part in parts]),
            np.concatenate([part.lines for part in parts]),
        )


def blank(size: int) -> Objects:
    return np.full(size, ABSENT, object)


class RowBatch:
    """Untouched records, the fields decoded so far, and an overlay of what ops wrote.

    Each row has a slot, which never moves: dropping a row only takes its slot out of a list of
    live ones, and the children of a row get new slots at the end.
    """

    children: Mapping[int, tuple[int, ...]] = {}
    """By slot, a child's number among its siblings, after those of its forebears."""

    def __init__(self, records: Records, origins: Origins) -> None:
        self.records = records
        self.origins = origins
        self.record_of: Indices = np.arange(len(records))
        self.positions: Indices = self.record_of
        """Each record's place in the batch as it was loaded."""
        self._edits: dict[int, dict[str, Any]] = {}
        self._pending_texts: dict[str, tuple[Mask, TextBuffer]] = {}
        """By field, the slots that were written as UTF-8, and are not in `_edits` yet."""
        self.stats: dict[tuple[int, int, str], Objects] = {}
        """By the step that wrote them, their place among its stats, and their name. Sorted, these
        give each row's stats in an order that depends on neither the plan nor the other rows."""
        self.marks: dict[Any, Objects] = {}
        """The runner's notes on each slot, which children inherit."""
        self._fields: dict[str, Field] = {}

    @classmethod
    def of_dicts(cls, rows: Sequence[Mapping[str, Any]], first_line: int = 1) -> Self:
        return cls(DictRecords(rows), Origins.of("", 0, np.arange(len(rows)) + first_line))

    def __len__(self) -> int:
        return len(self.record_of)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_fields": {}}

    @property
    def edits(self) -> dict[int, dict[str, Any]]:
        """By slot, the top-level fields that ops wrote."""
        for name in list(self._pending_texts):
            self._decode_pending(name)
        return self._edits

    @edits.setter
    def edits(self, edits: dict[int, dict[str, Any]]) -> None:
        self._edits = edits

    def _decode_pending(self, name: str) -> None:
        pending, buffer = self._pending_texts.pop(name)
        slots = np.flatnonzero(pending)
        self._set_edits(name, slots, buffer.get(slots).to_list())

    def _set_edits(self, name: str, slots: Indices, values: Sequence[Any]) -> None:
        for slot, value in zip(slots.tolist(), values, strict=True):
            # A new dict each time: children and loops keep the old one as a snapshot.
            self._edits[slot] = {**self._edits.get(slot, {}), name: value}

    def field(self, path: str) -> Field:
        if overlap(path, STATS):
            stats = self.stats_of(np.arange(len(self)))
            return Field(to_objects([lookup({STATS: s} if s else {}, path) for s in stats]))
        if (parsed := parse_path(path)) is None and "." not in path:
            return self._top(path)
        if (nested := f"/{path}") not in self._fields:
            values = self._nested(path, np.arange(len(self)))
            self._fields[nested] = PathField(values) if parsed else Field(values)
        return self._fields[nested]

    def has(self, path: str) -> bool:
        """Whether some row has the field or, for a path, a match."""
        if (parsed := parse_path(path)) and parsed.is_many:
            values = self.field(as_list(path)).values
            return any(value is not ABSENT and not same_value(value, []) for value in values)
        return bool(self.field(path).types - {type(ABSENT)})

    def _nested(self, path: str, slots: Indices) -> Objects:
        if (parsed := parse_path(path)) and not self._may_be_literal(parsed):
            values = map(parsed.read, self._top(parsed.root).values[slots].tolist())
            return to_objects([ABSENT if value is None else value for value in values])
        return to_objects([lookup(row, path) for row in self.holders([path], slots)])

    def _may_be_literal(self, path: FieldPath) -> bool:
        return any(self._top(key).types != {type(ABSENT)} for key in prefixes(path.name))

    def _top(self, name: str) -> Field:
        if (key := f":{name}") not in self._fields:
            if name in self._pending_texts:
                self._decode_pending(name)
            self._fields[key] = self._read(name)
        return self._fields[key]

    def _read(self, name: str) -> Field:
        if not self._edits and (texts := self.records.texts(name)) is not None:
            return Field.of_texts(texts.take(self.record_of))
        values = to_objects(self.records.column(name))[self.record_of]
        for slot, edit in self._edits.items():
            if name in edit:
                values[slot] = edit[name]
        return Field(values)

    def holders(self, paths: Sequence[str], slots: Indices) -> list[dict[str, Any]]:
        """For each slot, the top-level fields that the dotted names or paths may lead into."""
        names = dict.fromkeys(name for path in paths for name in top_keys(path))
        columns = {name: self._top(name).values[slots].tolist() for name in names}
        if STATS in columns:
            columns[STATS] = self.stats_of(slots)
        return [
            {name: cells[at] for name, cells in columns.items() if cells[at] is not ABSENT}
            for at in range(len(slots))
        ]

    def stats_of(self, slots: Indices) -> list[dict[str, Any]]:
        """Each slot's stats: those that it came with, then ours in recipe order."""
        rows = [dict(s) if isinstance(s, dict) else {} for s in self._top(STATS).values[slots]]
        for (_, _, name), column in sorted(self.stats.items()):
            for stats, value in zip(rows, column[slots].tolist(), strict=True):
                if value is not ABSENT:
                    stats[name] = value
        return rows

    def stat_columns(self) -> dict[str, Objects] | None:
        """The stats that filters computed, in order; `None` if a name was written twice."""
        columns = {name: column for (_, _, name), column in sorted(self.stats.items())}
        return columns if len(columns) == len(self.stats) else None

    def came_with_stats(self) -> bool:
        return self._top(STATS).types != {type(ABSENT)}

    def set_stat(
        self, step: int, place: int, name: str, slots: Indices, values: Sequence[Any]
    ) -> None:
        for (other_step, other_place, other_name), column in self.stats.items():
            # An earlier round of a loop may have written the stat in another place.
            if (other_step, other_name) == (step, name) and other_place != place:
                column[slots] = ABSENT
        if (step, place, name) not in self.stats:
            self.stats[step, place, name] = blank(len(self))
        self.stats[step, place, name][slots] = to_objects(values)

    def write(self, path: str, slots: Indices, values: Sequence[Any] | Texts) -> Indices:
        """Write a plain or dotted field, and return the slots whose value that changed."""
        if isinstance(values, Texts):
            is_plain = "." not in path and path != STATS and not self._nested_in(path)
            if not is_plain or not self._top(path).is_encoded(slots):
                return self.write(path, slots, values.to_list())
            field = self._top(path)
            changed = field.set_texts(slots, values)
            pending, _ = self._pending_texts.setdefault(
                path, (np.zeros(len(self), bool), field.buffer)
            )
            pending[changed] = True
            return changed
        old = self.field(path).values[slots].tolist()
        differ = [at for at, value in enumerate(values) if not same_value(old[at], value)]
        slots, values = slots[differ], [values[at] for at in differ]
        if not differ:
            return slots
        if overlap(path, STATS):
            rows = [{STATS: stats} for stats in self.stats_of(slots)]
            for column in self.stats.values():
                column[slots] = ABSENT
        elif "." in path:
            rows = self.holders([path], slots)
        else:
            self._write_top(path, slots, values)
            return slots
        by_name: dict[str, dict[int, Any]] = {}
        for slot, row, value in zip(slots.tolist(), rows, values, strict=True):
            name = holder(row, path)
            by_name.setdefault(name, {})[slot] = assigned(row, path, value).get(name, ABSENT)
        for name, written in by_name.items():
            self._write_top(name, np.array(list(written)), list(written.values()))
        return slots

    def _write_top(self, name: str, slots: Indices, values: Sequence[Any]) -> None:
        self._top(name).set(slots, to_objects(values))
        if name in self._pending_texts:
            self._pending_texts[name][0][slots] = False
        self._set_edits(name, slots, values)
        for path in self._nested_in(name):
            self._fields[f"/{path}"].set(slots, self._nested(path, slots))

    def _nested_in(self, name: str) -> list[str]:
        """The dotted names and paths that have been read, and that a write to `name` outdates."""
        return [key[1:] for key in self._fields if key[0] == "/" and overlap(key[1:], name)]

    def changed_since(self, slot: int, edit: Mapping[str, Any]) -> bool:
        """Whether a row differs from what it was when it had this edit."""
        now = self.edits.get(slot, edit)
        if now is edit:
            return False
        original = {} if now.keys() == edit.keys() else self.records.to_dict(self.record_of[slot])
        return not same_value(edited(original, edit), edited(original, now))

    def add_children(self, parents: Indices) -> Indices:
        """New slots, each a copy of its parent."""
        edits, children = self.edits, np.arange(len(self), len(self) + len(parents))
        self.record_of = np.concatenate([self.record_of, self.record_of[parents]])
        numbers, born = dict(self.children), Counter[int]()
        for child, parent in zip(children.tolist(), parents.tolist(), strict=True):
            numbers[child] = (*numbers.get(parent, ()), born[parent])
            born[parent] += 1
            if parent in edits:
                edits[child] = edits[parent]
        self.children = numbers
        tables: list[dict[Any, Objects]] = [self.stats, self.marks]
        for table in tables:
            for key, column in table.items():
                table[key] = np.concatenate([column, column[parents]])
        for field in self._fields.values():
            field.inherit(parents)
        return children

    def to_dict(self, slot: int) -> dict[str, Any]:
        """A copy of the row as it is now, with its stats if it has any."""
        row = edited(self.records.to_dict(self.record_of[slot]), fresh(self.edits.get(slot, {})))
        if self.stats:
            computed = sorted(self.stats.items())
            stats = {name: fresh(c[slot]) for (_, _, name), c in computed if c[slot] is not ABSENT}
            if stats:
                earlier = row.get(STATS)
                row[STATS] = {**earlier, **stats} if isinstance(earlier, dict) else stats
        return row

    def take(self, slots: Indices) -> "RowBatch":
        """A batch of just these rows, in this order."""
        records = self.record_of[slots]
        batch = RowBatch(self.records.take(records), self.origins.take(records))
        batch.positions = self.positions[records]
        for name, (pending, buffer) in self._pending_texts.items():
            batch._pending_texts[name] = pending[slots], buffer.take(slots, pending[slots])
        if edits := self._edits:
            batch.edits = {at: edits[s] for at, s in enumerate(slots.tolist()) if s in edits}
        if known := self.children:
            batch.children = {at: known[s] for at, s in enumerate(slots.tolist()) if s in known}
        batch.stats = {key: column[slots] for key, column in self.stats.items()}
        batch.marks = {key: column[slots] for key, column in self.marks.items()}
        return batch

    @classmethod
    def concat(cls, parts: Sequence["RowBatch"]) -> "RowBatch":
        """Join batches that `take` made."""
        stored = [part.records for part in parts]
        alike = len(set(map(type, stored))) == 1
        records = stored[0].concat(stored) if alike else DictRecords.of(stored)
        batch = cls(records, Origins.concat([part.origins for part in parts]))
        start, children = 0, dict[int, tuple[int, ...]]()
        batch.children = children
        for part in parts:
            children.update({start + slot: numbers for slot, numbers in part.children.items()})
            batch.edits.update({start + slot: edit for slot, edit in part.edits.items()})
            for key, column in part.stats.items():
                if key not in batch.stats:
                    batch.stats[key] = blank(len(batch))
                batch.stats[key][start : start + len(part)] = column
            start += len(part)
        return batch
