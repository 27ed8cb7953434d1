"""Ops that need the whole dataset. Each row gives keys, and the decision is made from keys."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np
import xxhash
from numpy.typing import NDArray

from dj_core.contracts.columns import ColumnLike, Indices, Objects
from dj_core.contracts.duplicate_options import WithDuplicateOptions
from dj_core.contracts.mapper import Update
from dj_core.contracts.op import Op
from dj_core.contracts.rows import Batch, Row

Fingerprint: TypeAlias = bytes | str | int
Fingerprints: TypeAlias = Fingerprint | list[Fingerprint] | None
"""A row's keys, from `compute_keys`: bytes, a text or an integer, a list of those, or `None`."""


def _digest(fingerprint: Fingerprint) -> bytes:
    if isinstance(fingerprint, bytes):
        return xxhash.xxh3_128_digest(fingerprint)
    if isinstance(fingerprint, str):
        return xxhash.xxh3_128_digest(fingerprint.encode("utf-8", "surrogatepass"), seed=1)
    return xxhash.xxh3_128_digest(b"%d" % fingerprint, seed=2)


@dataclass(frozen=True)
class Keys:
    """Holds a deduplicator's keys for a batch, as 128-bit hashes. A row may have any number."""

    rows: Indices
    """For each key, the position of its row."""
    hashes: NDArray[np.uint64]
    """Two words for each key. The first picks the partition, so it must be well mixed."""
    marks: NDArray[np.uint64]
    """For each key, a number of the op's choice, which `link` and `remove_parts` get back."""
    values: Objects | None = None
    """For a `SearchDeduplicator`, each row has one key, and this holds its bytes."""

    @staticmethod
    def checked(fingerprints: Any) -> list[Fingerprint]:
        """Return one row's fingerprints as a list, or raise `TypeError`."""
        if fingerprints is None:
            return []
        listed = fingerprints if isinstance(fingerprints, list) else [fingerprints]
        for fingerprint in listed:
            if not isinstance(fingerprint, bytes | str | int | np.integer):
                raise TypeError(
                    f"a key is bytes, a string or an integer, not {type(fingerprint).__name__}; "
                    "return a list for several keys"
                )
        return listed

    @classmethod
    def of(cls, fingerprints: Sequence[Fingerprints]) -> Self:
        """Hash each row's fingerprints. A key's mark is its position among its row's."""
        lists = [cls.checked(row) for row in fingerprints]
        counts = np.fromiter(map(len, lists), np.int64, len(lists))
        rows = np.repeat(np.arange(len(lists)), counts)
        digests = b"".join([_digest(fingerprint) for row in lists for fingerprint in row])
        marks = np.arange(len(rows)) - (np.cumsum(counts) - counts)[rows]
        return cls(rows, np.frombuffer(digests, "<u8").reshape(-1, 2), marks.astype(np.uint64))

    @classmethod
    def concat(cls, parts: Sequence[Self]) -> Self:
        """Join the keys of several parts. Their `rows` are not renumbered."""
        parts = parts or [cls.of([])]
        values = [part.values for part in parts if part.values is not None]
        return cls(
            np.concatenate([part.rows for part in parts]),
            np.concatenate([part.hashes for part in parts]),
            np.concatenate([part.marks for part in parts]),
            np.concatenate(values) if values else None,
        )

    def __len__(self) -> int:
        """Return the number of keys, which may differ from the number of rows."""
        return len(self.rows)

    def take(self, keys: Indices) -> Self:
        """Return the keys at these positions."""
        values = None if self.values is None else self.values[keys]
        return type(self)(self.rows[keys], self.hashes[keys], self.marks[keys], values)

    def with_rows(self, rows: Indices) -> Self:
        """Return the same keys with other row numbers."""
        return type(self)(rows, self.hashes, self.marks, self.values)


@dataclass(frozen=True)
class Buckets:
    """Holds the rows that share a key, for `Deduplicator.link`. Each shared key is a bucket.

    Bucket i has the entries `offsets[i]:offsets[i + 1]` of `rows` and `marks`, by ascending row.
    """

    offsets: Indices
    """Where each bucket starts, and then where the last one ends."""
    rows: Indices
    """The row of each entry."""
    marks: NDArray[np.uint64]
    """The mark that each entry's key was given."""


class DatasetOp(Op):
    """This is the base of the ops that decide only after they have seen a key from every row."""


class Deduplicator(DatasetOp, WithDuplicateOptions):
    """Keeps one of each group of rows that are linked, transitively, by equal keys.

    Write `compute_keys` or `compute_keys_batch`. The engine does the rest, including what the
    parameters `prefer`, `prefer_key`, `group_size_key`, `save_index` and `against` ask for.
    """

    kind: ClassVar[str] = "deduplicator"

    def compute_keys(self, row: Row) -> Fingerprints:
        """Return one key, a list of keys, or `None` for a row that is nobody's duplicate."""
        raise NotImplementedError(f"{self.entry_name} needs compute_keys() or its batch form")

    def compute_keys_batch(self, batch: Batch) -> Keys:
        """Return the keys of all rows of a batch."""
        return Keys.of([self.compute_keys(row) for row in batch])

    def link(self, buckets: Buckets) -> tuple[Indices, Indices]:
        """Return pairs of duplicate rows. Override it where an equal key makes only a candidate."""
        firsts = np.repeat(buckets.rows[buckets.offsets[:-1]], np.diff(buckets.offsets))
        return buckets.rows, firsts

    def hash_fields(self, row: Row) -> Update:
        """Return the fields that `keep_hashes_in_res_ds` adds to a row."""
        return {}


