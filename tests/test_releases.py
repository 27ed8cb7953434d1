"""What each release from 0.2.0 stored still opens."""

import json
import shutil
from importlib.metadata import version
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from dj_core import Pipeline, load_recipe, run
from dj_core.packs.manifest import parse_manifest
from dj_plugins.llm import StandInServer
from dj_plugins.market.catalogue import read_catalogue
from dj_plugins.views import analyze
from tests.support.files import read_jsonl
from tests.support.release import DEDUPLICATORS, KEPT, STORED, ask, unfinished_run, write_recipe
from tests.test_compatibility import keys_of


@pytest.fixture(params=sorted(STORED.glob("[0-9]*.*.*")), ids=lambda folder: folder.name)
def release(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_recipe()
    return request.param


def test_this_version_has_its_samples():
    assert (STORED / version("dj-fusion")).is_dir(), "run `python -m tests.support.release`"


def test_its_plan_runs_and_its_report_keeps_every_key(release):
    run(release / "plan.json")
    assert read_jsonl("out/res.jsonl") == KEPT
    stored, written = (
        json.loads(path.read_text())
        for path in (release / "report.json", Path("out/res.run/report.json"))
    )
    assert set(keys_of(stored)) - set(keys_of(written)) == set()


def test_its_lock_manifest_and_catalogue_open(release):
    shutil.copy(release / "recipe.lock.json", ".")
    assert load_recipe("recipe.yaml").registry.lock.ops["words_num_filter"] == "dj-fusion"
    (listed,) = read_catalogue(str(release))
    for described in (listed, parse_manifest((release / "dj_manifest.json").read_bytes())):
        parameter = described.ops["sentence_count_filter"].params["min_num"]
        assert (parameter["default"], bool(parameter["description"])) == (3, True)


def test_its_checkpoint_is_continued_where_nothing_has_changed(release):
    checkpoint, stored = unfinished_run(), json.loads((release / "checkpoint.json").read_text())
    identity = json.loads(checkpoint.read_text())["identity"]
    checkpoint.write_text(json.dumps({**stored, "identity": identity}))
    assert (run("recipe.yaml").rows_resumed, read_jsonl("out/res.jsonl")) == (4, KEPT)


def test_its_record_of_outputs_still_says_which_files_to_replace(release):
    run("recipe.yaml", export_path="shards/res.jsonl", export_shard_size=1000)
    (record,) = Path().glob("shards/res.run/.outputs-*.json")
    stored = json.loads((release / "outputs.json").read_text())
    (earlier := Path("shards/res-07-of-08.jsonl")).write_text("{}")
    _, *status = stored["files"][0]
    assert len(status) == 2
    entry = [str(earlier.absolute()), earlier.stat().st_size, earlier.stat().st_mtime_ns]
    record.write_text(
        json.dumps({**stored, "files": [*json.loads(record.read_text())["files"], entry]})
    )
    run("recipe.yaml", export_path="shards/res.jsonl", export_shard_size=1000)
    assert not earlier.exists()


def test_its_analysis_is_what_is_still_written(release):
    (section,) = analyze("recipe.yaml", "analysis").sections
    stored = pq.read_table(release / "stats.parquet")
    assert pq.read_table(section.stats).equals(stored, check_metadata=True)


@pytest.mark.parametrize("op", DEDUPLICATORS)
def test_its_indexes_still_find_their_rows(release, op):
    new = [{"text": "something else altogether, and long enough"}]
    assert (
        Pipeline([{op: {"against": str(release / "index" / op)}}]).process(KEPT + new).rows == new
    )


def test_its_cache_still_answers(release):
    with StandInServer() as server:
        (row,) = ask(server, shutil.copy(release / "results.sqlite", "."))
    assert (row["answer"], server.requests) == ("Say one", [])
