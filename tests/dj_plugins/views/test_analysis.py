import asyncio
import json
import os
import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from dj_core import Deduplicator, Pipeline, Reads, UsageError, run
from dj_core.cli.main import main
from dj_plugins.views import analyze
from tests.support.files import read_jsonl, write_jsonl
from tests.support.ops import BytesFilter, FieldFilter, ReplaceMapper
from tests.support.tuning import GUARDED, TANGLED, make_rows, recipe_for, run_counts


def counts(section):
    return {op.index: (op.rows_in, op.dropped, op.failed) for op in section.ops}


def table(section):
    return pq.read_table(section.stats).to_pylist()


@pytest.mark.parametrize("settings", [{}, {"np": 2, "batch_size": 7, "op_fusion": False}])
def test_counts_equal_a_run(tmp_path, settings):
    recipe = recipe_for(tmp_path, TANGLED, **settings)
    (section,), report = analyze(recipe).sections, run(recipe)
    assert counts(section) == run_counts(report, counts(section))
    assert all(op.dropped for op in section.ops)
    assert (section.rows_in, section.rows_out) == (report.rows_in, report.rows_out)
    assert sum(row["kept"] for row in table(section)) == report.rows_out


def test_filters_after_a_deduplicator_see_the_rows_that_it_prefers(tmp_path):
    rows = [{"text": "a"}, {"text": "a   "}]
    op = {"prefer": "longest", "save_index": str(tmp_path / "index")}
    process = [{"document_deduplicator": op}, {"bytes_filter": {"min_len": 2}}]
    (section,) = analyze(recipe_for(tmp_path, process, rows)).sections
    assert (section.rows_in, section.rows_out) == (2, 1)
    assert [row["kept"] for row in table(section)] == [False, True]
    assert not (tmp_path / "index").exists()


def test_on_its_own_and_only_it(tmp_path):
    rows = [{"text": "x" * size, "n": n} for size in range(10) for n in range(10)]
    process = [{"bytes_filter": {"min_len": 2}}, {"declared_filter": {"min_value": 3}}]
    (section,) = analyze(recipe_for(tmp_path, process, rows)).sections
    assert [(op.dropped, op.rejected, op.only) for op in section.ops] == [
        (20, 20, 14),
        (24, 30, 24),
    ]


def test_the_table_has_every_row_with_the_stats_that_a_run_sees(tmp_path):
    rows = make_rows(200)
    process = [
        {"bytes_filter": {"min_len": 20}},
        {"replace_mapper": {"old": "a"}},
        {"bytes_filter": {}},
        {"if": {"condition": "lang == 'zh'", "then": [{"majority_filter": {"min_value": 0}}]}},
    ]
    recipe = recipe_for(tmp_path, process, rows)
    (section,) = analyze(recipe).sections
    assert table(section) == [
        {
            "file": recipe["dataset_path"],
            "line": line,
            "kept": len(row["text"]) >= 20,
            "dropped_by": None if len(row["text"]) >= 20 else "bytes_filter",
            "bytes@0": len(row["text"]),
            "bytes@2": len(row["text"].replace("a", "")),
            "widths": row["widths"] if row["lang"] == "zh" else None,
        }
        for line, row in enumerate(rows, 1)
    ]
    assert pq.read_schema(section.stats).metadata[b"format_version"] == b"1"
    written = sorted(str(path.relative_to(tmp_path / "out")) for path in tmp_path.glob("out/*/*"))
    assert written == [
        f"res.analysis/{n}" for n in ("analysis.html", "errors.jsonl", "stats.parquet")
    ]


@pytest.mark.parametrize(
    ("values", "stored"),
    [
        ([None, 1, 2.5], [None, 1.0, 2.5]),
        ([[], [1], [2.5]], [[], [1.0], [2.5]]),
        ([1, "one", {"a": [1]}], ["1", "one", '{"a": [1]}']),
        ([True, 2**70, {}], ["true", str(2**70), "{}"]),
    ],
)
@pytest.mark.parametrize("padding", [0, 5000], ids=["one batch", "a batch each"])
def test_stats_of_mixed_types_share_a_column(tmp_path, values, stored, padding):
    rows = [{"n": value, "padding": "x" * padding} for value in values]
    (section,) = analyze(recipe_for(tmp_path, ["field_filter"], rows)).sections
    assert [row["field"] for row in table(section)] == stored


