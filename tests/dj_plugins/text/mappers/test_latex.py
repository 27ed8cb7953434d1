import pytest
import regex

from dj_core import Pipeline
from dj_plugins.text.mappers.latex import (
    ExpandMacroMapper,
    RemoveBibliographyMapper,
    RemoveCommentsMapper,
    RemoveHeaderMapper,
)
from tests.support.plain_mappers import assert_same, mapped, substituting, texts_of

SECTIONS = "chapter|part|section|subsection|subsubsection|paragraph|subparagraph"
HEADER = regex.compile(rf"\\(?:{SECTIONS})\b\*?(?:\[.*?\])?\{{.*?\}}", regex.DOTALL)
DEFINITIONS = [
    r"(?m)\\newcommand\b\*?\{(\\[a-zA-Z0-9]+?)\}\{(.*?)\}$",
    r"(?m)\\def\s*(\\[a-zA-Z0-9]+?)\s*\{(.*?)\}$",
]


def expand_macros(text):
    macros = {m[1]: m[2] for pattern in DEFINITIONS for m in regex.finditer(pattern, text)}
    for name, value in macros.items():
        use = regex.escape(name) + "([^a-zA-Z0-9])"
        text = regex.sub(use, lambda match, value=value: value + match[1], text)
    return text


def test_the_bibliography_is_cut_where_the_plain_pattern_cuts():
    markers = r"appendix|begin\{(references|REFERENCES|thebibliography)\}|bibliography\{.*\}"
    pieces = [*"{}\\a\n" * 3, r"\appendix", r"\begin{", "references}", "REFERENCES}"]
    pieces += ["thebibliography}", r"\bibliography", r"\bibliography{"]
    plain = substituting(rf"\\({markers}).*$")
    assert_same(RemoveBibliographyMapper(), plain, texts_of(pieces, 3000))


@pytest.mark.parametrize("drop_no_head", [True, False])
def test_the_header_ends_where_the_plain_pattern_first_matches(drop_no_head):
    def plain(text):
        found = HEADER.search(text)
        return text[found.start() :] if found else "" if drop_no_head else text

    pieces = [*"{}[]" * 4, *"*\\\n", "]{", "sub", r"\subsub"]
    pieces += [f"\\{name}" for name in SECTIONS.split("|")] + ["part", "paragraph"]
    assert_same(RemoveHeaderMapper(drop_no_head=drop_no_head), plain, texts_of(pieces, 5000))


@pytest.mark.parametrize(("inline", "multiline"), [(True, True), (True, False), (False, True)])
def test_comments_are_the_matches_of_the_plain_patterns(inline, multiline):
    def plain(text):
        text = regex.sub(r"(?m)[^\\]%.+$", "", text) if inline else text
        return regex.sub(r"(?m)^%.*\n?", "", text) if multiline else text

    op = RemoveCommentsMapper(inline=inline, multiline=multiline)
    assert_same(op, plain, texts_of("%%%\\\n\nab", 3000))


def test_macros_expand_as_by_one_substitution_each():
    pieces = [*"{}\\a1 \n", r"\a", r"\a", r"\b", r"\b", r"\ab", r"\a1", "}\n", "}\n", r"\def"]
    pieces += [r"\def\a{", r"\def \b {", r"\def\ab{", r"\newcommand{\b}{", r"\newcommand*{\a}{"]
    assert_same(ExpandMacroMapper(), expand_macros, texts_of(pieces, 10000, 22, awkward=0.04))


def test_a_macro_keeps_its_backslashes_and_other_scripts():
    text = "\\def\\a{\\1 é\\n}\nx \\a y"
    assert mapped(ExpandMacroMapper(), [text]) == ["\\def\\1 é\\n{\\1 é\\n}\nx \\1 é\\n y"]


@pytest.mark.parametrize(
    ("limit", "message"),
    [({"max_added_chars": 9000}, "raise max_added_chars"), ({"time_limit": 0.05}, "time_limit")],
)
def test_macros_that_multiply_cost_one_row(limit, message):
    doubling = "".join(f"\\def\\m{n}{{\\m{n + 1} \\m{n + 1} }}\n" for n in range(60))
    result = Pipeline([ExpandMacroMapper(**limit)]).process([{"text": doubling}, {"text": "a"}])
    assert result.rows == [{"text": "a"}]
    assert message in result.errors[0]["error"]
