"""The analysis page in a browser. Its counts are held against real runs of its own recipe."""

import random

import numpy as np
import pytest

from dj_core import Bounds, Filter, load_recipe, run
from dj_plugins.views import analyze
from tests.support.analysis_page import (
    assert_equals_a_run,
    box,
    drag,
    its_recipe,
    kept,
    page_of,
    shown,
)
from tests.support.browser import MARKUP
from tests.support.files import read_jsonl
from tests.support.ops import FieldFilter
from tests.support.tuning import GUARDED, TANGLED, make_rows, recipe_for

pytestmark = pytest.mark.xdist_group("analysis page")


def test_moved_bounds_give_the_counts_of_a_run(browser, tmp_path):
    with page_of(browser, recipe_for(tmp_path, TANGLED)) as page:
        assert_equals_a_run(page, tmp_path)
        at_first = page.text_content("#recipe"), shown(page, "dropped")
        for op, param, to in [(0, "min_len", 0.25), (3, "max_value", 0.65), (7, "min_value", 0.3)]:
            before = shown(page, "dropped")[op]
            drag(page, op, param, to)
            assert shown(page, "dropped")[op] != before
            assert_equals_a_run(page, tmp_path)
        # On values that rows have, and outwards too, which brings dropped rows back.
        for op, param, value in [
            (0, "min_len", "0"),
            (1, "min_value", "0.8"),
            (3, "max_value", "14"),
            (6, "min_height", "4"),
            (10, "min_len", "6"),
            (11, "max_num", "6"),
            (13, "min_value", "5"),
            (13, "max_value", "12"),
        ]:
            before = shown(page, "rejected")[op]
            box(page, op, param).fill(value)
            assert shown(page, "rejected")[op] != before
            assert_equals_a_run(page, tmp_path)
        (again,) = analyze(its_recipe(page, tmp_path), tmp_path / "again").sections
        filters = {op.index: (op.rejected, op.only) for op in again.ops if op.kind == "filter"}
        assert filters.items() <= shown(page, "rejected", "only").items()
        with page.expect_download() as download:
            page.click("#save")
        assert download.value.path().read_text() == page.text_content("#recipe")
        page.click("#reset")
        assert (page.text_content("#recipe"), shown(page, "dropped")) == at_first


@pytest.mark.parametrize(
    "deduplicator",
    [
        {"document_minhash_deduplicator": {"window_size": 2, "jaccard_threshold": 0.7}},
        {"document_simhash_deduplicator": {"window_size": 2, "hamming_distance": 4}},
    ],
    ids=["minhash", "simhash"],
)
def test_dropping_the_row_that_links_near_duplicates_parts_them(browser, tmp_path, deduplicator):
    pick, words, rows = random.Random(1), [f"w{n}" for n in range(150)], []
    for number in range(120):
        words[pick.randrange(150)] = f"v{number}"
        rows.append({"text": " ".join(words), "n": number % 40})
    process = [{"specified_numeric_field_filter": {"field_key": "n"}}, deduplicator]
    with page_of(browser, recipe_for(tmp_path, process, rows)) as page:
        before = int(kept(page))
        box(page, 0, "max_value").fill("12")
        assert_equals_a_run(page, tmp_path)
        assert int(kept(page)) != before


def test_examples_suggestions_and_refused_bounds(browser, tmp_path):
    sizes = [1 + n % 100 for n in range(500)]
    process = [{"token_count_filter": {"min_num": 20, "max_num": 90}}, "either_filter"]
    rows = [{"text": "w " * size, "n": 5, "score": 0.5} for size in sizes]
    with page_of(browser, recipe_for(tmp_path, process, rows)) as page:
        card = page.locator("#op0")
        assert card.locator(".dropped b").all_text_contents() == ["19"] * 3
        assert card.locator(".kept b").all_text_contents() == ["20"] * 3
        assert card.locator(".kept blockquote").first.text_content() == "w " * 20
        line = card.locator(".kept figcaption span").first.text_content()
        assert sizes[int(line.removeprefix("in.jsonl, line ")) - 1] == 20
        card.get_by_text("Rows around max_num").click()
        assert card.locator(".example b").all_text_contents() == ["90"] * 3 + ["91"] * 3
        bars = card.locator(".bar title").all_text_contents()
        assert sum(int(bar.rpartition(": ")[2]) for bar in bars) == 500

        card.get_by_text("5th–95th percentile").click()
        assert "{min_num: 6, max_num: 95}" in page.text_content("#recipe mark")
        card.get_by_text("3 sigma").click()
        high = int(np.ceil(np.mean(sizes) + 3 * np.std(sizes)))
        assert f"{{min_num: 0, max_num: {high}}}" in page.text_content("#recipe mark")
        card.locator(".handle[data-param=min_num]").press("ArrowRight")
        assert box(page, 0, "min_num").input_value() == "1"

        before = page.text_content("#recipe")
        for op, param, text, complaint in [
            (0, "min_num", "2.5", "give a whole number"),
            (0, "min_num", "500", "above the maximum"),
            (0, "max_num", "ten", "give a number"),
            (1, "min_score", "1.5", "1 or less"),
        ]:
            box(page, op, param).fill(text)
            assert complaint in page.text_content(f"#op{op} .problem:not(:empty)")
            assert page.text_content("#recipe") == before


