"""Data-Juicer's recorded cases, and how a result is compared with one."""

import json
import math

import pytest

from dj_core import Pipeline
from tests.support.shared import SHARED

CONFORMANCE = SHARED / "conformance"


def recorded(*ops):
    """Parametrises a test's `case` with the recorded cases of these ops."""
    if not CONFORMANCE.is_dir():
        skipped = pytest.param(None, marks=pytest.mark.skip(reason="../shared is absent"))
        return pytest.mark.parametrize("case", [skipped])
    cases = [
        pytest.param(json.loads(line), id=f"{op}-{number}")
        for op in ops
        for number, line in enumerate(
            (CONFORMANCE / "cases" / f"{op}.jsonl").read_bytes().splitlines()
        )
    ]
    return pytest.mark.parametrize("case", cases)


def alike(ours, theirs, tolerance=1e-9):
    """Numbers are compared by value, and an absent key equals null."""
    if isinstance(ours, dict) and isinstance(theirs, dict):
        return all(alike(ours.get(key), theirs.get(key), tolerance) for key in {*ours, *theirs})
    if isinstance(ours, list | tuple) and isinstance(theirs, list):
        pairs = zip(ours, theirs, strict=False)
        return len(ours) == len(theirs) and all(alike(a, b, tolerance) for a, b in pairs)
    if isinstance(ours, int | float) and isinstance(theirs, int | float):
        return math.isclose(ours, theirs, rel_tol=tolerance, abs_tol=1e-9)
    return ours == theirs


def _visible(row):
    return {key: value for key, value in row.items() if not key.startswith("__dj__")}


def check_case(case, tolerance=1e-9):
    """Media paths are relative to `CONFORMANCE`, so media tests change to that folder first."""
    pipeline = Pipeline([{case["op"]: case["params"]}])
    result = pipeline.process(case["input"])
    assert result.errors == []
    rows = [_visible(row) for row in result.rows]
    assert alike(rows, case["output"]), (rows, case["output"])
    if "meta" in case:
        assert alike(result.meta, case["meta"]), (result.meta, case["meta"])
    if case.get("stats"):
        stats = pipeline.process(case["input"], survey=True).stats
        assert alike(stats, case["stats"], tolerance), (stats, case["stats"])
