"""Chooses which files of a folder are data, and which reader takes each."""

import logging
import os
from collections import Counter
from contextlib import suppress
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import xxhash

from dj_core.contracts.errors import UsageError
from dj_core.contracts.formats import Reader
from dj_core.io import side_files
from dj_core.io.files import LFS_POINTER_BYTES, InputFile, refuse_empty_archive
from dj_core.io.jsonl_reader import JsonlReader
from dj_core.io.names import JSON_FORMATS, split_name
from dj_core.io.partitions import PartitionReader, partition_types
from dj_core.io.remote import Entry
from dj_core.io.sources import FOLDER_VERSION, Listing, is_versioned_file
from dj_core.packs.registry import Registry
from dj_core.recipe.settings import Settings

_log = logging.getLogger("dj")

_SUFFIXES_TO_LIST = 5
_TINY_FILES_TO_OPEN = 8


class DataFile(NamedTuple):
    """An input file and the reader that takes it."""

    entry: Entry
    format: str
    reader: Reader
    is_fallback: bool = False


class FileChooser:
    """Picks the data files of a listing, nearly always by their names alone."""

    def __init__(self, settings: Settings, registry: Registry) -> None:
        self.settings = settings
        self.registry = registry
        self._by_format: dict[str, Settings] = {}
        self._last_readers: dict[str, tuple[Reader | None, bool]] = {}
        self._jsonl = JsonlReader(settings)

    def choose(self, listing: Listing, path: str) -> list[DataFile]:
        """Returns the files to read, in order. Raises `UsageError` if there is none."""
        files = self._data_files(listing, path)
        self._refuse_placeholders([file.entry for file in files])
        return files if listing.pattern is None else _with_partitions(files, listing.root)

    def _data_files(self, listing: Listing, path: str) -> list[DataFile]:
        entries = listing.entries
        laid_out: list[DataFile] = []
        if listing.pattern is not None:
            entries = [e for e in entries if not side_files.NEVER_DATA.search(_below(e, listing))]
            if listing.pattern.endswith("*"):
                laid_out, entries = self._laid_out(entries)
            entries = self._without_side_files(entries, listing)
        if suffixes := tuple(f".{s.lower().lstrip('.')}" for s in self.settings.suffixes):
            entries = [entry for entry in entries if _ends_with(entry.name, suffixes)]
            if not entries:
                raise UsageError(f"no file of '{path}' ends in {', '.join(suffixes)}; see suffixes")
            return [self._named(entry) or self._sniffed(entry, "txt") for entry in entries]
        if listing.pattern is None:
            return [self._named(entry) or self._sniffed(entry) for entry in entries]
        return self._data_among(entries, path, not listing.pattern.endswith("*"), laid_out)

    def _laid_out(self, entries: list[Entry]) -> tuple[list[DataFile], list[Entry]]:
        """Returns the inputs that a plugin knows by the folder's layout, and the other files."""
        settings = self.settings
        if settings.suffixes or settings.read_options.format:
            return [], entries
        if all(split_name(entry.name)[1] in JSON_FORMATS for entry in entries):
            return [], entries
        sizes = {entry.name: entry.size for entry in entries}
        layout = self.registry.ask("dj_folder_layout", files=sizes, settings=settings) or {}
        others, inside = list[Entry](), dict[str, list[Entry]]()
        for entry in entries:
            owner = entry.name if entry.name in layout else entry.name.rpartition("/")[0]
            (inside.setdefault(owner, []) if owner in layout else others).append(entry)
        files = []
        for name, own in inside.items():
            if (format := layout[name]) is not None:
                entry = own[0] if own[0].name == name else _folder_entry(name, own)
                files.append(self._read_as(entry, format)._replace(is_fallback=False))
        return files, others

    def _refuse_placeholders(self, entries: list[Entry]) -> None:
        """Finds empty archives and most Git LFS pointers now, and not hours into the run."""
        tiny = [e for e in entries if e.size < LFS_POINTER_BYTES and is_versioned_file(e)]
        for entry in tiny:
            # A server need not state a file's size.
            if not entry.size and not entry.name.startswith(("http://", "https://")):
                refuse_empty_archive(entry.name)
        for entry in islice((entry for entry in tiny if entry.size), _TINY_FILES_TO_OPEN):
            InputFile(entry.name, self.settings).sniff()

    def _data_among(
        self, entries: list[Entry], path: str, every: bool, laid_out: list[DataFile]
    ) -> list[DataFile]:
        """Takes text files beside structured ones for notes, unless a glob asks for them."""
        known = [file for entry in entries if (file := self._named(entry))]
        if laid_out:
            known = sorted([*known, *laid_out], key=lambda file: file.entry.name)
            entries = [*entries, *(file.entry for file in laid_out)]
        structured = [file for file in known if every or not file.is_fallback]
        if entries and (not known or every):
            named = {file.entry: file for file in known}
            return [named.get(entry) or self._sniffed(entry) for entry in entries]
        if not (chosen := structured or known):
            raise UsageError(f"the input '{path}' holds no data file")
        if len(chosen) < len(entries):
            skipped = set(entries) - {file.entry for file in chosen}
            endings = Counter(os.path.splitext(e.name)[1] or "no suffix" for e in sorted(skipped))
            listed = ", ".join(ending for ending, _ in endings.most_common(_SUFFIXES_TO_LIST))
            message = "Skipped %d other file(s) in %s (%s). Set suffixes to choose what is read."
            _log.warning(message, len(skipped), path, listed)
        return chosen

    def _without_side_files(self, entries: list[Entry], listing: Listing) -> list[Entry]:
        kept: list[Entry] = []
        summaries: list[Entry] = []
        text_field = self.settings.text_keys[0].partition(".")[0]
        for entry in entries:
            name = _below(entry, listing)
            if "_stats." in name and side_files.STATS_NAME.search(name):
                source = InputFile(entry.name, self.settings)
                if not source.head or side_files.holds_only_stats(source):
                    continue
            is_summary = (
                ".json" in name
                and ".jsonl" not in name
                and side_files.SUMMARY_NAME.search(name)
                and side_files.is_summary(InputFile(entry.name, self.settings), text_field)
            )
            (summaries if is_summary else kept).append(entry)
        if summaries and kept:
            message = "Skipped %d summary file(s), such as %s. To read one, name it as the input."
            _log.warning(message, len(summaries), summaries[0].name)
        return kept or summaries

    def _named(self, entry: Entry) -> DataFile | None:
        format = self.settings.read_options.format or split_name(entry.name)[1]
        return self.as_format(entry, format) if format else None

    def _sniffed(self, entry: Entry, fallback: str = "") -> DataFile:
        named = self.settings.read_options.format
        format = named or InputFile(entry.name, self.settings).sniff() or fallback
        return self._read_as(entry, format)

    def _read_as(self, entry: Entry, format: str) -> DataFile:
        if not format or (file := self.as_format(entry, format)) is None:
            problem = (
                f"no reader knows the format '{format}'" if format else "its format is unknown"
            )
            raise UsageError(
                f"cannot read '{entry.name}': {problem}. Set read_options: {{format: ...}} to "
                "jsonl, parquet, arrow, csv, tsv, tar or txt."
                + self.registry.broken_plugins("dj_reader")
            )
        return file

    def as_format(self, entry: Entry, format: str) -> DataFile | None:
        # No plugin is asked about JSON: none can change how it is read, and none is imported.
        if format in JSON_FORMATS:
            return DataFile(entry, format, self._jsonl)
        if format not in self._last_readers or self._file_names_matter:
            self._last_readers[format] = self._ask_plugins(entry.name, format)
        reader, is_fallback = self._last_readers[format]
        return None if reader is None else DataFile(entry, format, reader, is_fallback)

    @cached_property
    def _file_names_matter(self) -> bool:
        """Whether a plugin looks at the file's name. If none does, one answer serves a format."""
        plugins = self.registry._hook("dj_reader").get_hookimpls()
        return any("file" in plugin.argnames for plugin in plugins)

    def _ask_plugins(self, file: str, format: str) -> tuple[Reader | None, bool]:
        if format not in self._by_format:
            options = self.settings.read_options.model_copy(update={"format": format})
            self._by_format[format] = self.settings.model_copy(update={"read_options": options})
        reader = self.registry.ask("dj_reader", file=file, settings=self._by_format[format])
        if is_fallback := reader is None:
            reader = self.registry.ask("dj_fallback_reader", format=format, settings=self.settings)
        # Files share a reader where they can, so that workers are not sent one for each.
        with suppress(KeyError, TypeError, ValueError):
            last = self._last_readers[format][0]
            if type(last) is type(reader) and vars(last) == vars(reader):
                reader = last
        return reader, is_fallback


