"""A recipe's top-level settings."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveFloat, PositiveInt

from dj_core.contracts.units import ByteSize
from dj_core.recipe.io_settings import IoSettings


def _listed(value: Any) -> Any:
    return [] if value is None else [value] if isinstance(value, str) else value


Names = Annotated[list[str], BeforeValidator(_listed)]


class Settings(IoSettings):
    """Holds the keys at the top of a recipe, apart from `process`."""

    project_name: Annotated[str, BeforeValidator(str)] = "hello_world"
    """A name for the report."""
    text_keys: Annotated[Names, Field(min_length=1)] = ["text"]
    """The field that ops read by default. Of a list, the first is used."""
    optional_fields: Names = []
    """Fields and stats that a selector, a condition or an op reads, and that every row may lack."""
    requires: Names = []
    """Packs that the recipe needs, with version ranges. They win a clash of names."""
    custom_operator_paths: Names = []
    """Python files or packages with ops of your own."""

    op_fusion: bool = True
    """False is `fuse_opt_level: 0`."""
    fuse_opt_level: Annotated[int, Field(ge=0, le=2)] = 2
    """0 shares nothing, 1 fuses consecutive filters, 2 also fuses and moves across mappers."""
    fusion_strategy: Literal["probe", "greedy"] = "probe"
    """`greedy` keeps the recipe's order; `probe` orders filters by their measured cost."""
    passes: Names = []
    """Plan passes from packs, to run before the built-in ones."""

    executor_type: str = "default"
    """`default` (this machine), `datasets`, `ray`, or a pack's."""
    np: PositiveInt = 4
    """Worker processes, capped at the usable cores."""
    device_workers: NonNegativeInt | None = None
    """Processes that run models for the others; by default one for each GPU. 0 starts none."""
    ray_address: str | None = None
    """The Ray cluster to join. Without it, a local Ray is started."""
    task_index: NonNegativeInt | None = None
    """Which task of an array this run is, from 0. It reads its share of the input's files."""
    task_count: PositiveInt | None = None
    """The number of tasks in the array. They need `export_per_file`."""
    batch_size: PositiveInt | None = None
    """The most rows that an op sees at once; by default it adapts."""
    dedup_memory: Annotated[ByteSize, Field(gt=0)] = 1 << 30
    """The memory that all workers together use to deduplicate, sort or group."""
    resume: bool = True
    """Continue a run that was cut short."""
    row_timeout: PositiveFloat | None = None
    """Seconds that an op may take over one row."""
    limit: PositiveInt | None = None
    """Read only this many rows, to try a recipe. A task of an array reads that many itself."""

    result_cache: bool | str | None = None
    """By default, costly ops' results are cached. True adds local models; a path shares it."""
    budget: dict[str, PositiveInt] = {}
    """The run stops when a counter, such as `requests` or `tokens`, reaches its limit here."""
    outage_timeout: PositiveFloat = 120
    """Seconds without an answer from a service after which the run stops."""

    skip_op_error: bool = True
    """False stops the run at the first row that fails."""
    max_error_rate: Annotated[float, Field(ge=0, le=1)] = 0.01
    """The share of failed rows above which the run exits 3."""
    keep_rejects: bool = False
    """Write every dropped row, with the reason, to `rejects.jsonl`."""
    keep_hashes_in_res_ds: bool = False
    """Put deduplicators' hashes into the exported rows."""
    open_tracer: bool = False
    """Write examples of what each op changed or dropped to `trace/`."""
    op_list_to_trace: Names = []
    """The ops to trace; all of them by default."""
    trace_num: NonNegativeInt = 10
    """Examples for each op."""

    @property
    def level(self) -> int:
        """The level of optimisation in force, which is 0 without `op_fusion`."""
        return self.fuse_opt_level if self.op_fusion else 0

    @property
    def keep_order(self) -> str | None:
        """Why ops must run in recipe order, if they must."""
        reasons = {
            "fusion_strategy is greedy": self.fusion_strategy == "greedy",
            "skip_op_error is false": not self.skip_op_error,
            "keep_rejects names the first op that drops a row": self.keep_rejects,
            "the tracer names the first op that drops a row": self.open_tracer,
        }
        return next((reason for reason, holds in reasons.items() if holds), None)
