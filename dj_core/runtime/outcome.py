"""What happened to the rows of one batch."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any, Final, Literal, Self, TypeAlias

from dj_core.runtime.tracebacks import OpTraceback

TimeKind: TypeAlias = Literal[
    "probe", "read", "op", "set_up", "inter_var", "dataset_step", "write", "other"
]
TimeKey: TypeAlias = tuple[TimeKind, int | None, str]
"""What time went on: its kind, the index of its node if it has one, and an inter-var's name."""

WHOLE_TASK: Final[TimeKey] = ("other", None, "task")
"""The key of a task's time from start to end, which includes that of every other key."""
CAPPED: Final = "capped"
"""The counter of the rows that left a loop because their rounds were used up."""


@dataclass
class Counts:
    def add(self, other: Self) -> None:
        counters = vars(self)
        for name, count in vars(other).items():
            counters[name] += count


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
    counters: Counter[str] = field(default_factory=Counter)
    """What the op has counted by itself."""

    def count(self, name: str, amount: int) -> None:
        self.counters[name] += int(amount)

    @property
    def rows_out(self) -> int:
        return self.rows_in + self.added - self.dropped - self.failed


@dataclass
class InterVarCounts(Counts):
    computed: int = 0
    reused: int = 0
    seconds: float = 0.0


@dataclass(frozen=True)
class RowEvent:
    """An error, a reject or a trace of one row. `line` counts from the start of its task."""

    file: str
    piece: int
    line: int
    op: str
    details: dict[str, Any]
    fatal: bool = False
    position: float = 0
    """Its row's place in the batch, by which a batch's events are put in order."""
    traceback: OpTraceback | None = None
    """The first error of each kind in a batch has one."""


@dataclass
class Outcome:
    """The counts and the events of one batch, or the counts of several."""

    rows_in: int = 0
    rows_out: int = 0
    truncated: bool = False
    records_skipped: int = 0
    spans: dict[int, tuple[int, bool]] = field(default_factory=dict)
    """For each task that read input, its lines and whether they count on from the last."""
    ops: defaultdict[int, OpCounts] = field(default_factory=lambda: defaultdict(OpCounts))
    inter_vars: defaultdict[str, InterVarCounts] = field(
        default_factory=lambda: defaultdict(InterVarCounts)
    )
    times: defaultdict[TimeKey, float] = field(default_factory=lambda: defaultdict(float))
    """The seconds that this run has spent, by what they went on."""
    found_paths: set[str] = field(default_factory=set)
    """Those of `RunOptions.expected_paths` that some row has had."""
    errors: list[RowEvent] = field(default_factory=list)
    rejects: list[RowEvent] = field(default_factory=list)
    traces: defaultdict[int, list[RowEvent]] = field(default_factory=lambda: defaultdict(list))
    notes: list[Any] = field(default_factory=list)
    """What the run's `Watcher`, if it has one, noted."""
    groups: dict[int, dict[str, Any]] = field(default_factory=dict)
    """For each deduplicator that has been decided, the summary of its groups."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        # The checkpoint of an earlier release lacks the newer fields.
        vars(self).update(vars(Outcome()), **state)

    def add_counts(self, other: "Outcome") -> None:
        self.rows_in += other.rows_in
        self.rows_out += other.rows_out
        self.truncated |= other.truncated
        self.records_skipped += other.records_skipped
        self.found_paths |= other.found_paths
        self.spans.update(other.spans)
        self.groups.update(other.groups)
        for index, counts in other.ops.items():
            self.ops[index].add(counts)
        for key, seconds in other.times.items():
            self.times[key] += seconds
        for name, shared in other.inter_vars.items():
            self.inter_vars[name].add(shared)
