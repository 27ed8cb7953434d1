"""Counts the rows that a run keeps, where a whole-dataset op follows the last section."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from dj_core import DjError, Recipe, Selector, run, steps
from dj_plugins.views.analysis.packing import packed_steps
from dj_plugins.views.analysis.recorder import Recorder
from dj_plugins.views.analysis.sheet import Spool
from dj_plugins.views.analysis.stretches import Stretch, survey_of
from dj_plugins.views.plan_details import Json


def ending_by_selector(selector: Selector, rows_in: int, most_rows_in: int | None) -> Json:
    """Returns the selector's count, and its count for each number of rows up to `most_rows_in`."""
    kept = selector.declared_count(rows_in)
    if most_rows_in is None:
        return {"kept": kept}
    counts = [selector.declared_count(total) for total in range(most_rows_in + 1)]
    return {"kept": kept, "keptOf": packed_steps(np.array(counts))}


def ending_by_run(
    recipe: Recipe, end: int, sample: int | None, scratch: Path, progress: bool
) -> Json:
    """Runs the whole recipe with no output. Returns its count, or the error that stops it.

    It returns neither for a recipe with an op that must not be called again.
    """
    ops = [step.op for step in steps(recipe.plan.body)]
    if any(op.is_costly or not op.is_repeatable for op in ops):
        return {}
    whole = Stretch(recipe.plan.body, (), None, end)
    scratch.mkdir()
    survey = survey_of(recipe, whole, sample, Recorder(whole, Spool(scratch)), scratch)
    settings = survey.settings.model_copy(update={"skip_op_error": recipe.settings.skip_op_error})
    try:
        report = run(replace(survey, settings=settings), progress=progress)
    except DjError as error:
        return {"error": str(error)}
    return {"kept": next(op.rows_in for op in report.ops if op.index == end)}
