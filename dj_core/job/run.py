"""One run, from a validated recipe to a published output."""

import errno
import json
import shutil
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from pathlib import Path

import xxhash

from dj_core.contracts.errors import DjError, UsageError
from dj_core.io.export import Export, Part
from dj_core.io.inputs import Inputs
from dj_core.job.job import Executor, Job
from dj_core.job.ledger import Ledger, WorkFiles
from dj_core.job.lock import exclusive
from dj_core.job.report import Report
from dj_core.job.sample import check_first_rows
from dj_core.recipe.recipe import Recipe

REPORT = "report.json"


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
            check_first_rows(inputs, recipe.plan)
            recipe.preflight()
            _make_folders(export)
            with (
                exclusive(export.lock_path, recipe.settings.export_path),
                closing(WorkFiles(export.work_dir, recipe.settings.keep_rejects)) as files,
            ):
                # Runs with different outputs may share a work folder.
                tag = xxhash.xxh32_hexdigest(bytes(export.lock_path.absolute()))
                scratch = export.work_dir / f"scratch-{tag}"
                job = Job(
                    recipe,
                    inputs,
                    export,
                    Ledger(recipe, files),
                    scratch,
                    recipe.optimized(),
                    progress,
                )
                return _run(job, executor, files.flush)
    except BrokenPipeError:
        raise
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        remedy = "Free some space" if full else "Mend that"
        raise DjError(f"{error}. {remedy}, and the same command will continue the run.") from error


def _make_folders(export: Export) -> None:
    for folder in (export.lock_path.parent, export.work_dir):
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise UsageError(
                f"cannot create {folder}: {error.strerror}; change export_path or work_dir"
            ) from None


def _run(job: Job, executor: Executor, flush: Callable[[], None]) -> Report:
    registry, work_dir = job.recipe.registry, job.export.work_dir
    (work_dir / REPORT).unlink(missing_ok=True)
    job.scratch.mkdir(exist_ok=True)
    registry.notify("dj_run_started", job=job)
    report = None
    try:
        with closing(executor.execute(job)) as parts:

            def all_parts() -> Iterator[Part]:
                yield from parts
                # A row is accounted for on disk before the output that lacks it appears.
                flush()

            outputs = job.export.publish(all_parts())
        report = job.ledger.report(job.plan, outputs=outputs, work_dir=str(work_dir))
        _conclude(report, job.scratch, work_dir / REPORT)
        return report
    finally:
        if not job.recipe.settings.resume:
            shutil.rmtree(job.scratch, ignore_errors=True)
        with suppress(OSError):
            job.scratch.rmdir()
        registry.notify("dj_run_finished", job=job, report=report)


def _conclude(report: Report, scratch: Path, path: Path) -> None:
    text = json.dumps(report.to_json(), indent=2) + "\n"
    try:
        (draft := scratch / REPORT).write_text(text, "utf-8")
        draft.replace(path)
    except OSError:
        # The output is published, and has taken the last of the disk.
        shutil.rmtree(scratch)
        path.write_text(text, "utf-8")
    else:
        shutil.rmtree(scratch)
