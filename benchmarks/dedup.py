"""The deduplicators on floods of one text, copied exactly or with one word changed.

    python benchmarks/dedup.py [ROWS]

Each flood comes at two sizes: time that grows by about the factor of the rows is not quadratic.
"""

import random
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from timing import dj_run, timed, write_texts

OPS = ["document_deduplicator", "document_minhash_deduplicator", "document_simhash_deduplicator"]
WORDS = [f"w{number}" for number in range(40)]


def near_copies(rows: int) -> Iterator[str]:
    draw = random.Random(0)
    for at in (draw.randrange(len(WORDS)) for _ in range(rows)):
        yield " ".join([*WORDS[:at], f"{draw.random():.9f}", *WORDS[at + 1 :]])


def main(largest: str = "1000000") -> None:
    print(f"| Input | {' | '.join(OPS)} |\n|{'---|' * (1 + len(OPS))}")
    with tempfile.TemporaryDirectory() as name:
        folder, recipe = Path(name), Path(name, "recipe.yaml")
        for rows in (100, int(largest) // 10, int(largest)):
            floods = {"copies": [" ".join(WORDS)] * rows, "near-copies": near_copies(rows)}
            for kind, texts in floods.items():
                corpus, cells = write_texts(folder / "in.jsonl", texts), [f"{rows:,} {kind}"]
                for op in OPS:
                    recipe.write_text(f"np: 2\nprocess: [{op}]")
                    cells.append(f"{timed(dj_run(recipe, corpus), folder).seconds:.1f} s")
                # The smallest floods only compile the kernels.
                if rows > 100:
                    print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
