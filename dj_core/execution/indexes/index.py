"""Opens a saved index, and finds keys and rows in it.

An index is a folder with a manifest and the tables that it lists. The key tables give each key the
number of its group's survivor, and the origin tables give each survivor's file and line.
"""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Final

import msgspec
import numpy as np
import xxhash

from dj_core.contracts.columns import Indices
from dj_core.contracts.dataset_ops import Deduplicator, Keys
from dj_core.contracts.errors import UsageError
from dj_core.execution.deciding.duplicate_keys import BUCKET_BITS
from dj_core.execution.indexes.tables import DamagedFile, Table, Unsigned, Words

INDEX_FORMAT_VERSION: Final = 1
MANIFEST: Final = "dj-index.json"

_FORMAT: Final = "dj-index"
_REMEDY: Final = "Restore it from a copy, or repeat the run that saved it."
_LOW, _HIGH = np.uint64(BUCKET_BITS), np.uint64(64 - BUCKET_BITS)


class Manifest(msgspec.Struct, frozen=True):
    parameters: dict[str, Any]
    rows: Unsigned
    """Every survivor's number is below this."""
    keys: list[Table]
    origins: list[Table]
    files: list[str]
    """The data files that the origin tables name by number."""

    def encoded(self) -> bytes:
        content = json.loads(json.dumps(msgspec.to_builtins(self)))
        header = {"format": _FORMAT, "format_version": INDEX_FORMAT_VERSION}
        return json.dumps({**header, "checksum": _checksum(content), **content}).encode() + b"\n"


def _checksum(content: dict[str, Any]) -> str:
    fields = {name: content[name] for name in Manifest.__struct_fields__}
    return xxhash.xxh3_64_hexdigest(json.dumps(fields, sort_keys=True).encode())


def _as_texts(parameters: dict[str, Any]) -> dict[str, str]:
    plain = json.loads(json.dumps(msgspec.to_builtins(parameters)))
    return {name: json.dumps(value, sort_keys=True) for name, value in plain.items()}


def sort_keys(keys: Keys) -> Words:
    """The first words, turned so that the keys of one task's buckets are next to each other."""
    words: Words = keys.hashes[:, 0]
    return words >> _LOW | words << _HIGH


def folder_of(name: str) -> Path:
    return Path(os.path.realpath(os.path.expanduser(name)))


def refuse_later_version(name: str, content: Any) -> None:
    version = content.get("format_version") if isinstance(content, dict) else None
    if isinstance(version, int) and version > INDEX_FORMAT_VERSION:
        raise UsageError(
            f"the index '{name}' has format version {version}, and this release knows only "
            f"{INDEX_FORMAT_VERSION}; upgrade dj-fusion"
        )


@dataclass(frozen=True)
class Index:
    """An index that a run reads. It holds no key, so that a task can carry it."""

    name: str
    """The folder, as the recipe has it."""
    folder: Path
    manifest: Manifest
    checksum: str

    @classmethod
    def open(cls, name: str) -> "Index":
        """Raises `UsageError` unless the folder has a whole index that this release can read."""
        folder = folder_of(name)
        try:
            content = json.loads((folder / MANIFEST).read_bytes())
            refuse_later_version(name, content)
            index = cls(name, folder, msgspec.convert(content, Manifest), _checksum(content))
            if index.checksum != content["checksum"]:
                raise ValueError
        except (FileNotFoundError, NotADirectoryError):
            raise UsageError(
                f"there is no index in '{name}' ({folder}); `against` takes folders that earlier "
                "runs have written with save_index"
            ) from None
        except OSError as error:
            raise UsageError(f"cannot read the index '{name}': {error}") from None
        except (ValueError, KeyError, msgspec.ValidationError):
            raise UsageError(f"{MANIFEST} of the index '{name}' is damaged. {_REMEDY}") from None
        with index._reading():
            for table in (*index.manifest.keys, *index.manifest.origins):
                if (folder / table.file).stat().st_size != table.size:
                    raise DamagedFile(table.file)
        return index

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except DamagedFile as error:
            raise UsageError(f"{error} of the index '{self.name}' is damaged. {_REMEDY}") from None
        except FileNotFoundError as error:
            raise UsageError(
                f"the index '{self.name}' lacks {error.filename}, so it is damaged, has just been "
                f"replaced, or is not on a disk that all workers share. {_REMEDY}"
            ) from None

    def check_parameters(self, op: Deduplicator) -> None:
        """Raises `UsageError` if the op's keys would not be those of the index."""
        built_with = {op.old_param_names.get(k, k): v for k, v in self.manifest.parameters.items()}
        if built_with.get("op") in op.old_op_names:
            built_with["op"] = op.entry_name
        stored, own = _as_texts(built_with), _as_texts(op.index_parameters())
        names = ["op"] if stored.get("op") != own.get("op") else list({**stored, **own})
        fields = type(op).model_fields
        differences = [
            f"{name}: {stored.get(name, 'none')}, not {own.get(name, 'none')}"
            for name in names
            if stored.get(name) != own.get(name)
            # A parameter that the op has gained since then does no harm at its default.
            if name in stored or name not in fields or getattr(op, name) != fields[name].default
        ]
        if differences:
            raise UsageError(
                f"the index '{self.name}' was built with {'; '.join(differences)}. Use the same "
                "parameters, or build the index again with the new ones."
            )

    def find_keys(self, wanted: Words) -> Iterator[tuple[Indices, Keys]]:
        """Looks up ascending `sort_keys`. Yields positions among them, and the keys found there.

        The row of a key that was found is the number of its survivor in the index.
        """
        with self._reading():
            for table in self.manifest.keys:
                for hits, words, values in table.find(self.folder, wanted):
                    hashes = np.empty((len(words), 2), np.uint64)
                    hashes[:, 0], hashes[:, 1] = words << _LOW | words >> _HIGH, values["second"]
                    marks = values["mark"] if "mark" in table.columns else np.zeros(len(words))
                    rows = values["survivor"].astype(np.int64)
                    yield hits, Keys(rows, hashes, marks.astype(np.uint64))

    def origins_of(self, survivors: Indices) -> Indices:
        """For ascending numbers of survivors, returns each one's file, by number, and line."""
        found = np.empty((len(survivors), 2), np.int64)
        with self._reading():
            for table in self.manifest.origins:
                for hits, _, values in table.find(self.folder, survivors.astype(np.uint64)):
                    found[hits, 0], found[hits, 1] = values["file"], values["line"]
        return found


def open_indexes(op: Deduplicator) -> list[Index]:
    """Opens what the op's `against` lists. An index that is listed twice is used once."""
    by_folder: dict[Path, Index] = {}
    for name in op.duplicate_options.against:
        (index := Index.open(name)).check_parameters(op)
        by_folder.setdefault(index.folder, index)
    return list(by_folder.values())
