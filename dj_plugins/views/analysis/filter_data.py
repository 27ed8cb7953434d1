"""What the page needs to know about one filter, gathered call by call."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from math import isfinite, nan
from typing import Annotated, Any, get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import TypeAdapter
from pydantic.fields import FieldInfo

from dj_core import Filter, Mask, Origins
from dj_plugins.views.analysis.example_data import FilterExamples
from dj_plugins.views.analysis.packing import packed, packed_checks
from dj_plugins.views.analysis.rules import MOST_RANGES, NEVER, Range, Rules
from dj_plugins.views.analysis.sheet import FAILED, Call
from dj_plugins.views.plan_details import Json

_CATEGORIES = 10
_CATEGORY_LENGTH = 60


class FilterData:
    def __init__(self, op: Filter) -> None:
        self.op = op
        self.examples = FilterExamples(op)
        self._fits = True
        self._stats: dict[Range, str] = {}
        self._rules: list[Rules] = []
        self._values: defaultdict[str, list[pa.Array]] = defaultdict(list)

    def add(self, call: Call, shown: Mask, origins: Origins) -> None:
        """`shown` picks the visits that the page holds. Examples come from all."""
        for name, array in call.stats.items():
            self._values[name].append(array.filter(shown))
        has_failed = (call.verdicts == FAILED).all()
        rules = Rules.of_rows({}, [(NEVER, [])] * len(shown)) if has_failed else call.rules
        if rules is None or len(self._stats | rules.stats) > MOST_RANGES:
            self._fits = False
        else:
            for span, stat in rules.stats.items():
                self._stats.setdefault(span, stat)
            self._rules.append(rules.take(shown, self._stats))
        self.examples.add(call, origins)

    @property
    def ranges(self) -> dict[Range, str]:
        """The ranges that the page can move, each with its stat."""
        return self._stats if self._fits else {}

    def to_json(self) -> Json:
        op, ranges = self.op, self.ranges
        others = {name: v for name, v in self._values.items() if name not in ranges.values()}
        return {
            "summary": op.summary(),
            "reversed": op.reversed_range,
            "closed": [op.min_closed_interval, op.max_closed_interval],
            "params": {name: _param(op, name) for span in ranges for name in span.params},
            "ranges": [
                {"stat": stat, "ends": [_end(span.low), _end(span.high)]}
                for span, stat in ranges.items()
            ],
            "checks": packed_checks(self._rules) if ranges else None,
            "stats": [{"stat": name, **_distribution(arrays)} for name, arrays in others.items()],
        }


def _finite(number: Any) -> float | None:
    return float(number) if number is not None and isfinite(number) else None


def _end(end: str | float | None) -> str | float | None:
    return end if isinstance(end, str) else _finite(end)


def _constraints(*parts: Any) -> Iterator[Any]:
    """Yield the parts of an annotation at any depth, as a limit may be inside a union."""
    for part in parts:
        yield part
        yield from _constraints(*(part.metadata if isinstance(part, FieldInfo) else get_args(part)))


def _param(op: Filter, name: str) -> Json:
    """A bound's value, and the values that it may take."""
    field = type(op).model_fields[name]
    kind: Any = field.annotation
    adapter = TypeAdapter(Annotated[kind, *field.metadata] if field.metadata else kind)

    def read(given: float | str) -> Any:
        try:
            return adapter.validate_python(given)
        except (TypeError, ValueError):
            return nan

    value = _finite(getattr(op, name))
    limits = {
        key: float(limit)
        for rule in _constraints(field, kind)
        for key in ("ge", "gt", "le", "lt")
        if isinstance(limit := getattr(rule, key, None), int | float)
    }
    fractions = (0.5, *(number + step for number in limits.values() for step in (-0.25, 0.25)))
    whole = not any(read(fraction) == fraction for fraction in fractions)
    meanings = {"isSize": read("1KB") == 1024, "isOffAtZero": read(0) is None}
    return {"value": value, "whole": whole, **meanings, **limits}


def _distribution(arrays: list[pa.Array]) -> Json:
    """A stat that no range bounds: its numbers, or else its commonest values."""
    items = []
    for array in arrays:
        while pa.types.is_list(array.type):
            array = array.flatten()
        if len(array := array.drop_null()):
            items.append(array)
    if items and all(pa.types.is_integer(a.type) or pa.types.is_floating(a.type) for a in items):
        return {"values": packed(np.concatenate([a.to_numpy() for a in items], dtype=np.float64))}
    counts: Counter[str] = Counter()
    for entry in (entry for array in items for entry in pc.value_counts(array).to_pylist()):
        counts[str(entry["values"])[:_CATEGORY_LENGTH]] += entry["counts"]
    return {"commonest": counts.most_common(_CATEGORIES), "total": counts.total()}
