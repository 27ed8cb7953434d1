"""What the engine adds to a pack's plain Python filter, on one core.

    python benchmarks/row_wise.py CORPUS.jsonl

The same function runs as a row-wise filter under `dj run`, and in a bare loop that reads, parses
and writes the kept lines. Both are whole processes, pinned to one core.
"""

import os
import sys
import tempfile
from pathlib import Path

from timing import dj_run, medians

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
from dj_core import Filter, Reads

class PlainFilter(Filter):
    text_key: Reads[str] = "text"

    def compute_stats(self, row):
        text = row[self.text_key]
        return {{"score": {function}}}

    def keep(self, stats):
        return self.in_range(stats["score"], 0.6, None)
"""


def main(corpus: Path) -> None:
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    print("| Function | Bare loop | dj-fusion | Ratio |\n|---|---|---|---|")
    for name, function in FUNCTIONS.items():
        with tempfile.TemporaryDirectory() as folder:
            (op := Path(folder, "plain.py")).write_text(ENGINE.format(function=function))
            recipe = op.with_suffix(".yaml")
            recipe.write_text(f"custom_operator_paths: [{op}]\nprocess: [plain_filter]")
            loop = [sys.executable, "-c", BARE.format(function=function), str(corpus), "res.jsonl"]
            timings = medians({"bare": loop, "engine": dj_run(recipe, corpus)}, runs=5)
        bare, engine = (timing.seconds for timing in timings.values())
        print(f"| {name} | {bare:.2f} s | {engine:.2f} s | {engine / bare:.2f} |")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
