"""What happened to the rows of one batch."""

from collections import defaultdict
from dataclasses import dataclass, field, fields
from typing import Any, Self


@dataclass
class Counts:
    def add(self, other: Self) -> None:
        for counter in fields(self):
            setattr(self, counter.name, getattr(self, counter.name) + getattr(other, counter.name))


@dataclass
class OpCounts(Counts):
    rows_in: int = 0
    dropped: int = 0
    added: int = 0
    failed: int = 0
    changed: int = 0
    seconds: float = 0.0
    entered: int = 0
    """For `if`, the rows that took `then`; for `while`, the rounds of all rows."""

    @property
    def rows_out(self) -> int:
        return self.rows_in + self.added - self.dropped - self.failed


@dataclass
class InterVarCounts(Counts):
    computed: int = 0
    reused: int = 0
    seconds: float = 0.0


@dataclass(frozen=True)
class Incident:
    """Something that befell one row. `line` counts from the start of the piece."""

    file: str
    piece: int
    line: int
    op: str
    details: dict[str, Any]
    fatal: bool = False


@dataclass
class Outcome:
    """Counters and incidents. Small and picklable: this is all that a worker sends back."""

    rows_in: int = 0
    rows_out: int = 0
    truncated: bool = False
    spans: dict[int, tuple[int, bool]] = field(default_factory=dict)
    """For each piece read, its number of lines and whether they count on from the last."""
    ops: defaultdict[int, OpCounts] = field(default_factory=lambda: defaultdict(OpCounts))
    inter_vars: defaultdict[str, InterVarCounts] = field(
        default_factory=lambda: defaultdict(InterVarCounts)
    )
    errors: list[Incident] = field(default_factory=list)
    rejects: list[Incident] = field(default_factory=list)
    traces: defaultdict[int, list[Incident]] = field(default_factory=lambda: defaultdict(list))
    notes: list[Any] = field(default_factory=list)
    """What the run's `Watcher`, if it has one, noted."""
