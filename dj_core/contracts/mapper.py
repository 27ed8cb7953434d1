"""Defines mappers, which turn one row into none, one or many."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from inspect import iscoroutinefunction
from typing import Any, ClassVar, TypeAlias

import numpy as np
from pydantic import Field

from dj_core.contracts.columns import ColumnLike, Indices, Mask
from dj_core.contracts.errors import DjError, RowErrors
from dj_core.contracts.fields import EVERY_FIELD, Access, Reads, Writes
from dj_core.contracts.op import Op
from dj_core.contracts.rows import Batch, Row

Update: TypeAlias = Mapping[str, Any]
"""The new values that a mapper gives a row, by field or dotted path. `ABSENT` removes a field."""


@dataclass(frozen=True)
class Drop:
    """A mapper returns this to drop a row, with the reason that `rejects.jsonl` shows."""

    stat: str
    """The name of what was measured."""
    value: Any
    """What this row measured."""
    bound: Mapping[str, Any] | None = None
    """The bound that the value failed, such as `{"min": 5}`."""


Mapped: TypeAlias = Update | Sequence[Update] | Drop
"""What a mapper returns for a row: one update, one for each row that replaces it, or a `Drop`."""


@dataclass(frozen=True)
class Patch:
    """Holds new values for some rows of a batch. Each column has one entry for each of `rows`."""

    rows: Indices
    """The positions in the batch of the rows that change."""
    columns: Mapping[str, ColumnLike]
    """The new values, by field."""
    drops: Mapping[int, Drop] = field(default_factory=dict)
    """The rows to drop, by their position in the batch."""
    stats: Mapping[str, ColumnLike] = field(default_factory=dict)
    """Stats with an entry for every row of the batch. Declare each as a write under `STATS`."""


class Mapper(Op):
    """A mapper changes, splits or removes rows. Write `process` or `process_batch`."""

    kind: ClassVar[str] = "mapper"

    def process(self, row: Row) -> Mapped:
        """Return `{field: value}` to change the row, `[]` to drop it, or a list to split it.

        `{}` keeps the row as it is. A `Drop` drops it with a reason.
        """
        raise NotImplementedError(f"{self.entry_name} needs process() or process_batch()")

    def process_batch(self, batch: Batch) -> Mapping[str, ColumnLike] | Patch | Sequence[Mapped]:
        """Return whole new columns, a `Patch`, or what `process` would return for each row."""
        return [self.process(row) for row in batch]

    @cached_property
    def access(self) -> Access:
        """The fields read and written. A mapper that declares no write may write every field."""
        declared = self.declared_access()
        if not self.declares_fields:
            return Access.of(optional=[EVERY_FIELD], writes=[EVERY_FIELD])
        return declared if declared.writes else declared | Access.of(writes=[EVERY_FIELD])


class TextMapper(Mapper):
    """A text mapper rewrites each row's text. Write `transform`, and `may_change` for speed."""

    text_key: Reads[Writes[str]] = Field(
        default="text",
        description="The field whose text is rewritten. It may be a dotted path, and a recipe may "
        "give a list of them.",
    )

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if "transform" in vars(cls) and "process" not in vars(cls):
            if iscoroutinefunction(cls.transform):
                cls.process = _await_transform  # type: ignore[method-assign, assignment]
            elif cls.process is _await_transform:  # type: ignore[comparison-overlap]
                cls.process = TextMapper.process  # type: ignore[method-assign]

    def transform(self, text: str) -> str:
        """Return the new text for one row's text."""
        raise NotImplementedError(f"{self.entry_name} needs transform()")

    def may_change(self, batch: Batch) -> Mask | None:
        """Return False for each row that `transform` would certainly leave as it is."""
        return None

    def process(self, row: Row) -> Mapped:
        return {self.text_key: self.transform(row[self.text_key])}

    def process_batch(self, batch: Batch) -> Patch:
        guard = self.may_change(batch)
        rows = np.arange(len(batch)) if guard is None else np.flatnonzero(guard)
        texts = batch.values(self.text_key)
        transformed: list[str] = []
        errors: dict[int, Exception] = {}
        for row in rows.tolist():
            try:
                transformed.append(self.transform(texts[row]))
            except DjError:
                raise
            except Exception as error:
                errors[row] = error
        if errors:
            raise RowErrors(errors)
        return Patch(rows, {self.text_key: transformed})


async def _await_transform(self: Any, row: Row) -> Mapped:
    return {self.text_key: await self.transform(row[self.text_key])}
