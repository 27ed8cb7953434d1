"""The mapper that selects, drops and renames fields."""

import re
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import permutations
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from dj_core import ABSENT, EVERY_FIELD, META, STATS, Access, Mapper, Row, Update, lookup

Path = Annotated[str, Field(min_length=1)]
Paths = Annotated[list[Path], BeforeValidator(lambda it: [it] if isinstance(it, str) else it)]

_INTO_A_LIST = re.compile(r"\[(\*|-?[0-9]+|.+=.*)\]")


def _splits(path: str) -> Iterator[tuple[str, str]]:
    """Yield each way to read a path as a key and a path below it, since a key may have dots."""
    return ((path[:at], path[at + 1 :]) for at, char in enumerate(path) if char == ".")


def _only(fields: Mapping[str, Any], paths: list[str]) -> dict[str, Any]:
    kept = {}
    for key, value in fields.items():
        below = [path.removeprefix(f"{key}.") for path in paths if path.startswith(f"{key}.")]
        if key in paths or (below and value is None):
            kept[key] = value
        elif below and isinstance(value, Mapping) and (inner := _only(value, below)):
            kept[key] = inner
    return kept


def _without(fields: dict[str, Any], path: str) -> dict[str, Any]:
    """Return the fields less one. An object goes with its last key, as Parquet cannot be empty."""
    if path in fields:
        return {key: value for key, value in fields.items() if key != path}
    for key, rest in _splits(path):
        if lookup(fields.get(key), rest) is not ABSENT:
            inner = _without(fields[key], rest)
            return {**fields, key: inner} if inner else _without(fields, key)
    return fields


def _with(fields: Mapping[str, Any], path: str, value: Any) -> dict[str, Any]:
    """Return the fields and one more. Raise `KeyError` if that would replace a value."""
    key, _, rest = path.partition(".")
    present = fields.get(key)
    if fields.get(path) is not None or not (
        present is None or (rest and isinstance(present, dict))
    ):
        raise KeyError(path)
    return {**fields, key: _with(present or {}, rest, value) if rest else value}


class SelectFieldsMapper(Mapper):
    """Keep, drop and rename fields.

    All three parameters name fields as they come in, and take dotted paths. A row in which a new
    name would replace a value that is not dropped is an error.
    """

    keep: Annotated[Paths, Field(min_length=1)] | None = Field(
        default=None,
        description="The only fields to stay, besides those that are renamed. Null keeps all.",
    )
    drop: Paths = Field(default=[], description="The fields to remove.")
    rename: dict[Path, Path] = Field(
        default={}, description="The new name of each field to rename, by its old name."
    )

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if not (self.keep or self.drop or self.rename):
            raise ValueError("name some fields in keep, drop or rename")
        for path in filter(_INTO_A_LIST.search, (*self._top_level_names, *(self.keep or ()))):
            raise ValueError(f"'{path}' leads into a list; name the whole list")
        for path in set(self.drop) & {*(self.keep or ()), *self.rename}:
            raise ValueError(f"'{path}' is dropped, and also kept or renamed; choose one")
        for first, second in permutations(self.rename.values(), 2):
            if f"{first}.".startswith(f"{second}."):
                raise ValueError(f"the new names '{first}' and '{second}' overlap; change one")
        return self

    def declared_access(self) -> Access:
        return Access.of(optional=[EVERY_FIELD, *self.expected_fields()], writes=[EVERY_FIELD])

    def expected_fields(self) -> list[str]:
        return [*(self.keep or ()), *self.rename]

    @cached_property
    def _top_level_names(self) -> list[str]:
        paths = [*self.drop, *self.rename, *self.rename.values()]
        return list(dict.fromkeys([*paths, *(key for it in paths for key, _ in _splits(it))]))

    def process(self, row: Row) -> Update:
        if self.keep or any("." in name for name in self._top_level_names):
            old = row.to_dict()
        else:
            old = {name: row[name] for name in self._top_level_names if name in row}
        new = old
        for path in self.drop:
            new = _without(new, path)
        moved = {}
        # A field that is renamed out of an object does not also move with that object.
        for path in sorted(self.rename, key=len, reverse=True):
            moved[path], new = lookup(new, path), _without(new, path)
        if self.keep:
            new = _only(new, [*self.keep, STATS, META])
        for path, name in self.rename.items():
            try:
                new = new if moved[path] is ABSENT else _with(new, name, moved[path])
            except KeyError:
                raise ValueError(
                    f"renaming '{path}' to '{name}' would replace a value; list that under drop"
                ) from None
        changed = (
            key for key in {**old, **new} if old.get(key, ABSENT) is not new.get(key, ABSENT)
        )
        return {key: new.get(key, ABSENT) for key in changed}
