"""A filter's verdicts as range checks, which the page can repeat with other bounds.

Each row has checks, grouped into items. An item passes when all its checks do, and the row stays
when enough items pass. A filter's own `keep` is fitted to this form by answering its calls of
`in_range` in several ways, and the fit is then tried against the real `keep` with moved bounds.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Container, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from math import inf
from numbers import Real
from typing import Any, Final, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from dj_core import ABSENT, Bounds, Filter, Indices, Mask, Stats, Verdicts

NEVER: Final = 2**31 - 1
MOST_RANGES: Final = 16
_ROWS_TO_TRY = 16
_LARGEST_EXACT = 2**53


class Range(NamedTuple):
    """Each end is a parameter's name, a constant or `None`."""

    low: str | float | None
    high: str | float | None
    stat: str = ""
    """It is set only where several stats are declared with the same ends."""

    @property
    def params(self) -> list[str]:
        return [end for end in (self.low, self.high) if isinstance(end, str)]

    def ends(self, op: Filter) -> list[Any]:
        return [getattr(op, end) if isinstance(end, str) else end for end in (self.low, self.high)]


def _range_of(op: Filter, bounds: Bounds) -> Range:
    alike = {b.stat for b in op.bounds if (b.low, b.high) == (bounds.low, bounds.high)}
    return Range(bounds.low, bounds.high, bounds.stat if len(alike) > 1 else "")


_Key = tuple[Range, int]
"""A check: its range, and how many of the row's checks used that range before."""
Items = list[list[tuple[Range, float]]]


@dataclass(frozen=True)
class Rules:
    stats: dict[Range, str]
    """The ranges, each with the stat that it bounds."""
    needed: NDArray[np.int32]
    """For each row, how many items must pass."""
    rows: Indices
    """For each check, its row. The arrays below also have one entry for each check."""
    ranges: NDArray[np.uint8]
    opens_item: Mask
    values: NDArray[np.float64]

    def keeps(self, op: Filter) -> Mask:
        """The verdicts with this op's bounds."""
        passes = np.empty(len(self.values), bool)
        for number, span in enumerate(self.stats):
            own = self.ranges == number
            passes[own] = Filter.in_range(op, self.values[own], *span.ends(op))
        starts = np.flatnonzero(self.opens_item)
        passed = self.rows[starts][np.logical_and.reduceat(passes, starts)]
        return np.bincount(passed, minlength=len(self.needed)) >= self.needed

    @cached_property
    def items(self) -> Indices:
        """For each check, the position of its item among those of its row."""
        opened = np.cumsum(self.opens_item)
        return opened - opened[np.searchsorted(self.rows, self.rows)]

    def of_row(self, row: int) -> tuple[int, Items]:
        """Return one row in the form that `of_rows` takes."""
        spans, items = list(self.stats), Items()
        for check in range(*np.searchsorted(self.rows, [row, row + 1]).tolist()):
            if self.opens_item[check]:
                items.append([])
            items[-1].append((spans[self.ranges[check]], float(self.values[check])))
        return int(self.needed[row]), items

    def take(self, rows: Mask, stats: dict[Range, str]) -> "Rules":
        """Return the rules of some rows, with their ranges numbered as in `stats`."""
        numbers = np.array([list(stats).index(span) for span in self.stats], np.uint8)
        checks = rows[self.rows]
        return Rules(
            stats,
            self.needed[rows],
            np.cumsum(rows)[self.rows[checks]] - 1,
            numbers[self.ranges[checks]],
            self.opens_item[checks],
            self.values[checks],
        )

    @classmethod
    def of_rows(cls, stats: dict[Range, str], rows: list[tuple[int, Items]]) -> Self:
        numbers = {span: number for number, span in enumerate(stats)}
        checks = [
            (row, numbers[span], at == 0, value)
            for row, (_, items) in enumerate(rows)
            for item in items
            for at, (span, value) in enumerate(item)
        ]
        table = np.array(checks, "i8,u1,?,f8")
        needed = np.array([needed for needed, _ in rows], np.int32)
        return cls(stats, needed, table["f0"], table["f1"], table["f2"], table["f3"])


