"""Recipes from Python."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, TypeAlias

from dj_core.api.result import BatchResult, Result
from dj_core.api.sources import Dicts, FeedInputs, checked_rows, table_source
from dj_core.contracts.errors import UsageError
from dj_core.contracts.op import Op
from dj_core.contracts.source import Source
from dj_core.execution.executors.in_process import InProcessExecutor
from dj_core.execution.executors.local import LocalExecutor
from dj_core.execution.in_memory import run_in_memory
from dj_core.execution.job import Executor
from dj_core.execution.ledger import ERRORS, REJECTS, Ledger, WorkRecords
from dj_core.execution.report import Report
from dj_core.execution.run import run_job
from dj_core.plan.printer import format_plan
from dj_core.recipe.recipe import Recipe, RecipeSource, for_debugging, load_recipe
from dj_core.runtime.probe import affordable, probe, worth_probing
from dj_core.runtime.row_batch import Origins, RowBatch

OpLike: TypeAlias = Op | str | Mapping[str, Any]
"""One step of a pipeline: an op, an op's name, or an item of a recipe's `process` list."""

_ROWS_PER_BATCH = 4096
_TABLE_BYTES_PER_BATCH = 4 << 20


def branch(condition: str, then: Sequence[OpLike], otherwise: Sequence[OpLike] = ()) -> OpLike:
    """Return a step that sends rows through `then` or `otherwise`, as a recipe's `if` does."""
    return {"if": {"condition": condition, "then": list(then), "else": list(otherwise)}}


def loop(condition: str, do: Sequence[OpLike], max_iterations: int = 100) -> OpLike:
    """Return a step that repeats ops while a row meets a condition, like a recipe's `while`."""
    return {"while": {"condition": condition, "max_iterations": max_iterations, "do": list(do)}}


def run(
    recipe: RecipeSource | Recipe,
    /,
    *,
    progress: bool = False,
    debug: bool = False,
    **overrides: Any,
) -> Report:
    """Do what `dj run` does. Overrides are by setting, or by `**{"OP.PARAM": value}`.

    With `debug`, the ops run in this process, and the first error raises `DjError`.
    """
    if not isinstance(recipe, Recipe):
        recipe = load_recipe(recipe, overrides)
    elif overrides:
        raise TypeError("a loaded Recipe takes no overrides; pass them to load_recipe")
    recipe = for_debugging(recipe) if debug else recipe
    return run_job(recipe, executor_of(recipe), progress)


def executor_of(recipe: Recipe) -> Executor:
    if recipe.debugging:
        return InProcessExecutor()
    name = recipe.settings.executor_type
    if name == "default":
        return LocalExecutor()
    executor: Executor | None = recipe.registry.ask("dj_executor", name=name)
    if executor is None:
        raise UsageError(
            f"no installed pack has the executor '{name}'; executor_type may be default, datasets "
            f"or ray.{recipe.registry.broken_plugins('dj_executor')}"
        )
    return executor


class Pipeline:
    """Checks some ops and settings at once, and then runs them on files or on rows in memory.

    >>> Pipeline(["fix_unicode_mapper"], np=2).run("in.jsonl", "out/res.jsonl")  # doctest: +SKIP
    """

    def __init__(self, ops: Iterable[OpLike], **settings: Any) -> None:
        self._source = {**settings, "process": list(ops)}
        self.recipe = load_recipe(self._source, {"debug": settings.get("debug")})
        """The checked recipe that the ops and the settings make."""

    def run(
        self,
        dataset_path: str | os.PathLike[str] | Any = None,
        export_path: str | os.PathLike[str] | None = None,
        *,
        progress: bool = False,
        **overrides: Any,
    ) -> Report:
        """Process files, as `dj run` does. A table may stand in the place of `dataset_path`."""
        table = table_source(dataset_path, self.recipe.registry)
        paths = {"dataset_path": None if table else dataset_path, "export_path": export_path}
        overrides.setdefault("debug", self.recipe.debugging is not None)
        overrides.update({key: path for key, path in paths.items() if path is not None})
        recipe = load_recipe(self._source, overrides, self.recipe.registry)
        return run_job(recipe, executor_of(recipe), progress, FeedInputs(table) if table else None)

    def process(
        self, rows: Iterable[Mapping[str, Any]] | Any, *, debug: bool = False, **run_options: Any
    ) -> Result:
        """Process dicts, or a pandas, Polars or Arrow table, in this process.

        The result's `data` is of the kind that was given. `run_options` replace fields of
        `RunOptions`.
        """
        recipe = for_debugging(self.recipe) if debug else self.recipe
        recipe.preflight()
        ledger = Ledger(recipe, lines := WorkRecords())
        with ledger.timeline.timing("read"):
            table = table_source(rows, recipe.registry)
            batches = _table_batches(table, ledger) if table else _row_batches(rows, ledger)
        body, profile = recipe.plan.body, None
        probing = batches and recipe.may_probe and worth_probing(body)
        if probing and len(sample := affordable(body, batches[0], ledger.total.rows_in)):
            with ledger.timeline.timing("probe"):
                profile = probe(body, sample)
        plan = recipe.optimized(profile)
        batches = run_in_memory(
            plan, batches, replace(recipe.run_options, **run_options), ledger.add
        )
        ledger.check_fields(plan, is_whole_dataset=False)
        ledger.total.rows_out = sum(map(len, batches))
        result = BatchResult(
            table or Dicts([]),
            batches,
            recipe.settings.keep_stats_in_res_ds,
            lines.files[ERRORS],
            lines.files[REJECTS],
            ledger.report(replace(plan, source="the rows", sink="")),
        )
        return result if table else result.with_dicts()

    def explain(self) -> str:
        """Return the optimised plan, as `dj explain` prints it."""
        return format_plan(replace(self.recipe.optimized(), source="", sink=""))

    def _repr_html_(self) -> str | None:
        return self.recipe._repr_html_()


def _row_batches(rows: Iterable[Mapping[str, Any]], ledger: Ledger) -> list[RowBatch]:
    batches, remaining = [], iter(rows)
    while some := checked_rows(islice(remaining, _ROWS_PER_BATCH)):
        batches.append(RowBatch.of_dicts(some, first_line=ledger.total.rows_in + 1))
        ledger.total.rows_in += len(some)
    return batches


def _table_batches(table: Source, ledger: Ledger) -> list[RowBatch]:
    batches = []
    for chunk in (piece.read(()) for piece in table.pieces(_TABLE_BYTES_PER_BATCH)):
        if rows := len(chunk.records):
            origins = Origins.of("", 0, chunk.lines + ledger.total.rows_in)
            batches.append(RowBatch(chunk.records, origins))
            ledger.total.rows_in += rows
    return batches
