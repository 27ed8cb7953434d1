"""`python -m tests.support.release` stores a sample of each format, as this version writes it."""

import errno
import shutil
import subprocess
import sys
import tempfile
from contextlib import chdir, suppress
from importlib.metadata import version
from pathlib import Path
from unittest.mock import patch

import yaml

from dj_core import DjError, Pipeline, run
from dj_plugins.llm import StandInServer
from tests.support.files import dj, write_jsonl

ROOT = Path(__file__).resolve().parents[2]
STORED = ROOT / "tests" / "stored"

TEXTS = ["one two three", "one", "one two three", "the quick brown fox jumps over the lazy dog"]
KEPT = [{"text": TEXTS[0]}, {"text": TEXTS[3]}]
RECIPE = {
    "dataset_path": "in.jsonl",
    "export_path": "out/res.jsonl",
    "np": 1,
    "process": [
        {"words_num_filter": {"min_num": 2}},
        {"text_length_filter": {"min_len": 5}},
        "document_deduplicator",
    ],
}
DEDUPLICATORS = ["document_deduplicator", "document_minhash_deduplicator"]


def write_recipe():
    write_jsonl(Path("in.jsonl"), [{"text": text} for text in TEXTS])
    Path("recipe.yaml").write_text(yaml.safe_dump(RECIPE))


def unfinished_run():
    """Returns the checkpoint of a run that could not publish its output."""
    full = OSError(errno.ENOSPC, "No space left on device")
    publish = "dj_core.execution.output.publishing.Publisher.publish"
    with patch(publish, side_effect=full), suppress(DjError):
        run("recipe.yaml")
    return next(Path().glob("out/res.run/scratch-*/checkpoint.json"))


def ask(server, cache):
    op = {"llm_mapper": {"api_model": "m", "prompt": "Say {text}", "base_url": server.base_url}}
    return Pipeline([op], result_cache=str(cache)).process([{"text": "one"}]).rows


def command(*arguments):
    done = dj(*arguments)
    assert done.returncode == 0, done.stderr
    return done.stdout


def record(folder):
    write_recipe()
    (folder / "plan.json").write_text(command("explain", "recipe.yaml", "--json"))
    shutil.copy(unfinished_run(), folder)
    shutil.rmtree("out")
    run("recipe.yaml")
    command("analyze", "recipe.yaml", "--out", "analysis")
    command("pack", "lock", "recipe.yaml")
    run("recipe.yaml", export_path="shards/res.jsonl", export_shard_size=1000)
    shutil.copy(next(Path().glob("shards/res.run/.outputs-*.json")), "outputs.json")
    outputs = Path("outputs.json").read_text().replace(str(Path.cwd()), "/data")
    (folder / "outputs.json").write_text(outputs)
    pack = ROOT / "examples" / "dj-sentences"
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", "wheels", pack]
    subprocess.run(build, check=True, capture_output=True)
    command("index", "build", "wheels", "--out", "site")
    for name in DEDUPLICATORS:
        Pipeline([{name: {"save_index": str(folder / "index" / name)}}]).process(KEPT)
    with StandInServer() as server:
        ask(server, "results.sqlite")
    made = ["out/res.run/report.json", "recipe.lock.json", "analysis/stats.parquet"]
    made += ["site/catalogue.json", "results.sqlite", pack / "src/dj_sentences/dj_manifest.json"]
    for path in made:
        shutil.copy(path, folder)


if __name__ == "__main__":
    # A release's samples never change, so an existing folder is an error.
    (target := STORED / version("dj-fusion")).mkdir()
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        record(target)
