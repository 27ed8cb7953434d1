"""What three frame filters cost when fused, and what a run holds over many videos.

    python benchmarks/media.py VIDEOS.jsonl [--slice 150] [--only fusion|holdings]

For the holdings, every tenth row gets a missing or a truncated file, and a filter drops some.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
from timing import dj_run, medians

FRAME_FILTERS = {
    "video_blur_filter": {"min_sharpness": 0},
    "video_brightness_filter": {"min_brightness": 0, "max_brightness": 1},
    "video_static_filter": {"min_change": 0},
}
"""With bounds that drop nothing, so that short-circuiting does not flatter the fused run."""

DROPPING = {"video_resolution_filter": {"min_width": 400}}
FIFTHS = 5


def rows_of(corpus: Path) -> list[dict]:
    rows = map(json.loads, corpus.read_text("utf-8").splitlines())
    return [row | {"videos": [str(corpus.parent / v) for v in row["videos"]]} for row in rows]


def command(folder: Path, name: str, rows: list[dict], ops: dict, **settings: object) -> list[str]:
    corpus, recipe = folder / f"{name}.jsonl", folder / f"{name}.yaml"
    corpus.write_text("".join(json.dumps(row) + "\n" for row in rows))
    process = [{op: params} for op, params in ops.items()]
    recipe.write_text(json.dumps({"np": 2, "process": process, **settings}))
    return dj_run(recipe, corpus)


def fusion(folder: Path, rows: list[dict], runs: int) -> None:
    commands = {op: command(folder, op, rows, {op: FRAME_FILTERS[op]}) for op in FRAME_FILTERS}
    commands["All three, fused"] = command(folder, "fused", rows, FRAME_FILTERS)
    commands["All three, unfused"] = command(folder, "apart", rows, FRAME_FILTERS, op_fusion=False)
    timings = medians(commands, runs)
    slowest = max(timings[op].seconds for op in FRAME_FILTERS)
    print(f"| On {len(rows):,} videos | Time | Largest process | Over the slowest alone |")
    print("|---|---|---|---|")
    for name, timing in timings.items():
        print(f"| {name} | {timing} | {timing.seconds / slowest:.2f}× |", flush=True)


def held_by(process: psutil.Process) -> tuple[int, int]:
    """The open descriptors and resident bytes of a process and all its workers."""
    descriptors = memory = 0
    with suppress(psutil.Error):
        for member in (process, *process.children(recursive=True)):
            descriptors += member.num_fds()
            memory += member.memory_info().rss
    return descriptors, memory


def holdings(folder: Path, rows: list[dict]) -> None:
    whole = Path(rows[0]["videos"][0]).read_bytes()
    (folder / "cut.mp4").write_bytes(whole[: len(whole) // 2])
    bad = [{"videos": ["cut.mp4"]}, {"videos": ["missing.mp4"]}]
    rows = [row if at % 10 else bad[at // 10 % 2] for at, row in enumerate(rows)]
    run = command(folder, "held", rows, DROPPING | FRAME_FILTERS, max_error_rate=1)
    process, readings = psutil.Popen(run, cwd=folder, stdout=subprocess.DEVNULL), []
    while process.poll() is None:
        readings.append(held_by(process))
        time.sleep(0.05)
    if process.returncode:
        sys.exit(f"{' '.join(run)} failed")
    report = json.loads((folder / "res.run" / "report.json").read_text())
    print("\n{rows_in:,} videos: {rows_out:,} kept, {rows_failed:,} failed.\n".format(**report))
    print("| Fifth of the run | Most descriptors | Most memory, all processes |\n|---|---|---|")
    for fifth in range(FIFTHS):
        part = readings[len(readings) * fifth // FIFTHS : len(readings) * (fifth + 1) // FIFTHS]
        descriptors, memory = map(max, zip(*part, strict=True))
        print(f"| {fifth + 1} | {descriptors} | {memory / 1e6:.0f} MB |")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("corpus", type=Path, metavar="VIDEOS.jsonl")
    parser.add_argument("--slice", type=int, default=150, help="rows on which fusion is timed")
    parser.add_argument("--runs", type=int, default=3, help="of which the median counts")
    parser.add_argument("--only", choices=["fusion", "holdings"])
    arguments = parser.parse_args()
    rows = rows_of(arguments.corpus.resolve())
    with tempfile.TemporaryDirectory() as name:
        if arguments.only != "holdings":
            fusion(Path(name), rows[: arguments.slice], arguments.runs)
        if arguments.only != "fusion":
            holdings(Path(name), rows)


if __name__ == "__main__":
    main()
