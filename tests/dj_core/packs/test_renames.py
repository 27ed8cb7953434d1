"""A pack renames an op or a parameter, and what used the old name keeps working."""

import json
import shutil
import sys
from contextlib import closing
from pathlib import Path
from typing import ClassVar

import pytest

from dj_core import InterVar, Mapper, Pipeline, RecipeError, Shared, UsageError, load_recipe, run
from dj_core.plan.visitor import steps
from dj_core.sdk.kit.checks import Kit
from tests.support.files import read_jsonl, write_jsonl
from tests.support.packs import a_filter, build

SOURCE = """
class {op}(Filter):
    "Keep the short rows."
    {old_op_names}
    {old_param_names}
    costly, results_version = True, 1
    text_key: Reads[str] = "text"
    {param}: int = 100
    {mark}: str = "-"
    other: int = 0
    bounds = (Bounds("size", high="{param}"),)

    def compute_stats(self, row):
        count("calls")
        return {{"size": len(row[self.text_key] + self.{mark})}}

class {op}Deduplicator(Deduplicator):
    {old_deduplicator}
    {old_mark}
    {mark}: str = "-"

    def compute_keys(self, row):
        return row["text"] + self.{mark}
"""
BEFORE = SOURCE.format(
    op="Short",
    param="most",
    mark="tail",
    **dict.fromkeys(["old_op_names", "old_param_names", "old_deduplicator", "old_mark"], ""),
)
AFTER = SOURCE.format(
    op="Brief",
    param="max_size",
    mark="ending",
    old_op_names="old_op_names = ('short', 'curt')",
    old_param_names=(
        "old_param_names = {'most': 'max_size', 'tail': 'ending', 'limit_to': 'max_size'}"
    ),
    old_deduplicator="old_op_names = ('short_deduplicator',)",
    old_mark="old_param_names = {'tail': 'ending'}",
)
RIVAL = a_filter("Short")
ROWS = [{"text": "ab"}, {"text": "abcdefgh"}]
PATHS = {"dataset_path": "in.jsonl", "export_path": "res.jsonl", "np": 1}


def upgrade(bench, version="2.0"):
    for folder in (*bench.site.glob("dj_acme*"), *bench.root.glob("dj-acme-*")):
        shutil.rmtree(folder)
    bench.install("dj-acme", AFTER, version)


@pytest.fixture
def renamed(bench):
    upgrade(bench)
    write_jsonl("in.jsonl", ROWS)
    return bench


def only_step(process, overrides=None, **settings):
    (step,) = steps(load_recipe({**settings, "process": [process]}, overrides).plan.body)
    return step


def test_an_old_recipe_runs_and_each_old_name_is_warned_of_at_its_line(renamed, caplog):
    Path("r.yaml").write_text("op_list_to_trace: [short]\nprocess:\n- short:\n    most: 5\n")
    report = run("r.yaml", **PATHS, open_tracer=True)
    assert read_jsonl("res.jsonl") == ROWS[:1]
    assert caplog.messages == [
        "r.yaml, line 3: the op 'short' is now called 'brief'.",
        "r.yaml, line 4: brief: the parameter 'most' is now called 'max_size'.",
        "r.yaml, line 1: the op 'short' is now called 'brief'.",
    ]
    assert len(read_jsonl("res.run/trace/00-brief.jsonl")) == 1
    caplog.clear()
    assert load_recipe(report.plan).plan.body == load_recipe("r.yaml").plan.body
    assert not [message for message in caplog.messages if not message.startswith("r.yaml")]


@pytest.mark.parametrize(
    ("process", "overrides", "settings"),
    [
        ({"dj-acme/curt": {"limit_to": 5}}, {}, {}),
        ({"brief": {"max_size": 9}}, {"short.most": 5}, {}),
        ({"brief": {"max_size": 9}}, {"brief.most": 5}, {}),
        ({"short": {"most": 9}}, {"brief.max_size": 5}, {}),
        ({"short": {"most": 9}}, {"dj-acme/short.most": 5}, {}),
        ("brief", {}, {"most": 5}),
        ({"brief": {"most": 5}}, {}, {"max_size": 9}),
    ],
)
def test_either_name_serves_in_every_place(renamed, caplog, process, overrides, settings):
    step = only_step(process, overrides, **settings)
    assert (step.name, step.pack, step.op.max_size) == ("brief", "dj-acme", 5)
    assert "is now called" in caplog.text


