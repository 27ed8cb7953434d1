"""Recipes that every executor must run alike, and all that a run leaves behind."""

import ctypes
import faulthandler
import json
import os
import random
import time
from pathlib import Path

import pytest
from PIL import Image

from dj_core import DjError, Mapper, Pipeline, branch, current_worker, loop
from dj_plugins.llm import StandInServer
from tests.support.files import read_jsonl, write_jsonl
from tests.support.ops import (
    CommonTokenDeduplicator,
    FieldGrouper,
    LongestSelector,
    QuotientFilter,
    ReplaceMapper,
    SplitMapper,
    TokenCountFilter,
)

ROW_COUNT = 400
IN_ORDER = {
    "fusion_strategy": "greedy",
    "fuse_opt_level": 1,
    "keep_rejects": True,
    "open_tracer": True,
    "trace_num": 3,
}
RECIPES = {
    "row-wise": (
        [
            "whitespace_normalization_mapper",
            {"words_num_filter": {"min_num": 5}},
            TokenCountFilter(),
            SplitMapper(),
            branch("n > 2", [ReplaceMapper(old="w1", new="one")], [QuotientFilter(min_value=7)]),
            loop("changed", [ReplaceMapper(old="aa", new="a")]),
            {"image_shape_filter": {"min_width": 10}},
        ],
        IN_ORDER,
    ),
    "whole-dataset": (
        [
            {"ray_bts_minhash_deduplicator": {"window_size": 2}},
            CommonTokenDeduplicator(most=60),
            LongestSelector(top=200),
            QuotientFilter(),
        ],
        IN_ORDER,
    ),
    "sampled": (
        [
            {"token_budget_selector": {"tokens": 100, "group_key": "n", "count_key": "n"}},
            "shuffle_selector",
        ],
        IN_ORDER,
    ),
    "probed": (
        [{"text_length_filter": {"min_len": 30}}, TokenCountFilter(max_num=12), FieldGrouper()],
        {},
    ),
}
every_recipe = pytest.mark.parametrize("recipe", RECIPES)


def write_inputs():
    """Rows with copies, missing images, values that JSON readers retype, and broken lines."""
    rng, rows = random.Random(0), []
    Path("data").mkdir()
    for width in (8, 16):
        Image.new("RGB", (width, 8)).save(f"data/{width}.png")
    for number in range(ROW_COUNT):
        words = [f"w{rng.randrange(60)}" for _ in range(rng.randrange(2, 14))]
        text = " ".join([*words, rng.choice(["aaaaa", "x | y", "untokenisable", "中文", "z"])])
        rows.append(
            {
                "id": number,
                "text": rows[number // 2]["text"] if number % 7 == 6 else text,
                "n": number % 5,
                "images": [rng.choice(["8.png", "16.png", "16.png", "16.png", "missing.png"])],
                "odd": rng.choice([1, 1.0, "2020-01-01", None, 1 << 70, {}]),
            }
        )
    for name, half in (("a", rows[: ROW_COUNT // 2]), ("b", rows[ROW_COUNT // 2 :])):
        with write_jsonl(Path(f"data/{name}.jsonl"), half).open("ab") as file:
            file.write(b'{"text": \n{"text": "\xff"}\n')


def run_on(executor, ops, **settings):
    pipeline = Pipeline(ops, **{"executor_type": executor, "np": 2, **settings})
    return pipeline.run("data/*.jsonl", f"{executor}/res.jsonl")


def left_by(executor, recipe):
    """Every file's bytes; of the report, the counts that the order of ops cannot change."""
    ops, settings = RECIPES[recipe]
    run_on(executor, ops, **settings)
    paths = (path for path in Path(executor).rglob("*") if path.is_file())
    left = {str(path.relative_to(executor)): path.read_bytes() for path in paths}
    report = json.loads(left.pop("res.run/report.json"))
    if settings is not IN_ORDER:
        return {name: left[name] for name in ("res.jsonl", "res_stats.jsonl")}
    counts = [{**op, "seconds": 0} for op in report["ops"]], report["blocks"]
    return {**left, "counts": [*counts, *(report[f"rows_{n}"] for n in ("in", "out", "failed"))]}


def assert_same_as_default(executor, recipe):
    expected = left_by("default", recipe)
    assert all(expected.values())
    assert recipe != "row-wise" or b", in compute" in expected["res.run/tracebacks.txt"]
    assert left_by(executor, recipe) == expected


class Deadly(Mapper):
    how: str

    def process(self, row):
        if row["id"] == 33:
            if self.how in ("exit", "panic"):
                raise SystemExit if self.how == "exit" else BaseException
            faulthandler.disable()
            time.sleep(600) if self.how == "hang" else ctypes.string_at(0)
        return {}


def assert_isolates(executor, how, cause, **settings):
    run_on(executor, [Deadly(how=how)], **settings)
    ids = [row["id"] for row in read_jsonl(f"{executor}/res.jsonl")]
    assert ids == [number for number in range(ROW_COUNT) if number != 33]
    errors = read_jsonl(f"{executor}/res.run/errors.jsonl")
    (error,) = (error for error in errors if error["op"] == "deadly")
    assert (error["line"], cause in error["error"]) == (34, True)


class Placed(Mapper):
    """Notes where each row was processed."""

    def process(self, row):
        time.sleep(0.005)
        return {"rank": current_worker().rank, "pid": os.getpid()}


class Blocked(Mapper):
    """Fails the run, late in the input, while the file `blocked` exists."""

    pure = False

    def process(self, row):
        if row["id"] == 300 and os.path.exists("blocked"):
            raise ValueError("blocked")
        return {}


def assert_resumes(executor):
    ops = [Blocked(skip_op_error=False)]
    Path("blocked").touch()
    with pytest.raises(DjError, match=r"blocked failed on line 101 of data/b\.jsonl"):
        run_on(executor, ops)
    assert not Path(executor, "res.jsonl").exists()
    Path("blocked").unlink()
    assert 250 < run_on(executor, ops).rows_resumed < ROW_COUNT
    assert [row["id"] for row in read_jsonl(f"{executor}/res.jsonl")] == list(range(ROW_COUNT))
    assert sorted(os.listdir(f"{executor}/res.run")) == ["errors.jsonl", "report.json"]


def assert_buys_each_answer_once(executor):
    """A budget stops the first run while it has requests in flight."""
    rows = [{"text": f"row {n}"} for n in range(200)]
    write_jsonl(Path("asked.jsonl"), rows)
    with StandInServer(latency=lambda request: 0.02) as server:
        params = {"api_model": "m", "prompt": "{text}", "base_url": server.base_url}
        pipeline = Pipeline([{"llm_mapper": {**params, "max_concurrency": 8}}], np=2)
        with pytest.raises(DjError, match="budget of 120 requests"):
            pipeline.run(
                "asked.jsonl", "res.jsonl", executor_type=executor, budget={"requests": 120}
            )
        assert len(server.requests) == 120
        pipeline.run("asked.jsonl", "res.jsonl", executor_type=executor)
    assert read_jsonl(Path("res.jsonl")) == [{**row, "answer": row["text"]} for row in rows]
    assert (len(server.requests), server.peak <= 8) == (200, True)
