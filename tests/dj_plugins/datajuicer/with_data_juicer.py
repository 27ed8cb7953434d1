"""Tests that need Data-Juicer. `test_bridge.py` runs them, with the plugin `acme_ops`."""

import json
import pickle
import subprocess
import sys

import pytest

from dj_core import DjError, Pipeline, Registry, UsageError, recipe_schema
from dj_plugins.datajuicer.classes import bridged_class
from dj_plugins.datajuicer.library import load_ops
from dj_plugins.llm.stand_in import StandInServer, last_message
from tests.support.files import dj, read_jsonl, write_jsonl

RECIPE = """
dataset_path: in.jsonl
export_path: res.jsonl
np: 2
max_error_rate: 1
process:
  - whitespace_normalization_mapper:
  - usage_counter_mapper: {usage_key: cost}
  - text_length_filter: {min_len: 3}
"""


def texts(ops, *given):
    result = Pipeline(ops).process({"id": at, "text": text} for at, text in enumerate(given))
    return [row["text"] for row in result.rows], [error["line"] for error in result.errors]


def test_a_real_op_runs_between_two_of_ours(tmp_path):
    rows = [
        {"text": " one\u00a0two ", "cost": {"prompt_tokens": 2, "completion_tokens": 3}},
        {"text": "bad", "cost": {"prompt_tokens": "x"}},
        {"text": " a  "},
        {"text": "kept", "big": 2**70},
    ]
    write_jsonl(tmp_path / "in.jsonl", rows)
    (tmp_path / "r.yaml").write_text(RECIPE)
    result = dj("run", "r.yaml", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert read_jsonl(tmp_path / "res.jsonl") == [{**rows[0], "text": "one two"}, rows[3]]
    first = read_jsonl(tmp_path / "res_stats.jsonl")[0]
    assert (first["__dj__meta__"]["total_tokens"], first["__dj__stats__"]) == (5, {"text_len": 7})
    (error,) = read_jsonl(tmp_path / "res.run" / "errors.jsonl")
    assert (error["line"], error["op"]) == (2, "usage_counter_mapper")
    plan = json.loads((tmp_path / "res.run" / "report.json").read_bytes())["plan"]
    assert json.dumps(plan).count('"bridged to Data-Juicer"') == 1


def test_explain_marks_bridged_ops():
    lines = Pipeline(["pii_redaction_mapper", "text_length_filter"]).explain().splitlines()
    assert ["pii" in line for line in lines if "[bridged to Data-Juicer]" in line] == [True]


def test_every_op_is_ours_or_bridged_or_refused_by_name():
    registry, refused = Registry(), {}
    for name in load_ops().OPERATORS.modules.keys() - {"general_fused_op"}:
        try:
            cls = registry.op(name).cls
        except UsageError as error:
            refused[name] = str(error)
            continue
        required = [name for name, field in cls.model_fields.items() if field.is_required()]
        if not required and cls.__module__.startswith("dj_plugins.datajuicer"):
            assert pickle.loads(pickle.dumps(op := cls())) == op
    assert all("ray_" in name and name in why for name, why in refused.items())


@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("clean_links_mapper", {"repl": "<>"}),
        ("text_chunk_mapper", {"max_len": 9, "split_pattern": None}),
        ("words_num_filter", {"min_num": 3, "reversed_range": True, "max_num": 9}),
        ("specified_numeric_field_filter", {"field_key": "meta.n", "min_value": 2}),
        ("document_deduplicator", {"lowercase": True}),
        ("topk_specified_field_selector", {"field_key": "meta.n", "topk": 3}),
        ("key_value_grouper", {"group_by_keys": ["meta.n"]}),
    ],
)
def test_its_ops_equal_ours(name, params):
    given = ["see http://a.org/b now", "One two", "one two", "a b c d", "x"]
    rows = [{"text": text, "meta": {"n": at % 3 + 1}} for at, text in enumerate(given)]
    ours = Pipeline([{name: params}]).process(rows)
    theirs = Pipeline([bridged_class(name)(**params)]).process(rows)
    assert (theirs.rows, theirs.stats, theirs.errors) == (ours.rows, ours.stats, [])
    assert ours.rows != rows


@pytest.mark.parametrize("params", [{}, {"batch_size": 3}])
def test_a_batched_mapper_splits_rows_and_an_error_costs_one(params):
    assert texts([{"acme_words_mapper": params}], "a b", None, "", "c") == (["a", "b", "c"], [2])


@pytest.mark.parametrize("params", [{}, {"batch_size": 2}])
def test_a_mapper_edits_each_match_of_a_path(params):
    mapper = bridged_class("whitespace_normalization_mapper")(text_key="m[1:].c", **params)
    result = Pipeline([mapper]).process([{"m": [{"c": " a "}, {"c": " b "}, {"c": " c "}]}])
    assert result.rows == [{"m": [{"c": " a "}, {"c": "b"}, {"c": "c"}]}]