class PartDeduplicator(Deduplicator):
    """Removes repeated parts, such as lines, from rows and keeps the rows.

    A row's keys are its parts. A part is repeated when more than `max_rows` rows have it.
    """

    # Its rows form no groups, so these are not among its parameters.
    prefer: ClassVar[Any] = "first"  # type: ignore[misc]
    prefer_key: ClassVar[Any] = None  # type: ignore[misc]
    group_size_key: ClassVar[Any] = None  # type: ignore[misc]
    save_index: ClassVar[Any] = None  # type: ignore[misc]
    against: ClassVar[Any] = ()  # type: ignore[misc]

    @property
    def max_rows(self) -> int:
        """The most rows that may have a part before it is removed from all of them."""
        return 1

    def remove_parts(self, row: Row, marks: Sequence[int]) -> Update:
        """Return the update that removes the parts with these marks, given in ascending order."""
        raise NotImplementedError(f"{self.entry_name} needs remove_parts()")


class KeyedOp(DatasetOp):
    """An op that decides from one small, picklable value for each row."""

    def compute_key(self, row: Row) -> Any:
        """Return the small, picklable value by which this row is judged."""
        return None

    def compute_key_batch(self, batch: Batch) -> ColumnLike:
        """Return the key of each row of a batch."""
        return [self.compute_key(row) for row in batch]


@dataclass(frozen=True)
class Ranking:
    """Describes a selector that sorts rows by a number and keeps a range of that order.

    Each key is a number, or `None` for a row that comes last. Rows with equal keys keep their
    order, and where the range covers only some of them, the earliest are kept.
    """

    descending: bool
    """Whether the highest key comes first."""
    ranks: Callable[[int], range]
    """Takes the number of rows, and gives the ranks to keep, counted from 0."""
    limit: int | None = None
    """A rank that the range never passes, if there is one. Fewer keys are then held."""

    def select(self, keys: Sequence[Any]) -> list[int]:
        """Return the positions of the rows to output, worked out in memory."""
        numbered = [row for row, key in enumerate(keys) if key is not None]
        numbered.sort(key=keys.__getitem__, reverse=self.descending)
        ordered = numbered + [row for row, key in enumerate(keys) if key is None]
        ranks, first = self.ranks(len(keys)), 0
        kept: list[int] = []
        for _, group in groupby(ordered, keys.__getitem__):
            tied = list(group)
            kept += tied[: max(min(first + len(tied), ranks.stop) - max(first, ranks.start), 0)]
            first += len(tied)
        return kept


class Selector(KeyedOp):
    """Picks and orders rows. Write `compute_key`, and `select` or `declared_ranking`."""

    kind: ClassVar[str] = "selector"

    def select(self, keys: Sequence[Any]) -> Sequence[int] | Indices:
        """Return the positions of the rows to output, in order. A position may repeat."""
        if (ranking := self.declared_ranking()) is None:
            raise NotImplementedError(f"{self.entry_name} needs select() or declared_ranking()")
        return ranking.select(keys)

    def declared_ranking(self) -> Ranking | None:
        """Return a `Ranking`, which a run sorts within `dedup_memory`. `select` holds every key."""
        return None

    def declared_count(self, total: int) -> int | None:
        """Return how many of `total` rows are output, or `None` if that depends on their keys.

        With it, `dj analyze` follows a moving bound through a selector that ends the recipe.
        """
        if (ranking := self.declared_ranking()) is None:
            return None
        ranks = ranking.ranks(total)
        return len(range(max(ranks.start, 0), min(ranks.stop, total)))


class GroupColumn(list[Any]):
    """Lists a field's values in a group of rows, with `None` for the rows that lacked the field."""

    absent: Sequence[int] = ()
    """The positions of those rows, so that splitting the group can leave the field out again."""


def _column(rows: Sequence[dict[str, Any]], field: str) -> list[Any]:
    values = [row.get(field) for row in rows]
    if absent := [at for at, row in enumerate(rows) if field not in row]:
        values = GroupColumn(values)
        values.absent = absent
    return values


class Grouper(KeyedOp):
    """Merges rows. Write `compute_key`; rows with equal keys become one row of lists."""

    kind: ClassVar[str] = "grouper"

    def group(self, keys: Sequence[Any]) -> Sequence[Sequence[int]]:
        """Return the positions of the rows of each group, in output order.

        Unless this is overridden, a run groups within `dedup_memory`.
        """
        groups: dict[Any, list[int]] = {}
        for position, key in enumerate(keys):
            groups.setdefault(key, []).append(position)
        return list(groups.values())

    def merge(self, rows: Sequence[dict[str, Any]]) -> dict[str, Any]:
        """Return the one row that a group becomes."""
        fields = dict.fromkeys(field for row in rows for field in row)
        return {field: _column(rows, field) for field in fields}
