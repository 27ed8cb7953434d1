"""How time and memory go with size: tiny and tenfold inputs, huge rows, and inputs past the limits.

    python benchmarks/scale.py CORPUS.jsonl filters.yaml refine.yaml

It needs free disk of about 30 times the corpus.
"""

import os
import shutil
import sys
import tempfile
from itertools import islice
from pathlib import Path

from timing import DJ_RUN, Timing, dj_run, medians, timed, write_texts

CAPPED = ["sh", "-c", 'ulimit -v 1000000 && ulimit -t 10 && exec "$@"', "sh"]


def show(timings: dict[str, Timing]) -> None:
    for name, timing in timings.items():
        print(f"| {name} | {timing} |", flush=True)


def small(corpus: Path, recipes: list[Path], folder: Path) -> None:
    with corpus.open("rb") as lines:
        (start := folder / "start.jsonl").write_bytes(b"".join(islice(lines, 100)))
    for recipe in recipes:
        cold = {**os.environ, "NUMBA_CACHE_DIR": str(folder / f"kernels-{recipe.stem}")}
        show({f"{recipe.name}, 100 rows, compiling": timed(dj_run(recipe, start), folder, cold)})
        show(medians({f"{recipe.name}, 100 rows": dj_run(recipe, start)}))


def tenfold(corpus: Path, recipe: Path, folder: Path) -> None:
    with (large := folder / "tenfold.jsonl").open("wb") as sink:
        for _ in range(10):
            with corpus.open("rb") as source:
                shutil.copyfileobj(source, sink)
    os.sync()
    runs = {
        f"{recipe.name}, the corpus": dj_run(recipe, corpus, "--np", "2"),
        f"{recipe.name}, ten times the corpus": dj_run(recipe, large, "--np", "2"),
        f"{recipe.name}, ten times the corpus, one worker": dj_run(recipe, large, "--np", "1"),
    }
    show(medians(runs))
    large.unlink()


def huge_rows(corpus: Path, recipe: Path, folder: Path) -> None:
    # Each text is made in a process of its own, or the runs would inherit this one's peak memory.
    rows = {
        "a 2 MB word": "'a' * 2_000_000",
        "1 MB of `a.a.a.`": "'a.' * 500_000",
        "`http://a(` and a million letters": "'http://a(' + 'a' * 1_000_000",
        "a link and a million `!`": "'http://a.org/' + '!' * 1_000_000",
        "a 50 MB document": f"'\\n'.join(json.loads(row)['text'] for row in open({str(corpus)!r}))"
        ".encode()[:50_000_000].decode(errors='ignore')",
    }
    for name, text in rows.items():
        script = f"import json; json.dump({{'text': {text}}}, open('row.jsonl', 'w'))"
        timed([sys.executable, "-c", script], folder)
        show(medians({f"{recipe.name}, {name}": dj_run(recipe, folder / "row.jsonl")}, runs=1))


def past_the_limits(recipe: Path, folder: Path) -> None:
    """Under a cap of 1 GB of address space and 10 s of processor time for each process."""
    with (long := folder / "long.jsonl").open("wb") as file:
        file.writelines([b'{"text": "', *[b"a" * 1_000_000] * 1000, b'"}\n'])
    (deep := folder / "deep.jsonl").write_text('{"text": "a", "x": ' + "[" * 10_000_000)
    (pattern := folder / "pattern.yaml").write_text(
        "process: [replace_content_mapper: {pattern: '(a|aa)+$', time_limit: 1}]"
    )
    rows = {
        "a row of 1 GB": dj_run(recipe, long),
        "ten million `[`": dj_run(recipe, deep),
        "a pattern that backtracks, `time_limit: 1`": dj_run(
            pattern, write_texts(folder / "a.jsonl", ["a" * 100 + "!"])
        ),
    }
    show(medians({name: CAPPED + command for name, command in rows.items()}, runs=1, status=3))
    aliases = [f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 10)}]" for n in range(12)]
    recipes = {
        "a recipe of 20 MB": "#\n" * 10_000_000,
        "a recipe whose aliases make 10¹² values": "\n".join(["a0: &a0 x", *aliases]),
        "a recipe nested 100,000 deep": "process: " + "[" * 100_000,
    }
    for name, text in recipes.items():
        (folder / "bad.yaml").write_text(text)
        show({name: timed([*CAPPED, *DJ_RUN, "bad.yaml"], folder, status=2)})


def main(corpus: Path, filters: Path, refine: Path) -> None:
    print("| Run | Time | Largest process |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as name:
        small(corpus, [filters, refine], Path(name))
        tenfold(corpus, filters, Path(name))
        huge_rows(corpus, refine, Path(name))
        past_the_limits(filters, Path(name))


if __name__ == "__main__":
    main(*(Path(argument).resolve() for argument in sys.argv[1:]))
