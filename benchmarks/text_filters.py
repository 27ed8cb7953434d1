"""CPU time of the text filters' kernels on a JSONL corpus, and on other shapes of text.

    python benchmarks/text_filters.py CORPUS.jsonl [--shapes] [--huge]

Every step runs on every row, in batches of 2 MB. `--shapes` adds the corpus's Chinese and Russian
rows, its lines as captions, its rows joined into books, and Python's standard library as code.
`--huge` adds single texts of up to 50 MB, with the growth in peak memory.
"""

import argparse
import json
import random
import resource
import sysconfig
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from dj_core import Texts
from dj_plugins.text import LineColumn, WordColumn
from dj_plugins.text.characters import CountColumn, lengths
from dj_plugins.text.repetition import character_repetition, word_repetition

BATCH_BYTES = 2 << 20
HUGE = {
    "one word of 2 MB": lambda: "a" * 2_000_000,
    "50 MB of one letter": lambda: "a" * 50_000_000,
    "50 MB of line feeds": lambda: "\n" * 50_000_000,
    "50 MB of random words": lambda: random.Random(0).randbytes(22_000_000).hex(" ", 4),
}


def batches(texts: list[str]) -> Iterator[Texts]:
    rows, size = [], 0
    for text in texts:
        rows.append(text.encode())
        size += len(rows[-1])
        if size >= BATCH_BYTES:
            yield Texts.from_utf8(rows)
            rows, size = [], 0
    yield Texts.from_utf8(rows)


def time_steps(parts: list[Texts], row_wise: bool = False) -> Counter[str]:
    spent: Counter[str] = Counter()

    def timed(name: str, step: Callable[..., Any], *arguments: Any) -> Any:
        start = time.process_time()
        result = step(*arguments)
        spent[name] += (time.process_time() - start) * 1000
        return result

    for texts in parts:
        timed("length", lengths, texts)
        timed("classes", CountColumn.count, texts)
        lines = timed("lines", LineColumn.split, texts)
        timed("char n-grams", character_repetition, texts, 10)
        words = timed("split", WordColumn.split, texts)
        timed("count", words.counts)
        timed("word n-grams", word_repetition, *timed("hash", words.lowercase_hashes), 10)
        spent["all eight"] = sum(ms for name, ms in spent.items() if name[0] not in "a(")
        if row_wise:
            timed("(lines as str)", lines.to_list)
            timed("(words as str)", words.to_list)
    return spent


def report(name: str, texts: list[str]) -> None:
    parts = list(batches(texts))
    megabytes = sum(len(part.data) for part in parts) / 1e6
    runs = [time_steps(parts, row_wise=True) for _ in range(3)]
    steps = (f"{step} {min(run[step] for run in runs) * 34 / megabytes:.0f}" for step in runs[0])
    print(f"{name}, {megabytes:.1f} MB; ms for 34 MB: {', '.join(steps)}")


def report_huge(name: str) -> None:
    time_steps([Texts.from_strings(["warm " * 20])])
    text = HUGE[name]()
    texts = Texts.from_strings([text])
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    seconds = time_steps([texts])["all eight"] / 1000
    growth = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) >> 10
    print(f"{name}: {seconds:.2f} s, peak memory up {growth} MB", flush=True)


def share(text: str, first: str, last: str) -> float:
    return sum(first <= char <= last for char in text[:200]) / 200


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--shapes", action="store_true")
    parser.add_argument("--huge", action="store_true")
    options = parser.parse_args()
    for name in HUGE if options.huge else ():
        with ProcessPoolExecutor(1) as process:
            process.submit(report_huge, name).result()
    texts = [json.loads(line)["text"] for line in options.corpus.read_bytes().splitlines()]
    report("corpus", texts)
    if options.shapes:
        sources = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
        shapes = {
            "Chinese": [text for text in texts if share(text, "\u4e00", "\u9fff") > 0.3],
            "Russian": [text for text in texts if share(text, "а", "я") > 0.3],
            "captions": [line[:80] for text in texts[::4] for line in text.splitlines()],
            "books": ["\n".join(texts[at : at + 300]) for at in range(0, len(texts), 1200)],
            "code": [path.read_text("utf-8") for path in sources],
        }
        for name, rows in shapes.items():
            if rows:
                report(name, rows)


if __name__ == "__main__":
    main()