def test_a_filter_without_a_range_shows_its_stats_and_has_no_handle(browser, tmp_path):
    process = ["strict_filter", {"field_filter": {"field_key": "lang"}}, "english_only_filter"]
    with page_of(browser, recipe_for(tmp_path, process)) as page:
        assert page.locator(":is(#op0, #op1) .handle").count() == 0
        assert page.locator("#op0 .bar").count() == 20
        assert page.locator("#op0 .example.dropped").count() == 3
        assert page.text_content("#op1 .categories").startswith("en")
        drag(page, 2, "min_value", 0.5)
        assert_equals_a_run(page, tmp_path)


def test_a_row_that_no_bound_brings_back_says_so(browser, tmp_path):
    turns = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Hi"}]
    rows = [{"messages": turns[:1]}, {"messages": turns}]
    with page_of(browser, recipe_for(tmp_path, ["chat_structure_filter"], rows)) as page:
        assert page.locator("#op0 em").all_text_contents() == ["dropped at any bound", "passes"]


def test_a_page_that_holds_a_share_of_the_rows_says_when_it_estimates(browser, tmp_path):
    process = ["declared_filter", "token_set_deduplicator", {"bytes_filter": {"min_len": 9}}]
    rows = [{**row, "text": f"{row['text']} {n % 5000}"} for n, row in enumerate(make_rows(8000))]
    with page_of(browser, recipe_for(tmp_path, process, rows), page_rows=2000) as page:
        assert_equals_a_run(page, tmp_path)
        box(page, 0, "min_value").fill("10")
        assert kept(page).startswith("≈")
        assert int(kept(page)[1:]) == pytest.approx(run(its_recipe(page, tmp_path)).rows_out, 0.1)
        assert "--page-rows" in page.text_content(".remark[role=status]")
        assert page.text_content(".caveat") == "estimate"


def test_counts_are_estimates_once_a_bound_moves_before_a_search(browser, tmp_path):
    rows = [{"n": n, "embedding": np.eye(4)[n % 4].tolist()} for n in range(12)]
    process = ["declared_filter", {"semantic_deduplicator": {"embedding_key": "embedding"}}]
    with page_of(browser, recipe_for(tmp_path, process, rows)) as page:
        assert_equals_a_run(page, tmp_path)
        assert (kept(page), page.text_content(".caveat")) == ("4", "")
        box(page, 0, "min_value").fill("6")
        assert (kept(page)[0], page.text_content(".caveat")) == ("≈", "estimate")
        assert "which rows semantic_deduplicator keeps" in page.text_content(".remark[role=status]")


def test_an_estimate_stays_within_the_rows_that_there_are(browser, tmp_path):
    rows = [{"n": n} for n in range(1000)]
    with page_of(
        browser, recipe_for(tmp_path, [{"declared_filter": {"min_value": 500}}], rows), page_rows=30
    ) as page:
        estimates = []
        for bound in ("0", "1000"):
            box(page, 0, "min_value").fill(bound)
            estimates += [int(kept(page)[1:]), *shown(page, "dropped")[0]]
        assert (min(estimates), max(estimates)) == (0, 1000)


