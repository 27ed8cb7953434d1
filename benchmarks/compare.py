"""Time dj-fusion beside Data-Juicer on the same recipes, compare the outputs, print the ratios.

    python benchmarks/compare.py --data FOLDER RECIPE...

Recipes run in FOLDER, so their `dataset_path` is relative to it; `--corpus` replaces it. The peer
is installed from PyPI into `--peer` on first use, and runs without a network.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

from timing import DJ_RUN, timed

PEER_PACKAGES = ["py-data-juicer==1.6.1", "aiohttp", "ftfy", "scipy", "av==13.1.0", "ray"]
PEER_SETTINGS = {"default": [], "fused": ["--op_fusion", "true", "--fusion_strategy", "greedy"]}
LOOPBACK_ONLY = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


def peer_command(home: Path) -> list[str]:
    command = home / "bin" / "dj-process"
    if not command.exists():
        print(f"Installing the peer into {home}", file=sys.stderr)
        venv.create(home, with_pip=True)
        # The peer imports torch. Left to the resolver, that may bring gigabytes of CUDA.
        for packages in (["torch==2.13.0"], PEER_PACKAGES):
            subprocess.run([home / "bin" / "pip", "install", "-q", *packages], check=True)
    return [*LOOPBACK_ONLY, str(command)]


def texts(path: Path, key: str) -> dict[int, int]:
    """How often each row occurs, by its id and text, in order. The peer retypes other fields."""
    counts: dict[int, int] = {}
    with path.open("rb") as lines:
        for row in map(json.loads, lines):
            # Only a hash is kept: a later run's peak memory starts at this process's.
            identity = hash(f"{row.get('id')}\t{row.get(key)}")
            counts[identity] = counts.get(identity, 0) + 1
    return counts


def agreement(ours: dict[int, int], theirs: dict[int, int]) -> str:
    only_ours = sum(max(0, count - theirs.get(row, 0)) for row, count in ours.items())
    only_theirs = sum(max(0, count - ours.get(row, 0)) for row, count in theirs.items())
    in_order = [row for row in ours if row in theirs] == [row for row in theirs if row in ours]
    order = "" if in_order else ", in another order"
    rows = f"{sum(ours.values()):,} rows"
    if only_ours or only_theirs:
        return f"{rows}; {only_ours} only ours, {only_theirs} only the peer's{order}"
    return f"{rows}, the same{order}"


def compare(recipe: Path, arguments: argparse.Namespace, scratch: Path) -> str:
    shared = ["--config", str(recipe.resolve()), "--np", str(arguments.np)]
    if arguments.corpus:
        shared += ["--dataset_path", str(arguments.corpus.resolve())]
    ours_path, theirs_path = scratch / "ours" / "res.jsonl", scratch / "peer" / "res.jsonl"
    ours = []
    # The first run compiles and fills the page cache, and is not counted.
    for _ in range(arguments.runs + 1):
        shutil.rmtree(ours_path.parent, ignore_errors=True)
        command = [*DJ_RUN, *shared, "--export_path", str(ours_path)]
        ours.append(timed(command, arguments.data))
    peer = {}
    for setting in arguments.peer_setting or PEER_SETTINGS:
        shutil.rmtree(theirs_path.parent, ignore_errors=True)
        command = [*peer_command(arguments.peer.resolve()), *shared, *PEER_SETTINGS[setting]]
        with tempfile.TemporaryDirectory(dir=scratch) as cache:
            env = {**os.environ, "HF_HOME": cache}
            peer[setting] = timed(
                [*command, "--export_path", str(theirs_path)], arguments.data, env
            )
    fastest = min(peer, key=lambda setting: peer[setting].seconds)
    seconds = statistics.median(run.seconds for run in ours[1:])
    cells = [
        recipe.name,
        f"{peer[fastest].seconds:.1f} s ({fastest})",
        f"{seconds:.2f} s",
        f"{peer[fastest].seconds / seconds:.1f}×",
        f"{max(run.peak_memory for run in ours[1:]) / 1e6:.0f} MB",
        agreement(texts(ours_path, arguments.text_key), texts(theirs_path, arguments.text_key)),
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("recipes", nargs="+", type=Path, metavar="RECIPE")
    parser.add_argument("--data", type=Path, default=Path(), help="the folder to run in")
    parser.add_argument("--corpus", type=Path, help="a JSONL file to use as dataset_path")
    parser.add_argument("--text-key", default="text", help="the field to compare")
    parser.add_argument("--np", type=int, default=2, help="workers for each side")
    parser.add_argument("--runs", type=int, default=3, help="our runs, of which the median counts")
    parser.add_argument("--peer", type=Path, default=Path(".venv-peer"), help="its environment")
    parser.add_argument(
        "--peer-setting",
        choices=PEER_SETTINGS,
        action="append",
        help="by default both are timed, once each, and the faster counts",
    )
    arguments = parser.parse_args()
    print("| Recipe | Data-Juicer | dj-fusion | Ratio | Our largest process | Output |")
    print("|---|---|---|---|---|---|")
    for recipe in arguments.recipes:
        with tempfile.TemporaryDirectory() as scratch:
            print(compare(recipe, arguments, Path(scratch)), flush=True)


if __name__ == "__main__":
    main()
