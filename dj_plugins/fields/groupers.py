"""Groupers: many rows to one row of lists, and back."""

import re
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Final

import msgspec
from pydantic import Field, model_validator

from dj_core import (
    ABSENT,
    Access,
    DjError,
    GroupColumn,
    Grouper,
    Mapped,
    Mapper,
    Row,
    UsageError,
    as_list,
)
from dj_plugins.fields.samples import rows_of
from dj_plugins.fields.values import identity

BATCH_META: Final = "__dj__batch_meta__"

_FIRST_POSITION: Final = re.compile(r"\.[0-9]+(\.|$)")


def _before_positions(path: str) -> str:
    return _FIRST_POSITION.split(path, maxsplit=1)[0]


def _read(row: Row, path: str) -> Any:
    """The value at a dotted path in which a number picks an item of a list."""
    if path in row:
        return row[path]
    head = _before_positions(path)
    value = row.get(head)
    for step in path.removeprefix(head).split(".")[1:]:
        if isinstance(value, list) and step.isdecimal() and int(step) < len(value):
            value = value[int(step)]
        else:
            value = value.get(step) if isinstance(value, dict) else None
    return value


class NaiveGrouper(Grouper):
    """Merge all rows into one, which has a list for each field."""


class KeyValueGrouper(Grouper):
    """Merge the rows that agree on some fields into one, which has a list for each field.

    An absent field is null. Groups are in the order of their first rows.
    """

    group_by_keys: list[str] | None = Field(
        default=None,
        description="The fields or dotted paths on which rows must agree, in which a number picks "
        "an item of a list. Null means the text.",
    )

    @cached_property
    def _paths(self) -> list[str]:
        return list(map(as_list, self.group_by_keys or [self.text_key]))

    def declared_access(self) -> Access:
        return Access.of(optional=[*self._paths, *map(_before_positions, self._paths)])

    def expected_fields(self) -> list[tuple[str, ...]]:
        return [tuple(dict.fromkeys([path, _before_positions(path)])) for path in self._paths]

    def compute_key(self, row: Row) -> bytes:
        return identity([_read(row, path) for path in self._paths])


class NaiveReverseGrouper(Mapper):
    """Split rows that a grouper made, which have a list for each field, into single rows.

    A group's `__dj__batch_meta__` is left out.
    """

    side_effect_free: ClassVar[bool] = False

    batch_meta_export_path: str | None = Field(
        default=None,
        description="A file that gets each group's `__dj__batch_meta__` as one JSON line. One "
        "worker then runs the op, so that the lines keep their order. Null writes none.",
    )

    @model_validator(mode="before")
    @classmethod
    def _one_writer(cls, params: Any) -> Any:
        writes = isinstance(params, dict) and params.get("batch_meta_export_path")
        return {**params, "num_proc": 1} if writes else params

    def preflight(self) -> None:
        if self.batch_meta_export_path:
            try:
                (path := Path(self.batch_meta_export_path)).parent.mkdir(
                    parents=True, exist_ok=True
                )
                path.write_bytes(b"")
            except OSError as error:
                raise UsageError(f"cannot write batch_meta_export_path: {error}") from error

    def process(self, row: Row) -> Mapped:
        group = row.to_dict()
        meta = group.pop(BATCH_META, ABSENT)
        rows = [{**member, BATCH_META: ABSENT} for member in rows_of(group)]
        for field, column in group.items():
            for at in column.absent if isinstance(column, GroupColumn) else ():
                if at < len(rows) and rows[at][field] is None:
                    rows[at][field] = ABSENT
        if self.batch_meta_export_path and meta is not ABSENT:
            try:
                with Path(self.batch_meta_export_path).open("ab") as file:
                    file.write(msgspec.json.encode(meta) + b"\n")
            except OSError as error:
                raise DjError(f"cannot write batch_meta_export_path: {error}") from error
        return rows
