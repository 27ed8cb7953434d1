"""Gathers the workers' examples, and packs as many as the page has room for."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from dj_core import Filter, Origins
from dj_plugins.views.analysis.examples import Quote
from dj_plugins.views.analysis.packing import packed, packed_checks
from dj_plugins.views.analysis.rules import Items, Range, Rules
from dj_plugins.views.analysis.sampling import ROWS_PER_SIDE, choose
from dj_plugins.views.analysis.sheet import KEPT, Call
from dj_plugins.views.analysis.thumbnails import loader_among
from dj_plugins.views.plan_details import Json

T = TypeVar("T")

_SMALLEST_SAMPLE = 5


@dataclass(frozen=True, eq=False)
class _QuotedRow:
    file: str
    line: int
    quote: Quote
    rule: tuple[int, Items]
    """With this, the page works out the row's verdict for other bounds."""


class _Example(NamedTuple):
    value: float
    priority: int
    row: _QuotedRow
    item: int


class _Numbering(dict[T, int]):
    """Numbers things in the order in which they are first asked for."""

    def __missing__(self, key: T) -> int:
        self[key] = len(self)
        return self[key]


_Quotes = _Numbering[tuple[str, int, Quote]]
"""Each quoted row once, by its file, its line and its quote."""


class FilterExamples:
    def __init__(self, op: Filter) -> None:
        self._op = op
        self._size = 0
        self._of_range: defaultdict[Range, list[_Example]] = defaultdict(list)
        self._of_verdict: dict[str, list[_QuotedRow]] = {"dropped": [], "kept": []}

    def add(self, call: Call, origins: Origins) -> None:
        if (examples := call.examples) is None:
            return
        rules, rows = call.rules, {}
        for at, quote in examples.quotes.items():
            record = call.records[at]
            rule = rules.of_row(at) if rules else (0, [])
            rows[at] = _QuotedRow(origins.files[record], int(origins.lines[record]), quote, rule)
            alike = self._of_verdict["kept" if call.verdicts[at] == KEPT else "dropped"]
            if len(alike) < ROWS_PER_SIDE:
                alike.append(rows[at])
        if rules is None:
            return
        self._size, spans = max(self._size, examples.sample_size), list(rules.stats)
        for check, priority in zip(examples.checks, examples.priorities.tolist(), strict=True):
            row, item = rows[rules.rows[check]], int(rules.items[check])
            example = _Example(float(rules.values[check]), priority, row, item)
            self._of_range[spans[rules.ranges[check]]].append(example)
        for span in spans:
            if len(self._of_range[span]) > 4 * self._size:
                self._of_range[span] = self._chosen(span, self._size)

    def _chosen(self, span: Range, size: int) -> list[_Example]:
        held = self._of_range[span]
        values = np.array([example.value for example in held])
        priorities = np.array([example.priority for example in held], np.uint64)
        return [held[at] for at in choose(values, priorities, span.ends(self._op), size).tolist()]

    def to_json(self, ranges: dict[Range, str], share: float, quotes: _Quotes) -> Json:
        """Return the examples of each range that the page can move, or else of each verdict.

        `share` shrinks the sample. Rows are given by their numbers among the `quotes`.
        """

        def numbers(rows: list[_QuotedRow]) -> list[int]:
            return [quotes[row.file, row.line, row.quote] for row in rows]

        if not ranges:
            return {verdict: numbers(rows) for verdict, rows in self._of_verdict.items()}
        size = max(_SMALLEST_SAMPLE, int(self._size * share))
        chosen = [self._chosen(span, size) for span in ranges]
        rows = list(dict.fromkeys(example.row for examples in chosen for example in examples))
        places = {row: at for at, row in enumerate(rows)}
        return {
            "itemsArePictures": loader_among([self._op]) is not None,
            "quotes": packed(np.array(numbers(rows), np.int32)),
            "checks": packed_checks([Rules.of_rows(ranges, [row.rule for row in rows])]),
            "ranges": [
                {
                    "values": packed(np.array([example.value for example in examples])),
                    "rows": packed(np.array([places[it.row] for it in examples], np.int32)),
                    "items": packed(np.array([example.item for example in examples], np.int32)),
                }
                for examples in chosen
            ],
        }


def examples_within(filters: Sequence[tuple[FilterExamples, dict[Range, str]]], room: int) -> Json:
    """Return the filters' examples, with samples that are thinned to fit into `room` bytes."""
    share = 1.0
    while True:
        quotes = _Quotes()
        of_filters = [it.to_json(ranges, share, quotes) for it, ranges in filters]
        data = {"filters": of_filters, **_quotes_json(quotes)}
        size = len(json.dumps(data).replace("<", "\\u003c"))
        if size <= room or share < 0.005:
            return data
        share *= min(0.8, room / size)


def _quotes_json(quotes: _Quotes) -> Json:
    """Each file's name and each thumbnail is stored once."""
    files, urls = _Numbering[str](), _Numbering[str]()
    rows = [
        [
            files[file],
            line,
            text,
            count,
            [[at, name, urls[url], problem] for at, (name, url, problem) in pictures],
        ]
        for file, line, (text, pictures, count) in quotes
    ]
    return {"rows": rows, "files": list(files), "thumbnails": list(urls)}
