"""The files that a recipe reads, and their pieces."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from pickle import PicklingError
from typing import Any

import cloudpickle

from dj_core.contracts.errors import UsageError
from dj_core.contracts.formats import Piece
from dj_core.io.first_rows import FirstRows
from dj_core.io.pipes import close_pipe, is_pipe
from dj_core.io.remote import Entry, is_url
from dj_core.io.sampling import Draw, shares
from dj_core.io.selection import DataFile, FileChooser
from dj_core.io.sources import Listing, configs_of, list_paths, refuse_if_changed
from dj_core.packs.registry import Registry
from dj_core.recipe.io_settings import DatasetConfig, DatasetMix
from dj_core.recipe.settings import Settings

_STORES = {None, "s3", "hdfs", "gs", "gcs", "azure"}
_TRIAL_PIECE_BYTES = 256 << 10


@dataclass(frozen=True)
class _Source:
    config: DatasetConfig
    files: list[DataFile]
    listings: Sequence[Listing] = ()

    def pieces(self, piece_bytes: int) -> Iterator[Piece]:
        for file in self.files:
            for piece in file.reader.split(file.entry.name, piece_bytes):
                yield from piece.smaller_pieces(piece_bytes) or (piece,)

    @cached_property
    def workers_can_read(self) -> bool:
        """False for a pipe, a service, and a reader that cannot be sent to another process."""
        if not self.listings or is_pipe(self.config.path):
            return False
        try:
            cloudpickle.dumps({id(file.reader): file.reader for file in self.files})
        except (PicklingError, TypeError):
            return False
        return True

    def first_rows(self, count: int) -> list[dict[str, Any]]:
        records = (piece.read(()).records for piece in self.pieces(_TRIAL_PIECE_BYTES))
        return list(islice((held.view(at) for held in records for at in range(len(held))), count))


class Inputs:
    """Raises `UsageError` when there is nothing to read, or a file needs a setting."""

    def __init__(self, settings: Settings, registry: Registry) -> None:
        self.settings = settings
        self.registry = registry
        self._configs = configs_of(settings)
        try:
            self._sources = [self._source(config) for config in self._configs]
            self._check()
            self._draws: Sequence[Draw | FirstRows] = self._draw()
            files = [file for source in self._sources for file in source.files]
            self.files = [file.entry.name for file in files]
            if settings.task_count:
                self._keep_own_files()
            if settings.limit is not None:
                self._draws = [FirstRows(self._draws or self._sources, settings.limit)]
        except BaseException:
            self.close()
            raise
        self._entries = [file.entry for file in files]
        self.formats = {file.reader.folder_export_type or file.format for file in files}
        """The formats that would keep the files as they are, in a folder of outputs."""
        self.listings = [listing for source in self._sources for listing in source.listings]
        self.size = sum(part.size for part in self._draws or self._entries)
        """Bytes in all, which the pieces' sizes add up to; 0 if that is unknown."""

        self.own_files = [file for source in self._sources for file in source.files]
        """The files that this run reads, which for a task of an array are only some."""
        own_sizes = (file.entry.size for file in self.own_files)
        self.own_size = sum(own_sizes) if settings.task_count and not self._draws else self.size

    def _keep_own_files(self) -> None:
        index, count = self.settings.task_index, self.settings.task_count
        own = set(list(dict.fromkeys(self.files))[index::count])
        self._sources = [
            replace(source, files=[file for file in source.files if file.entry.name in own])
            for source in self._sources
        ]

    def fingerprint(self) -> Any:
        """JSON data that changes when the input does; `None` if it cannot be read again."""
        if any(entry.version is None for entry in self._entries):
            return None
        return [[entry.name, entry.size, entry.version] for entry in self._entries]

    def pieces(self, piece_bytes: int) -> Iterator[Piece]:
        """The whole input in order. It may be called again, and then starts over."""
        for source in self._draws or self._sources:
            yield from source.pieces(piece_bytes)

    def files_and_pieces(self, piece_bytes: int) -> Iterator[DataFile | Piece]:
        """The whole input in order: each of `worker_files`, and the pieces of anything else."""
        for source in self._draws or self._sources:
            if isinstance(source, _Source) and source.workers_can_read:
                yield from source.files
            else:
                yield from source.pieces(piece_bytes)
        for source in self._sources:
            if source.listings and (self._draws or not source.workers_can_read):
                for file in source.files:
                    refuse_if_changed(file.entry, self.settings)

    @property
    def worker_files(self) -> list[DataFile]:
        """The files that workers open by themselves."""
        sources = () if self._draws else self._sources
        return [file for source in sources if source.workers_can_read for file in source.files]

    def close(self) -> None:
        """Release what reading needed."""
        for config in self._configs:
            close_pipe(config.path)

    def _source(self, config: DatasetConfig) -> _Source:
        settings = self.settings
        service = "huggingface" if config.type == "huggingface" else config.source
        if config.type != "local" and service not in _STORES:
            return self._service(config, str(service))
        extra = dict(config.model_extra or {})
        if format := extra.pop("format", None):
            options = settings.read_options.model_copy(update={"format": format.lower().strip(".")})
            settings = settings.model_copy(update={"read_options": options})
        if extra:
            raise UsageError(
                f"'{config.path}' takes no {', '.join(extra)}; "
                "options of its file system go under storage_options"
            )
        listings, chooser = list_paths(config.path, settings), FileChooser(settings, self.registry)
        files = [file for listing in listings for file in chooser.choose(listing, config.path)]
        return _Source(config, files, listings)

    def _service(self, config: DatasetConfig, service: str) -> _Source:
        """A dataset that a pack loads by name. Its reader sees only this source in `dataset`."""
        alone = {"dataset_path": "", "dataset": DatasetMix(configs=[config])}
        chooser = FileChooser(self.settings.model_copy(update=alone), self.registry)
        if (file := chooser.as_format(Entry(config.path, 0, None), service)) is None:
            raise UsageError(
                f"no installed pack reads the source '{service}'; source may be huggingface, s3 "
                f"or hdfs.{self.registry.broken_plugins('dj_reader')}"
            )
        size, version = file.reader.size(config.path), file.reader.fingerprint(config.path)
        return _Source(config, [file._replace(entry=Entry(config.path, size, version))])

    def _check(self) -> None:
        for source in self._sources:
            # Workers check the other files, before they process any.
            if source.listings and not is_url((first := source.files[0]).entry.name):
                first.reader.check(first.entry.name)
            for validator in self.settings.validators:
                problems = self.registry.ask("dj_validator", config=validator.model_dump())
                rows = source.first_rows(validator.sample_size)
                for problem in problems(rows) if rows else ():
                    path = source.config.path
                    raise UsageError(f"'{path}' fails the validator {validator.type}: {problem}")

    def _draw(self) -> list[Draw]:
        mix = None if self.settings.dataset_path.strip() else self.settings.dataset
        if mix is None or mix.max_sample_num is None:
            return []
        counts = shares([config.weight for config in mix.configs], mix.max_sample_num)
        return [
            Draw(source.pieces, count, source.config.path)
            for source, count in zip(self._sources, counts, strict=True)
            if count
        ]
