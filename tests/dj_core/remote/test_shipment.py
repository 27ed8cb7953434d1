import pickle
import threading
from dataclasses import replace

import cloudpickle
import pytest

from dj_core import DjError, Executor, Pipeline, branch, load_recipe
from dj_core.job.run import run_job
from dj_core.remote.shipment import Shipment
from tests.support.files import write_jsonl
from tests.support.ops import BytesFilter, TokenCountFilter


class Shipping(Executor):
    def execute(self, job):
        self.plan, self.shipment = job.plan, Shipment.of(job, job.recipe.run_options)
        yield from ()


def shipped(ops, folder):
    places = {"dataset_path": write_jsonl(folder / "in.jsonl", []), "export_path": folder / "out"}
    run_job(load_recipe({**places, "process": ops}), executor := Shipping())
    return executor.plan, pickle.loads(pickle.dumps(executor.shipment))


def test_the_ops_of_packs_travel_as_data(tmp_path):
    ops = ["words_num_filter", "word_repetition_filter", branch("a > 1", ["clean_ip_mapper"])]
    plan, shipment = shipped(ops, tmp_path)
    assert shipment.plan["format"] == "dj-plan"
    assert shipment.open(tmp_path).body == plan.body


def test_other_ops_are_pickled(tmp_path):
    plan, shipment = shipped([BytesFilter(min_len=3), "words_num_filter"], tmp_path)
    assert shipment.open(tmp_path).body == plan.body


def test_a_worker_refuses_what_it_cannot_run_alike(tmp_path):
    _, shipment = shipped(["words_num_filter"], tmp_path)
    with pytest.raises(DjError, match="has no dj-acme, and the run needs dj-acme 1"):
        replace(shipment, packs={"dj-acme": "1"}).open(tmp_path)
    with pytest.raises(DjError, match="work_dir on a shared disk"):
        shipment.open(tmp_path / "unmounted")


def test_an_op_from_a_function_travels_without_its_locals():
    unpicklable = threading.Lock()

    class Base(TokenCountFilter):
        pass

    class Local(Base):
        pass

    op = pickle.loads(cloudpickle.dumps(Local(min_num=2)))
    assert len(Pipeline([op]).process([{"text": "a"}, {"text": "a b"}]).rows) == 1
    assert not unpicklable.locked()
