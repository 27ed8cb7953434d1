"""What `Pipeline.process` returns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from dj_core.api.sources import Dicts
from dj_core.api.tables import (
    SHOWN_ROWS,
    TableMethods,
    fields_of,
    first_rows,
    listed,
    rows_html,
    rows_text,
)
from dj_core.contracts.fields import META, STATS
from dj_core.contracts.records import DictRecords, Rows
from dj_core.contracts.source import Source
from dj_core.execution.report import Report
from dj_core.execution.report_table import report_html
from dj_core.runtime.finish import output_rows, side_rows
from dj_core.runtime.row_batch import RowBatch

Record = dict[str, Any]


@dataclass(frozen=True)
class Result(TableMethods):
    """Holds the rows that `Pipeline.process` kept. `stats` and `meta` have an entry for each."""

    rows: list[dict[str, Any]]
    """The kept rows, in order."""
    stats: list[dict[str, Any]]
    """The stats that ops computed for each kept row."""
    meta: list[Any]
    """What ops wrote under `__dj__meta__` for each kept row."""
    errors: list[dict[str, Any]]
    """The rows that failed, as `errors.jsonl` lists them."""
    rejects: list[dict[str, Any]]
    """The dropped rows with their reasons, if `keep_rejects` is on."""
    report: Report
    """The counts and the times of the run."""

    _source = Dicts([])

    @cached_property
    def data(self) -> Any:
        """The rows as the kind of table that was given, or else as a list of dicts."""
        return self._source.rebuild(self._batches, None) if self._source.is_table else self.rows

    def _batches(self) -> Iterator[Rows]:
        yield Rows(DictRecords(self.rows))

    def _repr_html_(self) -> str:
        shown = first_rows(self._batches(), SHOWN_ROWS)
        title = f"Result: {sum(map(len, shown))} of {rows_text(self.report.rows_out)}"
        return rows_html(title, shown) + report_html(self.report)


class BatchResult(Result):
    """A result that makes dicts of its rows only when they are asked for."""

    _finished: Sequence[RowBatch]
    _keeps_stats: bool

    def __init__(
        self,
        source: Source,
        batches: Sequence[RowBatch],
        keeps_stats: bool,
        errors: list[Record],
        rejects: list[Record],
        report: Report,
    ) -> None:
        vars(self).update(errors=errors, rejects=rejects, report=report)
        vars(self).update(_source=source, _finished=batches, _keeps_stats=keeps_stats)

    @cached_property
    def rows(self) -> list[Record]:
        return [row for rows in self._batches() for row in rows.to_dicts()]

    @cached_property
    def stats(self) -> list[Record]:
        return [line[STATS] for line in self._side_rows]

    @cached_property
    def meta(self) -> list[Any]:
        return [line.get(META) for line in self._side_rows]

    @cached_property
    def _side_rows(self) -> list[Record]:
        return [line for batch in self._finished for line in side_rows(batch)]

    def _batches(self) -> Iterator[Rows]:
        return (output_rows(batch, self._keeps_stats) for batch in self._finished)

    def with_dicts(self) -> Result:
        return Result(self.rows, self.stats, self.meta, self.errors, self.rejects, self.report)

    def __repr__(self) -> str:
        fields = listed(fields_of(first_rows(self._batches(), SHOWN_ROWS)))
        failed = f", {self.report.rows_failed:,} failed" if self.report.rows_failed else ""
        return f"Result({rows_text(self.report.rows_out)}{failed}, fields [{fields}])"
