import numpy as np
import pytest

from dj_core import ABSENT, DjError, Filter, Mapper, Pipeline, Reads, Writes, branch, loop
from tests.support import ops
from tests.support.ops import (
    BytesFilter,
    CountMapper,
    FieldFilter,
    HandleFilter,
    LongestTokenFilter,
    QuotientFilter,
    ReplaceMapper,
    SplitMapper,
    TokenCountFilter,
)


def texts(*values):
    return [{"text": value} for value in values]


def process(steps, rows, **settings):
    return Pipeline(steps, **settings).process(rows)


def sharing(result, name="tokens"):
    counts = result.report.inter_vars[name]
    return counts.computed, counts.reused


def test_an_inter_var_is_computed_once_and_only_for_rows_still_alive():
    steps = [BytesFilter(min_len=2), TokenCountFilter(), LongestTokenFilter()]
    rows = texts("a", "a b", "c d")
    assert sharing(process(steps, rows, fusion_strategy="greedy")) == (2, 2)
    assert sharing(process(steps, rows, fuse_opt_level=0)) == (4, 0)


def test_a_mapper_invalidates_only_the_rows_that_it_changed():
    steps = [TokenCountFilter(), ReplaceMapper(old="a", new="x y"), TokenCountFilter()]
    result = process(steps, texts("a", "b"))
    assert result.stats == [{"tokens": 2}, {"tokens": 1}]
    assert sharing(result) == (3, 1)


def test_values_computed_outside_a_block_are_reused_inside():
    steps = [TokenCountFilter(), branch("text", [loop("changed", [CountMapper()])])]
    assert sharing(process(steps, texts("a", "b"))) == (2, 4)


def test_values_are_closed_on_drops_errors_and_changes():
    steps = [HandleFilter(), ReplaceMapper(old="a"), SplitMapper(), HandleFilter(unwanted="y")]
    result = process(steps, texts("a|b", "x", "fail", "y", "c"))
    assert result.rows == texts("b", "c")
    assert ops.HANDLES["open"] == 0


def test_max_batch_rows_bounds_what_a_stage_holds():
    class Few(HandleFilter):
        max_batch_rows = 3

    ops.HANDLES["most"] = 0
    process([HandleFilter(), Few()], texts(*"abcdefghij"), fusion_strategy="greedy")
    assert ops.HANDLES["most"] == 3


def test_an_error_in_a_batch_method_costs_one_row():
    result = process([QuotientFilter()], [{"n": n} for n in (1, 2, 0, 3, None, 4)])
    assert [row["n"] for row in result.rows] == [1, 2, 3, 4]
    assert [(e["line"], e["op"], e["error"]) for e in result.errors] == [
        (3, "quotient_filter", "ZeroDivisionError: division by zero"),
        (5, "quotient_filter", "the field 'n' is null"),
    ]


@pytest.mark.parametrize(
    ("row", "error"),
    [({}, "is missing"), ({"text": None}, "is null"), ({"text": ["a"]}, "not text")],
)
def test_text_must_be_text(row, error):
    assert error in process([ReplaceMapper(old="a")], [row]).errors[0]["error"]


def test_a_moved_filter_adds_no_error():
    steps = [SplitMapper(), BytesFilter(min_len=2), QuotientFilter()]
    result = process(steps, [{"text": "a", "n": 0}, {"text": "ab", "n": 0}, {"text": "ab", "n": 1}])
    assert result.report.plan["body"][0]["name"] == "quotient_filter"
    assert [(error["line"], error["op"]) for error in result.errors] == [(2, "quotient_filter")]


def test_rejects_name_the_first_op_in_recipe_order():
    steps = [ReplaceMapper(old="z"), TokenCountFilter(min_num=2), FieldFilter()]
    (reject,) = process(steps, [{"text": "za", "n": 0}], keep_rejects=True).rejects
    assert reject["op"] == "token_count_filter"
    assert reject["reason"] == {"stat": "tokens", "value": 1, "bound": {"min": 2}}
    assert reject["row"] == {"text": "a", "n": 0}


def test_branches_and_loops_keep_the_order_of_rows_and_their_children():
    steps = [
        branch("n == 1", [SplitMapper()], [ReplaceMapper(old="|", new="+")]),
        loop("changed", [ReplaceMapper(old="aa", new="a"), SplitMapper(separator="+")], 2),
    ]
    rows = [{"text": t, "n": n} for t, n in [("aaaaaaaa|b", 1), ("c|d", 0), ("e|f", 1)]]
    assert [row["text"] for row in process(steps, rows).rows] == ["aa", "b", "c", "d", "e", "f"]


def test_changed_is_about_the_whole_round():
    there_and_back = [ReplaceMapper(old="a", new="b"), ReplaceMapper(old="b", new="a")]
    report = process([loop("changed", there_and_back, 9)], texts("a", "b")).report
    assert report.blocks[0].entered == 3


def test_a_condition_that_cannot_be_evaluated_costs_its_row():
    result = process([branch("n > 1", [])], [{"n": "a"}, {"n": 2}])
    assert (result.rows, result.errors[0]["op"]) == ([{"n": 2}], "if")


class Scripted(Mapper):
    def process(self, row):
        return self.script(row)


def scripted(script):
    return type("Script", (Scripted,), {"script": staticmethod(script), "__module__": __name__})()


def test_a_mapper_adds_removes_and_nests_fields():
    op = scripted(lambda row: {"gone": ABSENT, "a.b": 2, "__dj__meta__.tag": "t"})
    result = process([op], [{"gone": 1, "a": {"c": 3}}])
    assert (result.rows, result.meta) == ([{"a": {"c": 3, "b": 2}}], [{"tag": "t"}])


def test_a_list_changed_in_place_is_written_and_the_input_is_untouched():
    def append(row):
        row["tags"].append("b")
        return {"tags": row["tags"]}

    rows = [{"tags": ["a"]}]
    assert process([scripted(append)], rows).rows == [{"tags": ["a", "b"]}]
    assert rows == [{"tags": ["a"]}]


def test_a_mapper_that_forgets_to_return_loses_no_row_silently():
    assert "[] to drop" in process([scripted(lambda row: None)], texts("a")).errors[0]["error"]


def test_an_undeclared_write_stops_the_run():
    class Stray(Mapper):
        field_key: Writes[str] = "a"

        def process(self, row):
            return {"b": 1}

    with pytest.raises(DjError, match="writes the field 'b' without declaring"):
        process([Stray()], texts("a"))


def test_a_column_of_the_wrong_length_is_an_error_not_a_shift():
    class Short(Filter):
        text_key: Reads[str] = "text"

        def compute_stats_batch(self, batch):
            return {"n": np.zeros(len(batch) - 1)}

    result = process([Short()], texts("a", "b"))
    assert (result.rows, len(result.errors)) == ([], 2)


def test_the_probe_never_runs_an_op_with_side_effects():
    calls = []

    class Impure(ReplaceMapper):
        pure = False

        def transform(self, text):
            calls.append(text)
            return text

    process([Impure(old=""), BytesFilter(), TokenCountFilter()], texts("a", "b"))
    assert calls == ["a", "b"]


def test_stats_that_a_row_came_with_are_kept_but_never_trusted():
    rows = [{"text": "a b", "__dj__stats__": {"tokens": 0, "old": 1}}]
    result = process([TokenCountFilter()], rows)
    assert (result.rows, result.stats) == (rows, [{"tokens": 2, "old": 1}])
