"""Defines inter-vars, which are the intermediate values that several ops can share."""

from functools import cached_property
from typing import ClassVar, Generic, TypeVar

from dj_core.contracts.columns import ColumnLike
from dj_core.contracts.component import Component
from dj_core.contracts.fields import EVERY_FIELD, Access
from dj_core.contracts.rows import Batch, Row
from dj_core.contracts.secrets import without_secrets

T = TypeVar("T")


class InterVar(Component, Generic[T]):
    """An inter-var is a pure function of a row, computed once for all ops of a fused group.

    Write `compute` or `compute_batch`. Values are read-only.
    """

    kind: ClassVar[str] = "inter-var"
    """The word for it in listings and manifests."""

    def compute(self, row: Row) -> T:
        """Return the value for one row."""
        raise NotImplementedError(f"{self.entry_name} needs compute() or compute_batch()")

    def compute_batch(self, batch: Batch) -> ColumnLike:
        """Return one value for each row, as a list, a NumPy or Arrow array, or a `Column`."""
        return [self.compute(row) for row in batch]

    def close(self, value: T) -> None:
        """Release one row's value. Called after its last reader, on drops and errors too."""

    @cached_property
    def access(self) -> Access:
        """The fields that the value depends on, which is all of them if it declares none."""
        declared = self.declared_access()
        return declared if declared.reads else Access.of(optional=[EVERY_FIELD])

    @property
    def label(self) -> str:
        """The name, with the parameters that differ from their defaults."""
        fields = type(self).model_fields
        shown = without_secrets(self)
        given = [
            f"{k}={shown[k]!r}" for k, v in self.params().items() if _differs(v, fields[k].default)
        ]
        return f"{self.entry_name}({', '.join(given)})" if given else self.entry_name


def _differs(value: object, default: object) -> bool:
    # Comparing an array gives an array, which has no truth value.
    return (value == default) is not True
