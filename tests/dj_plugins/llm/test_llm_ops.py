"""The LLM ops, against the stand-in server."""

import base64
import io
import json
import os
import random
import shutil
import subprocess
import sys
import time
from collections import Counter
from email.utils import formatdate
from pathlib import Path

import pytest
from PIL import Image

from dj_core import DjError, Pipeline, RecipeError, ServiceBusy, UsageError, run
from dj_core.runtime.slow import retrying
from dj_plugins.llm import StandInServer
from dj_plugins.llm.answers import DEFAULT_BASE_URL
from dj_plugins.llm.client import failure
from dj_plugins.llm.stand_in import completion, echo, last_message
from dj_plugins.views import analyze
from tests.support.files import read_jsonl
from tests.support.formats import convert, errors_of, in_a_new_folder, jsonl, saved  # noqa: F401
from tests.support.processes import interrupt, start, wait_until

ROWS = [{"text": f"row {n}" + "!" * (n % 7)} for n in range(400)]
TEXTS = [row["text"] for row in ROWS]
ASK = {"api_model": "m", "prompt": "{text}"}


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(retrying, "_FIRST_WAIT", 0.01)
    with StandInServer(key="sk-right-key") as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.base_url)
        monkeypatch.setenv("OPENAI_API_KEY", server.key)
        yield server


def ask(rows=ROWS, *later, settings=(), **params):
    op = {"llm_mapper": {**ASK, **params}}
    return convert(saved("in.jsonl", jsonl(rows)), "res.jsonl", op, *later, np=2, **dict(settings))


def in_memory(name, rows, **params):
    return Pipeline([{name: {"api_model": "m", **params}}]).process(rows)


def test_each_answer_is_bought_once_from_a_server_that_is_full_and_flaky(server):
    chance = random.Random(0)
    server.capacity, server.latency = 20, lambda request: 0.02
    server.answer = lambda request: 500 if chance.random() < 0.05 else echo(request)
    report = ask(ROWS + ROWS[:50], max_concurrency=60)
    assert read_jsonl("res.jsonl") == [{**row, "answer": row["text"]} for row in ROWS + ROWS[:50]]
    assert sorted(server.answered) == sorted(TEXTS)
    assert server.throttled < 200
    assert report.ops[0].counters == {
        "cache_hits": 50,
        "requests": len(server.requests),
        "retries": len(server.requests) - 400,
        "prompt_tokens": 800,
        "completion_tokens": 400,
        "tokens": 1200,
    }
    server.requests.clear()
    report = ask(ROWS, {"text_length_filter": {"text_key": "answer", "min_len": 12}}, timeout=5)
    assert (server.requests, report.rows_out) == ([], sum(len(text) >= 12 for text in TEXTS))


def test_the_request_is_what_the_parameters_say(server):
    params = {"system": "Speak {meta.lang}.", "temperature": 0, "max_tokens": 9, "stop": ["\n"]}
    rows = [{"text": "a", "meta": {"lang": "Welsh"}}]
    in_memory("llm_mapper", rows, prompt="Say {text}", sampling_params={"top_k": 3}, **params)
    assert server.requests == [
        {
            "model": "m",
            "messages": [
                {"role": "system", "content": "Speak Welsh."},
                {"role": "user", "content": "Say a"},
            ],
            "temperature": 0,
            "max_tokens": 9,
            "stop": ["\n"],
            "top_k": 3,
        }
    ]


@pytest.mark.parametrize(
    ("prompt", "sent"),
    [
        ("{text} {n}", "{n} {0} %s 7"),
        ('{n} as {"a": {"b": 1}}', '7 as {"a": {"b": 1}}'),
        ('{n} as {{"a": {{"b": 1}}}} {{n}}', '7 as {"a": {"b": 1}} {n}'),
        ('{"n": {n}} {} {a: 1} {a, b}', '{"n": 7} {} {a: 1} {a, b}'),
        ("{ my list }", '["é",null]'),
    ],
)
def test_only_the_places_of_a_prompt_are_filled_in(server, prompt, sent):
    rows = [{"text": "{n} {0} %s", "n": 7, "my list": ["é", None]}]
    assert in_memory("llm_mapper", rows, prompt=prompt).rows[0]["answer"] == sent


@pytest.mark.parametrize(
    ("params", "problem"),
    [
        ({"prompt": "Rate {{text}}"}, "names no field"),
        ({"schema": {"type": "objekt"}}, "no JSON schema"),
        ({"schema": {"topic": "string"}}, "no JSON schema"),
        ({"sampling_params": {"stream": True}}, "cannot set 'stream'"),
    ],
)
def test_mistakes_in_the_recipe_are_named(params, problem):
    with pytest.raises(RecipeError, match=problem):
        Pipeline([{"llm_mapper": {**ASK, **params}}])


