"""`dj report`, which adds up the reports of a task array."""

import json
import re
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable
from itertools import groupby
from pathlib import Path
from typing import Any

from dj_core import Command, UsageError, format_table, printable

Json = dict[str, Any]

_TASK_FOLDER = re.compile(r"task-(\d+)-of-(\d+)")
_TOTALS = ("rows_in", "rows_out", "rows_failed", "rows_resumed")
_OP_COLUMNS = ("rows_in", "dropped", "changed", "added", "failed")


class ArrayReport(Command):
    """Add up the reports of a task array, and name the tasks that are missing."""

    name = "report"

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "folder", type=Path, metavar="FOLDER", help="the array's work_dir or its export_path"
        )
        parser.add_argument("--json", action="store_true", help="print the sum as a report.json")

    def run(self, arguments: Namespace) -> int:
        work_dir, count, reports = _read_reports(arguments.folder)
        missing = [index for index in range(count) if index not in reports]
        total = added_up(list(reports.values())) if reports else {}
        total.update(work_dir=str(work_dir), task_count=count, missing_tasks=missing)
        total["exit_status"] = 1 if missing else total["exit_status"]
        print(json.dumps(total, indent=2) if arguments.json else _summary(total, reports))
        return int(total["exit_status"])


def _read_reports(folder: Path) -> tuple[Path, int, dict[int, Json]]:
    """Returns the reports of the array that ran last, by task. Any others are out of date."""
    for work_dir in (folder, Path(f"{folder}.run")):
        found = {
            path: match
            for path in work_dir.glob("task-*")
            if (match := _TASK_FOLDER.fullmatch(path.name))
        }
        if found:
            break
    else:
        raise UsageError(f"no task of an array has run in {folder}; name the array's work_dir")
    count = int(found[max(found, key=lambda path: path.stat().st_mtime_ns)][2])
    paths = {int(m[1]): path / "report.json" for path, m in found.items() if int(m[2]) == count}
    reports = {index: _read(paths[index]) for index in sorted(paths) if paths[index].exists()}
    if reports:
        latest = reports[max(reports, key=lambda index: paths[index].stat().st_mtime_ns)]
        reports = {index: it for index, it in reports.items() if _array(it) == _array(latest)}
    return work_dir, count, reports


def _read(path: Path) -> Json:
    try:
        report: Json = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise UsageError(f"cannot read {path}: {error}; run that task again") from None
    return report


def _array(report: Json) -> Any:
    """A digest of the recipe and of the whole input, which all tasks of one array share."""
    return report["resources"].get("array")


def added_up(reports: list[Json]) -> Json:
    """Returns one report. Its `seconds` and `times` are those of the slowest task."""
    total = {**reports[0], **{name: sum(report[name] for report in reports) for name in _TOTALS}}
    for name in ("records_skipped", "failed_reading", "failed_writing"):
        total[name] = sum(report.get(name, 0) for report in reports)
    total["times"] = max(reports, key=lambda report: report["seconds"]).get("times", [])
    for name in ("ops", "blocks"):
        listed = sorted((it for r in reports for it in r[name]), key=lambda it: it["index"])
        total[name] = [_sum(same) for _, same in groupby(listed, lambda it: it["index"])]
    names = dict.fromkeys(name for report in reports for name in report["inter_vars"])
    total["inter_vars"] = {
        name: _sum(r["inter_vars"][name] for r in reports if name in r["inter_vars"])
        for name in names
    }
    for name in ("seconds", "exit_status", "truncated"):
        total[name] = max(report[name] for report in reports)
    total["splits"] = _sum(report.get("splits", {}) for report in reports)
    total["outputs"] = [path for report in reports for path in report["outputs"]]
    total["tracebacks"] = [text for report in reports for text in report.get("tracebacks", ())]
    total["resources"] = {"tasks": [report["resources"] for report in reports]}
    total["plan"]["settings"].pop("task_index", None)
    total["plan"]["settings"].pop("task_count", None)
    return total


def _sum(counts: Iterable[Json]) -> Json:
    first, *others = counts
    total = dict(first)
    for key, value in (item for other in others for item in other.items()):
        if isinstance(value, dict):
            total[key] = _sum([total.get(key, {}), value])
        elif key not in ("name", "index"):
            total[key] = total.get(key, 0) + value
    return total


def _summary(total: Json, reports: dict[int, Json]) -> str:
    lines = []
    if reports:
        header = ["op", *(column.replace("_", " ") for column in _OP_COLUMNS)]
        rows = [[op["name"], *(f"{op[column]:,}" for column in _OP_COLUMNS)] for op in total["ops"]]
        lines += [format_table(header, rows), ""] if rows else []
        counts = (total[name] for name in _TOTALS[:3])
        lines.append("{:,} rows in, {:,} out, {:,} failed".format(*counts))
    lines.append(f"{len(reports)} of {total['task_count']} tasks have finished.")
    if troubled := [index for index, report in reports.items() if report["exit_status"]]:
        lines.append(f"Too many errors, or an input that breaks off: {_ranges(troubled)}")
    if total["missing_tasks"]:
        lines.append(
            f"Missing, or run on another recipe or input: {_ranges(total['missing_tasks'])}"
        )
    return printable("\n".join(lines))


def _ranges(indices: list[int]) -> str:
    """Writes numbers as Slurm's `--array` takes them, such as `1,4-7`."""
    runs = ([n for _, n in run] for _, run in groupby(enumerate(indices), lambda p: p[1] - p[0]))
    return ",".join(str(run[0]) if len(run) == 1 else f"{run[0]}-{run[-1]}" for run in runs)
