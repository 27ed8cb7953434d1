from itertools import dropwhile

import pytest
import regex

from dj_core import Pipeline
from dj_plugins.text.mappers.markup import (
    CleanCopyrightMapper,
    CleanHtmlMapper,
    ExtractTablesFromHtmlMapper,
)
from tests.support.plain_mappers import assert_same, mapped, texts_of

TABLE = "<TABLE><tr><th>h</th></tr><tr><td> a <b>b</b></td><td></td></tr><tr></tr></TABLE>"


def clean_copyright(text):
    if comment := regex.search(r"/\*[^*]*\*+(?:[^/*][^*]*\*+)*/", text):
        mentions = regex.search("(?i)copyright", comment[0])
        return text[: comment.start()] + text[comment.end() :] if mentions else text
    lines = text.split("\n")
    return "\n".join(dropwhile(lambda line: regex.match(r"//|#|--|\Z", line), lines))


def test_copyright_comments_are_those_of_the_plain_definition():
    pieces = [*"/*-#\n\na", "/*", "/*", "*/", "*/", "//", "--"]
    pieces += ["Copyright", "COPYRIGHT", "copyrİght", "copyrıght"]
    assert_same(CleanCopyrightMapper(), clean_copyright, texts_of(pieces, 6000))


@pytest.mark.parametrize(
    ("html", "text"),
    [
        ("<ol><li>a</li><li class=x>b</li></ol>", "*\n*ab"),
        ("<title>t</title><script>1<2</script><p>&eacute;&amp;<!-- c -->", "t1<2é&"),
        (" \n plain < text\r\n", "plain < text\n"),
        ("", ""),
    ],
)
def test_html_becomes_text(html, text):
    assert mapped(CleanHtmlMapper(), [html]) == [text]


@pytest.mark.parametrize(
    ("params", "tables"),
    [
        ({}, [[["h"], ["ab", ""]]]),
        ({"include_header": False}, [[["ab", ""]]]),
        ({"retain_html_tags": True}, [TABLE.lower()]),
    ],
)
def test_tables_go_to_the_meta(params, tables):
    op = ExtractTablesFromHtmlMapper(tables_field_name="found", **params)
    result = Pipeline([op]).process([{"text": f"<p>{TABLE}"}, {"text": "no table"}])
    assert result.meta == [{"found": tables}, {"found": []}]
    assert [row["text"] for row in result.rows] == [f"<p>{TABLE}", "no table"]


def test_tables_nested_without_end_cost_one_row():
    rows = [{"text": "<table><tr><td>x" * 5000}, {"text": "a"}]
    result = Pipeline([ExtractTablesFromHtmlMapper(time_limit=0.05)]).process(rows)
    assert [row["text"] for row in result.rows] == ["a"]
    assert "time_limit" in result.errors[0]["error"]
