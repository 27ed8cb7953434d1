"""Compare each model-free text op with Data-Juicer's own, on a corpus and on awkward Unicode.

    .venv-bridge/bin/python benchmarks/agreement.py CORPUS.jsonl [OP...]

Data-Juicer's op runs through the bridge, in this process. It reaches for the network as it loads,
so start this under `unshare -rn`. It needs `ftfy`, `scipy` and `simhash-pybind` installed.
Rows and stats are compared exactly.
"""

import json
import random
import sys
from pathlib import Path
from typing import Any

import regex
from datasets import Dataset

from dj_core import Pipeline
from dj_plugins.datajuicer.classes import bridged_class

NEAR = {"ignore_pattern": r"\p{P}"}
WORD = regex.compile(r"[^ ]*[^ \p{P}][^ ]*")
OPS: list[tuple[str, dict[str, Any]]] = [
    *(
        (f"{name}_filter", {})
        for name in """alphanumeric average_line_length character_repetition maximum_line_length
        special_characters text_length word_repetition words_num""".split()  # noqa: SIM905
    ),
    *(
        (f"{name}_mapper", {})
        for name in """clean_copyright clean_email clean_html clean_ip clean_links expand_macro
        extract_tables_from_html fix_unicode punctuation_normalization remove_bibliography
        remove_comments remove_header remove_non_chinese_character remove_repeat_sentences
        remove_specific_chars remove_table_text remove_words_with_incorrect_substrings
        whitespace_normalization""".split()  # noqa: SIM905
    ),
    ("remove_long_words_mapper", {"max_len": 12}),
    ("replace_content_mapper", {"pattern": r"\b(\d+)\b", "repl": r"<\1>"}),
    ("text_chunk_mapper", {"max_len": 400, "overlap_len": 20}),
    ("document_deduplicator", {"lowercase": True, "ignore_non_character": True}),
    ("document_line_deduplicator", {"lowercase": True}),
    ("document_minhash_deduplicator", NEAR),
    ("document_simhash_deduplicator", NEAR),
]
PIECES = [
    *"aZ09_.,!%'\" \t\n\r\x00\x0b\x1c\x1f\x7f\x84\x85\xa0\xad\u1680\u200b\u200d\u2028\u3000\ufeff",
    *"éßİıſΣςΠ\u212aЖГ中一。，한٣²½\u0301\u093e\ufffc\ufffd’—ﬁＡ😀❤\ufe0f\U00020000\U0010ffff",
    *[
        "  ",
        " ",
        " word ",
        "Ã©",
        "â€™",
        "&amp;",
        "<li>",
        "</p>",
        "a@b.org",
        "http://",
        "www.",
        "(",
        ")",
    ],
    *[
        "1.2.3.4",
        "/*",
        "*/",
        "copyright",
        "\\section{",
        "}",
        "\\appendix",
        "\\def\\x{y}",
        "\\x",
        "|",
    ],
]


def outcome(op: Any, texts: list[str]) -> dict[int, list[Any]]:
    """What became of each row. Filters drop nothing, so that every row's stats are compared."""
    rows = [{"id": number, "text": text} for number, text in enumerate(texts)]
    if getattr(op, "entry_name", "") == "document_line_deduplicator":
        # The bridge refuses a deduplicator that changes texts.
        kept = op.picked(Dataset.from_list([op.inner.compute_hash(row) for row in rows]))
        return {row["id"]: [(row["text"], {}, None)] for row in kept.to_list()}
    result, found = Pipeline([op]).process(rows, survey=True), {}
    for row, *side in zip(result.rows, result.stats, result.meta, strict=True):
        found.setdefault(row["id"], []).append((row["text"], *side))
    return found


def main(corpus: str, *only: str) -> None:
    draw = random.Random(0)
    inputs = [
        [json.loads(line)["text"] for line in Path(corpus).read_bytes().splitlines()],
        ["".join(draw.choices(PIECES, k=draw.randrange(200))) for _ in range(3000)],
    ]
    print("| Op | Rows that differ: corpus | Awkward Unicode | The shortest |\n|---|---|---|---|")
    for name, params in OPS:
        if only and name not in only:
            continue
        differing = []
        for texts in inputs:
            if params is NEAR:
                # Texts shorter than the window are a listed difference.
                texts = [text for text in texts if len(WORD.findall(text)) >= 6]
            ours, theirs = (
                outcome({name: params}, texts),
                outcome(bridged_class(name)(**params), texts),
            )
            differing.append([t for at, t in enumerate(texts) if ours.get(at) != theirs.get(at)])
        shortest = min((text for texts in differing for text in texts), key=len, default=None)
        cells = [name, *map(len, differing), "" if shortest is None else ascii(shortest[:60])]
        print(f"| {' | '.join(map(str, cells))} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
