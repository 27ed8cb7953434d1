"""Defines how ops declare the fields that they use, and how a name finds its value."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import Enum
from typing import Annotated, Any, Final, TypeVar

import msgspec

from dj_core.contracts.path_search import Match
from dj_core.contracts.paths import parse_path

ABSENT: Final[Any] = msgspec.UNSET
"""The value of a field that a row does not have. A mapper writes it to remove a field."""

STATS: Final = "__dj__stats__"
"""The field that holds a row's stats. `__dj__stats__.text_len` names one of them."""
META: Final = "__dj__meta__"
"""The field in which mappers note things about a row. It is exported with the stats."""
EVERY_FIELD: Final = "*"
"""In an `Access`, this name stands for all of a row's fields."""


class Use(Enum):
    """Says what an op does with the field that a parameter names."""

    REQUIRED = "required"
    OPTIONAL = "optional"
    WRITTEN = "written"


T = TypeVar("T")

Reads = Annotated[T, Use.REQUIRED]
"""Marks a parameter that names a field to read. A row fails if that field is absent or null."""

ReadsOptional = Annotated[T, Use.OPTIONAL]
"""Marks a parameter that names a field to read, which a row may lack."""

Writes = Annotated[T, Use.WRITTEN]
"""Marks a parameter that names a field to write. `Reads[Writes[str]]` declares both uses."""


@dataclass(frozen=True)
class Access:
    """Lists the fields that an op or inter-var reads and writes. `"*"` stands for all fields."""

    required: frozenset[str] = frozenset()
    """The fields that a row must have."""
    optional: frozenset[str] = frozenset()
    """The fields that are read if the row has them."""
    writes: frozenset[str] = frozenset()
    """The fields that it may set or remove."""

    @classmethod
    def of(
        cls, required: Iterable[str] = (), optional: Iterable[str] = (), writes: Iterable[str] = ()
    ) -> "Access":
        """Make one from any collections of names. `|` joins two."""
        return cls(frozenset(required), frozenset(optional), frozenset(writes))

    @property
    def reads(self) -> frozenset[str]:
        """The required and the optional fields together."""
        return self.required | self.optional

    def __or__(self, other: "Access") -> "Access":
        """Return the fields of both."""
        return Access(
            self.required | other.required,
            self.optional | other.optional,
            self.writes | other.writes,
        )


def covers(declared: Iterable[str], path: str) -> bool:
    """Return whether a path is one of the declared fields, or lies inside one."""
    return any(field in (EVERY_FIELD, path) or path.startswith(f"{field}.") for field in declared)


def overlap(first: str, second: str) -> bool:
    """Return whether writing one of the two paths can change the value at the other."""
    if EVERY_FIELD in (first, second):
        return True
    return any(
        f"{one}.".startswith(f"{other}.") or other.startswith(f"{one}.")
        for one in _touched(first)
        for other in _touched(second)
    )


def _touched(name: str) -> tuple[str, ...]:
    # Which items a path matches can depend on anything in them, so it touches its whole field.
    path = parse_path(name)
    return (path.name, path.root) if path else (name,)


def prefixes(path: str) -> list[str]:
    """Return the top-level keys that may hold a dotted name: the name, then its prefixes."""
    return [path, *(path[:at] for at, char in enumerate(path) if char == ".")]


def top_keys(name: str) -> list[str]:
    """Return the top-level keys that may hold a dotted name or a path."""
    path = parse_path(name)
    return list(dict.fromkeys([*prefixes(path.name), path.root])) if path else prefixes(name)


def locate(value: Any, name: str) -> Match | None:
    """Return the keys that lead to a dotted name's value, and the value, or else `None`."""
    if not isinstance(value, Mapping):
        return None
    for key in prefixes(name):
        if key in value:
            found = ((), value[key]) if key == name else locate(value[key], name[len(key) + 1 :])
            if found and found[1] is not ABSENT:
                return (key, *found[0]), found[1]
    return None


def lookup(value: Any, path: str) -> Any:
    """Return the value at a dotted name or a path, or `ABSENT`.

    A key that itself has dots or brackets is preferred. Several matches are joined by line breaks
    if all are text, and are a list otherwise.
    """
    parsed = parse_path(path)
    if literal := locate(value, parsed.name if parsed else path):
        return literal[1]
    found = parsed.read(value.get(parsed.root)) if parsed and isinstance(value, Mapping) else None
    return ABSENT if found is None else found


def holder(fields: Mapping[str, Any], path: str) -> str:
    """Return the key of `fields` that a write to `path` goes into."""
    parents = [key for key in prefixes(path)[1:] if isinstance(fields.get(key), Mapping)]
    if path in fields:
        return path
    for key in parents:
        if locate(fields[key], path[len(key) + 1 :]):
            return key
    if parents:
        return parents[0]
    head = path.partition(".")[0]
    # Nesting under a key that holds a plain value would destroy that value.
    return head if fields.get(head) is None else path


def assigned(fields: Mapping[str, Any], path: str, value: Any) -> dict[str, Any]:
    """Return a copy of `fields` with `value` at the dotted path. `ABSENT` removes the field."""
    copy = dict(fields)
    key = holder(fields, path)
    if key == path and value is ABSENT:
        copy.pop(key, None)
    elif key == path:
        copy[key] = value
    elif value is not ABSENT or fields.get(key):
        copy[key] = assigned(fields.get(key) or {}, path[len(key) + 1 :], value)
    return copy


def same_value(first: Any, second: Any) -> bool:
    """Compare two values strictly: 1 differs from 1.0 and True, and NaN equals itself."""
    if first is second:
        return True
    if type(first) is not type(second):
        return False
    if isinstance(first, dict):
        return first.keys() == second.keys() and all(
            same_value(value, second[key]) for key, value in first.items()
        )
    if isinstance(first, list | tuple):
        return len(first) == len(second) and all(map(same_value, first, second))
    if isinstance(first, float) and first != first:
        return bool(second != second)
    return (first == second) is True
