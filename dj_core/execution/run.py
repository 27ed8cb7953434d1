"""Takes one run from a validated recipe to a published output and a report."""

import errno
import json
import logging
import shutil
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from functools import partial

from dj_core.contracts.errors import DjError
from dj_core.execution.indexes.checks import check_indexes
from dj_core.execution.indexes.saving import IndexDraft, publishing
from dj_core.execution.job import Executor, Job
from dj_core.execution.ledger import TRACEBACKS, Ledger, WorkFiles
from dj_core.execution.output.export import Export
from dj_core.execution.output.file_workers import FileWorkers
from dj_core.execution.output.parts import Part
from dj_core.execution.report import REPORT, Report
from dj_core.execution.sample import check_first_rows, check_split_key
from dj_core.execution.scratch import naming
from dj_core.io.inputs import Inputs
from dj_core.recipe.recipe import Recipe
from dj_core.runtime.tracebacks import WorkerTraceback, traceback_of


def run_job(
    recipe: Recipe,
    executor: Executor,
    progress: bool = False,
    inputs: Inputs | None = None,
    export: Export | None = None,
) -> Report:
    """`inputs` and `export` stand in for those that the recipe names."""
    try:
        with closing(inputs or Inputs(recipe.settings, recipe.registry)) as inputs:
            export = export or Export(recipe.settings, recipe.registry, inputs)
            if recipe.debugging:
                # It neither continues an unfinished run nor takes that run's checkpoint away.
                export.scratch = export.scratch.with_name(f"{export.scratch.name}_debug")
                progress = False
            check_first_rows(inputs, recipe.plan)
            check_split_key(inputs, recipe.plan, recipe.settings)
            recipe.preflight()
            check_indexes(recipe.plan, inputs)
            with (
                export.opened(),
                closing(WorkFiles(export.work_dir, recipe.settings.keep_rejects)) as files,
            ):
                ledger = Ledger(recipe, files)
                job = Job(recipe, inputs, export, ledger, export.scratch, recipe.plan, progress)
                return _run(job, executor)
    except BrokenPipeError:
        raise
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        remedy = "Free some space" if full else "Mend that"
        raise DjError(f"{error}. {remedy}, and the same command will continue the run.") from error


def _run(job: Job, executor: Executor) -> Report:
    registry = job.recipe.registry
    (job.export.work_dir / REPORT).unlink(missing_ok=True)
    if job.recipe.debugging:
        shutil.rmtree(job.scratch, ignore_errors=True)
    job.scratch.mkdir(exist_ok=True)
    registry.notify("dj_run_started", job=job)
    try:
        with closing(executor.execute(job)) as made:
            parts = list(made)
        # The driver publishes while it has its workers. An executor need not use the driver.
        return job.report or publish(job, parts, FileWorkers())
    except DjError as error:
        _keep_traceback(job, error)
        raise
    finally:
        if job.report or job.recipe.debugging or not job.recipe.settings.resume:
            shutil.rmtree(job.scratch, ignore_errors=True)
        with suppress(OSError):
            job.scratch.rmdir()
        registry.notify("dj_run_finished", job=job, report=job.report)


def _keep_traceback(job: Job, error: DjError) -> None:
    if not (text := traceback_of(error)):
        return
    error.__cause__ = error.__cause__ or WorkerTraceback(f"\n{text}")
    # An analysis, which has a watcher, removes its work folder.
    if job.recipe.watcher is None:
        job.ledger.write_traceback(f"{error}\n{text}")
        error.add_note(f"The traceback is in {job.export.work_dir / TRACEBACKS}.")


def _card_text(job: Job, splits: dict[str, int], files: Mapping[str, list[str]]) -> str:
    registry, report = job.recipe.registry, job.ledger.report(job.plan, splits=splits)
    text: str | None = registry.ask("dj_dataset_card", job=job, report=report, files=files)
    if text is None:
        broken = registry.broken_plugins("dj_dataset_card")
        raise DjError(f"no installed pack writes a dataset card; remove export_card.{broken}")
    return text


def _worth_saving(job: Job, indexes: Sequence[IndexDraft]) -> Sequence[IndexDraft]:
    """Later runs trust an index to have all rows. An analysis, which has a watcher, saves none."""
    if not indexes or job.recipe.watcher:
        return ()
    if job.recipe.settings.limit or job.ledger.report(job.plan).exit_status:
        why = "`limit` is set" if job.recipe.settings.limit else "not all rows were processed"
        for index in indexes:
            logging.getLogger("dj").warning("The index %s is not saved: %s.", index.name, why)
        return ()
    return indexes


def publish(
    job: Job, parts: Sequence[Part], workers: FileWorkers, indexes: Sequence[IndexDraft] = ()
) -> Report:
    """Publishes the output and the indexes, and then writes the report."""
    # A row is accounted for on disk before the output that lacks it appears.
    job.ledger.flush()
    splits, work_dir = job.export.rows_by_split(parts), job.export.work_dir
    with job.ledger.timeline.timing("write"), publishing(_worth_saving(job, indexes), workers):
        outputs = job.export.publish(parts, workers, partial(_card_text, job, splits))
    report = job.ledger.report(job.plan, outputs=outputs, work_dir=str(work_dir), splits=splits)
    text = json.dumps(report.to_json(), indent=2) + "\n"
    try:
        (draft := job.scratch / REPORT).write_text(text, "utf-8")
        draft.replace(work_dir / REPORT)
    except OSError:
        # The output is published, and has taken the last of the disk.
        shutil.rmtree(job.scratch)
        with naming(work_dir / REPORT):
            (work_dir / REPORT).write_text(text, "utf-8")
    job.report = report
    return report
