"""The kit finds a pack's formats by itself, and catches a faulty reader or writer."""

import inspect
import re
from contextlib import closing
from pathlib import Path

import pytest

from dj_core.sdk.kit.checks import FORMAT_CHECKS, Kit
from tests.support.packs import Workbench

SOURCE = r"""
import json, threading
import numpy as np

class Sound(Reader):
    def __init__(self, settings):
        self.settings = settings

    def split(self, file, piece_bytes):
        lines = open(file, "rb").read().splitlines()
        step = max(1, piece_bytes // 50)
        for at in range(0, len(lines), step):
            yield self.piece(file, at, [json.loads(line) for line in lines[at : at + step]])

    def piece(self, file, at, rows):
        return ReadyPiece(file, 1, at > 0, self.chunk(rows))

    def chunk(self, rows):
        return Chunk(DictRecords(rows), np.arange(1, len(rows) + 1), len(rows))

class Plain(Writer):
    def encode(self, rows):
        return b"".join(line + b"\n" for line in rows.json_lines())

    def assemble_shards(self, parts, limit, new_shard):
        lines = (line for part in parts for line in part.read_bytes().splitlines(True))
        self.pack(lines, limit, new_shard)

class Raises(Sound):
    def chunk(self, rows):
        raise IndexError("off the end")

class CountsFromZero(Sound):
    def chunk(self, rows):
        return Chunk(DictRecords(rows), np.arange(len(rows)), len(rows))

class Columns(DictRecords):
    def column(self, name):
        return [None] * len(self)

class HidesColumns(Sound):
    def chunk(self, rows):
        return Chunk(Columns(rows), np.arange(1, len(rows) + 1), len(rows))

class SkipsAHeader(Sound):
    def piece(self, file, at, rows):
        return super().piece(file, at, rows[1:] if at else rows)

class StartsOver(Sound):
    def piece(self, file, at, rows):
        return super().piece(file, 0, rows)

class HoldsALock(Sound):
    def piece(self, *arguments):
        piece = super().piece(*arguments)
        piece.lock = threading.Lock()
        return piece

class Garbles(Sound):
    def chunk(self, rows):
        return super().chunk([{**it, "text": it["text"].encode().decode("latin1")} for it in rows])

class DropsTheLast(Sound):
    def split(self, file, piece_bytes):
        yield from list(super().split(file, 1))[:-1]

class ListsLines(Sound):
    def chunk(self, rows):
        return Chunk(DictRecords(rows), list(range(1, len(rows) + 1)), len(rows))

class InventsARow(Sound):
    def split(self, file, piece_bytes):
        yield from list(super().split(file, piece_bytes)) or [self.piece(file, 0, [{"text": ""}])]

class GivesText(Plain):
    def encode(self, rows):
        return super().encode(rows).decode()

class Refuses(Plain):
    def encode(self, rows):
        raise RowErrors({0: ValueError("too odd")})

class RepeatsItsHeader(Plain):
    def encode(self, rows):
        return b"header\n" + super().encode(rows)

class IgnoresEdits(Plain):
    def encode(self, rows):
        return super().encode(Rows(rows.records))

class LosesTheText(Plain):
    def encode(self, rows):
        rest = [{k: v for k, v in row.items() if k != "text"} for row in rows.views()]
        return super().encode(Rows(DictRecords(rest)))

class IgnoresTheLimit(Plain):
    def assemble_shards(self, parts, limit, new_shard):
        super().assemble_shards(parts, 1 << 30, new_shard)

class NeedsALabel(Plain):
    def encode(self, rows):
        return "".join(f"{row['label']}\n" for row in rows.views()).encode()

class OnlyReads(Sound):
    pass

READERS = {
    "sound": Sound, "raises": Raises, "zero": CountsFromZero, "columns": HidesColumns,
    "skips": SkipsAHeader, "over": StartsOver, "lock": HoldsALock, "garbles": Garbles,
    "drops": DropsTheLast, "loses": Sound, "limit": Sound, "edits": Sound, "unread": OnlyReads,
    "list": ListsLines, "invents": InventsARow, "unparsed": type("Unparsed", (Sound,), {}),
    "misread": OnlyReads, "class": lambda settings: Sound, "bare": type("Bare", (Sound,), {}),
}
WRITERS = {
    "text": GivesText, "refuses": Refuses, "header": RepeatsItsHeader, "edits": IgnoresEdits,
    "unparsed": RepeatsItsHeader, "loses": LosesTheText,
    "limit": IgnoresTheLimit, "label": NeedsALabel, "unread": None, "misread": None, "bare": None,
}

@hookimpl
def dj_reader(file, settings):
    reader = READERS.get(file.rpartition(".")[2])
    return reader and reader(settings)

@hookimpl
def dj_writer(format):
    writer = WRITERS.get(format, Plain if format in READERS else None)
    return writer and writer()
"""
EXAMPLES = """
from dj_core import FormatExample

def two_rows(folder):
    (folder / "rows").write_text('{"a": 1}\\n{"a": 2}\\n')
    return folder / "rows"

EXAMPLES = [
    FormatExample("unread", [{"a": 1}, {"a": 2}], two_rows),
    FormatExample("misread", [{"a": 1}, {"a": 3}], two_rows),
    FormatExample("unheard"),
]
"""
FAULTS = [
    ("answers", "class", "which is no Reader"),
    ("answers", "unheard", "no hook gives a reader or a writer"),
    ("reading", "raises", "IndexError: off the end"),
    ("reading", "zero", "lines that do not ascend from 1"),
    ("reading", "columns", "column('text') differs"),
    ("reading", "misread", 'row 2 is {"a": 2}, and not {"a": 3}'),
    ("reading", "list", "lines are no NumPy array"),
    ("round-trip", "invents", "in an output without rows"),
    ("pieces", "skips", "there are 1 rows, and not 60"),
    ("pieces", "over", "other line numbers"),
    ("pieces", "lock", "cannot be pickled"),
    ("round-trip", "garbles", "cafÃ©"),
    ("round-trip", "drops", "there are 59 rows, and not 60"),
    ("round-trip", "loses", "text"),
    ("writing", "text", "must return bytes"),
    ("writing", "refuses", "refuses 60 of 60 rows"),
    ("parts", "header", "in batches of 1"),
    ("edits", "edits", "rows.views()"),
    ("shards", "limit", "bytes into a shard of"),
]


