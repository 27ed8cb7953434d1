"""Encodes a finished batch as parts of the output."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dj_core.contracts.errors import RowErrors
from dj_core.contracts.fields import ABSENT
from dj_core.contracts.formats import ArchiveWriter, Writer
from dj_core.execution.output.partitions import partition_folders
from dj_core.execution.output.splits import Splitter
from dj_core.io.compressing import compress
from dj_core.runtime.finish import output_rows, stats_lines
from dj_core.runtime.row_batch import RowBatch


class TargetKey(NamedTuple):
    """Says which output some rows belong to. All fields are empty if there is only one."""

    file: str = ""
    """Their input file, with `export_per_file`."""
    partition: str = ""
    """Their folders, such as `lang=en/`, with `export_partition_by`."""
    split: str = ""
    """Their split, with `export_split`."""


@dataclass(frozen=True)
class Part:
    """A part is some consecutive rows of the output, with their stats, in scratch files."""

    rows: Path
    """The file with the encoded rows."""
    stats: Path
    """The file with their stats."""
    count: int
    """The number of rows."""
    file: str
    """The input file that its first row came from."""
    stretches: tuple[Any, ...] = ()
    """Always empty, because a part holds the rows of one output file only."""
    target: TargetKey | None = None
    """The output that they belong to, where a run has several."""
    rows_range: tuple[int, int] | None = None
    """The offset and the size of its bytes in `rows`. `None` stands for the whole file."""
    stats_range: tuple[int, int] | None = None
    """The same as `rows_range`, for `stats`."""

    def by_file(self) -> Iterator["Part"]:
        """Yields this part."""
        yield self


class EncodedPart(NamedTuple):
    target: TargetKey
    file: str
    row_count: int
    rows: bytes
    stats: bytes
    named_rows: Sequence[tuple[str, bytes | memoryview]] = ()
    """What an `ArchiveWriter` gives in place of `rows`."""


@dataclass(frozen=True)
class PartEncoder:
    """Holds the settings of an export that the workers need."""

    writer: Writer
    keeps_stats_in_rows: bool = False
    writes_stats: bool = True
    per_file: bool = False
    partition_by: tuple[str, ...] = ()
    concatenates: bool = False
    """Whether the output is just its parts, one after the other."""
    codec: str | None = None
    """The compression to give each part."""
    splitter: Splitter | None = None
    links_whole_files: bool = False
    """Whether the part that holds all rows of an input file becomes a local output as it is."""

    def encode(self, batch: RowBatch) -> list[EncodedPart]:
        """Raises `RowErrors` for rows that the output cannot hold."""
        files = batch.origins.files[batch.record_of]
        if not (
            self.partition_by or self.splitter or (self.per_file and (files != files[0]).any())
        ):
            return [self._encode(TargetKey(files[0] if self.per_file else ""), batch)]
        keys = zip(
            files.tolist() if self.per_file else [""] * len(batch),
            partition_folders(batch, self.partition_by),
            self.splitter.splits_of(batch) if self.splitter else [""] * len(batch),
            strict=True,
        )
        slots_of: dict[tuple[str, str, str], list[int]] = {}
        for slot, key in enumerate(keys):
            slots_of.setdefault(key, []).append(slot)
        parts, errors = [], {}
        for key, slots in slots_of.items():
            try:
                parts.append(self._encode(TargetKey(*key), batch.take(np.array(slots))))
            except RowErrors as failed:
                errors.update({slots[at]: error for at, error in failed.errors.items()})
        if errors:
            raise RowErrors(errors)
        return parts

    def _encode(self, target: TargetKey, batch: RowBatch) -> EncodedPart:
        rows = output_rows(batch, self.keeps_stats_in_rows)
        if self.partition_by:
            # By Hive's convention, a field that is in the folder's name is not in the file.
            removed = dict.fromkeys(self.partition_by, ABSENT)
            edits = {slot: {**rows.edits.get(slot, {}), **removed} for slot in range(len(rows))}
            rows = replace(rows, edits=edits)
        if isinstance(self.writer, ArchiveWriter):
            data, named_rows = b"", self.writer.encode_rows(rows)
        else:
            data, named_rows = self.writer.encode(rows), ()
        return EncodedPart(
            target,
            batch.origins.files[batch.record_of[0]],
            len(batch),
            compress(data, self.codec) if self.codec else data,
            stats_lines(batch) if self.writes_stats else b"",
            named_rows,
        )
