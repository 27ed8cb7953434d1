import json
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml

from dj_core import Filter, Graph, GraphEdge, GraphNode, Pipeline, Reads, branch, loop
from tests.support.browser import MARKUP, opened, settle
from tests.support.files import dj, write_jsonl
from tests.support.viewer import assert_tidy, drawn, edges, nodes, press

STORED = Path(__file__).resolve().parents[2] / "stored"
WORDS, REPEATS = {"words_num_filter": {"min_num": 3}}, {"word_repetition_filter": {"rep_len": 2}}
LENGTH, CLEAN = {"text_length_filter": {"min_len": 5}}, "whitespace_normalization_mapper"
STRAIGHT = [CLEAN, WORDS, REPEATS, "document_deduplicator"]


class Shouting(Filter):
    """Keep rows that are not all capitals."""

    text_key: Reads[str] = "text"

    def compute_stats(self, row):
        return {"shouts": row[self.text_key].isupper()}

    def keep(self, stats):
        return not stats["shouts"]


def recipe_file(folder, process):
    (folder / "recipe.yaml").write_text(yaml.safe_dump({"process": process}))
    return folder / "recipe.yaml"


def ops_shown(page):
    return [node["words"].split()[0] for id, node in nodes(page).items() if id.startswith("op")]


# Each shape, with the ops that show when it is collapsed, one level open and fully open.
SHAPES = {
    "straight": (STRAIGHT, [2, 4, 4]),
    "python": ([Shouting(), WORDS, REPEATS], [1, 3, 3]),
    "branch": ([CLEAN, branch("meta.lang == 'zh'", [LENGTH], [WORDS, REPEATS])], [1, 2, 4]),
    "loop": ([loop("changed", ["clean_html_mapper", CLEAN], 5), LENGTH], [1, 3, 3]),
    "nested": (
        [branch("year > 2000", [CLEAN, branch("meta.lang == 'zh'", [LENGTH], [WORDS])], [LENGTH])],
        [0, 2, 4],
    ),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_shapes_are_tidy_at_every_depth(browser, tmp_path, shape):
    process, expected = SHAPES[shape]
    subject = Pipeline(process) if shape == "python" else recipe_file(tmp_path, process)
    counts = []
    with drawn(browser, subject, tmp_path) as page:
        for button in ("Collapse all", "Expand a level", "Expand all"):
            assert_tidy(press(page, button))
            counts.append(len(ops_shown(page)))
            page.screenshot(path=tmp_path / f"{shape}-{len(counts)}.png")
    assert counts == expected


def test_branches_join_and_a_loop_has_a_back_edge(browser, tmp_path):
    process = [branch("year > 2000", [LENGTH], [CLEAN]), loop("changed", ["clean_html_mapper"])]
    with drawn(browser, Pipeline(process), tmp_path) as page:
        found = edges(page)
        assert found["source", "condition0"] == "year"
        assert found["condition0", "op1"] == "true text"
        assert found["condition0", "op2"] == "false text"
        assert {("op1", "join0"), ("op2", "join0"), ("condition3", "join3")} <= found.keys()
        assert page.locator(".edge.back").get_attribute("data-to") == "condition3"
        assert ("while3", "while3") in edges(press(page, "Collapse all"))


def test_values_between_two_nodes_make_one_edge(browser, tmp_path):
    process = [WORDS, branch("year > 2000", [REPEATS])]
    with drawn(browser, Pipeline([WORDS, REPEATS]), tmp_path) as page:
        assert edges(page)["op0", "op1"] == "2 values: text, words"
    with drawn(browser, Pipeline(process), tmp_path) as page:
        assert edges(page)["op0", "op2"] == "words"


def test_passes_details_search_camera_and_svg(browser, tmp_path):
    with drawn(browser, Pipeline(STRAIGHT), tmp_path) as page:
        assert page.locator("#tabs button").all_inner_texts()[::2] == ["As written", "After fuse"]
        page.locator(".node[data-id=op1]").click()
        details = page.inner_text("#details")
        assert all(text in details for text in ("min_num", "dj-fusion", "fused: shares words"))
        assert "fused1" not in nodes(press(page, "As written"))
        press(press(page, "After fuse"), "Collapse all")
        page.fill("#search", "rep_len")
        page.press("#search", "Enter")
        assert settle(page).inner_text("#matches") == "1 found"
        assert page.locator(".node.selected").get_attribute("data-id") == "op2"

        box = page.locator(".node[data-id=op2]").bounding_box
        before = box()
        assert press(page, "Zoom out")
        assert box()["width"] < before["width"]
        before = box()
        page.mouse.move(400, 500)
        page.mouse.down()
        page.mouse.move(440, 530, steps=3)
        page.mouse.up()
        assert (round(box()["x"] - before["x"]), round(box()["y"] - before["y"])) == (40, 30)

        with page.expect_download() as download:
            press(page, "Save SVG")
        assert "words_num_filter" in ElementTree.parse(download.value.path()).getroot().itertext()


def test_a_report_puts_rows_on_edges_and_time_on_nodes(browser, tmp_path):
    texts = ["one", "two words here", "two words here", "three more words here"]
    write_jsonl(tmp_path / "in.jsonl", [{"text": text} for text in texts])
    Pipeline(STRAIGHT, fusion_strategy="greedy").run(tmp_path / "in.jsonl", tmp_path / "res.jsonl")
    with drawn(browser, tmp_path / "res.run", tmp_path) as page:
        assert_tidy(page)
        rows = {ends: label.split(" rows")[0] for ends, label in edges(page).items()}
        assert (rows["op0", "op1"], rows["op1", "op2"], rows["op3", "sink"]) == ("4", "3", "2")
        assert page.locator(".node[data-id^=op] text.cost").count() == 4


@pytest.mark.parametrize("name", ["plan-1.json", "report-1.json"])
def test_stored_files_open(browser, tmp_path, name):
    with drawn(browser, STORED / name, tmp_path) as page:
        assert_tidy(page)
        assert ops_shown(page)


def test_two_hundred_ops_stay_usable(browser, tmp_path):
    block = [CLEAN, WORDS, branch("year > 2000", [REPEATS, LENGTH], [loop("changed", [CLEAN])])]
    pipeline = Pipeline([*block * 40, "document_deduplicator"], fuse_opt_level=1)
    with drawn(browser, pipeline, tmp_path) as page:
        assert len(ops_shown(press(page, "Expand all"))) == 201
        assert_tidy(page)
        page.fill("#search", "document_deduplicator")
        page.press("#search", "Enter")
        found = settle(page).locator(".node.selected text.label").bounding_box()
        assert found["height"] > 10
        assert 0 < found["y"] < 900
        page.screenshot(path=tmp_path / "large.png")


def test_markup_stays_text(browser, tmp_path):
    class Marked(Shouting):
        __doc__ = MARKUP
        note: str = ""

    process = [Marked(note=MARKUP), branch(f"title == {MARKUP!r}", [LENGTH])]
    with drawn(browser, Pipeline(process, project_name=MARKUP), tmp_path) as page:
        assert page.title() == page.inner_text("#title") == MARKUP
        page.locator(".node[data-id=op0]").click()
        assert page.inner_text("#details").count(MARKUP) == 2
        assert page.locator("img, u").count() == 0
    ends = [GraphNode(MARKUP, MARKUP, MARKUP, MARKUP), GraphNode("b", "b")]
    with drawn(browser, Graph(MARKUP, ends, [GraphEdge(MARKUP, "b", MARKUP)]), tmp_path) as page:
        assert edges(page)[MARKUP, "b"].replace(" ", "") == MARKUP.replace(" ", "")
        assert page.locator("img, u").count() == 0


def test_a_plan_draws_itself_in_a_notebook(browser, tmp_path):
    (tmp_path / "cell.html").write_text(Pipeline(STRAIGHT)._repr_html_(), "utf-8")
    with opened(browser, tmp_path / "cell.html") as page:
        assert len(ops_shown(settle(page.frames[1]))) == 4


def test_the_commands(browser, tmp_path):
    recipe = recipe_file(tmp_path, STRAIGHT)
    (tmp_path / "plan.json").write_text(dj("explain", recipe, "--json").stdout)
    assert dj("explain", recipe, "--html", tmp_path / "explained.html").returncode == 0
    assert dj("view", "plan.json", cwd=tmp_path).stdout == "Wrote plan.html\n"
    for name in ("explained.html", "plan.html"):
        with opened(browser, tmp_path / name) as page:
            assert len(ops_shown(settle(page))) == 4


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "does not exist"),
        ('{"format": "dj-plan", "format_', "is damaged"),
        (json.dumps({"format": "dj-report", "format_version": 1}), "is damaged"),
        (json.dumps({"format": "dj-plan", "format_version": 99}), "upgrade dj-fusion"),
    ],
)
def test_a_file_that_cannot_be_drawn(tmp_path, content, message):
    if content is not None:
        (tmp_path / "plan.json").write_text(content)
    done = dj("view", "plan.json", cwd=tmp_path)
    assert done.returncode == 2
    assert message in done.stderr
    assert not (tmp_path / "plan.html").exists()


