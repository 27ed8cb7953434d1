"""The filter that drops rows which contain a benchmark's item."""

import logging
import os
import uuid
from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, Any
from weakref import WeakValueDictionary

import numpy as np
from pydantic import BeforeValidator, Field, PositiveInt, field_validator

from dj_core import Batch, Filter, InputRows, Mask, Reads, StatColumns, Stats, count
from dj_plugins.decontamination.index import Index
from dj_plugins.decontamination.items import read_items
from dj_plugins.decontamination.tokens import Tokenizer

Source = Annotated[
    str | dict[str, Any],
    BeforeValidator(lambda path: os.fspath(path) if isinstance(path, os.PathLike) else path),
]

# A forked worker gets its ops as parameters, and finds here the index that the driver has built.
_indexes: WeakValueDictionary[tuple[str, str], Index] = WeakValueDictionary()


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str | os.PathLike) else value


def _name_of(source: str | Mapping[str, Any]) -> str:
    return source if isinstance(source, str) else str(source.get("path"))


class DecontaminationFilter(Filter):
    """Drop the rows that contain an item of a benchmark.

    A row is a hit when its n-grams of `ngram_size` tokens cover more than `max_ratio` of one item's
    tokens. Tokens are words, without case and punctuation, and single characters in scripts that
    have no spaces. A shorter item must occur whole, and counts only in the first of the keys that
    its row has.

    The stats are `contamination`, which is the share that is covered and is 0 without a hit, and
    `benchmark`, `benchmark_file` and `benchmark_line`. `reversed_range` keeps only the hits.
    """

    cost = 2.0

    text_key: Reads[str] = "text"
    benchmarks: Annotated[
        list[Source] | dict[str, Source], BeforeValidator(_listed), Field(min_length=1)
    ] = Field(
        description="The benchmarks' files, folders, globs or URLs, in any format that a run "
        "reads, as a list or by name. One may also be written like an item of `dataset.configs`."
    )
    benchmark_keys: Annotated[list[str], BeforeValidator(_listed), Field(min_length=1)] = Field(
        default=["text"],
        description="The fields of the benchmarks' rows in which each text is an item.",
    )
    ngram_size: Annotated[int, Field(ge=1, le=100)] = Field(
        default=8,
        description="The number of consecutive tokens that a row and an item must share to count.",
    )
    max_ratio: Annotated[float, Field(ge=0, lt=1)] = Field(
        default=0.5,
        description="The largest share of one item's tokens, from 0 to below 1, that a row may "
        "contain.",
    )
    min_item_tokens: PositiveInt = Field(
        default=3,
        description="An item with fewer tokens than this counts only where it is the row's whole "
        "text.",
    )
    mark_only: bool = Field(
        default=False, description="Whether to keep every row, and only record the stats."
    )

    @field_validator("benchmarks")
    @classmethod
    def _names_differ(cls, benchmarks: Any) -> Any:
        if len(set(map(_name_of, benchmarks))) < len(benchmarks):
            raise ValueError("two have the same path; write them as {NAME: ..., OTHER_NAME: ...}")
        return benchmarks

    @cached_property
    def _sources(self) -> dict[str, InputRows]:
        given = self.benchmarks
        named = given if isinstance(given, dict) else {_name_of(path): path for path in given}
        return {name: InputRows(source) for name, source in named.items()}

    def fingerprint(self) -> str:
        return repr([rows.fingerprint() or uuid.uuid4().hex for rows in self._sources.values()])

    @cached_property
    def index(self) -> Index:
        return self._build_index()

    def _build_index(self) -> Index:
        key = os.getcwd() + self.model_dump_json(), self.fingerprint()
        if (index := _indexes.get(key)) is None:
            tokenizer, n = Tokenizer(), self.ngram_size
            items = read_items(self._sources, self.benchmark_keys, tokenizer, n)
            index = _indexes[key] = Index(items, tokenizer, n, self.min_item_tokens, self.max_ratio)
        return index

    def preflight(self) -> None:
        # The files may have changed since this op's last run.
        vars(self).pop("_sources", None)
        vars(self)["index"] = self._build_index()
        for warning in self.index.items.warnings:
            logging.getLogger("dj").warning("%s", warning)

    def setup(self) -> None:
        _ = self.index

    def compute_stats_batch(self, batch: Batch) -> StatColumns:
        items, hits = self.index.items, self.index.search(batch.texts(self.text_key))
        for name, rows in zip(items.names, np.count_nonzero(hits.shares, axis=0), strict=True):
            count(name, int(rows))
        shares, columns = hits.shares.max(axis=1), hits.shares.argmax(axis=1)
        names, files, lines = np.full((3, len(batch)), None)
        for row in np.flatnonzero(shares).tolist():
            item = hits.items[row, columns[row]]
            names[row], lines[row] = items.names[columns[row]], int(items.lines[item])
            files[row] = items.file_names[items.files[item]]
        return {
            "contamination": shares,
            "benchmark": names,
            "benchmark_file": files,
            "benchmark_line": lines,
        }

    def keep_batch(self, stats: StatColumns) -> Mask:
        is_hit = np.asarray(stats["contamination"]) > self.max_ratio
        keep: Mask = (is_hit == self.reversed_range) | self.mark_only
        return keep

    def reason(self, stats: Stats) -> dict[str, Any]:
        return {
            "stat": "contamination",
            "value": stats["contamination"],
            "bound": {"min" if self.reversed_range else "max": self.max_ratio},
            "benchmark": stats["benchmark"],
            "item": {"file": stats["benchmark_file"], "line": stats["benchmark_line"]},
        }
