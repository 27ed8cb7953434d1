"""Quotes, in a worker, the rows that the page may show as examples."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import islice
from typing import Any, Final, NamedTuple

import numpy as np

from dj_core import ABSENT, EVERY_FIELD, Filter, Indices, Row, Verdicts
from dj_plugins.image import LoadedImage, LoadedImages
from dj_plugins.views.analysis.rules import Range, Rules
from dj_plugins.views.analysis.sampling import (
    ROWS_PER_SIDE,
    Priorities,
    RunningChoice,
    priorities_of,
)
from dj_plugins.views.analysis.thumbnails import Picture, Thumbnails, loader_among, loader_for

_SAMPLE_SIZE: Final = 1000
_SAMPLE_SIZE_WITH_PICTURES: Final = 300
_EXCERPT_LENGTH = 400
_PICTURES_PER_ROW = 3


class Quote(NamedTuple):
    text: str
    pictures: tuple[tuple[int, Picture], ...]
    """Some of the row's pictures, each with its position among them all."""
    picture_count: int


@dataclass(frozen=True)
class Examples:
    """The rows that were quoted in one call of a filter."""

    quotes: dict[int, Quote]
    """By position in the call."""
    checks: Indices
    """The checks of the call's rules whose values were chosen."""
    priorities: Priorities
    """One for each of `checks`."""
    sample_size: int


class Quoter:
    """`loader` gives the pictures for a filter that reads none itself, if some op does."""

    def __init__(self, loader: LoadedImages | None) -> None:
        self._loader = loader
        self._choices: defaultdict[tuple[int, Range], RunningChoice] = defaultdict(RunningChoice)
        self._by_verdict: Counter[tuple[int, bool]] = Counter()
        self._thumbnails = Thumbnails()

    def examples(self, verdicts: Verdicts, rules: Rules | None) -> Examples:
        first_row = verdicts.frame.records.view(int(verdicts.frame.record_of[verdicts.slots[0]]))
        loader = loader_among([verdicts.step.op]) or self._loader or loader_for(first_row)
        size = _SAMPLE_SIZE_WITH_PICTURES if loader else _SAMPLE_SIZE
        items: dict[int, set[int]] = {row: set() for row in self._first_of_each_verdict(verdicts)}
        checks, priorities = np.empty(0, np.int64), np.empty(0, np.uint64)
        if rules and rules.stats:
            checks, priorities = self._chosen(verdicts, rules, size)
            chosen = rules.rows[checks].tolist(), rules.items[checks].tolist()
            for row, item in zip(*chosen, strict=True):
                items.setdefault(row, set()).add(item)
        quotes = self._quotes(verdicts, items, loader) if items else {}
        return Examples(quotes, checks, priorities, size)

    def _first_of_each_verdict(self, verdicts: Verdicts) -> list[int]:
        rows: list[int] = []
        for kept in (False, True):
            key = verdicts.step.index, kept
            found = np.flatnonzero(verdicts.keep == kept)[: ROWS_PER_SIDE - self._by_verdict[key]]
            self._by_verdict[key] += len(found)
            rows += found.tolist()
        return rows

    def _chosen(self, verdicts: Verdicts, rules: Rules, size: int) -> tuple[Indices, Priorities]:
        step, frame, slots = verdicts.step, verdicts.frame, verdicts.slots[rules.rows]
        assert isinstance(step.op, Filter)
        # A row has the same priority for every filter, so that they share most of their examples.
        origins, records = frame.origins, frame.record_of[slots]
        places = origins.pieces[records], origins.lines[records]
        priorities, chosen = priorities_of(*places, slots, rules.items), []
        for number, span in enumerate(rules.stats):
            own, choice = np.flatnonzero(rules.ranges == number), self._choices[step.index, span]
            new = choice.add(rules.values[own], priorities[own], span.ends(step.op), size)
            chosen.append(own[new])
        checks = np.concatenate(chosen)
        return checks, priorities[checks]

    def _quotes(
        self, verdicts: Verdicts, items: dict[int, set[int]], loader: LoadedImages | None
    ) -> dict[int, Quote]:
        """`items` has the rows to quote, each with the positions of the pictures to include."""
        assert verdicts.rows is not None
        rows = list(verdicts.rows) if loader else []
        quotes = {}
        for at, fields in zip(items, _fields(verdicts, list(items)), strict=True):
            files = _files(rows[at], loader) if loader else ()
            wanted = sorted({*range(_PICTURES_PER_ROW), *items[at]})
            pictures = tuple((n, self._thumbnails.of(files[n])) for n in wanted if n < len(files))
            if loader and any(picture.url for _, picture in pictures):
                fields = {k: v for k, v in fields.items() if k not in loader.access.reads}
            elif not loader_among([verdicts.step.op]):
                files, pictures = (), ()
            quotes[at] = Quote(_excerpt(fields), pictures, len(files))
        return quotes


def _files(row: Row, loader: LoadedImages) -> tuple[LoadedImage, ...]:
    try:
        return row[loader]
    except Exception:
        # The field holds no pictures. That is for the op which reads it to report.
        return ()


def _fields(verdicts: Verdicts, rows: list[int]) -> list[dict[str, Any]]:
    """The fields that the filter reads, and the text, as the mappers before it left them."""
    op, frame, slots = verdicts.step.op, verdicts.frame, verdicts.slots[rows]
    if EVERY_FIELD in op.access.reads:
        return [frame.to_dict(slot) for slot in slots.tolist()]
    paths = dict.fromkeys([*sorted(op.access.reads), op.text_key])
    columns = zip(*(frame.field(path).read(slots) for path in paths), strict=True)
    return [
        {path: value for path, value in zip(paths, values, strict=True) if value is not ABSENT}
        for values in columns
    ]


def _excerpt(fields: dict[str, Any]) -> str:
    shown = {
        name: value[: _EXCERPT_LENGTH + 1] if isinstance(value, str) else _short(value)
        for name, value in fields.items()
    }
    text = "\n".join(shown.values() if len(shown) == 1 else map(": ".join, shown.items()))
    return text if len(text) <= _EXCERPT_LENGTH else f"{text[:_EXCERPT_LENGTH]}…"


def _short(value: Any, depth: int = 0) -> str:
    """Describe a value without spelling out a file's bytes or all of a long list."""
    if isinstance(value, bytes | bytearray | memoryview):
        return f"<{len(value):,} bytes>"
    if isinstance(value, str):
        return repr(value[:_EXCERPT_LENGTH])
    if not isinstance(value, dict | list):
        return str(value)
    if depth > 4:
        return "…"
    more = ", …" if len(value) > 20 else ""
    if isinstance(value, list):
        return f"[{', '.join(_short(item, depth + 1) for item in value[:20])}{more}]"
    pairs = (f"{key}: {_short(item, depth + 1)}" for key, item in islice(value.items(), 20))
    return f"{{{', '.join(pairs)}{more}}}"