def test_search_finds_parameters_that_the_box_has_no_room_for(browser, tmp_path):
    crowded = {"min_ratio": 0.123456789, "max_ratio": 0.987654321, "rep_len": 7}
    pipeline = Pipeline([CLEAN, WORDS, {"character_repetition_filter": crowded}])
    with drawn(browser, pipeline, tmp_path) as page:
        assert "max_ratio" not in nodes(page)["op2"]["words"]
        for query, found in [("max_ratio", 1), ("max_ratio=0.98", 1), ("max_num", 1), ("reads", 0)]:
            page.fill("#search", query)
            assert (query, page.inner_text("#matches")) == (query, f"{found} found")


@pytest.mark.parametrize("view", ["at the group's end", "zoomed out"])
def test_a_large_group_stays_in_sight_when_it_is_collapsed(browser, tmp_path, view):
    pipeline = Pipeline([loop("changed", [CLEAN] * 40)])
    with drawn(browser, pipeline, tmp_path) as page:
        if view == "zoomed out":
            press(page, "Fit")
        else:
            page.locator("#outline button[data-id=op37]").click()
        group = page.locator(".node[data-id=while0] > .box")
        page.mouse.dblclick(group.bounding_box()["x"] + 1, 450)
        page.wait_for_selector(".node.closed[data-id=while0]", state="attached")
        page.screenshot(path=tmp_path / "collapsed.png")
        box, canvas = group.bounding_box(), page.locator("#canvas").bounding_box()
        assert box["width"] > 100
        for start, size in (("x", "width"), ("y", "height")):
            assert 0 <= box[start] - canvas[start] <= canvas[size] - box[size]
