"""Runs an analysis, and writes its files."""

import os
import uuid
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from dj_core import Deduplicator, DjError, Recipe, UsageError, load_recipe, run, steps
from dj_plugins.views.analysis.counts import OpCounts, count
from dj_plugins.views.analysis.duplicates import judge_duplicates
from dj_plugins.views.analysis.ending import ending_by_run, ending_by_selector
from dj_plugins.views.analysis.errors import write_errors
from dj_plugins.views.analysis.page_data import nodes_that_count, stretch_data
from dj_plugins.views.analysis.recipe_text import recipe_lines
from dj_plugins.views.analysis.recorder import Recorder
from dj_plugins.views.analysis.sheet import Spool
from dj_plugins.views.analysis.stretches import Stretch, stretches_of, survey_of
from dj_plugins.views.analysis.table import write_stats
from dj_plugins.views.outputs import check_analysis_folder
from dj_plugins.views.page import build_page, write_page
from dj_plugins.views.plan_details import Json

_PAGE = "analysis.html"
_SCRIPTS = [
    "tally",
    "histogram",
    "examples",
    "bound-box",
    "bounds",
    "cards",
    "ending",
    "tuning",
    "analysis",
]
_EXAMPLE_BYTES = 10_000_000
"""The room that a page has for its example rows and thumbnails."""


@dataclass(frozen=True)
class Section:
    """A stretch of the recipe. Most recipes have one."""

    after: str
    """The whole-dataset op that its rows come from; empty for the input."""
    until: str
    """The one that they go to; empty for the output."""
    rows_in: int
    rows_out: int
    errors: int
    """The rows that a run cannot read, or fails on at an op that is not among `ops`."""
    ops: list[OpCounts]
    """The filters and deduplicators."""
    stats: Path
    errors_file: Path
    """Has the errors of a run up to the section's end, which `rows_failed` counts."""
    others: list[OpCounts]
    """The mappers and conditions that drop, fail on or add any row."""
    sources_kept: int
    """The rows in that get through, whole or in part. Without splitting, it is `rows_out`."""

    @property
    def rows_failed(self) -> int:
        return self.errors + sum(op.failed for op in self.ops)


@dataclass(frozen=True)
class Analysis:
    """Holds what `analyze` made: the path of the page, and the figures for each of its sections."""

    page: Path
    """The path of `analysis.html`."""
    sections: list[Section]
    """The counts of each section of the recipe, in order."""
    rows_out: int | None = None
    """The rows that get through the whole recipe, or `None` if only a real run can tell."""


def analyze(
    recipe: Recipe | str | os.PathLike[str] | Mapping[str, Any],
    out: str | os.PathLike[str] | None = None,
    *,
    sample: int | None = None,
    page_rows: int = 200_000,
    progress: bool = False,
) -> Analysis:
    """Compute the filters' stats and write the page that tunes them, as `dj analyze` does."""
    recipe = recipe if isinstance(recipe, Recipe) else load_recipe(recipe)
    for name, number in (("--sample", sample), ("--page-rows", page_rows)):
        if number is not None and number < 1:
            raise UsageError(f"{name} must be 1 or more, not {number}")
    if not (stretches := stretches_of(recipe.plan.body)):
        raise UsageError("the recipe has no filter, so there is nothing to analyse; add one")
    folder = _make_folder(recipe, out)
    check_analysis_folder(folder, recipe)
    try:
        with TemporaryDirectory(prefix=".scratch-", dir=folder) as name:
            room = _EXAMPLE_BYTES // len(stretches)
            analyst = _Analyst(recipe, folder, Path(name), sample, page_rows, room, progress)
            found = [analyst.section(*numbered) for numbered in enumerate(stretches, 1)]
            ending = analyst.ending(stretches[-1], *found[-1])
            data = {
                "id": uuid.uuid4().hex,
                "title": recipe.settings.project_name,
                "sample": sample,
                "recipe": recipe_lines(recipe),
                "sections": [shown for _, shown in found],
                "ending": ending if stretches[-1].until else None,
            }
            page = build_page("analysis", recipe.settings.project_name, data, _SCRIPTS)
            write_page(page, analyst.drafts / _PAGE)
            for stale in (*folder.glob("stats-[0-9].parquet"), *folder.glob("errors-[0-9].jsonl")):
                stale.unlink()
            for draft in list(analyst.drafts.iterdir()):
                draft.replace(folder / draft.name)
    except OSError as error:
        raise DjError(f"cannot write to {folder}: {error}; mend that, or use --out") from error
    return Analysis(folder / _PAGE, [section for section, _ in found], ending.get("kept"))


