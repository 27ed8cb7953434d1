"""Where mappers put new files, and how they write them."""

import errno
import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Final

import xxhash

from dj_core import EVERY_FIELD, DjError, Mapper, Op, Row
from dj_plugins.media.files import MediaFile
from dj_plugins.media.sources import listed

PRODUCED_DATA: Final = "__dj__produced_data__"

_LONGEST_STEM = 120
_FULL_DISK = (errno.ENOSPC, errno.EDQUOT)


class FileMapper(Mapper):
    """A mapper that writes files. To replace a row's media, inherit `ReplacingMapper` instead."""

    abstract = True
    side_effect_free = False
    cost = 1000.0

    def new_path(self, source: MediaFile, row: Row, folder: str | None, suffix: str) -> Path:
        """Return a path for a new file, with a hash of all that its content may depend on.

        That is the source, the parameters, and the row's values of the fields that the op declares.
        """
        recipe = {k: v for k, v in self.params().items() if k not in Op.model_fields}
        digest = xxhash.xxh3_64(repr((self.entry_name, recipe)).encode())
        if source.data is None:
            origin = Path(source.path).absolute()
            digest.update(os.fsencode(f"{origin} {source.file_size} {origin.stat().st_mtime_ns}"))
        else:
            origin = Path(row.file or "rows").absolute()
            digest.update(source.data)
        if others := self._other_values(row):
            digest.update(json.dumps(others, default=_plain, skipkeys=True).encode())
        stem = os.fsencode(origin.stem)[:_LONGEST_STEM].decode(errors="ignore")
        target = Path(folder).expanduser() if folder else self._default_folder(origin.parent)
        return target.absolute() / f"{stem}-{digest.hexdigest()}{suffix}"

    def _other_values(self, row: Row) -> list[tuple[str, Any]]:
        """Rows that cut different parts out of one file must not write to the same path."""
        reads = self.access.reads
        values = row.to_dict() if EVERY_FIELD in reads else {name: row.get(name) for name in reads}
        # A field of just one file says no more than the source does.
        media_fields = getattr(self, "media_fields", ())
        lone = {name for name in media_fields if len(listed(values.get(name))) < 2}
        return sorted(it for it in values.items() if it[1] is not None and it[0] not in lone)

    def _default_folder(self, beside: Path) -> Path:
        if root := os.environ.get("DJ_PRODUCED_DATA_DIR"):
            return Path(root, self.entry_name)
        if PRODUCED_DATA in beside.parts:
            beside = Path(*beside.parts[: beside.parts.index(PRODUCED_DATA)])
        return beside / PRODUCED_DATA / self.entry_name


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else repr(value)


@contextmanager
def writing(path: Path) -> Iterator[Path]:
    """Yield a hidden file to write, and rename it to `path` only if the block succeeds."""
    draft = path.with_name(f".{uuid.uuid4().hex}{path.suffix}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.touch()
    except OSError as error:
        raise _unwritable(path, error) from error
    try:
        yield draft
        draft.replace(path)
    except Exception as error:
        for cause in (error, error.__cause__):
            if isinstance(cause, OSError) and cause.errno in _FULL_DISK:
                raise _unwritable(path, cause) from error
        raise
    finally:
        draft.unlink(missing_ok=True)


def write_bytes(path: Path, data: bytes) -> str:
    """Write a file that appears only when it is whole, and return its path."""
    with writing(path) as draft:
        draft.write_bytes(data)
    return str(path)


def _unwritable(path: Path, error: OSError) -> DjError:
    # Every row would fail in the same way, so this stops the run.
    return DjError(
        f"cannot write to {path.parent}: {error.strerror}; "
        "name another folder in the op's save_dir or frame_dir, or in DJ_PRODUCED_DATA_DIR"
    )
