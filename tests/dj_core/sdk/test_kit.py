"""Each check catches a fault, and names the op, the row and the remedy."""

import json
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from dj_core.sdk.kit.checks import CALL_CHECKS, CHECKS, Kit
from tests.support.packs import Workbench, a_filter, build

EXAMPLES = """
import threading
from dj_core import Example
EXAMPLES = [
    Example("holds_lock", {"lock": threading.Lock()}),
    Example("jitters", {"noise": 1e-7}, tolerance=1e-4),
    Example("jitters", {"noise": 1e-3}, tolerance=1e-4),
    Example("jitters", {"noise": 1e-7}),
]
"""
ROW = "\nRow "
OP_FAULTS = [
    ("runs", "always_fails", "ZeroDivisionError", ROW),
    ("runs", "unexportable", "cannot be exported", ROW),
    ("runs", "forgets_to_return", "every text into None", "return the new text"),
    ("runs", "misspells_its_stat", "bounds for 'lenn'", "such as 'len'"),
    ("runs", "gives_no_verdict", "None as every verdict", "keep()"),
    ("input-unchanged", "halved", "forward() of halved", "tried again"),
    ("runs", "needs_parameter", "limit: Field required", 'Example("needs_parameter"'),
    ("reads", "peeks", "the field 'tags'", ROW),
    ("reads", "copies_the_row", "the whole row", ROW),
    ("writes", "scribbles", "the field 'extra'", ROW),
    ("shares", "borrows", "the inter-var words", ROW),
    ("input-unchanged", "sorts_tags", "the field 'labels'", '["b", "c", "a"]'),
    ("shared-unchanged", "sorts_shared", "in place: pieces", ROW),
    ("shared-unchanged", "overwrites_column", "an array", ROW),
    ("fused", "exhausts_shared", "when fused", ROW),
    ("forms", "counts_bytes_in_batches", "row by row", ROW),
    ("forms", "guards_too_much", "may_change()", ROW),
    ("batch-size", "normalises", "in batches of 1", ROW),
    ("row-order", "remembers", "in another order", ROW),
    ("row-order", "keys_by_position", "its key", ROW),
    ("empty", "needs_rows", "with no rows", "max()"),
    ("pickling", "holds_lock", "cannot be pickled", "setup()"),
    ("resources", "opened", "leaves a file", ROW),
    ("resources", "closes_only_on_success", "leaves a file", '"text": ""'),
    ("awaiting", "dozes", "time.sleep()", "asyncio.sleep"),
    ("awaiting", "connects_and_waits", "a blocking connection", "an async client"),
    ("caching", "ignores_no_parameter", "'timeuot' in cache_ignores", "names of parameters"),
    ("caching", "buys_a_lock", "cannot be cached", "can be pickled"),
    ("secrets", "copies_its_key", "writes a secret", ROW),
    ("secrets", "shows_its_key", "in a label", "leave it out"),
]
PACK_FAULTS = [
    ("imports", "dj_acme/__init__.py", "class Shout", "import absent\nclass Shout", "absent"),
    ("imports", "dj_acme/__init__.py", "(Filter)", "", "has no op"),
    ("imports", "pyproject.toml", 'hooks"]', 'hooks"]\nmine = "dj_acme.gone"', "plugin 'mine'"),
    ("entry-points", "dj_acme/__init__.py", "Shared(Words)", "Shared(Lines)", "dj.shares.lines"),
    ("entry-points", "pyproject.toml", ":ShoutFilter", ":Other", "dj pack sync"),
    ("manifest", "dj_acme/__init__.py", "limit: int = 3", "limit: int = 30", "shout_filter"),
    ("manifest", "dj_acme/dj_manifest.json", 'ct_version": 1', 'ct_version": 2', "version 2"),
    (
        "wheel",
        "pyproject.toml",
        "[project]",
        '[tool.hatch.build]\nexclude = ["*.json"]\n[project]',
        "lacks dj_acme/dj_manifest.json",
    ),
]


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    bench = Workbench(tmp_path_factory.mktemp("faulty"))
    folder = bench.folder("dj-faulty", Path(__file__).with_name("faulty_ops.py").read_text())
    (folder / "dj_faulty" / "dj_examples.py").write_text(EXAMPLES)
    with closing(Kit(folder)) as kit:
        yield {suite.label: suite for suite in kit.suites}
    bench.forget()


