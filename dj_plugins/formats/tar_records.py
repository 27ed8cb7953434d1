"""Holds WebDataset samples as they were stored, and decodes only the members that are asked for."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

from dj_core import ABSENT, Indices, Records
from dj_plugins.formats.tar_members import Member, joined
from dj_plugins.formats.tar_values import Decoder

KEY = "__key__"

_METADATA = re.compile(r"__[^/]*__($|/)").match


def key_of(name: str) -> str | None:
    """Returns a member's name up to the first dot of its last part, if it is part of a sample.

    Hidden files are not, because macOS puts one before every file that it packs.
    """
    start = name.rfind("/") + 1
    dot = name.find(".", start)
    return None if dot <= start or (name[0] == "_" and _METADATA(name)) else name[:dot]


Place = tuple[str, int, int, int]
"""A member's extension, and the offsets of its header, its data and the end of its data."""


class Sample(NamedTuple):
    key: str
    places: dict[str, Place]
    """The members in their stored order, by field."""
    buffer: bytes
    """It holds the members from `start` to `stop`, and may hold other samples too."""
    start: int
    stop: int
    defaults: Mapping[str, Any] = {}
    """The fields that come from the shard's folders."""

    @classmethod
    def of(cls, key: str, members: Mapping[str, Member]) -> "Sample":
        places, start = {}, 0
        for field, member in members.items():
            data_start = start + len(member.header)
            extension = member.name[len(key) + 1 :]
            places[field] = extension, start, data_start, data_start + len(member.data)
            start += sum(map(len, member.blocks()))
        return cls(key, places, joined(members.values()), 0, start)

    def __reduce__(self) -> tuple[Any, ...]:
        """Leaves out the rest of the buffer."""
        by = self.start
        places = {f: (name, a - by, b - by, c - by) for f, (name, a, b, c) in self.places.items()}
        buffer = self.buffer[by : self.stop]
        return Sample, (self.key, places, buffer, 0, len(buffer), self.defaults)

    def items_of(self, field: str) -> list[str]:
        """Returns the fields `FIELD.0`, `FIELD.1` and so on, in which a list of files is stored."""
        items: list[str] = []
        while (item := f"{field}.{len(items)}") in self.places or f"{item}.0" in self.places:
            items.append(item)
        return items

    def whole_fields(self) -> dict[str, str]:
        """Returns for each member the outermost list that it is an item of, or its own field."""
        lists: dict[str, set[str]] = {}

        def whole(field: str) -> str:
            outer, _, number = field.rpartition(".")
            if not number.isdigit() or outer in self.places:
                return field
            if outer not in lists:
                lists[outer] = set(self.items_of(outer))
            return whole(outer) if field in lists[outer] else field

        return {field: whole(field) for field in self.places}

    def member(self, field: str) -> Member:
        extension, start, data_start, data_stop = self.places[field]
        header, data = self.buffer[start:data_start], self.buffer[data_start:data_stop]
        return Member(f"{self.key}.{extension}", header, data)


class SampleRecords(Records):
    def __init__(self, samples: list[Sample], decoder: Decoder) -> None:
        self.samples = samples
        self.decoder = decoder

    def __len__(self) -> int:
        return len(self.samples)

    def value(self, sample: Sample, field: str) -> Any:
        if (place := sample.places.get(field)) is not None:
            extension, _, start, stop = place
            return self.decoder.value(extension, sample.buffer[start:stop])
        if items := sample.items_of(field):
            return [self.value(sample, item) for item in items]
        return sample.key if field == KEY else sample.defaults.get(field, ABSENT)

    def column(self, name: str) -> list[Any]:
        return [self.value(sample, name) for sample in self.samples]

    def to_dict(self, row: int) -> dict[str, Any]:
        sample = self.samples[row]
        names = dict.fromkeys((KEY, *sample.whole_fields().values(), *sample.defaults))
        return {name: self.value(sample, name) for name in names}

    def take(self, rows: Indices) -> Self:
        return type(self)([self.samples[row] for row in rows.tolist()], self.decoder)

    def with_defaults(self, values: Mapping[str, Any]) -> Self:
        samples = [s._replace(defaults={**values, **s.defaults}) for s in self.samples]
        return type(self)(samples, self.decoder)

    @classmethod
    def concat(cls, parts: Sequence[Self]) -> Records:
        return cls([sample for part in parts for sample in part.samples], parts[0].decoder)

    def can_join(self, other: Records) -> bool:
        return isinstance(other, SampleRecords) and other.decoder == self.decoder

    def memory_size(self) -> int:
        return sum(sample.stop - sample.start for sample in self.samples)

    def as_read(self, row: int) -> str:
        """Gives the size of each binary member in its place, which keeps the run's logs small."""
        values = self.to_dict(row)
        try:
            text = json.dumps(values, ensure_ascii=False, default=_described)
        except (ValueError, RecursionError):
            text = json.dumps({KEY: values[KEY]})
        return text.encode(errors="backslashreplace").decode()


def _described(value: Any) -> str:
    return f"<{len(value):,} bytes>" if isinstance(value, bytes) else str(value)
