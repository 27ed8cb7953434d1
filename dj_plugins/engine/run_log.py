"""Appends a line to the file that `DJ_RUN_LOG` names when a run starts, and when it ends.

`report.json` describes the last run that finished. The log keeps them all, failed ones included.
"""

import json
import os
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from dj_core import Job, Report, hookimpl

_REPORTED = ("exit_status", "rows_in", "rows_out", "rows_failed", "seconds", "packs")


@hookimpl
def dj_run_started(job: Job) -> None:
    _append(job, "started")


@hookimpl
def dj_run_finished(job: Job, report: Report | None) -> None:
    if report is None:
        _append(job, "failed")
    else:
        _append(job, "finished", **{name: getattr(report, name) for name in _REPORTED})


def _append(job: Job, event: str, **details: Any) -> None:
    if not (file := os.environ.get("DJ_RUN_LOG")):
        return
    line = {
        "time": datetime.now(UTC).isoformat(timespec="seconds"),
        "event": event,
        "project_name": job.recipe.settings.project_name,
        "export_path": job.recipe.settings.export_path,
        **details,
    }
    Path(file).parent.mkdir(parents=True, exist_ok=True)
    # One unbuffered write, so that runs which share the log do not mix their lines.
    with open(file, "ab", buffering=0) as log:
        log.write(json.dumps(line).encode() + b"\n")
