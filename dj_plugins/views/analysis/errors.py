"""Writes the errors that a run of the recipe would have, in the form of a run's `errors.jsonl`."""

import heapq
import json
from collections.abc import Iterable, Iterator
from pathlib import Path

from dj_plugins.views.analysis.sheet import Sheet
from dj_plugins.views.analysis.stretches import Stretch


def write_errors(stretch: Stretch, sheets: Iterable[Sheet], earlier: Path, path: Path) -> None:
    """`earlier` has the errors of the rows that failed before they came to the stretch."""
    with earlier.open("rb") as lines, path.open("wb") as file:
        file.writelines(heapq.merge(lines, _lines(stretch, sheets), key=_place))


def _place(line: bytes) -> tuple[str, int]:
    error = json.loads(line)
    return error["file"], error["line"]


def _lines(stretch: Stretch, sheets: Iterable[Sheet]) -> Iterator[bytes]:
    names = stretch.names
    for sheet in sheets:
        reached, origins = sheet.reached(), sheet.origins
        found = [
            (call.records[at], call.step, failure)
            for call in sheet.calls
            for at, failure in call.failures.items()
            if reached[call.first + at]
        ]
        for record, step, (error, row) in sorted(found, key=lambda it: it[0]):
            place = {"file": origins.files[record], "line": int(origins.lines[record])}
            entry = {**place, "op": names[step], "error": error, "row": row}
            text = json.dumps(entry, ensure_ascii=False, separators=(",", ":"))
            yield f"{text}\n".encode(errors="backslashreplace")