def rules_of(verdicts: Verdicts) -> Rules | None:
    """`None` if the filter decides in a way that range checks cannot express."""
    op = verdicts.step.op
    assert isinstance(op, Filter)
    try:
        rules = _declared(op, verdicts) or _fitted(op, verdicts)
        # The page has only floats, which cannot tell such whole numbers from their neighbours.
        if (np.isfinite(rules.values) & (abs(rules.values) > _LARGEST_EXACT)).any():
            return None
        return rules if np.array_equal(rules.keeps(op), verdicts.keep) else None
    except Exception:
        # A pack's `keep` may do anything when given these unusual bounds and answers.
        return None


def _declared(op: Filter, verdicts: Verdicts) -> Rules | None:
    """The rules of a filter that leaves its verdict to `bounds`."""
    cls, size = type(op), len(verdicts.slots)
    if cls.keep is not Filter.keep or cls.in_range is not Filter.in_range:
        return None
    bounds = [b for b in op.bounds if b.stat in verdicts.stats and (b.low or b.high)]
    columns = [np.asarray(verdicts.stats[b.stat]) for b in bounds]
    numeric = all(column.ndim == 1 and column.dtype.kind in "biuf" for column in columns)
    if op.prefers_batch("keep") or not columns or not numeric:
        return None
    stats = {_range_of(op, b): b.stat for b in bounds}
    numbers = np.array([list(stats).index(_range_of(op, b)) for b in bounds], np.uint8)
    return Rules(
        stats,
        np.ones(size, np.int32),
        np.repeat(np.arange(size), len(bounds)),
        np.tile(numbers, size),
        np.tile(np.arange(len(bounds)) == 0, size),
        np.column_stack(columns).astype(np.float64).ravel(),
    )