def test_a_later_section_says_that_an_earlier_bound_has_moved(browser, tmp_path):
    process = ["declared_filter", {"longest_selector": {"top": 50}}, "bytes_filter"]
    with page_of(browser, recipe_for(tmp_path, process)) as page:
        remark = page.locator(".remark[role=status]").last
        box(page, 2, "min_len").fill("35")
        assert remark.text_content() == ""
        assert shown(page, "dropped")[2] == (run(its_recipe(page, tmp_path)).ops[2].dropped,)
        box(page, 0, "min_value").fill("9")
        assert "Analyse the changed recipe" in remark.text_content()
        assert page.locator(".caveat").all_text_contents() == ["", "out of date"]


def test_guarded_and_split_rows_add_up_as_in_a_run(browser, tmp_path):
    with page_of(browser, recipe_for(tmp_path, GUARDED)) as page:
        assert_equals_a_run(page, tmp_path)
        assert int(kept(page)) > 300
        assert "would fail on some rows that earlier ops drop" in page.text_content("#op1 .remark")
        for op, param, value in [(0, "min_value", "0"), (2, "min_len", "0"), (6, "min_len", "5")]:
            before = page.text_content(".sum")
            box(page, op, param).fill(value)
            assert page.text_content(".sum") != before
            assert_equals_a_run(page, tmp_path)
        assert page.text_content("#op1 .remark").startswith("It fails on")
        sources = {row["id"] for row in read_jsonl(tmp_path / "out" / "res.jsonl")}
        share = f"made from {len(sources)} of 300 rows ({len(sources) / 3:.1f}%"
        assert share in page.text_content("#headlines")
        (again,) = analyze(its_recipe(page, tmp_path), tmp_path / "again").sections
        filters = {op.index: (op.rejected, op.only) for op in again.ops}
        assert filters.items() <= shown(page, "rejected", "only").items()


def test_the_page_says_when_its_count_is_not_that_of_a_run(browser, tmp_path):
    class ChanceFilter(FieldFilter):
        repeatable = False

    process = ["declared_filter", "quotient_filter", ChanceFilter(), "longest_selector"]
    recipe = recipe_for(tmp_path, process, skip_op_error=False)
    with page_of(browser, recipe, sample=100) as page:
        assert page.text_content(".caveat") == "sample, a run may differ, not the final count"
        remark = page.locator(".remark[role=status]")
        for words in ("sample of the 300 rows", "of chance_filter can", "ends at longest_selector"):
            assert words in remark.text_content()
        box(page, 0, "min_value").fill("0")
        assert remark.text_content().startswith("A run would stop at quotient_filter")


def test_the_recipe_comes_back_as_it_was_even_without_rows(browser, tmp_path):
    process = [
        {"replace_mapper": {"old": 'a: "b" #c\n\u2028\\é😀', "new": "null"}},
        {"general_fused_op": {"fused_op_list": [{"own_keep_filter": {"max_value": float("inf")}}]}},
        {"if": {"condition": "lang in ['a', \"b\"]", "then": [], "else": ["boxes_filter"]}},
        {"while": {"condition": "changed", "max_iterations": 3, "do": ["bytes_filter"]}},
    ]
    recipe = recipe_for(tmp_path, process, [], text_keys="body", keep_rejects=True)
    with page_of(browser, recipe) as page:
        assert kept(page) == "0"
        assert load_recipe(its_recipe(page, tmp_path)).to_json() == load_recipe(recipe).to_json()


def test_markup_stays_text(browser, tmp_path):
    class MarkupFilter(Filter):
        __doc__ = entry_name = MARKUP
        min_len: int = 1
        bounds = (Bounds(MARKUP, "min_len"),)

        def compute_stats(self, row):
            if not row["text"]:
                raise ValueError(MARKUP)
            return {MARKUP: len(row["text"])}

    rows = [{"text": MARKUP, MARKUP: MARKUP}, {"text": ""}]
    process = [MarkupFilter(), FieldFilter(field_key=MARKUP)]
    with page_of(browser, recipe_for(tmp_path, process, rows, project_name=MARKUP)) as page:
        assert page.locator("img, u").count() == 0
        assert page.title() == MARKUP
        for place in ("h1", "td", "#op0 h2", "#op0 header p", "#op0 code", "#op0 .remark"):
            assert MARKUP in page.locator(place).first.text_content()
        for place in ("#op0 blockquote", "#recipe"):
            assert MARKUP in page.locator(place).first.text_content()
        # A category's name is shortened.
        assert page.locator("#op1 .categories").text_content().startswith(MARKUP[:60])
