"""`Dataset` and `IterableDataset` as sources. Their rows stay in Arrow, and media undecoded."""

import os
import uuid
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from typing import Any

import datasets
import numpy as np
import pyarrow as pa
from datasets.fingerprint import get_temporary_cache_files_directory
from datasets.table import InMemoryTable, MemoryMappedTable

from dj_core import Chunk, Piece, ReadyPiece, Records, Rows, Source
from dj_plugins.datasets.features import features_of, table_of
from dj_plugins.formats.arrow_records import ArrowRecords
from dj_plugins.formats.arrow_values import take_rows

_STREAM_ROWS = 256
_BATCHES_TO_PEEK = 64


def source_of(data: object, file: str = "") -> Source | None:
    """`file` names the rows in errors, and its folder is where their media paths start."""
    if isinstance(data, datasets.Dataset):
        return _Table(data, file)
    return _Stream(data, file) if isinstance(data, datasets.IterableDataset) else None


def _pieces(file: str, tables: Iterable[pa.Table]) -> Iterator[Piece]:
    for number, table in enumerate(tables):
        rows = np.arange(len(table))
        # A slice would be pickled with all of the buffers that it lies in.
        table = take_rows(table, rows)
        chunk = Chunk(ArrowRecords(table), rows + 1, len(rows))
        yield ReadyPiece(file, table.nbytes, number > 0, chunk)


def _rebuilt(
    like: Any, batches: Callable[[], Iterator[Rows]], fingerprint: str | None, on_disk: bool
) -> datasets.Dataset:
    info = like.info.copy()
    info.features = features = features_of(batches(), like.features)
    tables, schema = (table_of(rows, features) for rows in batches()), features.arrow_schema
    if on_disk:
        path = os.path.join(get_temporary_cache_files_directory(), f"dj-{uuid.uuid4().hex}.arrow")
        with pa.ipc.new_stream(path, schema) as writer:
            for table in tables:
                writer.write_table(table)
        held = MemoryMappedTable.from_file(path)
    else:
        held = InMemoryTable(pa.concat_tables([*tables] or [schema.empty_table()]))
    return datasets.Dataset(held, info, like.split, fingerprint=fingerprint or uuid.uuid4().hex)


class _Table(Source):
    def __init__(self, dataset: datasets.Dataset, file: str) -> None:
        self.dataset = dataset
        self.file = file

    def pieces(self, piece_bytes: int) -> Iterator[Piece]:
        dataset = self.dataset.with_format("arrow")
        count = max(1, piece_bytes * len(dataset) // max(1, self.size()))
        starts = range(0, max(1, len(dataset)), count)
        return _pieces(self.file, (dataset[start : start + count] for start in starts))

    def rebuild(self, batches: Callable[[], Iterator[Rows]], fingerprint: str | None) -> Any:
        result = _rebuilt(self.dataset, batches, fingerprint, bool(self.dataset.cache_files))
        if (format := self.dataset.format)["type"]:
            hidden = set(self.dataset.column_names) - set(format["columns"])
            columns = [name for name in result.column_names if name not in hidden]
            result.set_format(
                format["type"], columns, format["output_all_columns"], **format["format_kwargs"]
            )
        return result

    def row_count(self) -> int:
        return len(self.dataset)

    def size(self) -> int:
        stored = self.dataset.data
        return int(stored.nbytes * len(self.dataset) // max(1, len(stored)))

    def fingerprint(self) -> str:
        return str(self.dataset._fingerprint)


class _Stream(Source):
    is_stream = True

    def __init__(self, dataset: datasets.IterableDataset, file: str) -> None:
        self.dataset = dataset
        self.file = file

    def _tables(self) -> Iterator[pa.Table]:
        yield from self.dataset.with_format("arrow").iter(_STREAM_ROWS)

    def pieces(self, piece_bytes: int) -> Iterator[Piece]:
        return _pieces(self.file, self._tables())

    def rebuild(self, batches: Callable[[], Iterator[Rows]], fingerprint: str | None) -> Any:
        result = _rebuilt(self.dataset, batches, fingerprint, on_disk=True)
        if not len(result):
            return self.dataset.take(0)
        shards = max(1, min(self.dataset.num_shards, len(result)))
        return self._formatted(result.to_iterable_dataset(shards))

    def mapped(self, process: Callable[[Records], Rows], keeps_types: bool) -> Any:
        features = self.dataset.features
        if features is not None and not keeps_types:
            # Features are stated before any row is read, so the first rows that are kept tell.
            tables = islice(self._tables(), _BATCHES_TO_PEEK)
            kept = filter(len, (process(ArrowRecords(table)) for table in tables))
            features = features_of(islice(kept, 1), features)
        mapped = self.dataset.with_format("arrow").map(
            partial(_processed, process=process, features=features),
            batched=True,
            batch_size=_STREAM_ROWS,
            features=features,
        )
        return self._formatted(mapped)

    def _formatted(self, result: datasets.IterableDataset) -> datasets.IterableDataset:
        formatting = self.dataset._formatting
        return result.with_format(formatting and formatting.format_type)


def _processed(
    table: pa.Table, process: Callable[[Records], Rows], features: datasets.Features | None
) -> pa.Table:
    return table_of(process(ArrowRecords(table)), features)