def _fitted(op: Filter, verdicts: Verdicts) -> Rules:
    rows = [
        {name: values[at] for name, values in verdicts.stats.items() if values[at] is not ABSENT}
        for at in range(len(verdicts.slots))
    ]
    fitter = _Fitter(op)
    rules = Rules.of_rows(fitter.stats, list(map(fitter.fit, rows, verdicts.keep.tolist())))
    tried = np.unique(rules.rows)
    tried = tried[:: len(tried) // _ROWS_TO_TRY + 1]
    for moved in _trials(op, rules, tried):
        if rules.keeps(moved)[tried].tolist() != [_keeps(moved, rows[at]) for at in tried]:
            raise ValueError("the fit does not hold for other bounds")
    return rules


def _trials(op: Filter, rules: Rules, tried: Indices) -> Iterator[Filter]:
    """The op with each bound in turn on some of the values themselves, which tests its ends too."""
    for number, span in enumerate(rules.stats):
        values = np.unique(rules.values[(rules.ranges == number) & np.isin(rules.rows, tried)])
        for value in values[:: len(values) // 4 + 1].tolist():
            yield from (_with(op, {end: value}) for end in span.params)


def _with(op: Filter, params: Mapping[str, Any]) -> Filter:
    return type(op).model_construct(**{**op.params(), **params})


def _keeps(op: Filter, stats: Stats) -> bool:
    if op.prefers_batch("keep"):
        return bool(op.keep_batch({name: np.array([value]) for name, value in stats.items()})[0])
    return bool(op.keep(stats))


def _holds(stat: Any, value: float) -> bool:
    return bool(np.any(np.array(stat, object) == value))


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


class _NamedFloat(float):
    param: str


class _NamedInt(int):
    param: str


def _named_numbers(op: Filter) -> dict[str, Any]:
    """The numeric parameters, as numbers that tell `in_range` which parameter they are."""
    unset = {name: -inf for name in op.params() if name.startswith("min_")}
    unset |= {name: inf for name in op.params() if name.startswith("max_")}
    for bounds in op.bounds:
        unset |= {bounds.low or "": -inf, bounds.high or "": inf}
    named: dict[str, Any] = {}
    for name, given in op.params().items():
        value: Any = unset.get(name) if given is None else given
        if _is_number(value) and name not in Filter.model_fields:
            named[name] = (_NamedInt if isinstance(value, int) else _NamedFloat)(value)
            named[name].param = name
    return named


@dataclass
class _Question:
    """One call of `keep`, in which just the chosen checks pass."""

    passes: Callable[[_Key], bool]
    seen: dict[_Key, float]
    stats: Stats
    uses: Counter[Range] = field(default_factory=Counter)


class _Fitter:
    def __init__(self, op: Filter) -> None:
        self.op = op
        self.stats: dict[Range, str] = {}
        self._named = _named_numbers(op)
        self._puppet = _with(op, self._named)
        vars(self._puppet)["in_range"] = self._answer
        self._question = _Question(bool, {}, {})
        self._with_ends: dict[Range, list[Range]] = {}
        for bounds in op.bounds:
            alike = self._with_ends.setdefault(Range(bounds.low, bounds.high), [])
            alike.append(_range_of(op, bounds))

    def fit(self, stats: Stats, kept: bool) -> tuple[int, Items]:
        seen: dict[_Key, float] = {}
        with_all = self._ask(stats, lambda _: True, seen)
        with_none = self._ask(stats, lambda _: False, seen) if seen else with_all
        if not seen:
            return self._fit_comparisons(stats) or (0 if kept else NEVER, [])

        def keeps_with(keys: Container[_Key]) -> bool:
            return self._ask(stats, keys.__contains__, {})

        by_position: dict[int, list[_Key]] = {}
        for key, value in seen.items():
            by_position.setdefault(key[1], []).append(key)
            self._name(key[0], value, stats)
        items = list(by_position.values())
        if with_all == with_none:
            needed = 0 if with_all else NEVER
        elif len(items[0]) > 1 and keeps_with(items[0][:1]):
            needed, items = 1, [[key] for key in seen]
        else:
            counts = range(1, len(items))
            needed = 1 + bisect_left(counts, True, key=lambda n: keeps_with({*chain(*items[:n])}))
        return needed, [[(key[0], seen[key]) for key in item] for item in items]

    def _ask(self, stats: Stats, passes: Callable[[_Key], bool], seen: dict[_Key, float]) -> bool:
        self._question = _Question(passes, seen, stats)
        return _keeps(self._puppet, stats)

    def _answer(self, value: Any, low: Any = None, high: Any = None) -> Any:
        ends = Range(getattr(low, "param", low), getattr(high, "param", high))
        if not ends.params:
            return self.op.in_range(value, low, high)
        question, answers = self._question, []
        for number in value.ravel() if isinstance(value, np.ndarray) else [value]:
            span = self._range_for(ends, number)
            key = (span, question.uses[span])
            question.uses[span] += 1
            question.seen[key] = float(number)
            answers.append(question.passes(key))
        return np.reshape(answers, value.shape) if isinstance(value, np.ndarray) else answers[0]

    def _range_for(self, ends: Range, value: float) -> Range:
        """Of the stats that share these ends, the one with this value that was tested least."""
        stats, uses = self._question.stats, self._question.uses
        if len(alike := self._with_ends.get(ends, [ends])) == 1:
            return ends
        return min(alike, key=lambda span: (not _holds(stats.get(span.stat), value), uses[span]))

    def _name(self, span: Range, value: float, stats: Stats) -> None:
        if span in self.stats:
            return
        if len(self.stats) == MOST_RANGES:
            raise ValueError("the bounds differ from row to row")
        declared = [
            b.stat for b in self.op.bounds if _range_of(self.op, b) == span and b.stat in stats
        ]
        holding = [name for name, stat in stats.items() if _holds(stat, value)]
        self.stats[span] = next(iter(declared or holding), ", ".join(stats))

    def _fit_comparisons(self, stats: Stats) -> tuple[int, Items] | None:
        """For a `keep` that compares by itself: its declared bounds, or else the obvious ones."""
        numbers = [name for name, value in stats.items() if _is_number(value)]
        lows, highs = ([n for n in self._named if n.startswith(p)] for p in ("min_", "max_"))
        bounds = [b for b in self.op.bounds if b.stat in numbers and (b.low or b.high)]
        if not bounds and len(numbers) == 1 and len(lows) < 2 and len(highs) < 2:
            bounds = [Bounds(numbers[0], next(iter(lows), None), next(iter(highs), None))]
        wide = {end: v for b in bounds for end, v in ((b.low, -inf), (b.high, inf)) if end}
        narrow = {end: -value for end, value in wide.items()}
        if not wide or _keeps(_with(self.op, wide), stats) == _keeps(_with(self.op, narrow), stats):
            return None
        checks = [(_range_of(self.op, b), float(stats[b.stat])) for b in bounds]
        for span, value in checks:
            self._name(span, value, stats)
        return 1, [checks]