def test_a_filter_computes_its_own_stats_and_can_read_earlier_ones():
    ops = [{"text_length_filter": {"min_len": 1}}, {"acme_length_filter": {"min_len": 2}}]
    result = Pipeline(ops).process([{"text": " ab "}, {"text": " c  "}])
    assert result.rows == [{"text": " ab "}]
    assert result.stats == [{"text_len": 2, "earlier": 4}]


def test_whole_dataset_ops():
    assert texts(["acme_last_deduplicator"], "ab", "", "b", "ac") == (["b", "ac"], [2])
    assert texts(["acme_longest_selector"], "a", "bcd", "ef") == (["bcd", "ef", "a"], [])
    assert texts(["acme_longest_selector"]) == ([], [])
    rows = [{"text": text, "mixed": mixed} for text, mixed in zip("abc", [1, "x", []], strict=True)]
    result = Pipeline(["acme_pairs_grouper", "acme_join_aggregator"]).process(rows)
    assert [row["__dj__batch_meta__"]["joined"] for row in result.rows] == ["a+b", "c"]
    assert result.rows[0]["mixed"] == [1, "x"]
    with pytest.raises(DjError, match="changes the field 'rank'"):
        texts(["acme_editing_selector"], "a", "b")


def test_media_paths_start_at_the_data_file_and_stay_as_written(tmp_path):
    data = write_jsonl(tmp_path / "data" / "in.jsonl", [{"pictures": ["./a.txt"]}])
    (tmp_path / "data" / "a.txt").write_text("found")
    Pipeline(["acme_read_mapper"], image_key="pictures", np=1).run(data, tmp_path / "res.jsonl")
    assert read_jsonl(tmp_path / "res.jsonl") == [{"pictures": ["./a.txt"], "content": "found"}]


@pytest.mark.parametrize(
    ("op", "says"),
    [
        ("text_action_filter", "run this yourself: pip install spacy"),
        ("acme_installing_mapper", "run this yourself: .*pip install --no-index ./acme-extra"),
        ("acme_length_filter", "'min_len' is required"),
        ({"acme_length_filter": {"min_len": "many"}}, "valid integer"),
        ({"usage_counter_mapper": {"usage_kye": "a"}}, "Did you mean 'usage_key'"),
        ("ray_repartition_pipeline", "the bridge cannot run it"),
    ],
)
def test_what_stops_a_run(op, says):
    with pytest.raises(UsageError, match=says):
        texts([op], "a")


def test_the_rest_of_the_program_may_still_start_an_installer():
    load_ops()
    assert subprocess.run([sys.executable, "-c", "pass", "pip", "install"]).returncode == 0


def test_a_failed_request_does_not_pass_as_a_score(monkeypatch):
    scores = dict.fromkeys(["clarity", "relevance", "usefulness", "fluency"], 4)
    replies = {"good": json.dumps({"dimension_scores": scores}), "prose": "Fine.", "long": 400}
    rows = [{"text": text} for text in replies]
    ops = [{"llm_analysis_filter": {"input_template": "{data}", "field_template": "{field_data}"}}]
    with StandInServer(lambda request: replies[last_message(request)], key="right") as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.base_url)
        monkeypatch.setenv("OPENAI_API_KEY", "right")
        result = Pipeline(ops).process(rows)
        assert [stats["llm_analysis_score"] for stats in result.stats] == [0.8]
        assert [error["line"] for error in result.errors] == [2, 3]
        server.key = "another"
        with pytest.raises(DjError, match="answered 401"):
            Pipeline(ops).process(rows)
    ops[0]["llm_analysis_filter"]["try_num"] = 1
    with pytest.raises(DjError, match="has had no answer"):
        Pipeline(ops, outage_timeout=0.1).process(rows)


def test_a_local_language_model_goes_to_data_juicer_and_a_served_one_does_not(monkeypatch):
    def is_bridged(name, **params):
        return "bridged to Data-Juicer" in Pipeline([{name: params}]).explain()

    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    assert is_bridged("optimize_qa_mapper")
    assert is_bridged("llm_quality_score_filter", is_hf_model=True)
    assert not is_bridged("optimize_qa_mapper", is_hf_model=False)
    assert not is_bridged("generate_qa_from_text_mapper", base_url="http://localhost:8000/v1")


def test_bridged_ops_are_described_in_listings_and_in_the_schema():
    described = bridged_class("calibrate_qa_mapper").model_fields["api_model"].description
    assert described == "API model name."
    assert described in dj("ops", "calibrate_qa_mapper").stdout
    definitions = recipe_schema()["definitions"]
    assert "api_model" in definitions["op.dj-fusion.calibrate_qa_mapper"]["properties"]
    assert "ray_image_deduplicator" not in definitions["step"]["properties"]
