"""The tracebacks that a run keeps, and a run that is being debugged."""

import faulthandler
import json
import os
import pty
import re
import subprocess
import sys
import traceback
from pathlib import Path

import pytest

from dj_core import Dataset, DjError, Pipeline, TextMapper, UsageError, load_recipe, run
from tests.support.devices import SumMapper
from tests.support.executors import RECIPES, write_inputs
from tests.support.files import read_jsonl, write_jsonl
from tests.support.packs import cli  # noqa: F401

OPS = """
import asyncio, ctypes, os, sys
from dj_core import *

def trip(where, n):
    with open("calls", "a") as calls:
        print(os.getpid(), n, file=calls)
    if where == "pause" and n == 1:
        breakpoint()
    return 1 // (n - 30) if where == "fail" else 0

class _Base:
    how: str = "fail"

class Plain(_Base, Mapper):
    def process(self, row):
        return {"x": trip(self.how, row["n"])}

class Text(_Base, TextMapper):
    def transform(self, text):
        return text + "!" * trip(self.how, int(text))

class Batched(_Base, Filter):
    def compute_stats_batch(self, batch):
        return {"x": [trip(self.how, n) for n in batch.values("n")]}

    def keep(self, stats):
        return True

class Awaiting(_Base, Mapper):
    costly = True

    async def process(self, row):
        await asyncio.sleep(0)
        return {"x": trip(self.how, row["n"])}

class Tripping(_Base, InterVar[int]):
    key: Reads[str] = "n"

    def compute(self, row):
        return trip(self.how, row[self.key])

class Sharing(_Base, Filter):
    value = Shared(Tripping)

    def compute_stats(self, row):
        return {"x": row[self.value]}

    def keep(self, stats):
        return True

class Keyed(_Base, Deduplicator):
    def compute_keys(self, row):
        return f"{row['n']} {trip(self.how, row['n'])}"

class Choosing(_Base, Selector):
    def compute_key(self, row):
        return row["n"]

    def select(self, keys):
        return [n for n in keys if trip(self.how, n) < 5]

class Merging(_Base, Grouper):
    def compute_key(self, row):
        return row["n"]

    def merge(self, rows):
        return {**rows[0], "x": trip(self.how, rows[0]["n"])}

class Starting(_Base, Mapper):
    def setup(self):
        for n in range(31):
            trip(self.how, n)

    def process(self, row):
        return {}

class TwoWays(Mapper):
    api_key: str = ""

    def process(self, row):
        if row["n"] % 7 == 6:
            raise KeyError(row["n"])
        if row["n"] % 10 == 9:
            try:
                raise OSError(f"refused {self.api_key} \\ud800")
            except OSError as error:
                raise ValueError(f"no answer for {self.api_key}") from error
        return {}

class Naming(Mapper):
    def process_batch(self, batch):
        raise RowErrors({at: ValueError("only made") for at in range(len(batch))})

class Unmakeable(Plain):
    def model_post_init(self, context):
        raise LookupError

class Leaving(Mapper):
    how: str

    def process(self, row):
        sys.exit(0) if self.how == "exit" else ctypes.string_at(0)
"""
ROW_WISE = ["plain", "text", "batched", "awaiting", "sharing", "keyed"]
EVERY_PLACE = [*ROW_WISE, "choosing", "merging", "starting"]
ROWS = [{"text": str(n), "n": n} for n in range(60)]
TRACEBACKS = Path("out/res.run/tracebacks.txt")


@pytest.fixture(autouse=True)
def inputs(in_a_new_folder, monkeypatch):
    Path("ops.py").write_text(OPS)
    write_jsonl("in.jsonl", ROWS)
    # `dj run --debug` in this process must leave pytest's own handler in place.
    monkeypatch.setattr(faulthandler, "enable", lambda file: None)


def recipe(*ops, **settings):
    paths = {"dataset_path": "in.jsonl", "export_path": "out/res.jsonl"}
    given = {**paths, "custom_operator_paths": ["ops.py"], "np": 2, "process": ops, **settings}
    Path("recipe.yaml").write_text(json.dumps(given))
    return "recipe.yaml"


def calls():
    return [tuple(map(int, line.split())) for line in Path("calls").read_text().splitlines()]


def test_each_kind_of_error_has_its_first_traceback_without_secrets(cli):  # noqa: F811
    ended = cli("run", recipe({"two_ways": {"api_key": "hush-hush"}}, "plain"), status=3)
    assert f"is in {TRACEBACKS}" in ended.out
    text = TRACEBACKS.read_text()
    assert [line for line in text.splitlines() if " failed on line " in line] == [
        "two_ways failed on line 7 of in.jsonl:",
        "two_ways failed on line 10 of in.jsonl:",
        "plain failed on line 31 of in.jsonl:",
    ]
    assert 'raise KeyError(row["n"])' in text
    assert "OSError: refused ${API_KEY}" in text
    report = Path("out/res.run/report.json").read_text()
    assert "\n".join([*json.loads(report)["tracebacks"], ""]) == text
    assert "hush" not in text + report
    assert "runtime" not in text

    assert "traceback" not in cli("run", recipe()).out
    assert not TRACEBACKS.exists()


