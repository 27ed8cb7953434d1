"""The names of everything that a run writes."""

import os
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import xxhash

from dj_core.contracts.errors import UsageError
from dj_core.io.compression import SUFFIXES as COMPRESSED
from dj_core.io.inputs import Inputs
from dj_core.io.names import JSON_FORMATS, STATS_ENDING, split_name
from dj_core.io.pipes import STDIO, is_pipe
from dj_core.io.remote import Store, is_url, localized
from dj_core.recipe.settings import Settings

_KEPT_BY_FILE = {*JSON_FORMATS, "parquet", "csv", "tsv"}


@dataclass(frozen=True)
class Target:
    """One output file, or its shards, and the stats file beside it."""

    stem: str
    ending: str
    stats: str

    @property
    def path(self) -> str:
        return self.stem + self.ending

    def shard(self, number: int, count: int) -> str:
        width = len(str(count)) + 1
        return f"{self.stem}-{number:0{width}}-of-{count:0{width}}{self.ending}"


class Destination:
    """Raises `UsageError` for a place that cannot be written."""

    def __init__(self, settings: Settings, inputs: Inputs) -> None:
        self.settings = settings
        path = localized(settings.export_path)
        self.path = STDIO if path in ("/dev/stdout", "/dev/fd/1") else path
        stem, named, packed = split_name(self.path.rstrip("/"))
        if settings.export_per_file and named not in _KEPT_BY_FILE:
            stem, named, packed = self.path.rstrip("/"), "", ""
        _, typed, typed_packed = split_name(f"rows.{settings.export_type or ''}")
        alike = len(inputs.formats) == 1 and inputs.formats <= _KEPT_BY_FILE
        default = next(iter(inputs.formats)) if settings.export_per_file and alike else "jsonl"
        self.format = typed or named or default
        packed = typed_packed or packed
        self.codec = COMPRESSED.get(packed)
        self.work_dir = self._work_dir(stem, inputs)
        self.targets: dict[str | None, Target]
        """By input file; without `export_per_file`, one for `None`."""
        if self.path == STDIO:
            if settings.export_per_file or settings.export_shard_size:
                raise UsageError("standard output is one file; give export_path a file's name")
            self.targets = {None: Target(STDIO, "", str(self.work_dir / "stats.jsonl"))}
        elif settings.export_per_file:
            ending = f".{self.format}.{packed}".rstrip(".")
            self.targets = {
                file: Target(f"{stem}/{name}", ending, f"{stem}/{name}{STATS_ENDING}")
                for file, name in _relative_stems(inputs).items()
            }
        else:
            self.targets = {None: Target(stem, self.path[len(stem) :], stem + STATS_ENDING)}
        self._check_kinds()

    @property
    def is_local(self) -> bool:
        return self.path != STDIO and not is_url(self.path)

    @property
    def lock_path(self) -> Path:
        if not self.is_local:
            return self.work_dir / f".{xxhash.xxh32_hexdigest(os.fsencode(self.path))}.lock"
        path = Path(os.path.realpath(self.path))
        return path.with_name(f".{path.name}.lock")

    def store(self, url: str) -> Store:
        return Store(url, self.settings.storage_options)

    def shards_present(self, target: Target) -> list[str]:
        """The shards that an earlier run left."""
        if not self.settings.export_shard_size:
            return []
        folder, name = os.path.split(target.stem)
        if is_url(folder):
            names = self.store(folder).names()
        else:
            names = os.listdir(folder or ".") if os.path.isdir(folder or ".") else []
        shard = re.compile(rf"{re.escape(name)}-\d+-of-\d+{re.escape(target.ending)}")
        return [os.path.join(folder, name) for name in filter(shard.fullmatch, names)]

    def _work_dir(self, stem: str, inputs: Inputs) -> Path:
        if chosen := self.settings.work_dir:
            if is_url(chosen := localized(chosen)):
                raise UsageError(f"work_dir must be a folder on this machine, not {chosen}")
            return Path(chosen)
        if self.path == STDIO:
            # Two runs that are joined by a pipe must not share a folder.
            return Path("pipe.run" if any(map(is_pipe, inputs.files)) else "stdout.run")
        return Path(f"{os.path.basename(stem) if is_url(stem) else stem}.run")

    def _check_kinds(self) -> None:
        if not self.path.strip():
            raise UsageError("export_path is empty; give it a file's name, or - for stdout")
        if self.path.endswith("/") and not self.settings.export_per_file:
            raise UsageError(
                f"export_path '{self.path}' is a folder; name a file, or set export_per_file: true"
            )
        if is_url(self.path):
            self.store(self.path.rstrip("/").rpartition("/")[0]).check_writable()
        for target in self.targets.values() if self.is_local else ():
            for path in (target.path, target.stats):
                if os.path.exists(path) and not os.path.isfile(path):
                    raise UsageError(
                        f"cannot write '{path}', which is a folder or a device; give export_path "
                        "a file's name, or - for stdout"
                    )


def _relative_stems(inputs: Inputs) -> dict[str, str]:
    """Each file's path below the inputs' common folder. Namesakes keep their suffixes."""
    if not inputs.listings or any(map(is_pipe, inputs.files)):
        raise UsageError("export_per_file needs files as the input")

    def absolute(path: str) -> str:
        return os.path.abspath("/" + path.partition("://")[2] if is_url(path) else path)

    roots = [listing.root for listing in inputs.listings]
    root = os.path.commonpath(list(map(absolute, [*roots, *map(os.path.dirname, inputs.files)])))
    names = {file: os.path.relpath(absolute(file), root) for file in inputs.files}
    stems = {name: split_name(name)[0] for name in names.values()}
    taken = Counter([*stems.values(), *(f"{stem}_stats" for stem in stems.values())])
    return {file: stems[name] if taken[stems[name]] == 1 else name for file, name in names.items()}
