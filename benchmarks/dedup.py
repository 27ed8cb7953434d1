"""Whole runs of the deduplicators on several shapes of text, and on floods of copies.

    python benchmarks/dedup.py CORPUS.jsonl [--keep FOLDER]

The shapes are the corpus, its Chinese rows, its lines as captions, its rows joined into books, and
Python's standard library as code. The floods are one text, copied exactly or with one word changed,
at two sizes: time that grows by about the factor of the rows is not quadratic.
"""

import argparse
import json
import random
import resource
import sys
import sysconfig
import tempfile
from collections.abc import Iterator
from pathlib import Path

from compare import timed

OPS = {
    "exact": "document_deduplicator",
    "minhash": "document_minhash_deduplicator",
    "simhash": "document_simhash_deduplicator",
    "lines": "document_line_deduplicator",
}


def shapes(corpus: Path) -> Iterator[tuple[str, list[str]]]:
    texts = [json.loads(line)["text"] for line in corpus.read_bytes().splitlines()]
    yield "corpus", texts
    yield "chinese", [t for t in texts if sum("\u4e00" <= c <= "\u9fff" for c in t[:200]) > 60] * 20
    yield "captions", [line[:80] for text in texts for line in text.splitlines() if line]
    yield "books", ["\n".join(texts[at : at + 300]) for at in range(0, len(texts), 300)]
    sources = sorted(Path(sysconfig.get_path("stdlib")).glob("[a-r]*/*.py"))
    yield "code", [path.read_text("utf-8", "replace") for path in sources]


def floods(largest: int) -> Iterator[tuple[str, list[str]]]:
    draw, words = random.Random(0), [f"w{number}" for number in range(40)]
    for rows in (largest // 10, largest):
        yield f"copies-{rows}", [" ".join(words)] * rows
        places = (draw.randrange(len(words)) for _ in range(rows))
        near = [[*words[:at], f"{draw.random():.9f}", *words[at + 1 :]] for at in places]
        yield f"near-copies-{rows}", list(map(" ".join, near))


def cpu_seconds() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def report(name: str, texts: list[str], folder: Path, ops: list[str]) -> None:
    data = folder / f"{name}.jsonl"
    with data.open("w", encoding="utf-8") as file:
        for number, text in enumerate(texts):
            print(json.dumps({"id": number, "text": text}, ensure_ascii=False), file=file)
    cells = [name, f"{len(texts):,}", f"{data.stat().st_size / 1e6:.0f}"]
    for op in ops:
        recipe = {"dataset_path": str(data), "export_path": "out/res.jsonl", "process": [OPS[op]]}
        (folder / "recipe.yaml").write_text(json.dumps({**recipe, "np": 2}))
        before = cpu_seconds()
        run = timed([sys.executable, "-m", "dj_core", "run", "recipe.yaml"], folder)
        cells.append(f"{run.seconds:.1f} s ({cpu_seconds() - before:.1f} CPU)")
    print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--op", choices=OPS, action="append", help="by default, all")
    parser.add_argument("--flood", type=int, default=1_000_000, help="its rows; 0 for none")
    parser.add_argument("--keep", type=Path, help="a folder for the inputs, to give the peer too")
    arguments = parser.parse_args()
    ops = arguments.op or list(OPS)
    print(f"| Input | Rows | MB | {' | '.join(ops)} |\n|{'---|' * (3 + len(ops))}")
    with tempfile.TemporaryDirectory() as scratch:
        (folder := (arguments.keep or Path(scratch)).resolve()).mkdir(parents=True, exist_ok=True)
        for inputs in (shapes(arguments.corpus), floods(arguments.flood)):
            for name, texts in inputs:
                if texts:
                    report(name, texts, folder, ops)


if __name__ == "__main__":
    main()
