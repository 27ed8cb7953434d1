"""Writes the output of one task to scratch files."""

from collections import Counter
from dataclasses import replace
from time import perf_counter

import numpy as np
import xxhash

from dj_core.contracts.errors import RowErrors
from dj_core.contracts.formats import ArchiveWriter
from dj_core.execution.output.archives import INDEX_SUFFIX
from dj_core.execution.output.in_place import ROWS_FILE, STATS_FILE, size_table
from dj_core.execution.output.parts import EncodedPart, Part
from dj_core.execution.progress import Checksum, TaskProgress
from dj_core.execution.scratch import pickled, start_flushing, write_at
from dj_core.execution.tasks import WorkerSetup
from dj_core.runtime.options import RunOptions
from dj_core.runtime.outcome import Outcome
from dj_core.runtime.row_batch import RowBatch
from dj_core.runtime.row_log import RowLog

_LONGEST_WAIT_SECONDS = 0.02


class PartFiles:
    def __init__(
        self, setup: WorkerSetup, progress: TaskProgress, number: int, has_whole_files: bool
    ) -> None:
        encoder = setup.encoder
        progress.result.has_outputs = bool(
            has_whole_files and encoder and encoder.links_whole_files
        )
        self._setup = setup
        self._progress = progress
        self._number = number
        self._parts = parts = progress.result.parts
        self._latest = {part.target: at for at, part in enumerate(parts)}
        self._rows_bytes = sum(part.rows_range[1] for part in parts if part.rows_range)
        self._stats_bytes = sum(part.stats_range[1] for part in parts if part.stats_range)
        self._table = size_table(setup.scratch, setup.run_id) if setup.writes_in_place else None
        # Later tasks have gone by the size that an earlier try noted, which this one may pass.
        if self._table and self._table.has(number):
            self._table = None
        self._started = perf_counter()

    def write(self, batch: RowBatch, outcome: Outcome, is_last: bool) -> RowBatch:
        """Writes the rows that the output can hold, and returns them. The others are errors."""
        encoder, encoded = self._setup.encoder, list[EncodedPart]()
        while encoder and len(batch) and not encoded:
            try:
                encoded = encoder.encode(batch)
            except RowErrors as failed:
                RowLog(batch, outcome, RunOptions(), Counter()).fail("export", None, failed.errors)
                batch = batch.take(np.delete(np.arange(len(batch)), list(failed.errors)))
        outcome.rows_out += len(batch)
        # A batch that may stop the run is done again, perhaps with more rows.
        is_final = is_last and not self._progress.is_stopped_by(outcome)
        for part in encoded:
            if not self._write_in_place(part, is_final):
                self._append(part)
        return batch

    def finish(self) -> None:
        self._note_size()
        if self._setup.encoder and isinstance(writer := self._setup.encoder.writer, ArchiveWriter):
            for number in range(len(self._parts)):
                self._progress.files.append(f"{number}.rows", writer.ending)

    def _note_size(self) -> None:
        if self._table:
            self._table.note(self._number, self._rows_bytes, self._stats_bytes)

    def _write_in_place(self, part: EncodedPart, is_final: bool) -> bool:
        if (table := self._table) is None:
            return False
        before, patience = (self._rows_bytes, self._stats_bytes), 0.0
        self._rows_bytes += len(part.rows)
        self._stats_bytes += len(part.stats)
        if is_final:
            self._note_size()
            self._table = None
            patience = min((perf_counter() - self._started) / 4, _LONGEST_WAIT_SECONDS)
        if (start := table.start_of(self._number, patience)) is None:
            return False
        rows = self._write_shared(ROWS_FILE, start[0] + before[0], part.rows)
        stats = self._write_shared(STATS_FILE, start[1] + before[1], part.stats)
        self._add(part, (ROWS_FILE, rows), (STATS_FILE, stats))
        return True

    def _write_shared(self, name: str, offset: int, data: bytes) -> int:
        write_at(path := self._setup.scratch / name, offset, data)
        start_flushing(path, offset, len(data))
        checksum = Checksum(name, offset, len(data), xxhash.xxh3_64_intdigest(data))
        self._progress.result.checksums.append(checksum)
        return offset

    def _append(self, part: EncodedPart) -> None:
        assert self._setup.encoder is not None
        number, latest = len(self._parts), self._latest.get(part.target)
        if latest is not None and (self._setup.encoder.concatenates or part.named_rows):
            number = number if self._parts[latest].rows.name == ROWS_FILE else latest
        files = self._progress.files
        rows = files.append(f"{number}.rows", part.rows, *(row for _, row in part.named_rows))
        if index := [(name, len(row)) for name, row in part.named_rows]:
            files.append(f"{number}{INDEX_SUFFIX}", pickled(index))
            if self._progress.result.has_outputs:
                start_flushing(files.scratch / rows[0], rows[1], files.sizes[rows[0]] - rows[1])
        self._add(part, rows, files.append(f"{number}.stats", part.stats))

    def _add(self, encoded: EncodedPart, rows: tuple[str, int], stats: tuple[str, int]) -> None:
        """Lists the part, or extends the last one of its target if it is in the same files."""
        size = len(encoded.rows) + sum(len(row) for _, row in encoded.named_rows)
        scratch, sizes = self._setup.scratch, (size, len(encoded.stats))
        at = self._latest.get(encoded.target)
        if at is not None and (last := self._parts[at]).rows.name == rows[0]:
            assert last.rows_range
            assert last.stats_range
            self._parts[at] = replace(
                last,
                count=last.count + encoded.row_count,
                rows_range=(last.rows_range[0], last.rows_range[1] + sizes[0]),
                stats_range=(last.stats_range[0], last.stats_range[1] + sizes[1]),
            )
            return
        self._latest[encoded.target] = len(self._parts)
        self._parts.append(
            Part(
                scratch / rows[0],
                scratch / stats[0],
                encoded.row_count,
                encoded.file,
                target=encoded.target,
                rows_range=(rows[1], sizes[0]),
                stats_range=(stats[1], sizes[1]),
            )
        )
