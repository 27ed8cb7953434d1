"""Plans how the workers turn the parts of a run into finished files."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate, chain, count, groupby, pairwise
from pathlib import Path
from typing import NamedTuple

from dj_core.contracts.formats import ArchiveWriter, Writer
from dj_core.contracts.records import Rows
from dj_core.execution.output.archives import PlanArchive
from dj_core.execution.output.destination import Destination, Target
from dj_core.execution.output.extents import Extent, Extents
from dj_core.execution.output.file_tasks import (
    Assemble,
    Concatenate,
    CopyInto,
    Draft,
    DraftOptions,
    FileWork,
    FindSchema,
    FindShardEnds,
    PartList,
)
from dj_core.execution.output.file_workers import FileWorkers
from dj_core.execution.output.in_place import ROWS_FILE, STATS_FILE
from dj_core.execution.output.parts import Part, PartEncoder
from dj_core.execution.scratch import write_at, write_whole

_log = logging.getLogger("dj")
# Each group of parts ends with a shard that is not full, so a group fills several.
_SHARDS_PER_GROUP = 4
_SMALLEST_GROUP = 16 << 20


class FinishedFile(NamedTuple):
    draft: Draft
    path: str
    is_stats: bool = False
    target: Target | None = None
    """The output whose rows it holds, or some of them."""


class Assembly:
    """Writes drafts into `folder`. `no_rows` gives the columns of an output that has no rows."""

    def __init__(
        self,
        destination: Destination,
        encoder: PartEncoder,
        workers: FileWorkers,
        scratch: Path,
        folder: Path,
        no_rows: Callable[[], Rows],
    ) -> None:
        self._destination = destination
        self._encoder = encoder
        self._workers = workers
        self._scratch = scratch
        self._no_rows = no_rows
        self._limit = destination.settings.export_shard_size
        self._names = (f"{folder}/{number}" for number in count())
        self._plain = DraftOptions(is_durable=destination.is_local)
        threads = workers.count if destination.is_one_file else 0
        self._packed = replace(self._plain, codec=destination.codec, threads=threads)
        self._empty_part: Part | None = None

    def run(self, parts: Mapping[Target, list[Part]]) -> list[FinishedFile]:
        """Returns the files of each target in turn: those of its rows, then that of its stats."""
        writer = self._encoder.writer
        if self._encoder.concatenates:
            plans = self._concatenations(parts)
        # The parts that an executor has made by itself have no ranges, and list no names.
        elif isinstance(writer, ArchiveWriter) and all(
            p.rows_range for p in chain(*parts.values())
        ):
            plans = self._archives(writer, parts)
        else:
            plans = self._assemblies(parts)
        stats = [
            Concatenate(next(self._names), self._stats_of(own), self._plain)
            for target, own in parts.items()
            if target.stats
        ]
        results = self._workers.do([*(step for plan in plans for step in plan), *stats])
        row_drafts = iter(results)
        stats_drafts = iter(results[len(results) - len(stats) :])
        files: list[FinishedFile] = []
        for target, plan in zip(parts, plans, strict=True):
            drafts = [draft for _ in plan for draft in next(row_drafts)]
            for number, draft in enumerate(drafts):
                path = target.shard(number, len(drafts)) if self._limit else target.path
                files.append(FinishedFile(draft, path, target=target))
            if target.stats:
                files.append(FinishedFile(next(stats_drafts)[0], target.stats, is_stats=True))
        if large := [f.path for f in files if 0 < self._limit < f.draft.size and not f.is_stats]:
            message = "%d shard(s) pass export_shard_size, as one row alone does; the first is %s."
            _log.warning(message, len(large), large[0])
        return files

    def _stats_of(self, parts: Sequence[Part]) -> list[Extent]:
        stats = Extents(Extent.of(part.stats, part.stats_range) for part in parts)
        return self._filled(stats, STATS_FILE)

    def _concatenations(self, parts: Mapping[Target, list[Part]]) -> list[list[FileWork]]:
        limit = self._limit
        rows = [Extents(Extent.of(p.rows, p.rows_range) for p in own) for own in parts.values()]
        found = iter(
            self._workers.do([FindShardEnds(r, limit) for r in rows if r.size > limit > 0])
        )
        plans: list[list[FileWork]] = []
        for own in rows:
            if own.size > limit > 0:
                shards = [own.between(*ends) for ends in pairwise([0, *next(found)])]
            else:
                shards = [own.extents if limit else self._filled(own, ROWS_FILE)]
            # A compressed file that holds nothing still needs one member.
            options = self._plain if self._encoder.codec and own.size else self._packed
            plans.append([Concatenate(next(self._names), shard, options) for shard in shards])
        return plans

    def _archives(
        self, writer: ArchiveWriter, parts: Mapping[Target, list[Part]]
    ) -> list[list[FileWork]]:
        steps = [
            PlanArchive(
                writer,
                [Extent.of(part.rows, part.rows_range) for part in own],
                self._limit,
                str(self._scratch / f"renamed-{number}"),
            )
            for number, own in enumerate(parts.values())
        ]
        options = replace(self._packed, is_one_stream=True)
        return [
            [Concatenate(next(self._names), extents, options) for extents in files]
            for files in self._workers.do(steps)
        ]

    def _filled(self, content: Extents, name: str) -> list[Extent]:
        """Has the workers copy what is missing into the file that tasks have written in place."""
        path, placed = str(self._scratch / name), zip(content.starts, content.extents, strict=True)
        in_place = [extent.offset == start for start, extent in placed if extent.path == path]
        if not (in_place and all(in_place) and self._workers.is_local):
            return content.extents
        write_at(Path(path), 0, b"")
        if os.path.getsize(path) != content.size:
            os.truncate(path, content.size)
        placed = zip(content.starts, content.extents, strict=True)
        self._workers.do(
            [CopyInto(path, at, extent) for at, extent in placed if extent.path != path]
        )
        return [Extent(path, 0, content.size)]

    def _assemblies(self, parts: Mapping[Target, list[Part]]) -> list[list[FileWork]]:
        writer = self._encoder.writer
        filled = {target: own or self._parts_without_rows() for target, own in parts.items()}
        groups = {target: list(self._groups(own)) for target, own in filled.items()}
        tables = [it for it in self._tables(parts) if len(it) > 1 or len(groups[it[0]]) > 1]
        schemas = []
        for table in tables:
            # An output without rows has the input's columns, which ops may have changed.
            joined = [part for target in table for part in parts[target]] or filled[table[0]]
            name = self._destination.path if len(table) > 1 else table[0].path
            schemas.append(FindSchema(writer, _listed(joined, name)))
        found = zip(tables, self._workers.do(schemas), strict=True)
        writers: dict[Target, Writer | None] = {t: own for table, own in found for t in table}
        plans: list[list[FileWork]] = []
        for target, own in filled.items():
            own_writer, first_row = writers.get(target), 0
            plans.append([])
            for group in groups[target] if own_writer else [own]:
                listed = _listed(group, target.path, first_row)
                name = next(self._names)
                plans[-1].append(
                    Assemble(name, own_writer or writer, listed, self._limit, self._packed)
                )
                first_row += sum(listed.counts)
        return plans

    def _tables(self, targets: Iterable[Target]) -> list[list[Target]]:
        """Groups the outputs that share a schema: all partitions, or the splits of one output."""
        is_one_table = bool(self._destination.settings.export_partition_by)
        tables: dict[str, list[Target]] = {}
        for target in targets:
            tables.setdefault("" if is_one_table else target.key.file, []).append(target)
        return list(tables.values())

    def _groups(self, parts: list[Part]) -> Iterator[list[Part]]:
        """Cuts the parts of a sharded output into groups of equal size, each for one worker."""
        if not (self._limit and parts):
            yield parts
            return
        *starts, total = accumulate(
            (Extent.of(p.rows, p.rows_range).size for p in parts), initial=0
        )
        groups = -(-total // max(_SHARDS_PER_GROUP * self._limit, _SMALLEST_GROUP))
        placed = zip(starts, parts, strict=True)
        for _, group in groupby(placed, lambda pair: pair[0] * groups // (total + 1)):
            yield [part for _, part in group]

    def _parts_without_rows(self) -> list[Part]:
        if not self._encoder.writer.has_schema:
            return []
        if self._empty_part is None:
            path = self._scratch / "empty.rows"
            write_whole(path, self._encoder.writer.encode(self._no_rows()))
            self._empty_part = Part(path, path, 0, "")
        return [self._empty_part]


def _listed(parts: Sequence[Part], output: str, first_row: int = 0) -> PartList:
    paths, counts = [str(part.rows) for part in parts], [part.count for part in parts]
    return PartList(paths, counts, [part.file for part in parts], output, first_row)
