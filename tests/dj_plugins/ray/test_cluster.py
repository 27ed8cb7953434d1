"""A real cluster of two nodes, which the tests share."""

import json
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from dj_core import Dataset, DjError, Mapper, Pipeline
from tests.support.devices import assert_feeds_device_workers
from tests.support.executors import (
    ROW_COUNT,
    Placed,
    assert_buys_each_answer_once,
    assert_isolates,
    assert_resumes,
    assert_same_as_default,
    every_recipe,
    run_on,
    write_inputs,
)
from tests.support.files import dj, read_jsonl
from tests.support.ops import BytesFilter, LongestSelector, TokenSetDeduplicator
from tests.support.ray_cluster import NODE, two_nodes
from tests.support.s3 import assert_reads_and_writes_s3, s3_server
from tests.support.shards import assert_curates_shards

pytestmark = pytest.mark.xdist_group("ray")


@pytest.fixture(scope="module")
def storage_options():
    with s3_server() as options:
        yield options


@pytest.fixture(scope="module")
def cluster(storage_options):
    with two_nodes() as started:
        yield started


@pytest.fixture(autouse=True)
def folder(cluster, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_inputs()


@every_recipe
def test_it_leaves_what_the_default_executor_does(recipe):
    assert_same_as_default("ray", recipe)


def test_shards():
    assert_curates_shards("ray")


def test_a_dataset_in_memory():
    rows = [{"text": text} for text in ("a b", "b a", "c")]
    done = Dataset(rows, executor_type="ray").process(BytesFilter(min_len=2)).process([])
    assert (done.rows, done.stats) == (rows[:2], [{"bytes": 3}] * 2)


@pytest.mark.parametrize("rows", [[], [{"text": "a"}]])
def test_no_row_reaches_a_whole_dataset_step(rows):
    ops = [BytesFilter(min_len=2), TokenSetDeduplicator(), LongestSelector()]
    assert Dataset(rows).process(ops, executor_type="ray").rows == []


def test_the_command_joins_a_cluster_by_its_address(cluster):
    recipe = {"dataset_path": "data/a.jsonl", "export_path": "res.jsonl", "np": 1, "process": []}
    Path("r.yaml").write_text(json.dumps({**recipe, "executor_type": "ray", "max_error_rate": 1}))
    done = dj("run", "r.yaml", "--ray_address", cluster.address)
    assert done.returncode == 0, done.stderr
    assert len(read_jsonl("res.jsonl")) == ROW_COUNT // 2
    assert json.loads(Path("res.run/report.json").read_text())["resources"]["nodes"] == 2


def test_a_failed_run_is_continued():
    assert_resumes("ray")


def test_paid_calls_keep_their_limits():
    assert_buys_each_answer_once("ray")


def test_a_worker_refuses_another_version_of_a_pack(monkeypatch):
    monkeypatch.setattr(
        "dj_core.execution.executors.remote_setup.pack_versions", lambda _: {"dj-fusion": "99"}
    )
    with pytest.raises(DjError, match=r"has dj-fusion \d.*needs dj-fusion 99"):
        run_on("ray", ["fix_unicode_mapper"])
    assert not Path("ray/res.jsonl").exists()


def test_a_model_op_gets_a_pool_of_actors_with_its_requests():
    class Model(Placed):
        can_use_cuda = True

        def setup(self):
            Path(f"loaded-{os.getpid()}").touch(exist_ok=False)

        def process(self, row):
            import ray

            context = ray.get_runtime_context()
            granted = {"actor": context.get_actor_id(), **context.get_assigned_resources()}
            return {**super().process(row), **granted}

    report = run_on("ray", [Model(num_cpus=0.5, memory="100MB", num_proc=1)])
    rows = read_jsonl("ray/res.jsonl")
    ((actor, rank, cpus, memory),) = {(r["actor"], r["rank"], r["CPU"], r["memory"]) for r in rows}
    assert actor
    assert (rank, cpus, memory) == (0, 0.5, Model(memory="100MB").memory)
    assert len(list(Path().glob("loaded-*"))) == 1
    assert report.resources["stages"][0]["limited_by"] == "num_proc"


def test_the_actors_of_all_nodes_feed_the_one_that_holds_the_gpu(cluster):
    node = cluster.add_node(**{**NODE, "num_cpus": 0, "num_gpus": 1})
    try:
        assert_feeds_device_workers("ray")
    finally:
        cluster.remove_node(node)


def test_workers_read_and_write_s3(storage_options):
    assert_reads_and_writes_s3("ray", storage_options)


def test_actors_keep_their_models_from_the_probe_to_the_last_row(monkeypatch):
    class Model(BytesFilter):
        def setup(self):
            Path(f"loaded-{os.getpid()}").touch(exist_ok=False)

    # Rows in memory are sent out in rounds.
    monkeypatch.setattr("dj_core.execution.executors.remote._MOST_BYTES_AT_ONCE", 1)
    rows = [{"text": f"row {n} " * 20} for n in range(200)]
    done = Dataset(rows, executor_type="ray").process([Model(), "text_length_filter"])
    assert done.rows == rows
    assert len(list(Path().glob("loaded-*"))) <= 2


def test_the_pool_grows_when_a_node_joins(cluster):
    folder, before = Path.cwd(), [node.node_id for node in cluster.list_all_nodes()]

    class Waiting(Mapper):
        """Holds up the nodes that were there at the start until another has had a row."""

        def process(self, row):
            import ray

            is_new = ray.get_runtime_context().get_node_id() not in before
            Path("joined" if is_new else "started").touch()
            while not Path("joined").exists():
                time.sleep(0.05)
            return {}

    # Ray starts a node only from the main thread, so the run goes to another.
    with ThreadPoolExecutor(1) as thread:
        pipeline = Pipeline([Waiting()], executor_type="ray")
        running = thread.submit(pipeline.run, "data/*.jsonl", "res.jsonl")
        try:
            while not (folder / "started").exists() and not running.done():
                time.sleep(0.05)
            added = cluster.add_node(**NODE)
            report = running.result(timeout=60)
        finally:
            (folder / "joined").touch()
    cluster.remove_node(added)
    assert (report.rows_out, report.resources["stages"][0]["workers"]) == (ROW_COUNT, 3)


def test_a_row_that_kills_its_worker_is_isolated():
    assert_isolates("ray", "segfault", "its worker died")


def test_a_node_that_is_killed_mid_run_costs_no_row(cluster):
    (victim,) = cluster.worker_nodes
    doomed, folder = victim.node_id, Path.cwd()

    class Stalling(Mapper):
        """Holds up the doomed node in its second piece, and the other until then."""

        def process(self, row):
            import ray

            if os.environ.get("RAY_RAYLET_PID") is None:
                return {}
            if ray.get_runtime_context().get_node_id() == doomed:
                with Path("seen").open("a") as seen:
                    seen.write(".")
                if Path("seen").stat().st_size > 40:
                    Path("stalled").touch()
                    time.sleep(600)
                return {}
            while not Path("stalled").exists():
                time.sleep(0.05)
            return {}

    def kill():
        while not (folder / "stalled").exists():
            time.sleep(0.05)
        cluster.remove_node(victim, allow_graceful=False)

    ops = [Stalling(), TokenSetDeduplicator()]
    run_on("default", ops)
    (killer := threading.Thread(target=kill, daemon=True)).start()
    report = run_on("ray", ops)
    killer.join()
    for name in ("res.jsonl", "res_stats.jsonl", "res.run/errors.jsonl"):
        assert Path("ray", name).read_bytes() == Path("default", name).read_bytes()
    assert (report.resources["nodes"], report.rows_in) == (2, ROW_COUNT + 4)
    assert report.resources["stages"][0]["workers_replaced"] >= 1
