"""Decides a deduplicator in one process, as the tasks of a run do between them."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

import numpy as np

from dj_core.contracts.dataset_ops import Deduplicator, Keys
from dj_core.execution.deciding.origins import BatchOrigins, OriginFinder
from dj_core.execution.deciding.search_rounds import findings_here
from dj_core.execution.deciding.survivors import Survivors, indexed_among
from dj_core.execution.indexes.index import Manifest, open_indexes
from dj_core.execution.indexes.matching import IndexedRows
from dj_core.execution.indexes.saving import IndexDraft, write_keys, write_origins
from dj_core.plan.nodes import Step
from dj_core.runtime.keys import Decision
from dj_core.runtime.preferences import Score, pop_scores
from dj_core.runtime.row_batch import RowBatch

_MEMORY = 1 << 30


class Duplicates:
    """Holds a deduplicator's groups. `keys` are those of batches that have these `sizes`.

    Without the `batches` themselves, no row has an origin, and `prefer` needs their `scores`.
    """

    def __init__(
        self,
        step: Step,
        keys: Iterable[Keys],
        sizes: Sequence[int],
        batches: Sequence[RowBatch] = (),
        *,
        key_count: int = 0,
        memory: int = _MEMORY,
        scratch: Path | None = None,
        scores: Iterable[Sequence[Score]] | None = None,
    ) -> None:
        assert isinstance(step.op, Deduplicator)
        self._step, self._op = step, step.op
        self._bounds = np.cumsum([0, *sizes]).tolist()
        self.options = options = self._op.duplicate_options
        rows = self._bounds[-1]
        self._keys: Iterable[Keys] = (
            some.with_rows(some.rows + first)
            for some, first in zip(keys, self._bounds, strict=False)
        )
        if options.against or options.save_index:
            self._keys = list(self._keys)
        against = IndexedRows(rows, open_indexes(self._op))
        links = list(against.links(self._op, self._keys, memory))
        indexed = indexed_among(links, rows)
        pairs = chain(links, findings_here(self._op, self._keys, sizes, key_count, memory, scratch))
        if scores is None:
            scores = (pop_scores(batch) or [] for batch in batches)
        self._survivors = Survivors(options, pairs, rows, indexed, scores)
        self._finder = OriginFinder(
            sizes, lambda number: BatchOrigins.of(batches[number]), {}, against, indexed
        )

    def decisions(self, with_origins: bool = False) -> Iterator[Decision]:
        has_sizes = self.options.group_size_key is not None
        for start, stop in pairwise(self._bounds):
            own = self._survivors.of(rows := np.arange(start, stop))
            dropped = np.flatnonzero(own != rows)
            yield Decision(
                self._step,
                dropped,
                duplicate_of=self._finder.described(own[dropped]) if with_origins else None,
                group_sizes=self._survivors.group_sizes(rows) if has_sizes else None,
            )

    def summary(self) -> dict[str, Any]:
        return self._survivors.summary(self._finder.described)

    def write_index(self, name: str, scratch: Path) -> IndexDraft:
        survivors, stem = self._survivors, scratch / "index"
        rows = np.arange(survivors.count)
        rows = rows[survivors.of(rows) == rows]
        owned = (some.with_rows(survivors.of(some.rows)) for some in self._keys)
        keys = write_keys(self._op, owned, _MEMORY, stem)
        origins = write_origins(rows, self._finder.find(rows), stem)
        files = [source.file for source in self._finder.files]
        manifest = Manifest(self._op.index_parameters(), survivors.count, keys, origins, files)
        return IndexDraft(name, scratch, manifest)