def _below(entry: Entry, listing: Listing) -> str:
    return "/" + entry.name.removeprefix(listing.root).removeprefix("./")


def _folder_entry(name: str, files: list[Entry]) -> Entry:
    """Describes a folder that a reader takes as one input."""
    digest = xxhash.xxh3_128_hexdigest(ascii(files).encode())
    version = FOLDER_VERSION + digest if all(file.version for file in files) else None
    return Entry(name, sum(file.size for file in files), version)


def _with_partitions(files: list[DataFile], root: str) -> list[DataFile]:
    """Gives the files in `key=value` folders below `root` a reader that adds those columns."""
    folders = [file.entry.name.removeprefix(root).rpartition("/")[0] for file in files]
    if not (partitioned := {folder for folder in folders if "=" in folder}):
        return files
    types = partition_types(partitioned)
    readers = {id(file.reader): file.reader for file in files}
    wrapped = {key: PartitionReader(reader, root, types) for key, reader in readers.items()}
    return [
        DataFile(file.entry, file.format, wrapped[id(file.reader)], file.is_fallback)
        if folder in partitioned
        else file
        for file, folder in zip(files, folders, strict=True)
    ]


def _ends_with(name: str, suffixes: tuple[str, ...]) -> bool:
    stem, format, _ = split_name(name.lower())
    return name.lower().endswith(suffixes) or f"{stem}.{format}".endswith(suffixes)
