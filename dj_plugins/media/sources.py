"""Finds the media files that a row's fields name or hold."""

import binascii
import os
from functools import lru_cache
from itertools import zip_longest
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, PositiveInt

from dj_core import ByteSize, FieldError, InterVar, Row, Shared
from dj_plugins.media.budget import DEFAULT_BUDGET
from dj_plugins.media.files import MAX_PIXELS, MediaFile

F = TypeVar("F", bound=MediaFile)


class Params(BaseModel):
    """Parameters that ops and inter-vars inherit together, so that their names agree."""

    model_config = ConfigDict(defer_build=True, ignored_types=(Shared,))


class MediaParams(Params):
    """The parameter of every op and inter-var that decodes media."""

    media_memory: ByteSize = Field(
        default=DEFAULT_BUDGET,
        description="The memory in which one worker keeps decoded media for later ops, in bytes "
        "or as a size such as `1GB`.",
    )


class PixelParams(MediaParams):
    """The parameters of every op and inter-var that decodes images or frames."""

    max_pixels: PositiveInt = Field(
        default=MAX_PIXELS,
        description="The most pixels that an image or a frame may have. A larger one is not "
        "decoded, and its row is an error.",
    )


class LoadedFiles(InterVar[tuple[F, ...]]):
    """An inter-var with one `MediaFile` for each file of a row. `compute` calls `files_of`.

    The files are closed, and what they decoded is dropped, when the batch is done.
    """

    abstract = True

    def close(self, value: tuple[F, ...]) -> None:
        for file in value:
            file.release()

    def row_fingerprint(self, row: Row) -> Any:
        return fingerprints(self.compute(row))


def fingerprints(files: tuple[MediaFile, ...]) -> list[Any]:
    """Return what tells each file on disk from another of its name, or from an earlier version."""
    found = [(file.path, os.stat(file.path)) for file in files if os.path.exists(file.path)]
    return [(os.path.abspath(path), stat.st_size, stat.st_mtime_ns) for path, stat in found]


def listed(value: Any) -> list[Any]:
    """Return a media field as a list: null is empty, and a single file is a list of one."""
    if isinstance(value, list):
        return value
    if isinstance(value, tuple):
        return list(value)
    return [] if value is None or value == "" else [value]


def files_of(
    cls: type[F],
    row: Row,
    key: str,
    entries: Any,
    held: Any = None,
    max_pixels: int = MAX_PIXELS,
    budget: int = DEFAULT_BUDGET,
) -> tuple[F, ...]:
    """Return a `cls` for each file in `entries`, which is the value of the field `key`.

    An entry is a path, bytes or `{bytes, path}`, alone or in a list. Nothing is read yet.
    Where `held` has bytes at the same position, those are read instead of the path.
    """
    if entries.__class__ is bytes and held is None:  # As in every row of a WebDataset shard.
        return (cls(f"{key}[0]", "", entries, max_pixels, budget),)
    folder = _folder_of(row.file)
    files: list[F] = []
    for entry, data in zip_longest(listed(entries), listed(held)):
        if data is not None:
            data = held_bytes(data)
        if entry.__class__ is not str or not entry:
            entry, data = _unpacked(entry, data, f"{key}[{len(files)}]")
        path = "" if data is not None else entry if entry[0] == "/" else folder + entry
        files.append(cls(entry, path, data, max_pixels, budget))
    return tuple(files)


@lru_cache(64)
def _folder_of(data_file: str) -> str:
    return os.path.join(os.path.dirname(data_file), "")


def held_bytes(value: Any) -> bytes | None:
    if isinstance(value, str):
        # JSON has no bytes, so it holds them as base64.
        try:
            return binascii.a2b_base64(value, strict_mode=True) or None
        except ValueError:
            return None
    return bytes(value) or None if isinstance(value, bytes | bytearray | memoryview) else None


def _unpacked(entry: Any, data: bytes | None, place: str) -> tuple[str, bytes | None]:
    """Return the name and the bytes of an entry that is not a plain path."""
    name = entry
    if isinstance(entry, dict):
        name, data = entry.get("path"), data or held_bytes(entry.get("bytes"))
    elif isinstance(entry, bytes | bytearray | memoryview):
        data = bytes(entry)
    if name and isinstance(name, str | os.PathLike):
        return os.fspath(name), data
    if data is None:
        problem = f"{place} is {entry!r:.60}, not a path or a file's bytes"
        if type(entry).__module__.startswith(("PIL.", "datasets.", "torchcodec.")):
            problem += "; to keep a Hugging Face dataset from decoding it, use dj_core.Dataset"
        raise FieldError(problem)
    return place, data
