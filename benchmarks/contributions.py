"""What each part of the engine contributes to a recipe of the eight statistics filters.

    python benchmarks/contributions.py CORPUS.jsonl filters.yaml [DATATROVE_PYTHON]

DATATROVE_PYTHON is the Python of an environment with `datatrove[io]` and `regex`.
"""

import json
import sys
import tempfile
from pathlib import Path

from timing import dj_run, medians, timed

from dj_core import Filter, load_recipe, steps
from dj_plugins.text import SPECIAL_CHARACTERS

PLAIN = str(Path(__file__).with_name("plain_filters.py").resolve())


def main(corpus: Path, recipe: Path, datatrove: Path | None = None) -> None:
    ops = [step.op for step in steps(load_recipe(recipe).plan.body) if isinstance(step.op, Filter)]
    ranges = [(op, op.bounds[0]) for op in ops]
    bounds = {b.stat: [getattr(op, b.low or ""), getattr(op, b.high or "")] for op, b in ranges}
    wide_open = [
        f"--{op.entry_name}.{name}={value}"
        for op, b in ranges
        for name, value in ((b.low, 0), (b.high, 10**12))
    ]
    with tempfile.TemporaryDirectory() as name:
        (filters := Path(name, "filters.json")).write_text(
            json.dumps([bounds, "".join(SPECIAL_CHARACTERS)])
        )
        plain = {r: [sys.executable, PLAIN, r, str(corpus), str(filters)] for r in ("floor", "dj")}
        unfused = ["--op_fusion", "false"]
        timings = medians(
            {
                "Everything on": dj_run(recipe, corpus),
                "With `open_tracer: true`": dj_run(recipe, corpus, "--open_tracer", "true"),
                "No reordering": dj_run(recipe, corpus, "--fusion_strategy", "greedy"),
                "No reordering or sharing": dj_run(recipe, corpus, *unfused),
                "Nor short-circuit": dj_run(recipe, corpus, *unfused, *wide_open),
                "The floor": plain["floor"],
            },
            runs=7,
        )
        timings["No kernels"] = timed(plain["dj"], Path(name))
        if datatrove:
            (halves := Path(name, "halves")).mkdir()
            timed(["split", "-n", "l/2", "--additional-suffix", ".jsonl", str(corpus)], halves)
            command = [str(datatrove), PLAIN, "datatrove", str(halves), str(filters)]
            timings["datatrove"] = timed(command, Path(name))
    print("| Run | Time | Over the first |\n|---|---|---|")
    for label, timing in timings.items():
        ratio = timing.seconds / timings["Everything on"].seconds
        print(f"| {label} | {timing.seconds:.2f} s | {ratio:.2f} |")


if __name__ == "__main__":
    main(*(Path(argument).absolute() for argument in sys.argv[1:]))
