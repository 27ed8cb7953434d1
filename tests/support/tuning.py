"""Rows and recipes for the tests of `dj analyze`."""

import random
from pathlib import Path

from tests.support.files import write_jsonl

WORDS = ["a", "to", "aaaa", "word", "longer", "longest", "|", "x"]


def make_rows(size=300):
    """Some are alike in their text and differ in the rest; some make an op fail."""
    pick = random.Random(size)
    rows = []
    for number in range(size):
        boxes = pick.randrange(4)
        words = pick.choices(WORDS, k=pick.randrange(9))
        rows.append(
            {
                "id": number,
                "text": " ".join([*words, *["untokenisable"] * (pick.random() < 0.02)]),
                "n": pick.randrange(20),
                "score": pick.random(),
                "lang": pick.choice(["en", "en", "zh"]),
                "widths": [pick.randrange(12) for _ in range(boxes)],
                "heights": [pick.randrange(6) for _ in range(boxes)],
            }
        )
    return rows


def recipe_for(folder, process, rows=None, **settings):
    """It names ops of `ops.py` and `odd_filters.py`, and counts them in recipe order."""
    here = Path(__file__).parent
    return {
        "dataset_path": str(
            write_jsonl(folder / "in.jsonl", make_rows() if rows is None else rows)
        ),
        "export_path": str(folder / "out" / "res.jsonl"),
        "custom_operator_paths": [str(here / "ops.py"), str(here / "odd_filters.py")],
        "fusion_strategy": "greedy",
        "np": 1,
        "process": process,
        **settings,
    }


def run_counts(report, indices):
    """What a run's report says of some ops, in the form in which an analysis is compared."""
    return {
        op.index: (op.rows_in, op.dropped, op.failed) for op in report.ops if op.index in indices
    }


TANGLED = [
    {"bytes_filter": {"min_len": 4}},
    {"quotient_filter": {"min_value": 0.7}},
    {"token_set_deduplicator": {}},
    {"declared_filter": {"min_value": 2, "max_value": 16, "max_closed_interval": False}},
    {"split_mapper": {}},
    {
        "if": {
            "condition": "lang == 'zh' or stats.bytes > 30",
            "then": [{"boxes_filter": {"min_value": 2}}],
            "else": [{"boxes_filter": {"min_value": 1, "any_or_all": "all", "min_height": 0}}],
        }
    },
    {
        "while": {
            "condition": "changed",
            "do": [{"replace_mapper": {"old": "aa", "new": "a"}}, {"bytes_filter": {"min_len": 3}}],
        }
    },
    {"token_count_filter": {"min_num": 2, "max_num": 4, "reversed_range": True}},
    {"token_set_deduplicator": {}},
    {"declared_filter": {"min_value": 3, "min_closed_interval": False}},
    {"field_filter": {"unwanted": 12}},
]
"""Everything that makes one op's count depend on another's bounds."""

GUARDED = [
    {"declared_filter": {"min_value": 1}},
    {"quotient_filter": {}},
    {"bytes_filter": {"min_len": 6}},
    {"count_mapper": {}},
    {"split_mapper": {"separator": " "}},
    {
        "while": {
            "condition": "changed and (n != 7 or lang > 1)",
            "do": [{"bytes_filter": {"min_len": 2}}, {"replace_mapper": {"old": "aa", "new": "a"}}],
        }
    },
]
"""Filters, a mapper and a condition that fail on some rows, and more rows out than in."""