@pytest.mark.parametrize(
    ("params", "problem"),
    [
        ({"base_url": "localhost:8000"}, "is no address"),
        ({"base_url": "http://me:word@localhost/v1"}, "must not hold a login"),
        ({"base_url": "https://example.invalid/v1"}, "DJ_OFFLINE"),
        ({"prompt": "{txet}"}, "Did you mean 'text'"),
    ],
)
def test_a_run_that_cannot_work_sends_nothing(server, params, problem):
    with pytest.raises(UsageError, match=problem):
        ask(**params)
    assert not server.requests


def test_an_unusable_answer_costs_its_row_and_is_not_bought_again(server):
    refusal = {"choices": [{"message": {"content": None, "refusal": "I cannot"}}]}
    replies = {
        "long": (400, "RefusedRequest: the server answered 400"),
        "cut": (completion('{"score": 1}', "length"), "raise max_tokens"),
        "null": (completion(None), "is null, not text"),
        "refused": (refusal, "the model refused: I cannot"),
        "prose": ("Seven.", "is not JSON: 'Seven.'"),
        "text": ('{"score": "7"}', "no number as 'score'"),
        "flag": ('{"score": true}', "no number as 'score'"),
        "nan": ('{"score": NaN}', "is not JSON"),
        "fenced": ('<think>hm</think>\n```json\n{"score": 7.5}\n```', None),
        "low": ('{"score": 1}', None),
    }
    server.answer = lambda request: replies[last_message(request)][0]
    source = saved("in.jsonl", jsonl({"text": text} for text in replies))
    for _ in range(2):
        report = convert(source, "res.jsonl", {"llm_score_filter": {**ASK, "min_score": 2}})
    assert read_jsonl("res_stats.jsonl") == [{"__dj__stats__": {"llm_score": 7.5}}]
    for error, (_, problem) in zip(errors_of(report), list(replies.values())[:8], strict=True):
        assert problem in error["error"]
    assert set(Counter(server.answered).values()) == {1}
    assert server.requests[0]["response_format"]["json_schema"]["strict"]


def test_a_schema_is_sent_and_the_answer_is_held_to_it(server):
    schema = {"type": "object", "properties": {"n": {"type": "integer", "maximum": 3}}}
    rows = [{"text": "ab"}, {"text": "abcde"}]
    result = in_memory("llm_mapper", rows, prompt="{text}", schema=schema, output_key="meta.x")
    assert result.rows == [{"text": "ab", "meta": {"x": {"n": 2}}}]
    assert "breaks the schema at $.n" in result.errors[0]["error"]
    described = {"name": "answer", "schema": schema, "strict": False}
    assert server.requests[0]["response_format"] == {
        "type": "json_schema",
        "json_schema": described,
    }
    assert result.report.plan["body"][0]["params"]["schema"] == schema


def test_a_row_that_gets_no_answer_in_time_is_an_error(server):
    server.latency = lambda request: 3600 if last_message(request) == TEXTS[3] else 0
    (error,) = errors_of(ask(ROWS[:20], timeout=0.3))
    assert (error["line"], "within timeout (0.3 s)" in error["error"]) == (4, True)


def test_rows_in_a_row_that_always_get_a_500_are_errors_in_every_run(server):
    server.answer = lambda request: 500 if last_message(request) in TEXTS[3:8] else echo(request)
    for _ in range(2):
        report = ask(ROWS[:40], settings={"outage_timeout": 5})
        assert [error["line"] for error in errors_of(report)] == [4, 5, 6, 7, 8]
        assert report.ops[0].counters["retries"] == 5 * (retrying.ATTEMPTS - 1)


def test_images_are_sent_and_a_changed_file_is_asked_about_again(server):
    Image.new("RGB", (3, 2)).save("a.jpg")
    Image.new("RGB", (4, 2)).save("b.bmp")
    rows = [{"text": "x", "images": ["a.jpg", "b.bmp"]}, {"text": "y", "images": ["gone.png"]}]
    assert [error["line"] for error in errors_of(ask(rows, image_key="images"))] == [2]
    *images, text = server.requests[0]["messages"][0]["content"]
    heads, data = zip(*(image["image_url"]["url"].split(",") for image in images), strict=True)
    assert heads == ("data:image/jpeg;base64", "data:image/png;base64")
    assert base64.b64decode(data[0]) == Path("a.jpg").read_bytes()
    assert Image.open(io.BytesIO(base64.b64decode(data[1]))).size == (4, 2)
    assert text == {"type": "text", "text": "x"}
    ask(rows, image_key="images")
    Image.new("RGB", (30, 20)).save("a.jpg")
    ask(rows, image_key="images")
    assert len(server.requests) == 2