def test_every_check_has_a_fault_to_catch():
    assert {fault[0] for fault in OP_FAULTS + PACK_FAULTS} == {c.name for c in CHECKS + CALL_CHECKS}


@pytest.mark.parametrize(("check", "op", "cause", "detail"), OP_FAULTS)
def test_a_faulty_op_is_caught(faulty, check, op, cause, detail):
    verdict = faulty[op].verdict(check)
    assert verdict.status == "failed"
    for part in (op, cause, detail, "\nRemedy: "):
        assert part in verdict.message
    assert "hush" not in verdict.message


def test_an_inter_vars_floats_may_differ_by_the_tolerance_and_no_more(faulty):
    statuses = [faulty[f"jitters[{number}]"].verdict("batch-size").status for number in (1, 2, 3)]
    assert statuses == ["passed", "failed", "failed"]


@pytest.mark.parametrize(
    ("stat", "texts", "message"),
    [
        ("1 / (row['text'] == 'a')", "abc", "fails on 2 of 3 example rows"),
        ("row['rare'] if row['text'] != 'a' else 0", "abc", "fails on 2 of 3 example rows"),
        ("1 / (len(row['text']) < 9)", "", "rows of the kit"),
        ("1 / (row['text'] != 'b')", "abc", None),
    ],
)
def test_an_op_that_fails_on_most_rows_fails_the_check(bench, cli, stat, texts, message):
    folder = bench.folder("dj-acme", a_filter(stat=stat))
    example = f"Example('shout_filter', rows=[{{'text': text}} for text in {texts!r}])"
    (folder / "dj_acme/dj_examples.py").write_text(f"from dj_core import *\nEXAMPLES = [{example}]")
    out = cli("pack", "check", folder, "--op", "shout_filter", status=1 if message else 0).out
    assert (message or "1 of 33 rows fail, first with ZeroDivisionError") in out


def test_a_fault_is_not_blamed_on_others(faulty):
    def failed(op):
        return [c for c in faulty[op].checks if faulty[op].verdict(c).status != "passed"]

    assert failed("pieces") == []
    assert failed("counts_bytes_in_batches") == ["forms"]


@pytest.mark.parametrize(("check", "file", "old", "new", "cause"), PACK_FAULTS)
def test_a_faulty_pack_is_caught(bench, check, file, old, new, cause):
    path = bench.folder("dj-acme", a_filter()) / file
    path.write_text(path.read_text().replace(old, new))
    bench.forget()
    with closing(Kit("dj-acme-1.0")) as kit:
        verdict = kit.suites[0].verdict(check)
    assert verdict.status == "failed"
    assert cause in verdict.message
    assert "\nRemedy: " in verdict.message


def test_the_command_takes_a_wheel_or_an_installed_pack(bench, cli):
    wheel = build(bench.folder("dj-acme", a_filter()), bench.wheels)
    bench.forget()
    assert "17 passed, 0 failed, 0 skipped" in cli("pack", "check", wheel).out
    assert "no installed pack" in cli("pack", "check", "dj-acme", status=2).err
    bench.unpack(wheel)
    verdicts = json.loads(cli("pack", "check", "dj-acme", "--json").out)
    assert [(v["check"], v["status"]) for v in verdicts] == [(c.name, "passed") for c in CHECKS]
    assert "'shout_filter'?" in cli("pack", "check", "dj-acme", "--op", "shoutfilter", status=2).err


def test_an_authors_rows_reach_the_command_and_the_pytest_plugin(bench, cli):
    stat = "row['rare'] if row[self.text_key] == 'mine' else 0"
    folder = bench.folder("dj-acme", a_filter(stat=stat))
    cli("pack", "check", folder, "--op", "shout_filter")
    example = "Example('shout_filter', rows=[{'text': 'a'}, {'text': 'mine', 'rare': 1}])"
    (folder / "dj_acme/dj_examples.py").write_text(f"from dj_core import *\nEXAMPLES = [{example}]")
    shown = 'Row 2: {"text": "mine", "rare": 1}'
    assert shown in cli("pack", "check", folder, "--op", "shout_filter", status=1).out

    (folder / "test_it.py").write_text("def test_it(dj_check):\n    dj_check()\n")
    command = [sys.executable, "-m", "pytest", "-q", "-k", "shout_filter"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert "FAILED test_it.py::test_it[shout_filter:reads]" in done.stdout
    assert shown in done.stdout
    assert "1 failed, 12 passed" in done.stdout
