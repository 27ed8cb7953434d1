"""Pipelines of each shape that the viewer must draw, from the test ops."""

from dj_core import Pipeline, branch, loop
from tests.support.ops import (
    BytesFilter,
    CountMapper,
    FieldFilter,
    LongestTokenFilter,
    ReplaceMapper,
    TokenCountFilter,
    TokenSetDeduplicator,
)

ROWS = [
    {"text": "aa" * (n % 5) + " word" * (n % 7), "n": n, "meta": {"lang": "zh" if n % 3 else "en"}}
    for n in range(60)
]


def built_in_python():
    return Pipeline(
        [
            ReplaceMapper(old="x"),
            TokenCountFilter(min_num=2),
            CountMapper(),
            BytesFilter(min_len=3),
            LongestTokenFilter(max_len=6),
            TokenSetDeduplicator(),
            FieldFilter(field_key="count"),
        ]
    )


def with_branch():
    split = branch("meta.lang == 'zh'", [BytesFilter(min_len=12)], [LongestTokenFilter()])
    return Pipeline([TokenCountFilter(min_num=2), split, ReplaceMapper(old="x")])


def with_loop():
    shorten = loop("changed", [ReplaceMapper(old="aa", new="a"), BytesFilter(min_len=2)], 2)
    return Pipeline([BytesFilter(min_len=1), shorten, TokenCountFilter()])


def with_branch_in_branch():
    inner = branch("n > 30", [BytesFilter(min_len=12)], [ReplaceMapper(old="a")])
    other = branch("n > 10", [TokenCountFilter(min_num=3), LongestTokenFilter()])
    return Pipeline([branch("meta.lang == 'zh'", [inner, BytesFilter()], [other])])


def with_200_ops():
    ops = []
    for part in range(20):
        ops += [
            ReplaceMapper(old=f"part{part:02}"),
            TokenCountFilter(min_num=part),
            LongestTokenFilter(),
            branch(f"n > {part}", [BytesFilter(), CountMapper()], [FieldFilter()]),
            loop("changed", [ReplaceMapper(old="aa", new="a"), BytesFilter()]),
            FieldFilter(field_key="count"),
            TokenSetDeduplicator(),
        ]
    return Pipeline(ops)
