"""Puts new media in a row, in the form in which the row had the old."""

import base64
import io
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, Final, TypeVar

from pydantic import Field

from dj_core import Access, Row
from dj_plugins.media.files import MediaFile
from dj_plugins.media.outputs import FileMapper, writing
from dj_plugins.media.sources import held_bytes, listed

F = TypeVar("F", bound=MediaFile)

SOURCE_FILE: Final = "__dj__source_file__"


@dataclass(frozen=True)
class NewMedia:
    """A new image, recording or video, which `ReplacingMapper.replace_files` puts in a row."""

    content: bytes | Callable[[BinaryIO], object]
    """The encoded file, or a function that writes it to a seekable file object.

    A function keeps a large file out of memory. If it returns `False`, there is no new file.
    """
    suffix: str
    """The extension that suits the content, such as `.jpg`."""
    part: int | None = None
    """A number for the name, where several files are made from one."""

    @property
    def _ending(self) -> str:
        return self.suffix if self.part is None else f"_{self.part}{self.suffix}"

    def _as_bytes(self) -> bytes | None:
        if isinstance(self.content, bytes):
            return self.content
        buffer = io.BytesIO()
        return None if self.content(buffer) is False else buffer.getvalue()

    def _save(self, path: Path) -> bool:
        try:
            with writing(path) as draft, draft.open("r+b") as file:
                if isinstance(self.content, bytes):
                    file.write(self.content)
                elif self.content(file) is False:
                    raise _NothingWritten
        except _NothingWritten:
            return False
        return True


class _NothingWritten(Exception):
    """Makes `writing` discard the unfinished file."""


class ReplacingMapper(FileMapper):
    """A mapper that puts new media in the place of a row's. `process` calls `replace_files`.

    A subclass also inherits `UsesImages`, `UsesAudios` or `UsesVideos`, whose `media_fields` says
    which fields it writes.
    """

    abstract = True

    save_dir: str | None = Field(
        default=None,
        description="The folder for new files. By default, they go to a folder beside the source. "
        "Media that a row holds as bytes stay in the row.",
    )

    def declared_access(self) -> Access:
        written = [*getattr(self, "media_fields", ()), SOURCE_FILE]
        return super().declared_access() | Access.of(optional=[SOURCE_FILE], writes=written)

    def replace_files(
        self,
        row: Row,
        files: Sequence[F],
        make: Callable[[F], NewMedia | Iterable[NewMedia] | None],
    ) -> dict[str, Any]:
        """Return the update that replaces each of the row's `files` by what `make` gives for it.

        `make` returns one new file, an iterable of any number, or `None` to keep the old one.
        A path becomes the path of a new file, bytes become bytes, and `{bytes, path}` stays a
        mapping. A lone file stays one, unless `make` gives an iterable, which makes it a list.
        """
        key, *bytes_keys = getattr(self, "media_fields")  # noqa: B009
        before = {field: row.get(field) for field in (key, *bytes_keys)}
        entries, held = listed(before[key]), listed(before[bytes_keys[0]]) if bytes_keys else []
        slots: list[tuple[Any, Any, int]] = []  # The entry, the bytes beside it, and its source.
        changed: set[str] = set()
        split = saved = False
        for at, (file, repeat) in enumerate(zip(files, repeat_suffixes(files), strict=True)):
            entry = entries[at] if at < len(entries) else None
            beside = held[at] if at < len(held) else None
            if (made := make(file)) is None:
                slots.append((entry, beside, at))
                continue
            split = split or not isinstance(made, NewMedia)
            for new in [made] if isinstance(made, NewMedia) else made:
                if beside is not None and held_bytes(beside):
                    if (data := new._as_bytes()) is not None:
                        slots.append((entry, _encoded_like(beside, data), at))
                        changed.update(bytes_keys)
                elif (new_entry := self._new_entry(row, file, entry, new, repeat)) is not None:
                    slots.append((new_entry, beside, at))
                    changed.add(key)
                    saved = saved or file.data is None
        moved = [at for _, _, at in slots] != list(range(len(files)))
        update: dict[str, Any] = {}
        for column, (field, old) in enumerate(before.items()):
            if field in changed or (moved and listed(old)):
                values = [slot[column] for slot in slots]
                stays_lone = not isinstance(old, list | tuple) and not split and len(values) < 2
                update[field] = next(iter(values), None) if stays_lone else values
        if saved or (moved and row.get(SOURCE_FILE)):
            origins = self.origins(row, files)
            update[SOURCE_FILE] = [origins[at] for _, _, at in slots]
        return update

    @staticmethod
    def origins(row: Row, files: Sequence[MediaFile]) -> list[Any]:
        """Return the original that each file was made from, or its own name if it is one."""
        known = listed(row.get(SOURCE_FILE))
        return known if len(known) == len(files) else [file.name for file in files]

    def _new_entry(self, row: Row, file: MediaFile, entry: Any, new: NewMedia, repeat: str) -> Any:
        """Return the new file in the form of the old entry, or `None` if nothing was written."""
        if file.data is None:
            path = self.new_path(file, row, self.save_dir, repeat + new._ending)
            return _with_path(entry, path) if new._save(path) else None
        data = new._as_bytes()
        return None if data is None else _with_bytes(entry, data, new)


def repeat_suffixes(files: Sequence[MediaFile]) -> list[str]:
    """A file that a row lists again may be cut in another way, so its result needs its own name."""
    first: dict[str, int] = {}
    return ["" if first.setdefault(it.path, at) == at else f"-{at}" for at, it in enumerate(files)]


def _with_path(entry: Any, path: Path) -> Any:
    if isinstance(entry, dict):
        return entry | {"path": str(path)} | ({"bytes": None} if "bytes" in entry else {})
    return str(path)


def _with_bytes(entry: Any, data: bytes, new: NewMedia) -> Any:
    if not isinstance(entry, dict):
        return data
    entry = entry | {"bytes": _encoded_like(entry["bytes"], data)}
    if (name := entry.get("path")) and isinstance(name, str):
        # Readers such as `datasets` may choose a decoder by the name's extension.
        entry["path"] = os.path.splitext(name)[0] + new._ending
    return entry


def _encoded_like(old: Any, data: bytes) -> str | bytes:
    """Return the new bytes as base64 if the row held the old ones that way, as JSON does."""
    return base64.b64encode(data).decode() if isinstance(old, str) else data