def test_the_command_line_takes_old_names_and_reads_values_by_their_type(renamed, cli):
    Path("r.yaml").write_text(json.dumps({**PATHS, "process": ["brief"]}))
    cli("run", "r.yaml", "--short.most", "5", "--short.tail", "007")
    assert read_jsonl("res_stats.jsonl") == [{"__dj__stats__": {"size": 5}}]


@pytest.mark.parametrize(
    ("process", "overrides", "message"),
    [
        ({"brief": {"most": 5, "max_size": 5}}, {}, "'most' and 'max_size' are one parameter"),
        ({"brief": {"most": 5, "limit_to": 6}}, {}, "give only 'max_size'"),
        ("brief", {"brief.most": 5, "short.max_size": 6}, "are one parameter"),
        ("brief", {"brief.other": 5, "short.other": 6}, "'short' and 'brief' are one op"),
    ],
)
def test_two_names_for_one_thing_are_refused(renamed, process, overrides, message):
    with pytest.raises(RecipeError, match=message):
        only_step(process, overrides)


def test_a_wrong_value_is_reported_at_the_line_of_its_old_name(renamed):
    Path("r.yaml").write_text("process:\n- brief:\n    other: 1\n    most: many\n")
    with pytest.raises(RecipeError, match="line 4: brief: max_size should be"):
        load_recipe("r.yaml")


def test_python_takes_an_old_parameter_and_warns_at_the_callers_line(renamed):
    from dj_acme import Brief

    with pytest.warns(FutureWarning, match="Brief: the parameter 'most' is now") as caught:
        ops = [Brief(most=5), Brief(max_size=9).replace(most=5), Brief.model_validate({"most": 5})]
    assert [warning.filename for warning in caught] == [__file__] * 3
    assert ops == [Brief(max_size=5)] * 3
    assert Pipeline(ops[:1]).process(ROWS).rows == ROWS[:1]
    with pytest.raises(ValueError, match="are one parameter"):
        Brief(most=5, max_size=5)

    class Derived(Brief):
        old_param_names: ClassVar = {"another": "other"}

    with pytest.warns(FutureWarning):
        assert Derived(most=1, another=2) == Derived(max_size=1, other=2)
    assert Derived.old_op_names == ()


def test_an_op_still_passes_a_parameter_to_an_inter_var_that_has_renamed_it():
    class Cut(InterVar[str]):
        old_param_names: ClassVar = {"at": "separator"}
        separator: str = " "

    with pytest.warns(FutureWarning, match="'at' is now called 'separator'"):

        class Unchanged(Mapper):
            at: str = ","
            inherited, given = Shared(Cut), Shared(Cut, at=";")

    assert (Unchanged().inherited.separator, Unchanged().given.separator) == (",", ";")


def test_what_the_old_version_stored_still_serves(bench, cli):
    bench.install("dj-acme", BEFORE)
    write_jsonl("in.jsonl", ROWS)
    process = [
        {"short": {"most": 5, "tail": "!", "other": 1}},
        {"short_deduplicator": {"tail": "!"}},
    ]
    Path("r.yaml").write_text(json.dumps({**PATHS, "process": process}))
    Path("plan.json").write_text(cli("explain", "r.yaml", "--json").out)
    assert run("r.yaml", **{"short_deduplicator.save_index": "seen"}).ops[0].counters["calls"] == 2

    upgrade(bench)
    report = run("plan.json")
    assert read_jsonl("res.jsonl") == ROWS[:1]
    assert (report.ops[0].name, report.ops[0].counters) == ("brief", {"cache_hits": 2})
    assert run("r.yaml", **{"short_deduplicator.against": ["seen"]}).rows_out == 0
    with pytest.raises(UsageError, match='ending: "!", not "-"'):
        run({**PATHS, "process": [{"brief_deduplicator": {"against": ["seen"]}}]})


