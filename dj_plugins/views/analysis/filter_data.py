"""What the page needs to know about one filter, gathered call by call."""

from collections import Counter, defaultdict
from math import isfinite
from typing import Annotated, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import TypeAdapter

from dj_core import Filter, Mask, Origins
from dj_plugins.views.analysis.examples import Topic, telling
from dj_plugins.views.analysis.packing import packed
from dj_plugins.views.analysis.rules import MOST_RANGES, NEVER, Range, Rules
from dj_plugins.views.analysis.sheet import Call
from dj_plugins.views.plan_details import Json

_SPREAD = 100
_EXAMPLES_HELD = 2000
_EXAMPLES_OF_A_VERDICT = 3
_CATEGORIES = 10
_CATEGORY_LENGTH = 60


class FilterData:
    def __init__(self, op: Filter) -> None:
        self.op = op
        self._fits = True
        self._stats: dict[Range, str] = {}
        self._arrays: defaultdict[str, list[Any]] = defaultdict(list)
        self._values: defaultdict[str, list[pa.Array]] = defaultdict(list)
        self._examples: defaultdict[Topic, list[Json]] = defaultdict(list)

    def add(self, call: Call, shown: Mask, origins: Origins) -> None:
        """`shown` picks the visits that the page holds. Examples come from all."""
        for name, array in call.stats.items():
            self._values[name].append(array.filter(shown))
        if call.error:
            self._add_rules(Rules.of_rows({}, [(NEVER, [])] * len(shown)), shown)
        elif call.rules is None or len(self._stats | call.rules.stats) > MOST_RANGES:
            self._fits = False
        else:
            self._add_rules(call.rules, shown)
        for topic, (value, record, text) in call.examples:
            held = self._examples[topic]
            if isinstance(topic, Range) or len(held) < _EXAMPLES_OF_A_VERDICT:
                place = f"{origins.files[record]}, line {origins.lines[record]}"
                held.append({"value": value, "place": place, "text": text})
            if isinstance(topic, Range) and len(held) > _EXAMPLES_HELD:
                self._examples[topic] = self._thinned(topic, _EXAMPLES_HELD // 4)

    def _add_rules(self, rules: Rules, shown: Mask) -> None:
        for span, stat in rules.stats.items():
            self._stats.setdefault(span, stat)
        numbers = np.array([list(self._stats).index(span) for span in rules.stats], np.uint8)
        checks = shown[rules.rows]
        for name, array in {
            "needed": rules.needed[shown],
            "sizes": np.bincount(rules.rows, minlength=len(shown))[shown].astype(np.int32),
            "ranges": numbers[rules.ranges[checks]],
            "opensItem": rules.opens_item[checks].astype(np.uint8),
            "values": rules.values[checks],
        }.items():
            self._arrays[name].append(array)

    def _thinned(self, span: Range, spread: int) -> list[Json]:
        held = self._examples[span]
        values = np.array([example["value"] for example in held])
        return [held[at] for at in telling(values, span.ends(self.op), spread).tolist()]

    def to_json(self) -> Json:
        op, ranges = self.op, self._stats if self._fits else {}
        others = {name: v for name, v in self._values.items() if name not in ranges.values()}
        checks = {name: packed(np.concatenate(parts)) for name, parts in self._arrays.items()}
        return {
            "reversed": op.reversed_range,
            "closed": [op.min_closed_interval, op.max_closed_interval],
            "params": {e: _param(op, e) for span in ranges for e in span if isinstance(e, str)},
            "ranges": [
                {
                    "stat": stat,
                    "ends": [end if isinstance(end, str) else _finite(end) for end in span],
                    "examples": self._thinned(span, _SPREAD),
                }
                for span, stat in ranges.items()
            ],
            "checks": checks if ranges else None,
            "stats": [{"stat": name, **_distribution(arrays)} for name, arrays in others.items()],
            "examples": {"dropped": self._examples[False], "kept": self._examples[True]},
        }


def _finite(number: Any) -> float | None:
    return float(number) if number is not None and isfinite(number) else None


def _param(op: Filter, name: str) -> Json:
    """A bound's value, and the values that it may take."""
    field = type(op).model_fields[name]
    kind: Any = field.annotation
    adapter = TypeAdapter(Annotated[kind, *field.metadata] if field.metadata else kind)

    def takes(value: float) -> bool:
        try:
            return bool(adapter.validate_python(value) == value)
        except (TypeError, ValueError):
            return False

    value = _finite(getattr(op, name))
    limits = {
        key: float(limit)
        for rule in field.metadata
        for key in ("ge", "gt", "le", "lt")
        if (limit := getattr(rule, key, None)) is not None
    }
    fractions = (0.5, *(number + step for number in limits.values() for step in (-0.25, 0.25)))
    return {"value": value, "whole": not any(map(takes, fractions)), **limits}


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
