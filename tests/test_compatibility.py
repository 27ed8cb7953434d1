"""Programs written against a release keep working, and what it stored still opens."""

import json

import pytest

from dj_core import run
from tests.support.files import read_jsonl, write_jsonl
from tests.support.surface import STORED, still_serves, surface


def test_no_public_name_or_signature_has_gone():
    now = surface(inherited=True)
    released = json.loads(STORED.read_text())
    broken = [
        f"{name}: {old} -> {now.get(name, 'gone')}"
        for name, old in released.items()
        if name not in now or not still_serves(old, now[name])
    ]
    assert broken == []
    assert surface().keys() - released.keys() == set(), "run `python -m tests.support.surface`"


@pytest.mark.parametrize(
    ("old", "new", "serves"),
    [
        ("(a, b=)", "(a, b=, c=, *, d=)", True),
        ("(a, *, b)", "(a=, b=)", True),
        ("(*, a=, b=)", "(*, b=, c=, a=)", True),
        ("required", "optional", True),
        ("(a, b)", "(b, a)", False),
        ("(a, b=)", "(a, b)", False),
        ("(a, b=)", "(a, *, b=)", False),
        ("(a)", "(a, b)", False),
        ("(a, **rest)", "(a)", False),
        ("(*, a=, b=)", "(*, a=)", False),
        ("(a)", "field", False),
        ("optional", "required", False),
    ],
)
def test_what_counts_as_a_break(old, new, serves):
    assert still_serves(old, new) is serves


def keys_of(value, path=""):
    if isinstance(value, dict):
        for key, item in value.items():
            yield from (f"{path}.{key}", *keys_of(item, f"{path}.{key}"))
    elif isinstance(value, list):
        for item in value:
            yield from keys_of(item, path)


def test_a_stored_plan_runs_and_its_report_keeps_every_key(tmp_path):
    rows = [
        {"text": "  one two\tthree ", "lang": "en"},
        {"text": "one", "lang": "en"},
        {"text": "one two three", "lang": "en"},
        {"text": "一二三四", "lang": "zh"},
    ]
    source = write_jsonl(tmp_path / "in.jsonl", rows)
    run(STORED.with_name("plan-1.json"), dataset_path=source, export_path=tmp_path / "res.jsonl")
    assert read_jsonl(tmp_path / "res.jsonl") == rows[2:]
    stored = json.loads(STORED.with_name("report-1.json").read_text())
    written = json.loads((tmp_path / "res.run" / "report.json").read_text())
    assert set(keys_of(stored)) - set(keys_of(written)) == set()
