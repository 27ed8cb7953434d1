"""The eight filters of the benchmark recipe in plain Python, for three runners.

    python benchmarks/plain_filters.py floor|dj|datatrove CORPUS.jsonl FILTERS.json

`floor` only parses and writes the rows. `dj` runs each filter as a row-wise op, in the engine, with
sharing and reordering. `datatrove` runs them as one function. FILTERS.json has the bounds of each
stat and the special characters; `contributions.py` writes it.
"""

import json
import re
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from math import isqrt
from pathlib import Path
from typing import Any

SPLIT = re.compile("[ \n\t]").split


def ngram_counts(symbols: Sequence[str], size: int = 10) -> list[int]:
    return [*Counter(symbols[at : at + size] for at in range(len(symbols) - size + 1)).values()]


def character_repetition(text: str) -> float:
    counts = ngram_counts(text)
    repeated = sorted((count for count in counts if count > 1), reverse=True)
    return sum(repeated[: isqrt(len(counts))]) / (sum(counts) or 1)


def definitions(special: str) -> dict[str, Callable[[str], float]]:
    is_special = frozenset(special).__contains__

    def words(text: str) -> tuple[str, ...]:
        return tuple(filter(None, (token.strip(special) for token in SPLIT(text))))

    def word_repetition(text: str) -> float:
        counts = ngram_counts(words(text.lower()))
        return sum(count for count in counts if count > 1) / (sum(counts) or 1)

    return {
        "alnum_ratio": lambda text: sum(map(str.isalnum, text)) / (len(text) or 1),
        "avg_line_length": lambda text: len(text) / (len(text.splitlines()) or 1),
        "char_rep_ratio": character_repetition,
        "max_line_length": lambda text: max(map(len, text.splitlines()), default=0),
        "special_char_ratio": lambda text: sum(map(is_special, text)) / (len(text) or 1),
        "text_len": len,
        "num_words": lambda text: len(words(text)),
        "word_rep_ratio": word_repetition,
    }


def floor(corpus: Path, *_: Any) -> None:
    with corpus.open("rb") as source, open("res.jsonl", "w", encoding="utf-8") as sink:
        sink.writelines(json.dumps(json.loads(line), ensure_ascii=False) + "\n" for line in source)


def dj(corpus: Path, bounds: dict[str, list[float]], special: str) -> None:
    from dj_core import Filter, Pipeline, Reads, Row, Stats

    compute = definitions(special)

    class PlainFilter(Filter):
        text_key: Reads[str] = "text"
        stat: str

        def compute_stats(self, row: Row) -> Stats:
            return {self.stat: compute[self.stat](row[self.text_key])}

        def keep(self, stats: Stats) -> bool:
            return bool(self.in_range(stats[self.stat], *bounds[self.stat]))

    Pipeline([PlainFilter(stat=stat) for stat in bounds], np=2).run(corpus, "res.jsonl")


def datatrove(corpus: Path, bounds: dict[str, list[float]], special: str) -> None:
    """`corpus` is a folder of two halves, since datatrove gives each task whole files."""
    from datatrove.executor import LocalPipelineExecutor
    from datatrove.pipeline.filters import LambdaFilter
    from datatrove.pipeline.readers import JsonlReader
    from datatrove.pipeline.writers import JsonlWriter

    compute = definitions(special)

    def keep(document: Any) -> bool:
        return all(
            low <= compute[stat](document.text) <= high for stat, (low, high) in bounds.items()
        )

    steps = [JsonlReader(str(corpus)), LambdaFilter(keep), JsonlWriter("out", compression=None)]
    LocalPipelineExecutor(steps, tasks=2, workers=2, start_method="fork").run()


if __name__ == "__main__":
    runner, corpus, filters = sys.argv[1:]
    runners = {"floor": floor, "dj": dj, "datatrove": datatrove}
    runners[runner](Path(corpus), *json.loads(Path(filters).read_text()))
