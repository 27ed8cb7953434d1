"""Cuts the input into tasks, from the names and the sizes of its files."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from heapq import heapreplace
from itertools import groupby, islice
from typing import Any, TypeVar

from dj_core.contracts.formats import Piece, Reader
from dj_core.execution.plain_class import plain_class
from dj_core.execution.reading.sources import SentPieces, StoredPieces, WholeFiles
from dj_core.execution.reading.splitting import SplitFile, StoredPiece
from dj_core.execution.row_task import BatchSource
from dj_core.execution.sizing import TASKS_PER_WORKER, Sizes
from dj_core.execution.tasks import Task, TaskContext, WorkerSetup
from dj_core.io.inputs import Inputs
from dj_core.io.jsonl_reader import JsonlReader
from dj_core.io.remote import is_url
from dj_core.io.selection import DataFile

P = TypeVar("P", Piece, StoredPiece)

_MOST_FILES_IN_A_TASK = 1000
# Splitting a file costs more than it saves while no worker has more than this times its share.
_EVEN_LOAD = 1.05


def readers_of(inputs: Inputs) -> tuple[Reader, ...]:
    """The distinct readers that workers need. Tasks name them by their place here."""
    return tuple({id(file.reader): file.reader for file in inputs.worker_files}.values())


@plain_class
class CheckFiles(Task):
    """Has readers refuse a file that needs a setting now, and not hours into the run."""

    files: list[tuple[int, str]]

    def run(self, worker: TaskContext) -> None:
        for reader, name in self.files:
            worker.setup.readers[reader].check(name)


class InputCutter:
    def __init__(self, inputs: Inputs, sizes: Sizes, setup: WorkerSetup) -> None:
        self._inputs = inputs
        self._sizes = sizes
        self._setup = setup
        self._files = inputs.worker_files
        self._reader_numbers = {id(reader): at for at, reader in enumerate(setup.readers)}
        self._total = sum(file.entry.size for file in self._files)
        self._seekable: set[str] = set()
        self._splits: dict[str, SplitFile] = {}
        for file in self._files:
            self._choose_how_to_cut(file)

    @property
    def split_tasks(self) -> list[Task]:
        """The tasks that must be running for `sources` to go on."""
        return list(self._splits.values())

    def check_tasks(self) -> list[Task]:
        # The driver has checked the first file, and JSON Lines need no setting.
        files = [
            (self._reader_numbers[id(file.reader)], file.entry.name)
            for file in self._files[1:]
            if type(getattr(file.reader, "reader", file.reader)) is not JsonlReader
            and not is_url(file.entry.name)
        ]
        size = max(1, min(_MOST_FILES_IN_A_TASK, -(-len(files) // self._sizes.workers)))
        return [CheckFiles(files[at : at + size]) for at in range(0, len(files), size)]

    def _choose_how_to_cut(self, file: DataFile) -> None:
        """A file is cut if one worker alone would hold up the others, or if that is free."""
        sizes, (name, size, _) = self._sizes, file.entry
        share = self._total // sizes.workers
        must_cut = sizes.workers > 1 and (2 * size > share or len(self._files) < sizes.workers)
        may_cut = size > sizes.task_bytes and (
            TASKS_PER_WORKER * size > share or (sizes.in_place and not is_url(name))
        )
        if (must_cut or may_cut) and file.reader.can_seek(name):
            self._seekable.add(name)
        elif must_cut and name not in self._splits and not self._are_even:
            task_name = f"split-{self._setup.run_id}-{len(self._splits)}"
            reader = self._reader_numbers[id(file.reader)]
            self._splits[name] = SplitFile(task_name, reader, file.entry, share // 2)

    @cached_property
    def _are_even(self) -> bool:
        """Whether the workers would end at about the same time, if each took whole files."""
        loads = [0] * self._sizes.workers
        for file in self._files:
            heapreplace(loads, loads[0] + file.entry.size)
        return 0 < max(loads) * len(loads) <= _EVEN_LOAD * self._total

    def sources(self) -> Iterator[BatchSource | None]:
        """Yields what each task reads, in order, and `None` while that waits for a split task."""
        held: list[tuple[int, str, int, str | None]] = []
        held_bytes = 0
        for number, item in enumerate(self._files_and_pieces()):
            cut = [SentPieces(item, number)] if isinstance(item, list) else self._cut(item)
            if held and (
                cut is not None
                or len(held) == _MOST_FILES_IN_A_TASK
                or (isinstance(item, DataFile) and self._is_too_much(held_bytes, item))
            ):
                yield WholeFiles(held)
                held, held_bytes = [], 0
            if cut is not None:
                yield from cut
            elif isinstance(item, DataFile):
                held.append((self._reader_numbers[id(item.reader)], *item.entry))
                held_bytes += item.entry.size
        if held:
            yield WholeFiles(held)

    def _files_and_pieces(self) -> Iterator[DataFile | list[Piece]]:
        """Pieces that the driver reads are a task each, unless batches are to overlap."""
        sizes = self._sizes
        items: Iterable[Any] = self._inputs.files_and_pieces(sizes.piece_bytes)
        count = sizes.task_bytes // sizes.piece_bytes if sizes.overlaps else 1
        for are_pieces, some in groupby(items, lambda item: isinstance(item, Piece)):
            while are_pieces and (pieces := list(islice(some, count))):
                yield pieces
            yield from some

    def _is_too_much(self, held_bytes: int, file: DataFile) -> bool:
        # However small the files are, each worker should get some.
        most = self._sizes.task_bytes
        if not self._sizes.overlaps:
            most = min(most, self._total // (2 * self._sizes.workers))
        return held_bytes + file.entry.size > most or not self._total

    def _cut(self, file: DataFile) -> Iterable[BatchSource | None] | None:
        entry, sizes = file.entry, self._sizes
        if entry.name in self._seekable:
            pieces = file.reader.split(entry.name, sizes.piece_bytes)
            return _grouped(
                pieces,
                sizes.task_bytes,
                lambda piece: piece.size,
                lambda group, first: SentPieces(list(group), first, entry),
                when_empty=WholeFiles([(self._reader_numbers[id(file.reader)], *entry)]),
            )
        if (split := self._splits.get(entry.name)) is None:
            return None

        def stored(group: Sequence[StoredPiece], first: int) -> BatchSource:
            offsets, size = [piece.offset for piece in group], sum(piece.size for piece in group)
            return StoredPieces(split.pieces_file, offsets, first, entry, size)

        return _grouped(
            split.follow(self._setup.scratch),
            sizes.task_bytes,
            lambda piece: max(piece.size, piece.length),
            stored,
        )


def _grouped(
    pieces: Iterable[P | None],
    task_bytes: int,
    weight_of: Callable[[P], int],
    source_of: Callable[[Sequence[P], int], BatchSource],
    when_empty: BatchSource | None = None,
) -> Iterator[BatchSource | None]:
    """Puts consecutive pieces into tasks of at most `task_bytes`, and passes `None` on."""
    held: list[P] = []
    weight = first = 0
    for piece in pieces:
        if piece is None:
            yield None
            continue
        if held and (weight + weight_of(piece) > task_bytes or not piece.continues):
            yield source_of(held, first)
            held, weight, first = [], 0, first + len(held)
        held.append(piece)
        if (weight := weight + weight_of(piece)) >= task_bytes:
            yield source_of(held, first)
            held, weight, first = [], 0, first + len(held)
    if held:
        yield source_of(held, first)
    elif not first and when_empty:
        # The file may have been emptied since it was listed, which its task will find.
        yield when_empty
