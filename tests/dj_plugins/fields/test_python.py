import pytest

from dj_core import Pipeline, UsageError
from tests.support.cases import check_case, recorded


def mapped(source, rows, **params):
    return Pipeline([{"python_lambda_mapper": {"lambda_str": source, **params}}]).process(rows)


def from_file(path, **params):
    return Pipeline([{"python_file_mapper": {"file_path": str(path), **params}}])


@recorded("python_lambda_mapper")
def test_recorded_cases(case):
    check_case(case)


@pytest.mark.parametrize(
    ("source", "batched"),
    [("lambda d: {'n': 4 // d['n']}", False), ("lambda d: {'n': [4 // n for n in d['n']]}", True)],
)
def test_other_fields_stay_and_a_failure_costs_one_row(source, batched):
    rows = [{"text": "a", "n": 1}, {"text": "b", "n": 0}, {"n": 2}]
    result = mapped(source, rows, batched=batched)
    assert result.rows == [{"text": "a", "n": 4}, {"n": 2}]
    assert [error["line"] for error in result.errors] == [2]


def test_a_row_is_seen_once_even_when_another_fails(capsys):
    mapped("lambda d: print(d['n']) or {'n': 1 / d['n']}", [{"n": 1}, {"n": 0}, {"n": 2}])
    assert capsys.readouterr().out.split() == ["1", "0", "2"]


@pytest.mark.parametrize("batched", [False, True])
def test_dotted_paths_can_be_read(batched):
    result = mapped(
        "lambda d: {'lang': d['meta.lang']}", [{"meta": {"lang": "en"}}], batched=batched
    )
    assert result.rows == [{"meta": {"lang": "en"}, "lang": "en"}]


def test_a_batch_adds_no_nulls():
    rows = [{"a": 1}, {"b": None}, {"a": None, "b": 2}]
    assert mapped("lambda d: d", rows, batched=True).rows == rows


def test_a_batch_that_drops_rows_rejects_the_right_ones():
    source = "lambda d: {k: [v for v, n in zip(c, d['n']) if n != 1] for k, c in d.items()}"
    op = {"python_lambda_mapper": {"lambda_str": source, "batched": True}}
    result = Pipeline([op], keep_rejects=True).process([{"n": 0}, {"n": 1, "x": 1}, {"n": 2}])
    assert result.rows == [{"n": 0}, {"n": 2}]
    assert len(result.rejects) == 1
    assert '"x"' in str(result.rejects[0]["row"]).replace("'", '"')


def test_a_batch_may_grow():
    rows = [{"n": 1, "x": "a"}, {"n": 2}]
    assert mapped("lambda d: {k: c * 2 for k, c in d.items()}", rows, batched=True).rows == rows * 2


def test_split_rows_keep_the_fields_that_were_not_returned():
    rows = [{"id": 1, "text": "a b"}, {"id": 2, "text": "c"}]
    result = mapped("lambda d: {'text': ' '.join(d['text']).split()}", rows, batched=True)
    assert [(row["id"], row["text"]) for row in result.rows] == [(1, "a"), (1, "b"), (2, "c")]


@pytest.mark.parametrize(
    ("source", "batched", "says"),
    [
        ("lambda d: [d]", False, "must return a dict"),
        ("lambda d: {'n': 'ab'}", True, "must be a list"),
        ("lambda d: {'a': [1], 'b': [1, 2]}", True, "equally long"),
    ],
)
def test_a_bad_result_is_a_row_error(source, batched, says):
    assert says in mapped(source, [{"n": 1}], batched=batched).errors[0]["error"]


@pytest.mark.parametrize("source", ["lambda d: (", "print(1)", "lambda a, b: a"])
def test_a_bad_lambda_is_a_recipe_error(source):
    with pytest.raises(UsageError, match="lambda_str"):
        mapped(source, [])


def test_a_function_from_a_file(tmp_path):
    (path := tmp_path / "json.py").write_text(
        "import dataclasses, json\n"
        "@dataclasses.dataclass\nclass Box:\n    n: 'int'\n"
        "def process_single(row):\n    return {'n': json.dumps(Box(row['n']).n)}\n"
        "def twice(rows):\n    return {'n': [n * 2 for n in rows['n']]}\n"
    )
    rows = [{"n": 1, "text": "a"}]
    assert from_file(path).process(rows).rows == [{"n": "1", "text": "a"}]
    twice = from_file(path, function_name="twice", batched=True)
    assert twice.process(rows).rows == [{"n": 2, "text": "a"}]


@pytest.mark.parametrize(
    ("source", "says"),
    [
        (None, "does not exist"),
        ("import no_such_module", "does not load"),
        ("def process_singel(row): ...", "Did you mean 'process_singel'"),
        ("def process_single(a, b): ...", "one argument"),
    ],
)
def test_a_bad_file_stops_the_run_before_any_row(tmp_path, source, says):
    if source:
        (tmp_path / "f.py").write_text(source)
    with pytest.raises(UsageError, match=says):
        from_file(tmp_path / "f.py").process([])