def test_a_sample_is_spread_over_the_input_and_repeats(tmp_path):
    rows = [{"n": n} for n in range(5000)]
    recipe = recipe_for(tmp_path, ["declared_filter"], rows, np=2)
    (section,) = analyze(recipe, sample=400).sections
    drawn = [row["n"] for row in table(section)]
    assert section.rows_in == len(set(drawn)) == 400
    assert [row["line"] - 1 for row in table(section)] == drawn == sorted(drawn)
    assert all(60 <= sum(n // 1000 == fifth for n in drawn) <= 100 for fifth in range(5))
    assert [row["n"] for row in table(analyze(recipe, sample=400).sections[0])] == drawn
    assert analyze(recipe, sample=9000).sections[0].rows_in == 5000


@pytest.mark.parametrize(
    "between", [{"longest_selector": {"top": 90}}, {"common_token_deduplicator": {"most": 140}}]
)
def test_filters_after_an_op_that_reshapes_the_dataset_see_what_it_gives(tmp_path, between):
    process = ["declared_filter", between, {"bytes_filter": {"min_len": 28}}, "field_grouper"]
    recipe = recipe_for(tmp_path, process)
    (first, second), report = analyze(recipe).sections, run(recipe)
    assert counts(first) | counts(second) == run_counts(report, {0, 2})
    assert (first.until, second.after, second.until) == (*between, *between, "field_grouper")
    assert len(table(first)) == 300
    assert len(table(second)) == second.rows_in == report.ops[1].rows_out
    analyze({**recipe, "process": process[:1]})
    assert not second.stats.exists()


def test_rows_that_a_filter_guards_do_not_stop_a_strict_recipe(tmp_path):
    rows = [{"text": "untokenisable", "n": 0}, {"text": "fine", "n": 5}]
    process = ["declared_filter", "quotient_filter", {"count_mapper": {"skip_op_error": False}}]
    (section,) = analyze(recipe_for(tmp_path, process, rows, skip_op_error=False)).sections
    assert counts(section) == {0: (2, 1, 0), 1: (1, 0, 0)}
    assert (section.rows_failed, read_jsonl(section.errors_file)) == (0, [])
    assert section.ops[1].guarded_error.startswith("ZeroDivisionError")


@pytest.mark.parametrize("guard", [0, 1])
def test_errors_and_totals_are_those_of_a_run(tmp_path, guard):
    process = [{"declared_filter": {"min_value": guard}}, *GUARDED[1:]]
    recipe = recipe_for(tmp_path, process, batch_size=70)
    lines = (data := Path(recipe["dataset_path"])).read_text().splitlines(keepends=True)
    data.write_text("".join([*lines[:150], "{broken\n", *lines[150:]]))
    (section,), report = analyze(recipe).sections, run(recipe)
    errors = read_jsonl(section.errors_file)
    assert errors == read_jsonl(tmp_path / "out" / "res.run" / "errors.jsonl")
    assert {"count_mapper", "while"} < (failing := {error["op"] for error in errors})
    assert ("quotient_filter" in failing) == (guard == 0)
    assert (section.rows_failed, section.rows_out) == (report.rows_failed, report.rows_out)
    ops = [*section.ops, *section.others]
    lost = sum(op.dropped - op.added for op in ops) + section.rows_failed
    assert section.rows_in - lost == section.rows_out > section.rows_in
    assert section.sources_kept == len({row["id"] for row in read_jsonl(report.outputs[0])})
    assert all(op.only <= op.dropped for op in section.ops)


def test_a_row_counts_once_however_it_is_split_or_looped(tmp_path):
    loop = [
        {"text_length_filter": {"min_len": 0, "max_len": 1}},
        {"replace_mapper": {"old": "aa", "new": "a"}},
    ]
    process = ["declared_filter", "split_mapper", {"while": {"condition": "changed", "do": loop}}]
    rows = [{"text": "a|b|c", "n": 0}, {"text": "a" * 8, "n": 5}]
    (section,) = analyze(recipe_for(tmp_path, process, rows)).sections
    assert [(op.dropped, op.rejected, op.only) for op in section.ops] == [(1, 1, 1), (1, 1, 1)]


class CrashingFilter(FieldFilter):
    def compute_stats(self, row):
        if row["n"] in (1, 4):
            os._exit(1)
        return super().compute_stats(row)


def test_a_row_that_crashes_its_worker_fails_only_if_a_run_reaches_it(tmp_path):
    rows = [{"n": n} for n in range(6)]
    recipe = recipe_for(tmp_path, ["declared_filter", CrashingFilter()], rows, np=2)
    (section,) = analyze(recipe).sections
    assert counts(section) == {0: (6, 3, 0), 1: (3, 0, 1)}
    assert [error["line"] for error in read_jsonl(section.errors_file)] == [5]


class AsyncDeduplicator(Deduplicator):
    text_key: Reads[str] = "text"

    async def compute_keys(self, row):
        await asyncio.sleep(0)
        return row[self.text_key].split()[0]


@pytest.mark.parametrize(
    "deduplicator",
    [AsyncDeduplicator(), {"document_deduplicator": {"text_key": "turns[?role=='bot'].text"}}],
    ids=["async", "path"],
)
def test_a_deduplicator_gets_its_keys_as_in_a_run(tmp_path, deduplicator):
    rows = [
        {**row, "turns": [{"role": "bot" if row["n"] % 2 else "user", "text": row["lang"]}]}
        for row in make_rows(60)
    ]
    recipe = recipe_for(tmp_path, ["declared_filter", deduplicator], rows, result_cache=True)
    (section,), report = analyze(recipe).sections, run(recipe)
    assert counts(section) == run_counts(report, {0, 1})
    assert section.ops[1].dropped
    assert (section.rows_out, section.rows_failed) == (report.rows_out, report.rows_failed)


def test_the_table_of_format_version_1_is_still_what_is_written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    stored = Path(__file__).parents[2] / "stored" / "stats-1.parquet"
    Path("analysis").mkdir()
    shutil.copy(stored, "analysis/stats.parquet")
    Path("analysis/analysis.html").touch()
    write_jsonl(Path("in.jsonl"), [{"text": t} for t in ("a b c", "a", 5, "a b c", "a b c d e f")])
    process = [
        {"words_num_filter": {"min_num": 2}},
        "document_deduplicator",
        {"words_num_filter": {"min_num": 0, "max_num": 5}},
    ]
    recipe = {"dataset_path": "in.jsonl", "np": 1, "process": process}
    (section,) = analyze(recipe, "analysis").sections
    assert pq.read_table(section.stats).equals(pq.read_table(stored), check_metadata=True)


def test_a_pipeline_built_in_python(tmp_path):
    paths = {k: v for k, v in recipe_for(tmp_path, []).items() if k.endswith("_path")}
    pipeline = Pipeline([ReplaceMapper(old="a"), BytesFilter(min_len=9)], **paths)
    analysis = analyze(pipeline.recipe, tmp_path / "elsewhere")
    assert analysis.page == tmp_path / "elsewhere" / "analysis.html"
    assert analysis.sections[0].rows_out == pipeline.run().rows_out


def test_the_command(tmp_path, capsys):
    recipe = recipe_for(tmp_path, ["quotient_filter"], [{"n": n} for n in range(10)])
    with open(recipe["dataset_path"], "a") as file:
        file.write("{broken\n")
    (path := tmp_path / "recipe.yaml").write_text(json.dumps(recipe))
    assert main(["analyze", "--config", str(path), "--quotient_filter.min_value", "3"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert lines[1].split() == ["quotient_filter", "10", "5", "5", "5"]
    assert lines[2].startswith("quotient_filter fails on 1 row, first with: ZeroDivisionError")
    assert lines[3] == "1 row could not be read"
    assert lines[4].startswith("2 rows failed in all")
    assert lines[5].startswith("11 rows in, 4 kept")
    assert str(tmp_path / "out" / "res.analysis" / "analysis.html") in lines[-1]


@pytest.mark.parametrize(
    ("process", "options", "message"),
    [
        (["token_set_deduplicator"], {}, "has no filter"),
        (["bytes_filter"], {"sample": 0}, "--sample must be 1 or more"),
        (["bytes_filter"], {"page_rows": -1}, "--page-rows must be 1 or more"),
        ([{"bytes_filter": {"text_key": "txt"}}], {}, "needs the field 'txt'"),
        (["bytes_filter"], {"out": "in.jsonl"}, "cannot create"),
    ],
)
def test_refusals_leave_nothing_behind(tmp_path, monkeypatch, process, options, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UsageError, match=message):
        analyze(recipe_for(tmp_path, process), **options)
    assert not list(tmp_path.glob("out/*/*"))
