"""Reads a folder of loose files, such as `1.jpg` beside `1.txt`, as if it were a shard."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from dj_core import Chunk, InputFile, Piece, Reader, Settings, UsageError
from dj_plugins.formats.tar_members import Member
from dj_plugins.formats.tar_reader import chunk_of
from dj_plugins.formats.tar_records import KEY, Sample, key_of
from dj_plugins.formats.tar_scan import BadSample, duplicate_error
from dj_plugins.formats.tar_values import Decoder

_Files = list[tuple[str, int]]
"""The names and sizes of one sample's files."""


@dataclass
class _LooseSamples(Piece):
    file: str
    size: int
    continues: bool
    settings: Settings
    samples: list[tuple[str, _Files]]

    def read(self, fields: Sequence[str]) -> Chunk:
        return chunk_of((self._load(*sample) for sample in self.samples), Decoder.of(self.settings))

    def _load(self, key: str, files: _Files) -> Sample | BadSample:
        members, total = dict[str, Member](), sum(size for _, size in files)
        for name, _ in files:
            source = InputFile(os.path.join(self.file, name), self.settings)
            if total > source.max_row_size:
                return BadSample(key, source.too_long)
            if (field := name[len(key) + 1 :].lower()) in members or field == KEY:
                return BadSample(key, duplicate_error(field))
            with source.open() as file:
                members[field] = Member.new(name, file.read())
        return Sample.of(key, members)


class SampleFolderReader(Reader):
    folder_export_type = "tar"

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    def split(self, file: str, piece_bytes: int) -> Iterator[Piece]:
        found = InputFile(file, self.settings).files_inside()
        if not any(found):  # A file lists only itself, with an empty name.
            raise UsageError(
                f"{file} is not a folder of samples. Remove read_options: {{format: ...}}, and "
                "name the folder that has 00000/ and 00000_stats.json in it."
            )
        held: list[tuple[str, _Files]] = []
        size, continues = 0, False
        for key, group in groupby(found.items(), lambda item: key_of(item[0])):
            if key is not None:
                held.append((key, files := list(group)))
                if (size := size + sum(own for _, own in files)) >= piece_bytes:
                    yield _LooseSamples(file, size, continues, self.settings, held)
                    held, size, continues = [], 0, True
        if held:
            yield _LooseSamples(file, size, continues, self.settings, held)