@pytest.mark.parametrize("op", EVERY_PLACE)
def test_a_worker_reports_the_line_that_raised(op, cli):  # noqa: F811
    ended = cli("run", recipe(op), status=1 if op in ("choosing", "starting") else 3)
    assert str(TRACEBACKS) in ended.out + ended.err
    assert "in trip\n    return 1 // (n - 30)" in TRACEBACKS.read_text()


def test_a_device_worker_reports_the_line_that_raised():
    write_jsonl("in.jsonl", [{"text": "fine"}, {"text": "wrong"}])
    pipeline = Pipeline([SumMapper()], np=1, device_workers=1)
    (text,) = pipeline.run("in.jsonl", "out/res.jsonl").tracebacks
    assert "in forward\n    raise error" in text
    with pytest.raises(DjError, match="line 2 ") as stopped:
        pipeline.run("in.jsonl", "out/res.jsonl", debug=True)
    assert stopped.traceback[-1].name == "forward"


def test_an_error_that_a_batch_method_only_names_gets_the_traceback_of_that_method():
    (text,) = run(recipe("naming")).tracebacks
    assert "in process_batch" in text
    assert text.endswith("ValueError: only made\n")


def test_a_python_caller_sees_the_traceback_of_what_stops_a_worker():
    with pytest.raises(DjError, match="skip_op_error is false") as stopped:
        run(recipe("plain"), skip_op_error=False)
    assert "in trip" in "".join(traceback.format_exception(stopped.value))


@pytest.mark.parametrize("op", EVERY_PLACE)
def test_debug_stops_in_this_process_at_the_first_error(op, cli):  # noqa: F811
    filters = ["text_length_filter", "alphanumeric_filter"]
    source = recipe(op, *filters, executor_type="ray", max_error_rate=1)
    ended = cli("run", "--debug", source, status=1)
    assert "in trip\n    return 1 // (n - 30)" in ended.err
    assert not Path("out/res.jsonl").exists()
    assert not list(Path("out/res.run").glob("scratch*"))
    # A grouper merges a whole batch of groups at once.
    assert calls()[: 31 if op == "merging" else None] == [(os.getpid(), n) for n in range(31)]
    if op in ROW_WISE:
        assert f"{op} failed on line 31 of in.jsonl" in ended.err
        assert len(read_jsonl("out/res.run/errors.jsonl")) == 1


def test_debug_shows_no_secret(cli):  # noqa: F811
    write_jsonl("in.jsonl", ROWS[9:])
    ended = cli("run", recipe({"two_ways": {"api_key": "hush-hush"}}), "--debug", status=1)
    assert "refused ${API_KEY}" in ended.err
    assert "hush" not in ended.err


def test_debug_stops_at_a_line_that_cannot_be_read(cli):  # noqa: F811
    Path("in.jsonl").write_text('{"n": 1}\n{"n": \n{"n": 30}\n')
    ended = cli("run", recipe("plain"), "--debug", status=1)
    assert ended.err.startswith("dj: read failed on line 2 of in.jsonl")


def test_an_op_that_exits_is_an_error(cli):  # noqa: F811
    ended = cli("run", recipe({"leaving": {"how": "exit"}}), "--debug", status=1)
    assert "sys.exit(0)" in ended.err


def dj_debug(source, **options):
    command = [sys.executable, "-m", "dj_core", "run", "--debug", source]
    return subprocess.run(command, text=True, timeout=200, stdout=subprocess.PIPE, **options)


def test_a_crash_in_native_code_shows_the_ops_line():
    ended = dj_debug(recipe({"leaving": {"how": "crash"}}), stderr=subprocess.PIPE)
    assert 'ops.py", line' in ended.stderr.partition("Segmentation fault")[2]


def test_pdb_stops_in_every_place_and_no_bar_covers_its_prompt():
    places = [op for op in EVERY_PLACE if op != "merging"] + ["merging"]
    source = recipe(*({op: {"how": "pause"}} for op in places), row_timeout=0.01)
    commands = "import time; time.sleep(0.03)\np 'saw', n * 42\nc\n" * len(places)
    terminal, stderr = pty.openpty()
    try:
        ended = dj_debug(source, input=commands, stderr=stderr)
        os.write(stderr, b"end")
        drawn = os.read(terminal, 1 << 16)
    finally:
        os.close(terminal)
        os.close(stderr)
    assert (ended.returncode, ended.stdout.count("('saw', 42)")) == (0, len(places))
    assert b"%|" not in drawn
    assert len(read_jsonl("out/res.jsonl")) == len(ROWS)


