"""Writes WebDataset shards: each row is a sample, and each of its fields a member."""

import io
from collections.abc import Mapping
from itertools import count
from typing import Any

import xxhash

from dj_core import ABSENT, ArchiveWriter, RowErrors, Rows, Settings, Unwritable, same_value
from dj_plugins.formats.tar_members import END_OF_ARCHIVE, Member, headers, joined, read_data
from dj_plugins.formats.tar_records import KEY, Sample, SampleRecords, key_of
from dj_plugins.formats.tar_values import Encoder, held_bytes, truthful_extension


class _Draft:
    """Collects the members of one sample, before its key is known."""

    def __init__(self) -> None:
        self.members: list[tuple[str, str, bytes, Member | None]] = []
        """For each, its field, extension and bytes, and the stored member if it is unchanged."""

    def keep(self, field: str, extension: str, member: Member) -> None:
        self.members.append((field, extension, member.data, member))

    def add(self, field: str, extension: str, data: bytes) -> None:
        self.members.append((field, extension, data, None))

    def digest(self) -> str:
        digest = xxhash.xxh3_64()
        for _, extension, data, _ in self.members:
            digest.update(f"{extension!a} {len(data)} ".encode())
            digest.update(data)
        return digest.hexdigest()

    def blocks(self, key: str) -> bytes:
        """Stored members keep their extensions. A new one that would repeat one is numbered."""
        if not self.members:
            raise Unwritable("the row has no field that is not null, and a sample needs a member")
        taken = {extension.lower() for _, extension, _, stored in self.members if stored}
        if len({field for field, *_ in self.members}) < len(self.members):
            raise Unwritable(
                "files inside a field are written as FIELD.PART, which the row has too"
            )
        members = []
        for field, extension, data, stored in self.members:
            if stored is None:
                numbered = (f"{number}.{extension}" for number in count(2))
                while extension.lower() in taken:
                    extension = next(numbered)
                taken.add(extension.lower())
            name, noted = f"{key}.{extension}", None if field == extension.lower() else field
            is_same = stored is not None and stored.name == name
            members.append(stored if stored and is_same else Member.new(name, data, noted))
        return joined(members)


class TarWriter(ArchiveWriter):
    ending = END_OF_ARCHIVE

    def __init__(self, settings: Settings, keeps_input_format: bool) -> None:
        self.keeps_input_format = keeps_input_format
        options = settings.export_extra_args
        self._encoder = Encoder(options.binary, options.non_finite)

    def encode_rows(self, rows: Rows) -> list[tuple[str, bytes | memoryview]]:
        records, errors = rows.records, dict[int, Exception]()
        encoded: list[tuple[str, bytes | memoryview]] = []
        for row in range(len(rows)):
            edit, child = rows.edits.get(row, {}), rows.children.get(row, ())
            try:
                if not isinstance(records, SampleRecords):
                    encoded.append(self._sample(_Draft(), _edited(records.view(row), edit), child))
                elif (sample := records.samples[row]).defaults or edit or child:
                    draft, rest = self._changed(records, sample, edit)
                    encoded.append(self._sample(draft, rest, child, sample.key))
                else:
                    encoded.append(
                        (sample.key, memoryview(sample.buffer)[sample.start : sample.stop])
                    )
            except Unwritable as error:
                errors[row] = error
            except UnicodeEncodeError:
                errors[row] = Unwritable("the row holds a lone surrogate, which is no character")
        if errors:
            raise RowErrors(errors)
        return encoded

    def renamed(self, row: bytes, name: str) -> bytes:
        read, members = io.BytesIO(row + END_OF_ARCHIVE).read, []
        for header in headers(read):
            extension = header.name[len(key_of(header.name) or "") :]
            members.append(Member.new(name + extension, read_data(read, header.size), header.field))
        return joined(members)

    def _changed(
        self, records: SampleRecords, sample: Sample, edit: Mapping[str, Any]
    ) -> tuple[_Draft, dict[str, Any]]:
        """Returns the members that stay in their places, and the fields that need new ones."""
        draft, rest = _Draft(), {KEY: sample.key, **sample.defaults, **edit}
        fields, whole = {*rest, *sample.places}, sample.whole_fields()
        for field, (extension, *_) in sample.places.items():
            if field not in edit and whole[field] in edit:
                continue  # The changed list gets new members.
            member, value = sample.member(field), rest.pop(field, ABSENT)
            if field not in edit or same_value(value, old := records.value(sample, field)):
                draft.keep(field, extension, member)
            elif value is ABSENT:
                continue
            elif (data := self._encoder.encoded(field, extension, value, old)) is None:
                rest[field] = value
            else:
                is_file = held_bytes(value) is not None
                new = truthful_extension(extension, member.data, data) if is_file else extension
                if field == extension.lower() and new.lower() not in fields:
                    fields.add(field := new.lower())
                draft.add(field, new, data)
        return draft, rest

    def _sample(
        self, draft: _Draft, fields: dict[str, Any], child: tuple[int, ...], stored_key: str = ""
    ) -> tuple[str, bytes]:
        key = fields.pop(KEY, None)
        for field, value in fields.items():
            for member in self._encoder.members(field, value) if value is not ABSENT else ():
                draft.add(*member)
        if key is None or key is ABSENT:
            key = stored_key or draft.digest()
        elif not (stored_key and same_value(key, stored_key)):
            key = _checked_key(key)
        key += "".join(f"_{number}" for number in child)
        return key, draft.blocks(key)


def _edited(old: Mapping[str, Any], edit: Mapping[str, Any]) -> dict[str, Any]:
    """A column such as `jpg` takes the name of the format that an op has converted it to."""
    fields, renamed = {**old, **edit}, dict[str, str]()
    for field, value in edit.items():
        if (new := held_bytes(value)) and (before := held_bytes(old.get(field))):
            name = truthful_extension(field, before, new)
            if name not in fields and name not in renamed.values():
                renamed[field] = name
    return {renamed.get(field, field): value for field, value in fields.items()}


def _checked_key(value: Any) -> str:
    """Refuses a key that would not be read back, or that would lead `tar` out of its folder."""
    key = str(value) if type(value) is int else value
    if not isinstance(key, str):
        raise Unwritable(f"field '{KEY}' holds {type(value).__name__}, and must be text")
    if key_of(f"{key}.txt") != key or "\0" in key or key[0] == "/" or ".." in key.split("/"):
        raise Unwritable(
            f"{key!a:.100} cannot be a sample's {KEY}, which is a relative path without '..', "
            "whose last part has no dot"
        )
    return key
