"""The statistics filters against Data-Juicer's recorded results."""

import hashlib
import json

import yaml

from dj_core import Pipeline
from dj_plugins.text import SPECIAL_CHARACTERS
from tests.support.cases import CONFORMANCE, check_case, recorded
from tests.support.shared import SHARED, corpus, needs_shared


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


@needs_shared
def test_benchmark_recipe_keeps_the_recorded_rows():
    ops = yaml.safe_load((SHARED / "bench" / "filters.yaml").read_text())["process"]
    rows = Pipeline(ops).process(corpus()).rows
    digest = hashlib.sha256("".join(f"{row['id']}\t{row['text']}\n" for row in rows).encode())
    assert len(rows) == 13_066
    assert digest.hexdigest() == "05575e8438beebe56038dfafec6cdced07614ca75c8f90d01baab89b606da028"
