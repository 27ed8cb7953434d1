"""Runs an analysis, and writes its files."""

import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from dj_core import Deduplicator, DjError, Recipe, UsageError, load_recipe, run
from dj_plugins.views.analysis.counts import OpCounts, count
from dj_plugins.views.analysis.duplicates import judge_duplicates
from dj_plugins.views.analysis.page_data import stretch_data
from dj_plugins.views.analysis.recipe_text import recipe_lines
from dj_plugins.views.analysis.recorder import Recorder
from dj_plugins.views.analysis.sheet import Spool
from dj_plugins.views.analysis.stretches import Stretch, stretches_of, survey_of
from dj_plugins.views.analysis.table import write_stats
from dj_plugins.views.outputs import check_analysis_folder
from dj_plugins.views.page import build_page, write_page
from dj_plugins.views.plan_details import Json

_PAGE = "analysis.html"
_SCRIPTS = ("tally", "histogram", "bounds", "cards", "analysis")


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
    """The rows that could not be read, or on which an op that is not among `ops` failed."""
    ops: list[OpCounts]
    stats: Path
    errors_file: Path


@dataclass(frozen=True)
class Analysis:
    """Holds what `analyze` made: the path of the page, and the figures for each of its sections."""

    page: Path
    sections: list[Section]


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
            analyst = _Analyst(recipe, folder, Path(name), sample, page_rows, progress)
            found = [analyst.section(*numbered) for numbered in enumerate(stretches, 1)]
            data = {
                "title": recipe.settings.project_name,
                "sample": sample,
                "recipe": recipe_lines(recipe),
                "sections": [shown for _, shown in found],
            }
            page = build_page("analysis", recipe.settings.project_name, data, _SCRIPTS)
            write_page(page, analyst.drafts / _PAGE)
            for stale in (*folder.glob("stats-[0-9].parquet"), *folder.glob("errors-[0-9].jsonl")):
                stale.unlink()
            for draft in list(analyst.drafts.iterdir()):
                draft.replace(folder / draft.name)
    except OSError as error:
        raise DjError(f"cannot write to {folder}: {error}; mend that, or use --out") from error
    return Analysis(folder / _PAGE, [section for section, _ in found])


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
        recorder = Recorder({*stretch.names, stretch.end}, spool)
        survey = survey_of(self.recipe, stretch, self.sample, recorder, work)
        report = run(survey, progress=self.progress)
        for step in stretch.judges:
            if isinstance(step.op, Deduplicator):
                judge_duplicates(step, spool, self.recipe.settings.dedup_memory)
        stats, errors = f"stats{suffix}.parquet", f"errors{suffix}.jsonl"
        write_stats(stretch, spool, self.drafts / stats)
        (work / "errors.jsonl").replace(self.drafts / errors)
        source = stretch.rows_from(self.sample)
        rows_in = next((op.rows_out for op in report.ops if op.index == source), report.rows_in)
        ops, rows_out = count(stretch, spool)
        after, until = (step.name if step else "" for step in (stretch.after, stretch.until))
        files = self.folder / stats, self.folder / errors
        section = Section(after, until, rows_in, rows_out, report.rows_failed, ops, *files)
        shown = stretch_data(stretch, spool, min(1, self.page_rows / max(rows_in, 1)))
        return section, {
            **shown,
            "counted": {**asdict(section), "stats": stats, "errors_file": errors},
        }
