"""The kept count of recipes with a preferring deduplicator or a selector, in a browser."""

import random

import pytest

from dj_core import Pipeline, run
from dj_plugins.views import analyze
from tests.support.analysis_page import assert_equals_a_run, box, its_recipe, page_of
from tests.support.tuning import make_rows, recipe_for

pytestmark = pytest.mark.xdist_group("analysis ending")


def final_count(page):
    return int(page.text_content("#ending b").replace(",", ""))


@pytest.mark.parametrize(
    "options",
    [
        {"prefer": "last"},
        {"prefer": "highest", "prefer_key": "rank"},
        {"prefer": "lowest", "prefer_key": "rank"},
    ],
    ids=lambda options: options["prefer"],
)
def test_counts_follow_the_row_that_a_deduplicator_prefers(browser, tmp_path, options):
    pick = random.Random(0)
    ranks = [None, 1, 2, 2.5, "10", "a", "b", 2**60, 2**60 + 1, ["not comparable"]]
    rows = [{**row, "rank": pick.choice(ranks)} for row in make_rows()]
    process = [
        "declared_filter",
        "split_mapper",
        {"token_set_deduplicator": options},
        {"quotient_filter": {"min_value": 1}},
        {"declared_filter": {"min_value": 9}},
        {"document_deduplicator": {"group_size_key": "copies"}},
    ]
    with page_of(browser, recipe_for(tmp_path, process, rows, batch_size=70)) as page:
        assert_equals_a_run(page, tmp_path)
        for bound in ("0", "7"):
            box(page, 0, "min_value").fill(bound)
            assert_equals_a_run(page, tmp_path)
        assert page.locator(".caveat").all_text_contents() == [""]


@pytest.mark.parametrize(
    "selector",
    [
        {"topk_specified_field_selector": {"field_key": "n", "top_ratio": 0.3, "topk": 7}},
        {"range_specified_field_selector": {"field_key": "n", "lower_rank": 4, "upper_rank": 9}},
        {"random_selector": {"select_ratio": 0.4}},
        {"random_selector": {"select_num": 12}},
        {"shuffle_selector": {}},
    ],
)
def test_a_declared_count_is_the_number_of_selected_rows(selector):
    op = Pipeline([selector]).recipe.plan.body[0].op
    for total in range(40):
        assert op.declared_count(total) == len(op.select([n % 3 for n in range(total)]))


def test_the_final_count_follows_a_bound_through_a_ranking(browser, tmp_path):
    rows = make_rows()
    for row in rows[::7]:
        del row["score"]
    selector = {"topk_specified_field_selector": {"field_key": "score", "top_ratio": 0.3}}
    recipe = recipe_for(tmp_path, ["declared_filter", "split_mapper", selector], rows)
    assert analyze(recipe).rows_out == run(recipe).rows_out
    with page_of(browser, recipe) as page:
        for bound in ("0", "15", "99"):
            box(page, 0, "min_value").fill(bound)
            assert final_count(page) == run(its_recipe(page, tmp_path)).rows_out
        assert page.locator(".caveat").all_text_contents() == ["", ""]


def test_any_other_ending_is_counted_for_the_recipes_own_bounds(browser, tmp_path):
    process = ["declared_filter", {"longest_selector": {"top": 50}}, "split_mapper"]
    recipe = recipe_for(tmp_path, process)
    with page_of(browser, recipe) as page:
        assert final_count(page) == run(recipe).rows_out > 50
        assert page.locator(".caveat").all_text_contents() == ["", ""]
        box(page, 0, "min_value").fill("15")
        assert page.locator(".caveat").all_text_contents() == ["", "out of date"]


def test_counting_the_end_writes_no_output_and_no_index(tmp_path):
    save = {"document_deduplicator": {"save_index": str(tmp_path / "index")}}
    recipe = recipe_for(tmp_path, ["declared_filter", {"longest_selector": {"repeat": 2}}, save])
    assert analyze(recipe).rows_out == 3
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.jsonl", "out"]
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["res.analysis"]


def test_an_error_that_stops_the_ending_does_not_stop_the_analysis(browser, tmp_path):
    rows = [{"n": 5, "text": "untokenisable"}]
    process = ["declared_filter", "longest_selector", "count_mapper"]
    with page_of(browser, recipe_for(tmp_path, process, rows, skip_op_error=False)) as page:
        assert "a run would stop: " in page.text_content("#ending")
        assert "count_mapper" in page.text_content("#ending")
