import sys

import pytest

from dj_plugins.text.mappers.characters import (
    PUNCTUATION,
    SPACES,
    PunctuationNormalizationMapper,
    RemoveNonChineseCharacterMapper,
    RemoveSpecificCharsMapper,
    WhitespaceNormalizationMapper,
)
from tests.support.plain_mappers import assert_same, mapped, texts_of


def test_punctuation_is_replaced_by_the_table():
    texts = texts_of([*PUNCTUATION, *"a‘、、"], 3000, awkward=0.5)
    table = str.maketrans(PUNCTUATION)
    assert_same(PunctuationNormalizationMapper(), lambda text: text.translate(table), texts)


def test_punctuation_keeps_its_quirks():
    assert len(PUNCTUATION) == 34
    assert mapped(PunctuationNormalizationMapper(), ["‘a’—１．…", "———"]) == [
        "‘a' - \". ...",
        " -  -  - ",
    ]


def test_whitespace_is_trimmed_and_then_replaced():
    trimmed = [char for char in map(chr, range(sys.maxunicode + 1)) if char.isspace()]
    texts = texts_of([*SPACES, *trimmed], 5000, longest=6, awkward=0.4)
    table = dict.fromkeys(map(ord, SPACES), " ")
    assert_same(WhitespaceNormalizationMapper(), lambda text: text.strip().translate(table), texts)


@pytest.mark.parametrize("chars", ["a]^\\-\n", ["😀", "é中"], "\ud800a"])
def test_the_given_characters_are_removed(chars):
    texts = texts_of("ab]^\\-😀😁", 1000, awkward=0.5)
    table = dict.fromkeys(map(ord, "".join(chars)))
    op = RemoveSpecificCharsMapper(chars_to_remove=chars)
    assert_same(op, lambda text: text.translate(table), texts)


@pytest.mark.parametrize("chars", ["", [], None])
def test_no_characters_to_remove(chars):
    assert mapped(RemoveSpecificCharsMapper(chars_to_remove=chars), ["a◆"]) == ["a◆"]


@pytest.mark.parametrize(
    ("params", "kept"),
    [
        ({}, "中a1， -"),
        ({"keep_alphabet": False}, "中1， -"),
        ({"keep_number": False, "keep_punc": False}, "中a"),
    ],
)
def test_only_chinese_and_what_is_asked_for_stays(params, kept):
    assert mapped(RemoveNonChineseCharacterMapper(**params), ["中a1é，\n; -\u9fa6"]) == [kept]
