"""What a run did: the content of `report.json`."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Final

REPORT: Final = "report.json"
REPORT_FORMAT_VERSION: Final = 1


@dataclass(frozen=True)
class OpReport:
    name: str
    index: int
    rows_in: int
    rows_out: int
    dropped: int
    added: int
    failed: int
    changed: int
    seconds: float
    counters: dict[str, int] = field(default_factory=dict)
    """What the op has counted, such as `requests`, `tokens`, `retries` and `cache_hits`."""
    groups: dict[str, Any] = field(default_factory=dict)
    """A deduplicator's `sizes` of groups, the `largest` ones, and the rows found `in_index`."""


@dataclass(frozen=True)
class BlockReport:
    """An `if` or a `while`. `entered` counts rows that took `then`, or the rounds of all rows."""

    name: str
    index: int
    rows_in: int
    entered: int
    failed: int
    capped: int = 0
    """The rows that left a `while` because they had been round `max_iterations` times."""


@dataclass(frozen=True)
class InterVarReport:
    computed: int
    reused: int
    seconds: float


@dataclass(frozen=True)
class TimeReport:
    """One part of a run's wall time."""

    kind: str
    """`probe`, `read`, `op`, `set_up`, `inter_var`, `dataset_step`, `write` or `other`."""
    index: int | None
    """The op or block that it was spent for. For an inter-var, the op that had to compute it."""
    name: str
    """The inter-var's name, and empty for the other kinds."""
    seconds: float


@dataclass(frozen=True)
class Report:
    """Holds a run's counts, times and plan, as `report.json` has them.

    `rows_in` plus what ops added equals `rows_out`, `rows_failed` and what ops dropped.
    """

    project_name: str
    """The recipe's `project_name`."""
    rows_in: int
    """The rows that were read, with those that could not be parsed."""
    rows_out: int
    """The rows that were exported."""
    rows_failed: int
    """The rows that are recorded as errors."""
    rows_resumed: int
    """The input rows whose results came from the checkpoint of an earlier run."""
    ops: list[OpReport]
    """The counts of each op, in recipe order."""
    blocks: list[BlockReport]
    """The counts of each `if` and `while`."""
    inter_vars: dict[str, InterVarReport]
    """How often each inter-var was computed and reused."""
    plan: dict[str, Any]
    """The plan that ran, in the form that `dj run` accepts."""
    packs: dict[str, str]
    """The version of each pack whose ops ran."""
    seconds: float
    """The wall time of the run."""
    exit_status: int
    """0, or 3 when too many rows failed or an input file breaks off."""
    truncated: bool = False
    """Whether an input file breaks off, so that an unknown number of rows is lost."""
    resources: dict[str, Any] = field(default_factory=dict)
    """The executor, the size of batches, and what each stage's workers used."""
    outputs: list[str] = field(default_factory=list)
    """The paths that the run has published."""
    work_dir: str = ""
    """The folder with `report.json`, `errors.jsonl` and `tracebacks.txt`."""
    splits: dict[str, int] = field(default_factory=dict)
    """The rows of each split, with `export_split`."""
    records_skipped: int = 0
    """The records of the input that are no rows, such as a crawl's requests and pictures."""
    failed_reading: int = 0
    """Those of `rows_failed` that could not be read."""
    failed_writing: int = 0
    """Those of `rows_failed` that the output could not hold."""
    times: list[TimeReport] = field(default_factory=list)
    """What the run's time went on. These parts add up to `seconds`."""
    tracebacks: list[str] = field(default_factory=list)
    """For each op and type of exception, the first row that failed so, and its traceback."""

    def to_json(self) -> dict[str, Any]:
        """Return the content of `report.json`."""
        return {"format": "dj-report", "format_version": REPORT_FORMAT_VERSION, **asdict(self)}

    def _repr_html_(self) -> str:
        """The run's table, which needs no script, and then the viewer's page."""
        from dj_core.execution.report_table import report_html
        from dj_core.packs.registry import Registry
        from dj_core.recipe.recipe import framed

        page: str | None = Registry().ask("dj_draw_report", report=self.to_json())
        return report_html(self) + (framed(page) if page else "")


def counters_text(counters: Mapping[str, int]) -> str:
    return ", ".join(f"{amount:,} {name.replace('_', ' ')}" for name, amount in counters.items())
