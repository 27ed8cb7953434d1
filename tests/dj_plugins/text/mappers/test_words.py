import pytest

from dj_plugins.text.charsets import SPECIAL_CHARACTERS
from dj_plugins.text.mappers.words import (
    RemoveLongWordsMapper,
    RemoveWordsWithIncorrectSubstringsMapper,
)
from tests.support.plain_mappers import assert_same, texts_of

SPECIAL = "".join(SPECIAL_CHARACTERS)


def keeping(keep):
    def joined(text, separators):
        if not separators:
            return text if keep(text) else ""
        parts = (joined(part, separators[1:]) for part in text.split(separators[0]))
        return separators[0].join(part for part in parts if part)

    return lambda text: joined(text, "\n\t ")


@pytest.mark.parametrize(("low", "high"), [(1, 3), (2, 2), (0, 1), (3, 10**9)])
def test_words_of_the_wrong_length_go(low, high):
    def fits(word):
        return low <= len(word.strip(SPECIAL) if len(word) > high else word) <= high

    texts = texts_of("aab(.1一  \t\n", 2000, longest=20)
    assert_same(RemoveLongWordsMapper(min_len=low, max_len=high), keeping(fits), texts)


@pytest.mark.parametrize("substrings", [None, ["a.", "é"], ["a b"], [""], []])
def test_words_with_a_substring_go(substrings):
    parts = ["http", "www", ".com", "href", "//"] if substrings is None else substrings
    plain = keeping(lambda word: not any(part in word.strip(SPECIAL) for part in parts))
    texts = texts_of([*"aab./é  \t\n", "http", "ww", ".com", "//"], 2000)
    assert_same(RemoveWordsWithIncorrectSubstringsMapper(substrings=substrings), plain, texts)
