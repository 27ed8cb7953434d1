"""The kinds of input that one task reads: whole files, or some pieces of one file."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice, pairwise
from typing import Any, NamedTuple

from dj_core.contracts.formats import Chunk, Piece, Reader
from dj_core.execution.batches import FileChunk, batch_of
from dj_core.execution.plain_class import plain_class
from dj_core.execution.row_task import BatchSource, LoadedBatch
from dj_core.execution.scratch import load
from dj_core.execution.tasks import TaskContext
from dj_core.io.remote import Entry
from dj_core.io.sources import refuse_if_changed
from dj_core.runtime.outcome import Outcome

PiecePath = tuple[int, ...]
"""A piece's number in its task, then its number among that one's smaller pieces, and so on."""


class _Position(NamedTuple):
    path: PiecePath
    """The last piece that was read."""
    lines: int
    """The lines that the task has read of the current file."""
    continues: bool
    """Whether the task started inside that file."""


class _InputSource(BatchSource):
    @abstractmethod
    def _pieces(self, worker: TaskContext) -> Iterable[Piece]: ...

    @abstractmethod
    def _entries(self) -> Iterable[Entry]:
        """The files that it reads, as they were when the input was listed."""

    def batches(
        self, worker: TaskContext, number: int, after: _Position | None
    ) -> Iterator[LoadedBatch]:
        piece_bytes, position = worker.setup.piece_bytes, after or _Position((), 0, True)
        pieces = _smallest_pieces(self._pieces(worker), piece_bytes, position.path)
        held: list[FileChunk] = []
        held_bytes = 0

        def joined(is_last: bool) -> LoadedBatch:
            outcome = Outcome(spans={number: (position.lines, position.continues)})
            batch = batch_of(held, number, outcome)
            held.clear()
            return LoadedBatch(batch, outcome, position, is_last)

        for current, following in pairwise(chain(pieces, [None])):
            assert current is not None
            path, piece = current
            chunk = piece.read(worker.fields)
            if held and not held[0].chunk.records.can_join(chunk.records):
                yield joined(False)
            lines = position.lines if piece.continues else 0
            position = _Position(path, lines + chunk.span, position.continues and piece.continues)
            held_bytes = held_bytes if held else 0
            held.append(FileChunk(chunk, piece.file, lines))
            # Small files share a batch, because each call of an op has a fixed cost.
            if following and not following[1].continues and _can_wait(chunk):
                held_bytes += chunk.records.memory_size()
                if held_bytes + following[1].size <= piece_bytes:
                    continue
            yield joined(following is None)
        for entry in self._entries():
            refuse_if_changed(entry, worker.setup.settings)


def _can_wait(chunk: Chunk) -> bool:
    return type(chunk) is Chunk and chunk.records.can_join(chunk.records)


def _smallest_pieces(
    pieces: Iterable[Piece], piece_bytes: int, after: PiecePath
) -> Iterator[tuple[PiecePath, Piece]]:
    """Yields the pieces to read, with their paths. Those up to `after` are passed over unread."""
    first = after[0] + (len(after) == 1) if after else 0
    for at, piece in islice(enumerate(pieces), first, None):
        if (smaller := piece.smaller_pieces(piece_bytes)) is None:
            yield (at,), piece
        else:
            inner = _smallest_pieces(smaller, piece_bytes, after[1:] if at == first else ())
            yield from (((at, *path), piece) for path, piece in inner)


@dataclass
class _WholeFile(Piece):
    file: str
    reader: Reader

    def read(self, fields: Sequence[str]) -> Chunk:
        raise NotImplementedError("a whole file is read in smaller pieces")

    def smaller_pieces(self, piece_bytes: int) -> Iterator[Piece]:
        return iter(self.reader.split(self.file, piece_bytes))


@plain_class
class WholeFiles(_InputSource):
    """Files that one worker streams from start to end: a large one, or many small ones."""

    files: list[tuple[int, str, int, str | None]]
    """For each, the number of its reader and the fields of its `Entry`."""

    def _pieces(self, worker: TaskContext) -> Iterable[Piece]:
        return (_WholeFile(name, worker.setup.readers[reader]) for reader, name, *_ in self.files)

    def _entries(self) -> Iterable[Entry]:
        return (Entry(*file[1:]) for file in self.files)

    def identity(self) -> Any:
        return [name for _, name, *_ in self.files]

    def size(self) -> int:
        return sum(file[2] for file in self.files)

    def has_whole_files(self) -> bool:
        return True


@plain_class
class SentPieces(_InputSource):
    """Pieces that come with the task, such as ranges of bytes."""

    pieces: list[Piece]
    first: int
    """The number of the first of them in its file, or in the input."""
    entry: Entry | None = None

    def _pieces(self, worker: TaskContext) -> Iterable[Piece]:
        return self.pieces

    def _entries(self) -> Iterable[Entry]:
        return [self.entry] if self.entry else []

    def identity(self) -> Any:
        return self.pieces[0].file, self.first, len(self.pieces)

    def size(self) -> int:
        return sum(piece.size for piece in self.pieces)


@plain_class
class StoredPieces(_InputSource):
    """Pieces that another worker has cut from a file and left in scratch."""

    stored_in: str
    offsets: list[int]
    first: int
    entry: Entry
    stored_bytes: int

    def _pieces(self, worker: TaskContext) -> Iterable[Piece]:
        return (load(worker.scratch / self.stored_in, offset) for offset in self.offsets)

    def _entries(self) -> Iterable[Entry]:
        return [self.entry]

    def identity(self) -> Any:
        return self.entry.name, self.first, len(self.offsets)

    def size(self) -> int:
        return self.stored_bytes
