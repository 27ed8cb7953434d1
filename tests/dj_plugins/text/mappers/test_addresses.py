import pytest
from pydantic import ValidationError

from dj_core import Pipeline
from dj_plugins.text.mappers.addresses import (
    CleanEmailMapper,
    CleanIpMapper,
    CleanLinksMapper,
    ReplaceContentMapper,
)
from tests.support.plain_mappers import (
    EMAIL,
    IP,
    LINK,
    assert_same,
    mapped,
    substituting,
    texts_of,
)

EMAIL_PIECES = [*"@@@...-+_aab1B ", "a@b", ".com", "x@y.z"]
LINK_PIECES = [
    *"(()):://..--!,%<»aab1٣ſ ",
    *["http:", "://", "www", "www.", "wWw12.", ".com/", ".c/", ".abcde/", "a.", "(a)", "()", "ab:"],
]
IP_PIECES = [*"..::012569af٣g ", "1.", "25", "255.", "1.2.3", "ab:", "1:2:3:4:", "ffff:0:"]


@pytest.mark.parametrize("repl", ["", "<é>", r"[\g<0>]\n"])
def test_emails_are_the_matches_of_the_plain_pattern(repl):
    texts = texts_of(EMAIL_PIECES, 8000)
    assert_same(CleanEmailMapper(repl=repl), substituting(EMAIL, repl), texts)


@pytest.mark.parametrize(("seed", "repl"), [(0, ""), (1, "<é>"), (2, r"[\1|\2|\3|\4|\5]")])
def test_links_are_the_matches_of_the_plain_pattern(seed, repl):
    texts = texts_of(LINK_PIECES, 15000, seed=seed)
    assert_same(CleanLinksMapper(repl=repl), substituting(LINK, repl), texts)


@pytest.mark.parametrize("repl", ["", r"[\1]"])
def test_ip_addresses_are_the_matches_of_the_plain_pattern(repl):
    texts = texts_of(IP_PIECES, 8000, awkward=0.03)
    assert_same(CleanIpMapper(repl=repl), substituting(IP, repl), texts)


def test_more_matches_than_the_scanner_first_has_room_for():
    assert mapped(CleanEmailMapper(repl="x"), ["a@b.c " * 5000]) == ["x " * 5000]


@pytest.mark.parametrize("op", [CleanEmailMapper, CleanLinksMapper, CleanIpMapper])
@pytest.mark.parametrize("form", ["rows", "batch"])
def test_a_pattern_of_the_user_replaces_the_built_in_one(op, form):
    own = op(pattern="r'<(?P<inner>.+?)>'", repl=r"\g<inner>!")
    text = "a@b.cc http://d.ee 1.2.3.4 "
    assert mapped(own, [text + "<x\ny>"], form=form) == [text + "x\ny!"]


def test_replacements_apply_in_order():
    op = ReplaceContentMapper(pattern=["a(.)", "b"], repl=[r"\1b", "c"])
    assert mapped(op, ["a\n", "z"]) == ["\nc", "z"]
    assert mapped(ReplaceContentMapper(), ["a"]) == ["a"]


@pytest.mark.parametrize(
    ("op", "params", "message"),
    [
        (CleanEmailMapper, {"pattern": "(a"}, "not a regular expression"),
        (CleanEmailMapper, {"repl": r"\1"}, "has 0 groups"),
        (CleanLinksMapper, {"repl": "C:\\"}, "for a backslash"),
        (CleanIpMapper, {"pattern": "(?P<a>x)", "repl": r"\g<b>"}, "does not suit"),
        (ReplaceContentMapper, {"pattern": ["a", "["]}, "not a regular expression"),
        (ReplaceContentMapper, {"pattern": "a", "repl": r"\q"}, "does not suit"),
        (ReplaceContentMapper, {"pattern": ["a", "b"], "repl": ["c"]}, "one replacement for each"),
        (ReplaceContentMapper, {"time_limit": 0}, "greater than 0"),
    ],
)
def test_bad_parameters_are_refused_before_any_row(op, params, message):
    with pytest.raises(ValidationError, match=message):
        op(**params)


@pytest.mark.parametrize("op", [CleanLinksMapper, ReplaceContentMapper])
def test_a_pattern_that_runs_away_costs_one_row(op):
    slow = op(pattern=r"(a|aa)+\1b$", time_limit=0.05)
    result = Pipeline([slow]).process([{"text": "a" * 200 + "cb"}, {"text": "xaab"}])
    assert result.rows == [{"text": "x"}]
    (failure,) = result.errors
    assert "took over 0.05 s on this row; raise the op's time_limit" in failure["error"]