def test_a_wrong_key_stops_the_run_and_is_written_nowhere(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-wrong-key")
    with pytest.raises(DjError, match=r"401.*\$\{OPENAI_API_KEY\}.*Set OPENAI_API_KEY"):
        ask(max_concurrency=20)
    assert len(server.requests) <= 20
    assert not os.path.exists("res.jsonl")
    assert not [p for p in Path().rglob("*") if p.is_file() and b"sk-wrong" in p.read_bytes()]


def test_an_outage_stops_the_run_and_the_next_one_buys_the_rest(server):
    server.answer = lambda request: 503 if len(server.answered) >= 150 else echo(request)
    with pytest.raises(DjError, match="has had no answer for"):
        ask(settings={"outage_timeout": 0.5})
    server.stop()
    with pytest.raises(DjError, match="Cannot connect"):
        ask(settings={"outage_timeout": 0.5})
    server.answer = echo
    server.start()
    assert ask().rows_out == 400
    assert sorted(server.answered) == sorted(TEXTS)


def test_a_budget_of_tokens_lets_the_calls_in_flight_finish(server):
    server.latency = lambda request: 0.02
    with pytest.raises(DjError, match="budget of 300 tokens"):
        ask(settings={"budget": {"tokens": 300}}, max_concurrency=10)
    assert 100 <= len(server.requests) <= 130
    ask()
    assert sorted(map(last_message, server.requests)) == sorted(TEXTS)


def test_a_killed_run_loses_only_the_calls_in_flight(server):
    server.latency = lambda request: 0.02
    op = {"llm_mapper": {**ASK, "max_concurrency": 10}}
    recipe = {"dataset_path": saved("in.jsonl", jsonl(ROWS)), "export_path": "res.jsonl"}
    saved("recipe.json", json.dumps({**recipe, "np": 2, "process": [op]}))
    command = [Path(sys.executable).with_name("dj"), "run", "recipe.json"]
    job = start(command)
    wait_until(lambda: len(server.answered) > 150, job)
    interrupt(job)
    assert not os.path.exists("res.jsonl")
    summary = subprocess.check_output(command, text=True)
    assert [row["answer"] for row in read_jsonl("res.jsonl")] == TEXTS
    assert len(server.requests) <= 400 + 10
    assert "requests" in summary


def test_an_analysis_and_the_run_buy_each_answer_once(server):
    recipe = {"dataset_path": saved("in.jsonl", jsonl(ROWS[:30])), "export_path": "out/res.jsonl"}
    recipe["process"] = [{"llm_score_filter": {**ASK, "min_score": 5}}]
    kept = [analyze(recipe).sections[0].rows_out for _ in range(2)]
    assert kept == [run(recipe).rows_out] * 2
    assert sorted(server.answered) == sorted(TEXTS[:30])


def test_failures_are_told_apart():
    assert failure(429, b"{}", "2").wait == 2
    assert 25 < failure(503, b"", formatdate(time.time() + 30, usegmt=True)).wait <= 30
    assert isinstance(failure(429, b"{}", "soon"), ServiceBusy)
    assert isinstance(failure(429, b'{"error": {"code": "insufficient_quota"}}'), DjError)
    assert "base_url" in str(failure(404, b"<html>"))


@pytest.mark.parametrize(
    ("reply", "remedy"),
    [
        ([{"error": {"message": "API key not valid. Please pass a valid one."}}], "OPENAI_API_KEY"),
        ({"error": "Incorrect API key provided"}, "OPENAI_API_KEY"),
        ({"error": {"message": "Unsupported parameter: 'max_tokens'"}}, "Mend that"),
        ({"error": {"message": "Too long: 'API key not valid'"}}, None),
    ],
)
def test_a_400_that_every_row_would_get_stops_the_run(reply, remedy):
    error = failure(400, json.dumps(reply).encode())
    assert isinstance(error, DjError) == bool(remedy)
    assert (remedy or "Too long") in str(error)


def test_a_server_with_a_short_name_needs_no_key(monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    monkeypatch.delenv("DJ_OFFLINE", raising=False)
    Pipeline([{"llm_mapper": {**ASK, "base_url": "http://api/v1"}}]).recipe.preflight()
    with pytest.raises(UsageError, match="set OPENAI_API_KEY"):
        Pipeline([{"llm_mapper": {**ASK, "base_url": DEFAULT_BASE_URL}}]).recipe.preflight()


def test_a_budget_of_requests_holds_for_rows_with_images(server):
    Image.new("RGB", (3, 2)).save("a.jpg")
    rows = [{**row, "images": ["a.jpg"]} for row in ROWS[:60]]
    with pytest.raises(DjError, match="budget of 5 requests"):
        ask(rows, settings={"budget": {"requests": 5}}, image_key="images")
    assert len(server.requests) == 5


@pytest.mark.parametrize("subject", ["quality", "difficulty"])
def test_a_rating_is_the_mean_of_its_dimensions(server, subject):
    params = {"input_keys": ["q", "a"], "field_names": ["Q", "A"], "min_score": 0.6}
    params |= {"field_template": "{field_name}{field_data}", "input_template": "{data}"}
    rows = [{"q": "{a}", "a": "x"}, {"q": "1", "a": "2"}, {"q": "", "a": ""}]
    result = in_memory(f"llm_{subject}_score_filter", rows, **params)
    assert sorted(server.answered) == ["Q\n\nA", "Q1\n\nA2", "Q{a}\n\nAx"]
    assert [stats[f"llm_{subject}_score"] for stats in result.stats] == [0.8, 0.6]


def test_a_recipes_own_rubric_is_read_as_data_juicer_reads_it(server, monkeypatch):
    record = {"dimension_scores": {"a": 5, "b": 2, "c": 1}, "tags": {"topic": "sea"}}
    server.answer = lambda request: json.dumps(record)
    monkeypatch.delenv("OPENAI_BASE_URL")
    params = {
        "system_prompt": "Rate a, b.",
        "dim_required_keys": ["a", "b"],
        "api_or_hf_model": "x",
    }
    params["model_params"] = {"base_url": server.base_url}
    (stats,) = Pipeline([{"llm_quality_score_filter": params}]).process(ROWS[:1]).stats
    assert (stats["llm_quality_score"], stats["llm_quality_tags"]) == (0.7, '{"topic":"sea"}')
    assert "response_format" not in server.requests[0]
    assert server.requests[0]["model"] == "x"


def test_questions_are_written_and_improved(server):
    text = (
        "Human: Why? Assistant: Humans ask.\nHuman: How?\nAssistant: So. Human: Who? Assistant: I"
    )
    result = in_memory("generate_qa_from_text_mapper", [{"text": text}, {"text": "no"}], max_num=2)
    pairs = [(row["query"], row["response"]) for row in result.rows]
    assert pairs == [("Why?", "Humans ask."), ("How?", "So.")]
    assert "has no question and answer" in result.errors[0]["error"]
    server.answer = lambda request: "Sure!\n" + echo(request).replace("?", " then?")
    improved = in_memory("optimize_qa_mapper", result.rows).rows
    assert [row["query"] for row in improved] == ["Why then?", "How then?"]


def test_a_local_model_without_data_juicer_is_refused_with_both_remedies(monkeypatch):
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    with pytest.raises(UsageError, match=r"set base_url, or run pip install"):
        Pipeline(["optimize_qa_mapper"]).process([])


def test_the_example_of_a_fine_tuning_set(server):
    example = Path(__file__).parents[3] / "examples/fine-tuning"
    best = ("less dense", "reversed copy", "Lisbon")
    server.answer = lambda r: json.dumps({"score": 9 * any(b in last_message(r) for b in best)})
    paths = {"dataset_path": example / "conversations.jsonl", "export_path": "res.jsonl"}
    report = run(example / "recipe.yaml", api_model="m", **paths)
    assert [op.dropped for op in report.ops] == [0, 2, 1, 0, 3]
    answers = [row["messages"][-1]["content"] for row in read_jsonl("res.jsonl")]
    assert [sum(part in answer for answer in answers) for part in best] == [1, 1, 1]
    assert len(server.requests) == 6


def test_the_stored_cache_of_version_1_still_answers(server):
    cache = shutil.copy(Path(__file__).parents[2] / "stored/results-1.sqlite", "results.sqlite")
    params = {**ASK, "prompt": "Say {text}"}
    ops = [{"llm_mapper": {**params, "temperature": 0}}, {"llm_score_filter": params}]
    result = Pipeline(ops, result_cache=cache).process([{"text": "one"}])
    assert (result.rows[0]["answer"], result.stats) == ("Say one", [{"llm_score": 7}])
    assert not server.requests