def _make_folder(recipe: Recipe, out: str | os.PathLike[str] | None) -> Path:
    export = recipe.settings.export_path
    local = Path(export) if export != "-" and "://" not in export else Path("res")
    stem = Path(local.name.removesuffix(".gz").removesuffix(".zst")).stem
    folder = Path(out) if out else local.parent / f"{stem or 'res'}.analysis"
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"cannot create {folder}: {error.strerror}; use --out") from None
    return folder


@dataclass(frozen=True)
class _Analyst:
    recipe: Recipe
    folder: Path
    scratch: Path
    sample: int | None
    page_rows: int
    example_bytes: int
    progress: bool

    @property
    def drafts(self) -> Path:
        """Where the files wait until all are complete."""
        return self.scratch / "drafts"

    def section(self, number: int, stretch: Stretch) -> tuple[Section, Json]:
        """A stretch's counts, and its share of the page."""
        suffix, work = f"-{number}" if number > 1 else "", self.scratch / str(number)
        for folder in (self.drafts, work):
            folder.mkdir(exist_ok=True)
        spool = Spool(work)
        recorder = Recorder(stretch, spool)
        survey = survey_of(self.recipe, stretch, self.sample, recorder, work)
        report = run(survey, progress=self.progress)
        for step in stretch.judges:
            if isinstance(step.op, Deduplicator):
                judge_duplicates(step, spool, self.recipe.settings.dedup_memory)
        stats, errors = f"stats{suffix}.parquet", f"errors{suffix}.jsonl"
        write_stats(stretch, spool, self.drafts / stats)
        write_errors(stretch, spool, work / "errors.jsonl", self.drafts / errors)
        source = stretch.rows_from(self.sample)
        rows_in = next((op.rows_out for op in report.ops if op.index == source), report.rows_in)
        totals, nodes = count(stretch, spool), nodes_that_count(stretch, spool)
        listed, judges = ({it.index for it in some} for some in (nodes, stretch.judges))
        ops = [op for op in totals.ops if op.index in listed]
        others = [op for op in ops if op.index not in judges]
        section = Section(
            after=stretch.after.name if stretch.after else "",
            until=stretch.until.name if stretch.until else "",
            rows_in=rows_in,
            rows_out=totals.rows_out,
            errors=report.rows_failed + sum(op.failed for op in others),
            ops=[op for op in ops if op.index in judges],
            stats=self.folder / stats,
            errors_file=self.folder / errors,
            others=others,
            sources_kept=totals.sources_kept,
        )
        share = min(1, self.page_rows / max(rows_in, 1))
        return section, {
            **stretch_data(stretch, nodes, spool, share, self.example_bytes),
            "after": section.after,
            "until": section.until,
            "errorsFile": errors,
            "failedBefore": report.rows_failed,
            "failedBeforeAreIn": source is None,
            "mostRowsOut": totals.most_rows_out,
            "inputRows": report.rows_in,
            "isStrict": not self.recipe.settings.skip_op_error,
            "unrepeatable": self._unrepeatable(stretch),
            "counted": {
                "rows_in": rows_in,
                "rows_out": totals.rows_out,
                "sources_kept": totals.sources_kept,
                "ops": list(map(asdict, ops)),
            },
        }

    def ending(self, last: Stretch, section: Section, shown: Json) -> Json:
        """Returns the count at the end of the recipe, from the last stretch and its results."""
        if last.until is None:
            return {"kept": section.rows_out}
        if selector := last.final_selector:
            most = shown["mostRowsOut"] if shown["share"] == 1 else None
            return ending_by_selector(selector, section.rows_out, most)
        work = self.scratch / "ending"
        return ending_by_run(self.recipe, last.end, self.sample, work, self.progress)

    def _unrepeatable(self, stretch: Stretch) -> list[str]:
        """The ops that may give a run other results than they gave the analysis."""
        names = []
        for step in steps((*stretch.before, *stretch.body)):
            op, cache = step.op, self.recipe.settings.result_cache
            # A run gets the results of costly calls from the cache that the analysis has filled.
            is_cached = (cache if op.result_cache is None else op.result_cache) is not False
            if any(not (it.repeatable or (it.costly and is_cached)) for it in (op, *op.inter_vars)):
                names.append(step.name)
        return list(dict.fromkeys(names))
