"""The statistics filters against Data-Juicer's recorded results."""

import json

from dj_plugins.text import SPECIAL_CHARACTERS
from tests.support.cases import CONFORMANCE, check_case, recorded
from tests.support.shared import needs_shared


@recorded(
    "alphanumeric_filter",
    "average_line_length_filter",
    "character_repetition_filter",
    "maximum_line_length_filter",
    "special_characters_filter",
    "text_length_filter",
    "word_repetition_filter",
    "words_num_filter",
)
def test_recorded_case(case):
    check_case(case)


@needs_shared
def test_special_characters_are_the_recorded_set():
    codes = json.loads((CONFORMANCE / "charsets.json").read_text())["special_characters"]
    assert set(map(ord, SPECIAL_CHARACTERS)) == set(codes)
