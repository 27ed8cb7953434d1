"""The tasks that turn parts into finished files, and that upload or remove files."""

import logging
import os
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from dj_core.contracts.errors import DjError, RowErrors, describe_error
from dj_core.contracts.formats import Writer
from dj_core.execution.output.extents import Extent, Extents
from dj_core.execution.output.flushing import BackgroundFlush
from dj_core.execution.plain_class import plain_class
from dj_core.execution.scratch import flush_to_disk, naming, start_flushing
from dj_core.execution.tasks import Task, TaskContext
from dj_core.io.compressing import compressing
from dj_core.io.remote import Store

_FLUSH_BYTES = 8 << 20


class Done(NamedTuple):
    values: list[Any]
    messages: list[tuple[int, str]]
    """What a writer logged, which the driver logs in its turn."""


class FileWork:
    """One step on files. It needs none of a worker's ops, so any process can do it."""

    @abstractmethod
    def do(self) -> Any: ...


@plain_class
class FileTask(Task):
    steps: Sequence[FileWork]

    def run(self, worker: TaskContext) -> Done:
        messages: list[tuple[int, str]] = []

        def hold_back(record: logging.LogRecord) -> bool:
            messages.append((record.levelno, record.getMessage()))
            return False

        (log := logging.getLogger("dj")).addFilter(hold_back)
        try:
            return Done([step.do() for step in self.steps], messages)
        finally:
            log.removeFilter(hold_back)


class Draft(NamedTuple):
    """A finished file that does not have its name yet."""

    path: str
    size: int
    changed_ns: int


def finished(path: str, is_durable: bool) -> Draft:
    if is_durable:
        flush_to_disk(path)
    status = os.stat(path)
    return Draft(path, status.st_size, status.st_mtime_ns)


@plain_class
class DraftOptions:
    codec: str | None = None
    threads: int = 0
    is_durable: bool = True
    """False for a file that is only read again by this run."""
    is_one_stream: bool = False

    @contextmanager
    def open(self, path: str) -> Iterator[BinaryIO]:
        # An earlier try may have made it a link to a part.
        Path(path).unlink(missing_ok=True)
        with (
            naming(path),
            open(path, "wb") as out,
            compressing(out, self.codec, self.threads, self.is_one_stream) as to,
        ):
            yield to


@plain_class
class Concatenate(FileWork):
    draft: str
    extents: list[Extent]
    options: DraftOptions

    def do(self) -> list[Draft]:
        if self.options.codec or not self._link():
            with self.options.open(self.draft) as out:
                if self.options.is_durable and not self.options.codec:
                    self._copy_and_flush(out)
                else:
                    for extent in self.extents:
                        extent.copy_to(out)
        return [finished(self.draft, self.options.is_durable)]

    def _copy_and_flush(self, out: BinaryIO) -> None:
        """The disk writes each stretch while the next is copied."""
        with closing(BackgroundFlush()) as flush:
            for path, offset, total in self.extents:
                for done in range(0, total, _FLUSH_BYTES):
                    Extent(path, offset + done, size := min(_FLUSH_BYTES, total - done)).copy_to(
                        out
                    )
                    flush.add(Path(self.draft), size)

    def _link(self) -> bool:
        """A file that is already whole is given a second name, and is not written again."""
        if len(self.extents) == 1 and self.extents[0] == Extent.of(Path(self.extents[0].path)):
            Path(self.draft).unlink(missing_ok=True)
            with suppress(OSError):
                os.link(self.extents[0].path, self.draft)
                return True
        return False


@plain_class
class CopyInto(FileWork):
    """Copies an extent to its place in a file that other workers are filling too."""

    path: str
    offset: int
    extent: Extent

    def do(self) -> None:
        with naming(self.path), open(self.path, "r+b") as out:
            out.seek(self.offset)
            self.extent.copy_to(out)
        start_flushing(self.path, self.offset, self.extent.size)


@plain_class
class FindShardEnds(FileWork):
    lines: Extents
    limit: int

    def do(self) -> list[int]:
        return self.lines.shard_ends(self.limit)


@plain_class
class PartList:
    """Parts for a writer to join, and what is needed to name a row that it cannot write."""

    paths: list[str]
    counts: list[int]
    files: list[str]
    output: str
    first_row: int = 0

    @contextmanager
    def opened(self) -> Iterator[list[Path]]:
        try:
            yield list(map(Path, self.paths))
        except RowErrors as failed:
            row = min(failed.errors)
            problem = describe_error(failed.errors[row])
            if not any(self.counts):
                raise DjError(f"cannot write {self.output}: {problem}") from None
            source = self.files[int(np.searchsorted(np.cumsum(self.counts), row, "right"))]
            raise DjError(
                f"cannot write row {self.first_row + row + 1} of {self.output}, "
                f"from {source or 'the input'}: {problem}"
            ) from None


@plain_class
class FindSchema(FileWork):
    writer: Writer
    parts: PartList

    def do(self) -> Writer | None:
        with self.parts.opened() as paths:
            return self.writer.with_schema_of(paths)


@plain_class
class Assemble(FileWork):
    """Has a writer join parts into one file, or into shards of at most `limit` bytes."""

    draft: str
    writer: Writer
    parts: PartList
    limit: int
    options: DraftOptions

    def do(self) -> list[Draft]:
        drafts: list[str] = []

        def new_file() -> Any:
            drafts.append(f"{self.draft}-{len(drafts)}")
            return self.options.open(drafts[-1])

        with self.parts.opened() as paths:
            if self.limit:
                self.writer.assemble_shards(iter(paths), self.limit, new_file)
            else:
                with new_file() as out:
                    self.writer.assemble(iter(paths), out)
        return [finished(draft, self.options.is_durable) for draft in drafts]


@plain_class
class Upload(FileWork):
    draft: str
    store: Store

    def do(self) -> None:
        self.store.upload(Path(self.draft))


@plain_class
class RemoveFiles(FileWork):
    paths: list[str]

    def do(self) -> None:
        for path in self.paths:
            with suppress(OSError):
                os.unlink(path)
