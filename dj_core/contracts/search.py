"""Defines deduplicators that need more than equal keys, and search the rows' values in rounds."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import model_validator

from dj_core.contracts.columns import Indices, to_objects
from dj_core.contracts.dataset_ops import Deduplicator, Keys
from dj_core.contracts.paths import parse_path
from dj_core.contracts.rows import Batch, Row


@dataclass(frozen=True)
class SearchSize:
    """Tells a search how much data there is, and the workers and memory that it has.

    The workers and the memory may change its speed, but never its result.
    """

    rows: int
    """The number of rows."""
    bytes: int
    """The size of all the rows' values together."""
    workers: int
    """The number of tasks that can run at once."""
    memory: int
    """The bytes that one task may use."""


class SearchTask(ABC):
    """Gives one task of a search the rows' values, and carries records to the later rounds.

    Rows are numbered from 0, and their values are joined in that order. A position is the number
    of a byte among those.
    """

    number: int
    """Which of its round's tasks this is, counted from 0."""

    @abstractmethod
    def offsets(self, start: int, stop: int) -> Indices:
        """Return the position at which each row of a range starts, and where the last one ends."""

    @abstractmethod
    def row_at(self, position: int) -> int:
        """Return the row that has the byte at a position."""

    @abstractmethod
    def read(self, starts: Indices, ends: Indices) -> NDArray[np.uint8]:
        """Return the bytes of some ranges of positions, joined and followed by `Texts.PADDING`."""

    @abstractmethod
    def send(self, to_round: str, tasks: Indices, records: Indices) -> None:
        """Send each row of a table of integers to one task of a later round."""

    @abstractmethod
    def received(self) -> Iterator[Indices]:
        """Yield the records for this task in the order of their senders, and then as sent.

        Each table takes a small share of the task's memory. Every call starts again.
        """

    @abstractmethod
    def link(self, left: Indices, right: Indices) -> None:
        """Report pairs of duplicate rows."""

    @abstractmethod
    def remove(self, rows: Indices, marks: Indices) -> None:
        """Report rows with the marks of their repeated parts, for a `PartDeduplicator`."""


@dataclass(frozen=True)
class Round:
    """Describes one round of a search, whose tasks start once those of the round before have ended.

    The function `run` is called for each of the `tasks`, and those calls may run side by side.
    """

    tasks: int
    """The number of tasks."""
    run: Callable[[SearchTask], None]
    """The function that does one task."""


class SearchDeduplicator(Deduplicator):
    """Stores some bytes for each row, and finds the duplicates among those in rounds of tasks.

    Write `rounds`, and `compute_value` or `compute_value_batch`. To remove parts of rows instead
    of whole rows, derive from `PartDeduplicator` as well.
    """

    # An index holds keys, and this op has none, so these are not among its parameters.
    save_index: ClassVar[Any] = None  # type: ignore[misc]
    against: ClassVar[Any] = ()  # type: ignore[misc]

    @model_validator(mode="after")
    def _text_is_one_field(self) -> Self:
        # The engine stores exactly one value for each row, and a path may match none or several.
        path = parse_path(self.text_key)
        if path and not path.is_list and self.text_key in self.access.reads:
            raise ValueError(
                f"its text_key must name one field, not the path '{self.text_key}'; "
                "copy the text into a field of its own first"
            )
        return self

    def compute_value(self, row: Row) -> bytes:
        """Return the bytes to store for a row."""
        raise NotImplementedError(f"{self.entry_name} needs compute_value() or its batch form")

    def compute_value_batch(self, batch: Batch) -> Sequence[bytes | memoryview]:
        """Return the bytes to store for each row. By default it calls `compute_value`."""
        return [self.compute_value(row) for row in batch]

    def rounds(self, size: SearchSize) -> Mapping[str, Round]:
        """Return the rounds by name, in order. The driver calls it too, so it must do no work."""
        raise NotImplementedError(f"{self.entry_name} needs rounds()")

    def compute_keys_batch(self, batch: Batch) -> Keys:
        values = to_objects(list(map(bytes, self.compute_value_batch(batch))))
        if len(values) != len(batch):
            raise ValueError(f"it gave {len(values)} values for {len(batch)} rows")
        unused = np.zeros((len(batch), 2), np.uint64)
        return Keys(np.arange(len(batch)), unused, unused[:, 0], values=values)