@pytest.mark.parametrize("name", ["whole-dataset", "sampled", "probed"])
def test_a_debugged_run_without_errors_publishes_the_same(name):
    write_inputs()
    ops = [op for op in RECIPES[name][0] if type(op).__name__ != "QuotientFilter"]
    lines = Path("data/a.jsonl").read_bytes().splitlines(keepends=True)[:100]
    Path("in.jsonl").write_bytes(b"".join(line for line in lines if b"untok" not in line))
    for debug in (False, True):
        Pipeline(ops, np=2).run("in.jsonl", f"{debug}/res.jsonl", debug=debug)
    for file in ("res.jsonl", "res_stats.jsonl"):
        assert Path("True", file).read_bytes() == Path("False", file).read_bytes() != b""


def test_debug_leaves_an_unfinished_run_to_be_continued():
    rows = [{"text": "x" * 200, "n": n} for n in range(-300, 31)]
    write_jsonl("in.jsonl", rows)
    source = recipe({"plain": {"skip_op_error": False}})
    with pytest.raises(DjError):
        run(source)
    before = {path: path.read_bytes() for path in Path("out/res.run").glob("scratch-*/*")}
    Path("calls").unlink()
    with pytest.raises(DjError, match="line 331 "):
        run(source, debug=True)
    assert len(calls()) == len(rows)
    assert {path: path.read_bytes() for path in before} == before != {}


def test_debug_in_a_recipes_file_is_data_juicers_and_does_nothing():
    assert run(recipe("plain", debug=True)).rows_failed == 1


@pytest.mark.parametrize(
    ("words", "status"),
    [
        ("recipe.yaml --debug false", 3),
        ("--debug=False recipe.yaml", 3),
        ("--debug true recipe.yaml", 1),
        ("--debug recipe.yaml", 1),
    ],
)
def test_debug_takes_a_value_as_in_data_juicer(words, status, cli):  # noqa: F811
    recipe("plain", np=1)
    assert ("Traceback" in cli("run", *words.split(), status=status).err) == (status == 1)


def test_a_fault_in_an_ops_validation_names_its_line(cli):  # noqa: F811
    line = OPS.splitlines().index("        raise LookupError") + 1
    err = cli("run", recipe("unmakeable"), status=2).err
    assert re.search(rf"unmakeable: LookupError \(.*ops\.py, line {line}\)", err)


LOCAL = {"custom_operator_paths": ["ops.py"]}


@pytest.mark.parametrize(
    "start",
    [
        lambda: run(recipe("plain"), debug=True),
        lambda: run(load_recipe(recipe("plain")), debug=True),
        lambda: Pipeline(["plain"], **LOCAL).run("in.jsonl", "out/res.jsonl", debug=True),
        lambda: Pipeline(["plain"], **LOCAL, debug=True).run("in.jsonl", "out/res.jsonl"),
        lambda: Pipeline(["plain"], **LOCAL, debug=True).process(ROWS),
        lambda: Pipeline(["plain"], **LOCAL).process(ROWS, debug=True),
        lambda: Dataset("in.jsonl", **LOCAL).process(["plain"], debug=True),
        lambda: Dataset(ROWS, **LOCAL, debug=True).process(["plain"]).rows,
        lambda: Dataset(iter(ROWS), **LOCAL).process(["plain"], debug=True).rows,
    ],
)
def test_a_python_caller_can_open_a_debugger_in_the_op(start):
    with pytest.raises(DjError, match="plain failed on line 31 ") as stopped:
        start()
    assert isinstance(stopped.value.__cause__, ZeroDivisionError)
    assert stopped.traceback[-1].locals["n"] == 30
    assert calls() == [(os.getpid(), n) for n in range(31)]


def test_rows_in_memory_have_their_tracebacks_in_the_report():
    for report in (
        Pipeline(["plain"], **LOCAL).process(ROWS).report,
        Dataset(ROWS, **LOCAL).process(["plain"]).report,
    ):
        (text,) = report.tracebacks
        assert text.startswith("plain failed on line 31 ")
        assert "in trip" in text


def test_an_error_that_cannot_describe_itself_costs_one_row():
    class MuteError(Exception):
        def __str__(self):
            return self.missing

    class Failing(TextMapper):
        def transform(self, text):
            if text == "b":
                raise MuteError
            return text

    result = Pipeline([Failing()]).process([{"text": "a"}, {"text": "b"}])
    assert result.rows == [{"text": "a"}]
    assert [error["error"] for error in result.errors] == ["MuteError: its __str__ fails"]


def test_an_op_that_cannot_be_sent_to_a_spawned_worker_gives_the_remedy(tmp_path):
    held = (number for number in range(3))

    class Holding(TextMapper):
        forkable = False

        def transform(self, text):
            return f"{text}{held}"

    (tmp_path / "in.jsonl").write_text('{"text": "a"}\n')
    with pytest.raises(UsageError, match=r"cannot be sent to the workers.*in its setup"):
        Pipeline([Holding()]).run(tmp_path / "in.jsonl", tmp_path / "res.jsonl")
