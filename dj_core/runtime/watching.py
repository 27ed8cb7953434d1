"""Lets a tool see what filters make of rows, in place of their dropping any."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from dj_core.contracts.columns import Indices, Mask
from dj_core.contracts.dataset_ops import Keys
from dj_core.contracts.rows import Batch
from dj_core.plan.nodes import If, Step, While
from dj_core.runtime.row_batch import RowBatch


@dataclass(frozen=True)
class Verdicts:
    """Tells a `Watcher` a filter's stats for some rows of a batch, and which it would keep."""

    step: Step
    """The filter."""
    frame: RowBatch
    """The batch that the slots belong to."""
    slots: Indices
    """The positions of the rows in `frame`."""
    stats: Mapping[str, list[Any]]
    """Each stat's values, one for each slot."""
    keep: Mask
    """Whether the filter would keep each slot."""
    error: Exception | None = None
    """The first error, if these are the slots that it failed on."""
    rows: Batch | None = None
    """The slots as an op sees them, with their inter-vars. It is `None` after an error."""


class Watcher(ABC):
    """Derive from this to see what filters make of rows, as `dj analyze` does.

    The filters that it watches drop no row and fail none. Each worker gets a copy. A slot, in its
    methods, is a row's fixed position in its batch.
    """

    @abstractmethod
    def watches(self, step: Step) -> bool:
        """Return whether to observe this step."""

    @abstractmethod
    def observe(self, verdicts: Verdicts, notes: list[Any]) -> None:
        """In a worker: add what is worth keeping to the batch's notes, which must pickle."""

    def before_mapper(self, step: Step, frame: RowBatch, slots: Indices, notes: list[Any]) -> None:
        """In a worker: a mapper is about to get these slots. Their children inherit their marks."""
        return

    def observe_keys(
        self, step: Step, frame: RowBatch, slots: Indices, keys: Keys, notes: list[Any]
    ) -> None:
        """In a worker: a deduplicator with `keys_only` has these keys, by position in `slots`."""
        return

    def observe_scores(self, step: Step, scores: list[Any], notes: list[Any]) -> None:
        """In a worker: the slots of the latest `observe_keys` have these values for `prefer`.

        Each is a number, a string or `None`, and in that order they are preferred.
        """
        return

    def take_errors(
        self,
        node: Step | If | While,
        frame: RowBatch,
        errors: Mapping[int, Exception],
        notes: list[Any],
    ) -> bool:
        """In a worker: an op or a condition has failed on these slots.

        Return true to keep the errors out of the run's report and files. The rows still go no
        further, unless the op is a watched filter.
        """
        return False

    @abstractmethod
    def collect(self, notes: list[Any], first_lines: Mapping[int, int]) -> None:
        """In the driver: take each batch's notes, in order.

        `first_lines` has, for each value of `Origins.pieces`, the lines of its file before it.
        """
