"""Whole-process time and memory, for all benchmarks."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

DJ_RUN = [sys.executable, "-m", "dj_core", "run"]


@dataclass(frozen=True)
class Timing:
    seconds: float
    peak_memory: int
    """Of the largest single process, in bytes."""

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s | {self.peak_memory / 1e6:.0f} MB"


def timed(
    command: list[str], folder: Path, env: dict[str, str] | None = None, status: int = 0
) -> Timing:
    """Ends the benchmark unless the command exits with that status."""
    with tempfile.TemporaryFile() as log:
        start = time.perf_counter()
        process = subprocess.Popen(command, cwd=folder, env=env, stdout=log, stderr=log)
        _, ending, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(ending)
        if process.returncode != status:
            log.seek(0)
            sys.exit(f"{' '.join(command)} failed:\n{log.read()[-3000:].decode(errors='replace')}")
    return Timing(seconds, usage.ru_maxrss << 10)


def medians(commands: dict[str, list[str]], runs: int = 3, status: int = 0) -> dict[str, Timing]:
    """Each run has a new folder. Commands take turns, so that a slow spell falls on all of them.

    A first round, which compiles and fills the page cache, is not counted.
    """
    timings: dict[str, list[Timing]] = {name: [] for name in commands}
    for name in [*commands] * (runs + 1):
        with tempfile.TemporaryDirectory() as folder:
            timings[name].append(timed(commands[name], Path(folder), status=status))
    return {
        name: Timing(statistics.median(t.seconds for t in ran), max(t.peak_memory for t in ran))
        for name, (_, *ran) in timings.items()
    }


def dj_run(recipe: Path, corpus: Path, *overrides: str) -> list[str]:
    """The command that runs a recipe on a corpus, into the working directory."""
    paths = ["--dataset_path", str(corpus.resolve()), "--export_path", "res.jsonl"]
    return [*DJ_RUN, str(recipe.resolve()), *paths, *overrides]


def write_texts(path: Path, texts: Iterable[str]) -> Path:
    with path.open("w", encoding="utf-8") as file:
        for number, text in enumerate(texts):
            print(json.dumps({"id": number, "text": text}, ensure_ascii=False), file=file)
    return path
