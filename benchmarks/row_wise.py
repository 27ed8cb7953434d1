"""What the engine adds to a pack's plain Python filter, on one core.

    python benchmarks/row_wise.py CORPUS.jsonl

The same function runs as a row-wise filter under `dj run`, and in a bare loop that reads, parses
and writes the kept lines. Both are whole processes, pinned to one core.
"""

import os
import sys
from pathlib import Path

from timing import medians

FUNCTIONS = {
    "mean word length": "len(text) / max(len(text.split()), 1) / 10",
    "share of letters": "sum(map(str.isalpha, text)) / max(len(text), 1)",
}

BARE = """
import json, sys
with open(sys.argv[1], "rb") as source, open(sys.argv[2], "wb") as sink:
    for line in source:
        text = json.loads(line)["text"]
        if {function} >= 0.6:
            sink.write(line)
"""

ENGINE = """
import sys
from dj_core import Filter, Pipeline, Reads

class Plain(Filter):
    text_key: Reads[str] = "text"

    def compute_stats(self, row):
        text = row[self.text_key]
        return {{"score": {function}}}

    def keep(self, stats):
        return self.in_range(stats["score"], 0.6, None)

Pipeline([Plain()], np=1).run(sys.argv[1], sys.argv[2])
"""


def main(corpus: str) -> None:
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    print("| Function | Bare loop | dj-fusion | Ratio |\n|---|---|---|---|")
    for name, function in FUNCTIONS.items():
        paths = [str(Path(corpus).resolve()), "res.jsonl"]
        codes = [script.format(function=function) for script in (BARE, ENGINE)]
        timings = medians({code: [sys.executable, "-c", code, *paths] for code in codes})
        bare, engine = (timing.seconds for timing in timings.values())
        print(f"| {name} | {bare:.2f} s | {engine:.2f} s | {engine / bare:.2f} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
