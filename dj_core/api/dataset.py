"""One interface for rows, wherever they are and whichever executor processes them."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from copy import copy
from functools import cached_property
from typing import Any

from dj_core.api.kept import Kept
from dj_core.api.pipeline import OpLike
from dj_core.api.sources import Dicts, Feed, FeedInputs, source_of
from dj_core.api.streamed import Streamed, can_stream
from dj_core.api.tables import (
    SHOWN_ROWS,
    TableMethods,
    fields_of,
    first_rows,
    listed,
    rows_html,
    rows_text,
)
from dj_core.contracts.dataset_ops import Deduplicator
from dj_core.contracts.errors import UsageError
from dj_core.contracts.fields import META, STATS
from dj_core.contracts.op import Op
from dj_core.contracts.records import Rows
from dj_core.contracts.source import Source
from dj_core.execution.batches import read_piece
from dj_core.execution.ledger import ERRORS, REJECTS
from dj_core.execution.report import Report
from dj_core.io.inputs import Inputs
from dj_core.io.names import split_name
from dj_core.io.pipes import is_pipe
from dj_core.plan.visitor import steps
from dj_core.recipe.recipe import load_recipe
from dj_core.runtime.finish import output_rows, side_rows
from dj_core.runtime.outcome import Outcome
from dj_core.runtime.row_batch import RowBatch

_PIECE_BYTES = 1 << 20


class Dataset(TableMethods):
    """Holds rows to process step by step. Each `process` returns a new dataset.

    Give it a path, dicts, a table, a Hugging Face dataset, or a mapping of splits to those.

    A table is a pandas or Polars DataFrame, or an Arrow table. Settings given here hold for every
    `process` of the chain.

    >>> Dataset("in.jsonl", np=2).process(["fix_unicode_mapper"]).rows  # doctest: +SKIP
    """

    def __init__(self, data: Any, **settings: Any) -> None:
        self._given, self._settings = data, settings
        self._source: Source = Dicts([])
        self._path: str | None = None
        self._link: Kept | Streamed | None = None
        self.splits: dict[str, Dataset] = {}
        """Each is processed by itself, and has its own rows and report."""
        if isinstance(data, str | os.PathLike):
            self._path = os.fspath(data)
        elif isinstance(data, Mapping):
            if any(isinstance(split, str) and not os.path.exists(split) for split in data.values()):
                raise UsageError("a Dataset takes a list of rows, not one row; write [row]")
            self.splits = {name: Dataset(split, **settings) for name, split in data.items()}
        else:
            self._source = source_of(data)

    def process(
        self, ops: OpLike | Iterable[OpLike], *, progress: bool = False, **settings: Any
    ) -> "Dataset":
        """Apply ops and return a new dataset. `settings` are a recipe's, such as `np`."""
        process = [ops] if isinstance(ops, Op | str | Mapping) else list(ops)
        result, settings = copy(self), {**self._settings, **settings}
        for cached in ("data", "_read"):
            vars(result).pop(cached, None)
        if isinstance(self._given, Mapping):
            if len(self.splits) > 1:
                _refuse_saving_an_index(process, settings)
            result.splits = {
                name: split.process(process, progress=progress, **_for_split(name, settings))
                for name, split in self.splits.items()
            }
            return result
        debug = {"debug": settings.get("debug")}
        if self._link is None and self._path is not None:
            recipe = load_recipe(
                {**settings, "dataset_path": self._path, "process": process}, debug
            )
            result._link = Kept(recipe, Inputs(recipe.settings, recipe.registry), progress)
            return result
        recipe = load_recipe({**settings, "process": process}, debug)
        feed = self._link or self._source
        if self._source.is_stream and not isinstance(feed, Kept) and can_stream(recipe):
            result._link = Streamed(feed, recipe)
        else:
            result._link = Kept(recipe, FeedInputs(feed), progress)
        return result

    def export(self, export_path: str | os.PathLike[str], **settings: Any) -> "Dataset":
        """Write the rows and their stats: short for `process([], export_path=...)`."""
        return self.process([], export_path=export_path, **settings)

    @cached_property
    def data(self) -> Any:
        """The rows as the kind of object that was given. For a path, that is a list of dicts."""
        link = self._link
        if isinstance(self._given, Mapping):
            kind: Any = type(self._given)
            return kind({name: split.data for name, split in self.splits.items()})
        if isinstance(link, Streamed):
            stream = self._source.mapped(link.process, link.keeps_types)
            link.start_over()
            return stream
        if link is None and not isinstance(self._source, Dicts):
            return self._given
        return self._source.rebuild(self._batches, link.version if link else None)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        """Yield the rows as dicts, reading one batch at a time."""
        return (row for rows in self._batches() for row in rows.to_dicts())

    def __len__(self) -> int:
        """The number of rows. A path is read once to count them, and a stream has no length."""
        self._refuse_splits()
        if self._is_stream:
            # `list` and progress bars ask for a length, and go on without one on this error.
            raise TypeError("a stream has no length; iterate over it to count its rows")
        if self._link is not None or self._path is not None:
            return self.report.rows_out
        count = self._source.row_count()
        return sum(map(len, self._row_batches())) if count is None else count

    def __bool__(self) -> bool:
        """Always true, so that `if dataset:` reads nothing."""
        return True

    def __repr__(self) -> str:
        if isinstance(self._given, Mapping):
            return f"Dataset({self.splits!r})"
        if self._is_unread:
            return f"Dataset({self._path!r}, not read yet)"
        if self._is_stream:
            return f"Dataset(a stream from {type(self._given).__name__})"
        fields = listed(fields_of(first_rows(self._batches(), SHOWN_ROWS)))
        origin = type(self._given).__name__ if self._path is None else repr(self._path)
        return f"Dataset({rows_text(len(self))} from {origin}, fields [{fields}])"

    def _repr_html_(self) -> str | None:
        if isinstance(self._given, Mapping) or self._is_unread or self._is_stream:
            return None
        return rows_html(repr(self), first_rows(self._batches(), SHOWN_ROWS))

    def head(self, n: int = 5) -> Any:
        """Return the first `n` rows: as a table if one was given, or else as a list of dicts.

        Only the start of a file or a stream is read.
        """
        if n < 0:
            raise UsageError(f"head takes a number of rows, which cannot be {n}")
        from_file = self._is_unread and not is_pipe(self._path or "")
        found = self._first_given(n) if from_file else first_rows(self._batches(), n)
        source = self._source if self._source.is_table else Dicts([])
        return source.rebuild(lambda: iter(found), None)

    def _first_given(self, count: int) -> list[Rows]:
        if self._path is None or is_pipe(self._path):
            return super()._first_given(count)
        recipe = load_recipe({**self._settings, "dataset_path": self._path, "process": []})
        with closing(Inputs(recipe.settings, recipe.registry)) as inputs:
            return first_rows((Rows(batch.records) for batch in _batches_of(inputs)), count)

    @property
    def _is_unread(self) -> bool:
        return self._path is not None and self._link is None and "_read" not in vars(self)

    @property
    def _is_stream(self) -> bool:
        return self._source.is_stream and not isinstance(self._link, Kept)

    @property
    def rows(self) -> list[dict[str, Any]]:
        """All rows, in memory. Iterate over the dataset to have a batch at a time."""
        return list(self)

    @property
    def stats(self) -> list[dict[str, Any]]:
        """For each row, what the filters of the chain have computed."""
        return [line[STATS] for batch in self._row_batches() for line in side_rows(batch)]

    @property
    def meta(self) -> list[Any]:
        """For each row, what mappers have noted."""
        return [line.get(META) for batch in self._row_batches() for line in side_rows(batch)]

    @property
    def report(self) -> Report:
        """The report of the `process` that made this dataset."""
        return self._last_run.report

    @property
    def errors(self) -> list[dict[str, Any]]:
        """The rows that failed in that `process`, as `errors.jsonl` has them."""
        return self._last_run.records(ERRORS)

    @property
    def rejects(self) -> list[dict[str, Any]]:
        """The rows that it dropped, with the reasons, if `keep_rejects` was set."""
        return self._last_run.records(REJECTS)

    @property
    def _last_run(self) -> Kept | Streamed:
        self._refuse_splits()
        return self._link or self._read

    @cached_property
    def _read(self) -> Kept | Streamed:
        link = self.process([], export_path=None, work_dir=None)._link
        assert link is not None
        return link

    def _refuse_splits(self) -> None:
        if isinstance(self._given, Mapping):
            names = ", ".join(map(repr, self.splits))
            raise UsageError(f"this dataset has the splits {names}; pick one from `splits`")

    def _row_batches(self) -> Iterator[RowBatch]:
        self._refuse_splits()
        yield from _batches_of(self._link or (self._source if self._path is None else self._read))

    def _batches(self) -> Iterator[Rows]:
        keep_stats = bool(self._link and self._link.recipe.settings.keep_stats_in_res_ds)
        return (output_rows(batch, keep_stats) for batch in self._row_batches())


def _batches_of(feed: Feed | Inputs) -> Iterator[RowBatch]:
    return (read_piece(piece, 0, (), Outcome()) for piece in feed.pieces(_PIECE_BYTES))


def _refuse_saving_an_index(ops: list[OpLike], settings: dict[str, Any]) -> None:
    for step in steps(load_recipe({**settings, "process": ops}).plan.body):
        if isinstance(step.op, Deduplicator) and step.op.duplicate_options.save_index:
            raise UsageError(
                f"{step.name}: each split would replace the index of the one before; "
                "process one of `splits` with save_index"
            )


def _for_split(name: str, settings: dict[str, Any]) -> dict[str, Any]:
    """The settings, with places of the split's own."""
    places = {}
    if path := os.fspath(settings.get("export_path") or ""):
        stem = split_name(path)[0]
        places["export_path"] = f"{stem}-{name}{path[len(stem) :]}"
    if work_dir := settings.get("work_dir"):
        places["work_dir"] = os.path.join(work_dir, name)
    return {**settings, **places}
