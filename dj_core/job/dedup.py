"""Decides a deduplicator from its keys, one partition at a time. Rows are numbered run-wide."""

import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from dj_core.contracts.columns import Indices
from dj_core.contracts.dataset_ops import Buckets, Deduplicator, Keys, PartDeduplicator

_KEY = np.dtype([("row", "<i8"), ("hash", "<u8", 2), ("mark", "<u8")])
_WORKING_BYTES_PER_KEY = 4 * _KEY.itemsize


def partition_of(keys: Keys, partitions: int) -> Indices:
    """For each key, its partition. Equal keys meet in one."""
    return (keys.hashes[:, 0] % np.uint64(partitions)).astype(np.int64)


def partitions_for(keys: int, memory: int) -> int:
    return -(-keys * _WORKING_BYTES_PER_KEY // memory)


def partitioned(
    batches: Iterable[Keys], count: int, memory: int, scratch: Path | None
) -> Iterator[Keys]:
    """`count` keys, regrouped into partitions that each fit in memory, through disk if need be."""
    partitions = partitions_for(count, memory)
    if partitions <= 1:
        yield Keys.concat(list(batches))
        return
    with tempfile.TemporaryDirectory(prefix="keys-", dir=scratch) as folder:
        for keys in _regrouped(batches, memory // _WORKING_BYTES_PER_KEY):
            where = partition_of(keys, partitions)
            order = np.argsort(where)
            table = np.empty(len(keys), _KEY)
            table["row"], table["hash"], table["mark"] = keys.rows, keys.hashes, keys.marks
            numbers, starts = np.unique(where[order], return_index=True)
            for number, part in zip(
                numbers.tolist(), np.split(table[order], starts[1:]), strict=False
            ):
                with Path(folder, str(number)).open("ab") as file:
                    file.write(part.data)
        for path in sorted(Path(folder).iterdir()):
            table = np.fromfile(path, _KEY)
            path.unlink()
            yield Keys(table["row"], table["hash"], table["mark"])


def _regrouped(batches: Iterable[Keys], size: int) -> Iterator[Keys]:
    held: list[Keys] = []
    count = 0
    for keys in batches:
        held.append(keys)
        if (count := count + len(keys)) >= size:
            yield Keys.concat(held)
            held, count = [], 0
    yield Keys.concat(held)


def buckets_of(keys: Keys) -> Buckets:
    """The keys that occur more than once, grouped."""
    # Most keys are unique, and one sort on the first word is enough to set those aside.
    order = np.argsort(keys.hashes[:, 0])
    order = order[_in_runs(_differs(keys.hashes[:, 0][order]))]
    runs = np.cumsum(_differs(keys.hashes[:, 0][order]))
    if len(order) and int(runs[-1]) * (int(keys.rows.max()) + 1) < 2**63:
        order = order[np.argsort(runs * (int(keys.rows.max()) + 1) + keys.rows[order])]
    else:
        order = order[np.lexsort((keys.rows[order], runs))]
    starts = _differs(runs)
    if (_differs(second := keys.hashes[:, 1][order]) & ~starts).any():
        order = order[np.lexsort((second, runs))]
        starts |= _differs(keys.hashes[:, 1][order])
        order, starts = order[repeated := _in_runs(starts)], starts[repeated]
    offsets = np.append(np.flatnonzero(starts), len(order))
    return Buckets(offsets, keys.rows[order], keys.marks[order])


def _differs(values: np.ndarray) -> np.ndarray:
    """Whether each value differs from the one before."""
    starts = np.ones(len(values), bool)
    starts[1:] = values[1:] != values[:-1]
    return starts


def _in_runs(starts: np.ndarray) -> np.ndarray:
    repeated = ~starts
    repeated[:-1] |= ~starts[1:]
    return repeated


def links_of(op: Deduplicator, keys: Keys) -> tuple[Indices, Indices]:
    """The pairs of duplicate rows in one partition."""
    buckets = buckets_of(keys)
    if not len(buckets.rows):
        return buckets.rows, buckets.rows
    left, right = (np.asarray(rows, np.int64) for rows in op.link(buckets))
    return left[distinct := left != right], right[distinct]


def repeated_parts(op: PartDeduplicator, keys: Keys) -> tuple[Indices, Indices]:
    """The row and the mark of every part in one partition that too many rows have."""
    if op.max_rows < 1:
        return keys.rows, keys.marks.astype(np.int64)
    buckets = buckets_of(keys)
    if not len(buckets.rows):
        return buckets.rows, buckets.rows
    new_row = _differs(buckets.rows)
    new_row[buckets.offsets[:-1]] = True
    rows = np.add.reduceat(new_row.astype(np.int64), buckets.offsets[:-1])
    repeated = np.repeat(rows > op.max_rows, np.diff(buckets.offsets))
    return buckets.rows[repeated], buckets.marks[repeated].astype(np.int64)


class Groups:
    """A union-find over rows, on whole arrays. Each group's root is its first row."""

    def __init__(self, rows: int) -> None:
        self._parent = np.arange(rows)

    def link(self, left: Indices, right: Indices) -> None:
        parent = self._parent
        while len(left):
            left, right = self._roots(left), self._roots(right)
            apart = left != right
            left, right = np.minimum(left, right)[apart], np.maximum(left, right)[apart]
            np.minimum.at(parent, right, left)
            # The roots just linked may form long chains, which halve with each jump.
            while not np.array_equal(jumped := parent[parent[right]], parent[right]):
                parent[right] = jumped

    def _roots(self, rows: Indices) -> Indices:
        roots = self._parent[rows]
        while not np.array_equal(higher := self._parent[roots], roots):
            roots = higher
        self._parent[rows] = roots
        return roots

    def duplicates(self, start: int, stop: int) -> Indices:
        """The rows of a range that are not the first of their group, counted from its start."""
        return np.flatnonzero(self._parent[start:stop] != np.arange(start, stop))