@pytest.fixture(scope="module")
def suites(tmp_path_factory):
    bench = Workbench(tmp_path_factory.mktemp("formats"))
    folder = bench.folder("dj-formats", SOURCE, hooks=["format.all"])
    (folder / "dj_formats" / "dj_examples.py").write_text(EXAMPLES)
    with closing(Kit(folder)) as kit:
        yield {suite.checked.name: suite for suite in kit.suites}
    bench.forget()


def statuses(suite):
    return {check: suite.verdict(check).status for check in suite.checks}


def test_every_check_has_a_fault_to_catch():
    assert {fault[0] for fault in FAULTS} == {check.name for check in FORMAT_CHECKS}


@pytest.mark.parametrize(("check", "format", "cause"), FAULTS)
def test_a_fault_is_caught(suites, check, format, cause):
    verdict = suites[format].verdict(check)
    assert verdict.status == "failed"
    assert cause in verdict.message
    assert "\nRemedy: " in verdict.message


def test_a_sound_format_passes_the_checks_that_concern_it(suites):
    assert statuses(suites["sound"]) == {check.name: "passed" for check in FORMAT_CHECKS}
    assert statuses(suites["unread"]) == dict.fromkeys(["answers", "reading", "pieces"], "passed")


@pytest.mark.parametrize(("check", "format"), [("reading", "bare"), ("writing", "label")])
def test_a_format_that_needs_an_example_is_not_called_ok(suites, check, format):
    verdict = suites[format].verdict(check)
    assert (verdict.status, f'FormatExample("{format}"' in verdict.message) == ("skipped", True)


def test_the_manuals_format_passes(bench, cli):
    page = (Path(__file__).parents[3] / "docs" / "hooks.md").read_text("utf-8")
    (source,) = re.findall(r"(?s)```python\n((?:(?!```).)*class FortuneReader.*?)```", page)
    folder = bench.folder("dj-acme", source, hooks=["format.mine"])
    assert "ok      fortunes format" in cli("pack", "check", folder, "--op", "fortunes").out
    module = folder / "dj_acme" / "__init__.py"
    module.write_text(module.read_text().replace("rows.views()", "rows.views()[1:]"))
    bench.forget()
    out = cli("pack", "check", folder, "--op", "fortunes", status=1).out
    assert "FAILED  fortunes format" in out


def test_a_plugin_whose_formats_cannot_be_found_is_named(bench, cli):
    source = "@hookimpl\ndef dj_writer(format):\n    return Writer() if len(format) > 99 else None"
    folder = bench.folder("dj-acme", source, hooks=["format.mine"])
    assert "skipped mine format" in cli("pack", "check", folder, "--op", "mine").out


def test_a_fault_in_a_library_is_placed_in_the_packs_own_code(suites):
    file = inspect.getfile(type(suites["sound"].checked.reader))
    message = suites["unparsed"].verdict("reading").message
    assert "JSONDecodeError" in message
    assert f"Remedy: see {file}, line " in message


@pytest.mark.parametrize(
    ("source", "problem"),
    [
        (
            "@hookimpl\ndef dj_reader():\n    return Sound(None)",
            "dj_reader answers for every format",
        ),
        ("@hookimpl\ndef dj_writer():\n    return Plain()", "dj_writer answers for every format"),
        ("def dj_writer(format):\n    return None", "with @hookimpl"),
    ],
)
def test_a_hook_that_answers_always_or_is_never_asked_fails(bench, source, problem):
    source = SOURCE.partition("class Raises")[0] + source
    with closing(Kit(bench.folder("dj-acme", source, hooks=["format.mine"]))) as kit:
        last = kit.suites[-1]
        verdict = last.verdict(next(iter(last.checks)))
    assert (verdict.status, problem in verdict.message) == ("failed", True)
