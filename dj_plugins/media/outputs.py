"""Where mappers put new files, and how they write them."""

import errno
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Final

import xxhash

from dj_core import DjError, Mapper, Op, Row
from dj_plugins.media.files import MediaFile

PRODUCED_DATA: Final = "__dj__produced_data__"

_LONGEST_STEM = 120
_FULL_DISK = (errno.ENOSPC, errno.EDQUOT)


class FileMapper(Mapper):
    """A mapper that writes files. To replace a row's media, inherit `ReplacingMapper` instead."""

    abstract = True
    side_effect_free = False
    cost = 1000.0

    def new_path(self, source: MediaFile, row: Row, folder: str | None, suffix: str) -> Path:
        """Return a path for a new file, with a hash of the source and the parameters in it."""
        recipe = {k: v for k, v in self.params().items() if k not in Op.model_fields}
        digest = xxhash.xxh3_64(repr((self.entry_name, recipe)).encode())
        if source.data is None:
            origin = Path(source.path).absolute()
            digest.update(os.fsencode(f"{origin} {source.file_size} {origin.stat().st_mtime_ns}"))
        else:
            origin = Path(row.file or "rows").absolute()
            digest.update(source.data)
        stem = os.fsencode(origin.stem)[:_LONGEST_STEM].decode(errors="ignore")
        target = Path(folder).expanduser() if folder else self._default_folder(origin.parent)
        return target.absolute() / f"{stem}-{digest.hexdigest()}{suffix}"

    def _default_folder(self, beside: Path) -> Path:
        if root := os.environ.get("DJ_PRODUCED_DATA_DIR"):
            return Path(root, self.entry_name)
        if PRODUCED_DATA in beside.parts:
            beside = Path(*beside.parts[: beside.parts.index(PRODUCED_DATA)])
        return beside / PRODUCED_DATA / self.entry_name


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
