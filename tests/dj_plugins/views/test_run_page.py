"""What the viewer and a notebook show of a run."""

import json
import re
import time

import pandas as pd
import pytest

from dj_core import Dataset, Filter, InterVar, Mapper, Pipeline, Reads, Shared, Writes, branch, loop
from tests.support.browser import MARKUP, opened, settle
from tests.support.files import write_jsonl
from tests.support.ops import BytesFilter, QuotientFilter, ReplaceMapper, SplitMapper
from tests.support.viewer import assert_tidy, drawn, edges, nodes, press

TEXTS = ["aaaaaaaa", "b", "cc|dd", "ee", "ff", "binary"]


class Embedding(InterVar[int]):
    text_key: Reads[str] = "text"

    def compute(self, row):
        time.sleep(0.02)
        return 1


class ScoreFilter(Filter):
    embedding = Shared(Embedding)

    def compute_stats(self, row):
        return {"score": row[self.embedding]}

    def keep(self, stats):
        return True


class Encode(Mapper):
    text_key: Reads[Writes[str]] = "text"

    def process(self, row):
        return {"text": b"x"} if row["text"] == "binary" else {}


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    source = write_jsonl(folder / "in.jsonl", [{"text": t, "n": int(t != "ee")} for t in TEXTS])
    source.write_text(source.read_text() + "{\n")
    ops = [
        loop("changed", [ReplaceMapper(old="aa", new="a")], 2),
        branch("text != ''", [BytesFilter(min_len=2), QuotientFilter(), SplitMapper()]),
        ScoreFilter(),
        Encode(),
    ]
    pipeline = Pipeline(ops, np=1, open_tracer=True, project_name=MARKUP)
    return pipeline.run(source, folder / "<u>res.jsonl")


@pytest.fixture(scope="module")
def page(browser, report, tmp_path_factory):
    with drawn(browser, report, tmp_path_factory.mktemp("page")) as drawing:
        yield drawing


def test_dropped_failed_and_added_rows_are_drawn(page, report, tmp_path):
    assert_tidy(page)
    press(page, "Fit").screenshot(path=tmp_path / "run.png")
    words = {id: node["words"] for id, node in nodes(page).items()}
    assert "1 dropped" in words["op3"]
    assert "1 added" in words["op5"]
    assert [id for id in words if "1 failed" in words[id]] == ["source", "op4", "sink"]
    assert (edges(page)["op7", "sink"][:6], report.rows_out) == ("5 rows", 4)
    collapsed = nodes(press(page, "Collapse all"))["if2"]["words"]
    press(page, "Expand all")
    assert "1 dropped, 1 added 1 failed" in collapsed


def test_a_loops_cap_has_its_own_edge(page):
    found = edges(page)
    assert found["condition0", "op1"].startswith("true: 7 rows")
    assert found["op1", "condition0"].startswith("6 rows")
    assert found["condition0", "join0"] == "false: 5 rows"
    assert found["op1", "join0"] == "after 2 rounds: 1 row"


def test_times_include_inter_vars_and_add_up(page, report):
    leaves = [node["words"] for node in nodes(page).values() if not node["open"]]
    times = re.findall(r"([\d.]+) (m?s) · (\d+)%", " ".join(leaves))
    seconds = [float(number) / (1000 if unit == "ms" else 1) for number, unit, _ in times]
    assert sum(seconds) == pytest.approx(report.seconds, rel=0.01)
    assert sum(int(share) for *_, share in times) == pytest.approx(100, abs=len(times) / 2)
    assert re.search(r"embedding: [\d.]+ m?s", nodes(page)["op6"]["words"])


def test_a_report_without_times_still_shows_its_inter_vars(browser, report, tmp_path):
    saved = {key: value for key, value in report.to_json().items() if key != "times"}
    saved["inter_vars"]["embedding"]["seconds"] = 1e6
    del saved["blocks"][0]["capped"]
    (tmp_path / "report.json").write_text(json.dumps(saved))
    with drawn(browser, tmp_path / "report.json", tmp_path) as page:
        assert "100%" in nodes(page)["op6"]["words"]
        assert edges(page)["condition0", "join0"] == "false, or after 2 rounds: 6 rows"


def test_with_the_tracer_on_a_filter_says_why_it_stayed(page):
    page.fill("#search", "score_filter")
    page.press("#search", "Enter")
    assert "not moved, because the tracer" in settle(page).inner_text("#details")


def test_a_report_a_result_and_a_dataset_draw_themselves(browser, report, tmp_path):
    frame = pd.DataFrame({"text": [MARKUP, "$1 and $2"], MARKUP: [b"abc", "\ud800"]}, dtype=object)
    cells = [report, Pipeline([BytesFilter()]).process(frame), Dataset(frame)]
    cells.append(Pipeline([]).process([{"text": MARKUP}]))
    page_text = "<meta charset=utf-8>" + "".join(f"<div>{it._repr_html_()}</div>" for it in cells)
    (tmp_path / "cells.html").write_text(page_text, "utf-8")
    with opened(browser, tmp_path / "cells.html") as page:
        assert "1 dropped" in nodes(settle(page.frames[1]))["op3"]["words"]
        page.screenshot(path=tmp_path / "cells.png", full_page=True)
        run, result, dataset, of_dicts = page.locator("body > div").all_inner_texts()
        assert "7 rows in, 4 out, 3 failed" in run
        assert all(text in run for text in ("<u>res.jsonl", "+ embedding", "total"))
        assert (result.count(MARKUP), dataset.count(MARKUP), of_dicts.count(MARKUP)) == (2, 3, 1)
        assert all(text in result for text in ("$1 and $2", "3 bytes", "bytes_filter"))
        assert page.locator("img, u, script").count() == 0