def test_an_old_name_clashes_like_any_other(renamed, cli):
    renamed.install("dj-rival", RIVAL)
    with pytest.raises(RecipeError, match="dj-acme/short or dj-rival/short"):
        only_step("short")
    assert only_step("short", requires=["dj-acme"]).name == "brief"
    assert only_step("short", requires=["dj-rival"]).pack == "dj-rival"
    assert cli("pack", "list", "--no-import").out.count("its op 'short' is also in") == 2
    both = load_recipe({"process": ["brief", "dj-rival/short"]}, {"short.limit": 7}).plan.body
    assert [step.op.model_fields_set for step in both] == [set(), {"limit"}]


@pytest.mark.parametrize("locked_before", [True, False])
def test_a_lock_settles_a_clash_by_either_name(bench, cli, locked_before):
    bench.install("dj-acme", BEFORE) if locked_before else upgrade(bench, "1.0")
    Path("r.yaml").write_text("process: [short]")
    cli("pack", "lock", "r.yaml")
    upgrade(bench, "1.0")
    bench.install("dj-rival", RIVAL + a_filter("Brief"))
    for name in ("short", "brief"):
        Path("r.yaml").write_text(f"process: [{name}]")
        assert load_recipe("r.yaml").plan.body[0].pack == "dj-acme"


def test_a_newer_built_in_name_yields_to_a_packs_old_one(bench):
    bench.install("dj-acme", AFTER.replace("'curt'", "'url_filter'"))
    assert only_step("url_filter").name == "brief"


def test_dj_ops_finds_an_old_name_without_importing_the_pack(renamed, cli):
    shown = cli("ops", "short")
    assert shown.out.startswith("brief (filter from dj-acme")
    assert "most is an old name of max_size." in shown.out
    assert "'short' of dj-acme is now called 'brief'" in shown.err
    assert "\nshort " not in cli("ops").out
    assert "dj_acme" not in sys.modules


def test_an_op_in_a_file_keeps_its_old_name_too(bench):
    Path("ops.py").write_text("from dj_core import *\n" + AFTER)
    assert only_step("short", custom_operator_paths=["ops.py"]).name == "brief"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("'curt'", "'brief_deduplicator'", "which dj_acme:BriefDeduplicator has too"),
        ("'curt'", "'short_deduplicator'", "has too"),
        ("'curt'", "'a/b'", "use letters"),
        ("('short', 'curt')", "'short'", "must be a tuple"),
        ("'most': 'max_size'", "'max_size': 'most'", "a key must be a name that is gone"),
    ],
)
def test_sync_refuses_a_wrong_declaration(bench, old, new, message):
    with pytest.raises(UsageError, match=message):
        bench.folder("dj-acme", AFTER.replace(old, new))


def test_an_index_says_which_pack_has_an_op_by_its_old_name(bench, cli, monkeypatch):
    build(bench.folder("dj-acme", AFTER), bench.wheels)
    cli("index", "build", bench.wheels, "--out", "index")
    monkeypatch.setenv("DJ_INDEX", "index")
    with pytest.raises(RecipeError, match="dj pack install dj-acme"):
        load_recipe({"process": ["curt"]})


def test_the_authors_tools_know_the_old_names(bench, cli):
    folder = bench.folder("dj-acme", AFTER)
    assert (
        "old name of brief" in cli("pack", "add", "filter", "curt", "--path", folder, status=2).err
    )
    assert not (folder / "dj_acme" / "curt.py").exists()
    examples = "from dj_core import Example\nEXAMPLES = [Example('curt')]"
    (folder / "dj_acme" / "dj_examples.py").write_text(examples)
    with closing(Kit(folder)) as kit:
        assert "call it 'brief'" in kit.suites[0].verdict("imports").message
