"""Filters on the value of any field."""

import sys
from functools import cached_property
from pathlib import PurePosixPath
from typing import Any, ClassVar, Final

from pydantic import Field, field_validator

from dj_core import STATS, Access, Condition, Filter, ReadsOptional, Row, Stats, as_list
from dj_plugins.fields.values import as_number
from dj_plugins.fields.verdicts import JudgingFilter, Verdict

_SUFFIX: Final = "__dj__suffix__"
_COMPRESSIONS: Final = (".gz", ".zst")
_CONDITION_STAT: Final = "general_field_filter_condition"


class FieldFilter(Filter):
    """A filter whose stat is a field's value, under the field's name."""

    abstract: ClassVar[bool] = True
    cost: ClassVar[float] = 0.3

    field_key: ReadsOptional[str] = Field(
        min_length=1, description="The field to test, or a dotted path such as `meta.lang`."
    )

    @cached_property
    def _field(self) -> str:
        return as_list(self.field_key)

    def declared_access(self) -> Access:
        return super().declared_access() | Access.of(optional=[self._field])

    def expected_fields(self) -> list[str]:
        return [self._field]

    def compute_stats(self, row: Row) -> Stats:
        return {self.field_key: row.get(self._field)}


class SpecifiedFieldFilter(FieldFilter):
    """Keep rows whose field holds one of the given values.

    In a list, every item must be one of them. An absent field is null.
    """

    target_value: list[Any] = Field(
        default=[], description="The values to keep. With none, every row stays."
    )

    def keep(self, stats: Stats) -> bool:
        if not self.target_value:
            return True
        value = stats[self.field_key]
        items = value if isinstance(value, list | tuple) else [value]
        return all(item in self.target_value for item in items) != self.reversed_range


class SpecifiedNumericFieldFilter(FieldFilter):
    """Keep rows whose field holds a number from `min_value` to `max_value`.

    A string is read as a number. A row that has no number there is dropped, also with
    `reversed_range`.
    """

    min_value: int | float = Field(
        default=-sys.maxsize, description="The lowest number that the field may hold."
    )
    max_value: int | float = Field(
        default=sys.maxsize, description="The highest number that the field may hold."
    )

    def keep(self, stats: Stats) -> bool:
        number = as_number(stats[self.field_key])
        return number is not None and self.in_range(number, self.min_value, self.max_value)


class GeneralFieldFilter(Filter):
    """Keep rows that meet a condition, such as `10 < num < 30 and meta.lang in ['en', 'de']`.

    `filter_condition` may use `and`, `or`, `not`, comparisons, signs, literals, dotted field
    names and paths. `stats.NAME` reads a stat, unless the row has such a field. A comparison with
    null on either side is false, except `not in`. `reversed_range` has no effect.
    """

    cost: ClassVar[float] = 0.5

    filter_condition: str = Field(
        default="",
        description="The condition that a row must meet to stay. An empty one keeps every row.",
    )

    @field_validator("filter_condition")
    @classmethod
    def _is_a_condition(cls, source: str) -> str:
        return Condition(source).source if source.strip() else ""

    @cached_property
    def condition(self) -> Condition:
        return Condition(self.filter_condition or "True")

    @cached_property
    def _stats_by_name(self) -> dict[str, str]:
        names = [name for name in self.condition.names if name.startswith("stats.")]
        return {name: as_list(STATS + name.removeprefix("stats")) for name in names}

    @cached_property
    def _fields(self) -> dict[str, str]:
        return {name: as_list(name) for name in self.condition.names}

    def declared_access(self) -> Access:
        return Access.of(optional=[*self._fields.values(), *self._stats_by_name.values()])

    def expected_fields(self) -> list[tuple[str, ...]]:
        stats, fields = self._stats_by_name, self._fields.items()
        return [(stats[name], field) if name in stats else (field,) for name, field in fields]

    def compute_stats(self, row: Row) -> Stats:
        if not self.filter_condition:
            return {}
        values = {name: row.get(field) for name, field in self._fields.items()}
        for name, stat in self._stats_by_name.items():
            if name not in row:
                values[name] = row.get(stat)
        return {_CONDITION_STAT: self.condition.holds(values)}

    def keep(self, stats: Stats) -> bool:
        return bool(stats.get(_CONDITION_STAT, True))


class SuffixFilter(JudgingFilter):
    """Keep rows that came from files with one of the `suffixes`, such as `.txt` or `.jsonl.gz`.

    A row's `__dj__suffix__` field, where it has one, counts instead of its file. It exports no
    stat.
    """

    cost: ClassVar[float] = 0.3

    suffixes: list[str] = Field(
        default=[],
        description="The suffixes to keep, in lower case and with their dots. With none, every row "
        "stays.",
    )

    @field_validator("suffixes", mode="before")
    @classmethod
    def _listed(cls, suffixes: Any) -> Any:
        return [suffixes] if isinstance(suffixes, str) else suffixes or []

    def declared_access(self) -> Access:
        return Access.of(optional=[_SUFFIX])

    def judge(self, row: Row) -> Verdict:
        if not self.suffixes:
            return Verdict(True)
        if (suffix := row.get(_SUFFIX)) is None:
            file = PurePosixPath(row.file.lower())
            suffix = "".join(file.suffixes[-2:]) if file.suffix in _COMPRESSIONS else file.suffix
        return Verdict((suffix in self.suffixes) != self.reversed_range)

    def reason(self, stats: Stats) -> dict[str, Any]:
        bound = {"not_in" if self.reversed_range else "in": self.suffixes}
        return {"stat": _SUFFIX, "value": None, "bound": bound}
