"""Models in processes of their own, which the workers feed."""

import socket
import time
from pathlib import Path

import numpy as np
import psutil
import pytest

from dj_core import DeviceInterVar, DeviceService, DjError, Mapper, Pipeline, Shared, Worker
from dj_core.execution.devices import messages
from dj_core.execution.devices.client import DeviceClient
from dj_core.execution.resources import Machine, allot, allot_devices
from tests.support.devices import (
    SumMapper,
    WordSums,
    assert_feeds_device_workers,
    plain_sums,
    texts,
)
from tests.support.files import read_jsonl, write_jsonl
from tests.support.ops import BytesFilter

GB = 1 << 30


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(all_texts, **settings):
    write_jsonl(Path("in.jsonl"), [{"text": text} for text in all_texts])
    settings = {"np": 2, "device_workers": 1, "max_error_rate": 1, **settings}
    return Pipeline([SumMapper()], **settings).run("in.jsonl", "res.jsonl")


def has_ended(pid):
    for _ in range(500):
        try:
            if psutil.Process(pid).status() == psutil.STATUS_ZOMBIE:
                return True
        except psutil.NoSuchProcess:
            return True
        time.sleep(0.01)
    return False


@pytest.mark.parametrize("executor", ["default", "datasets"])
def test_one_process_loads_the_model_and_the_workers_feed_it(executor):
    assert has_ended(assert_feeds_device_workers(executor, device_workers=1))


def test_a_gpu_gets_a_device_worker_unasked(tmp_path, monkeypatch):
    (tool := tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 8000")
    tool.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    assert_feeds_device_workers("default")
    assert (WordSums().device, WordSums(accelerator="cpu").device) == ("cuda:0", "cpu")


def test_without_device_workers_each_worker_runs_the_model():
    (stage,) = run(texts(), device_workers=0).resources["stages"]
    rows = read_jsonl("res.jsonl")
    assert [row["sums"] for row in rows] == list(map(plain_sums, texts()))
    assert all(row["devices"] in ([], [row["worker"]]) for row in rows)
    assert "device_workers" not in stage


def test_a_fault_on_the_device_costs_only_its_row():
    causes = {
        10: ("undecodable", "it cannot be decoded"),
        30: ("wrong", "KeyError: 'no such token'"),
        50: ("deadly", "the device worker died on this row"),
        70: ("asserting", "the device worker died on this row"),
        90: ("endless", "time limit (1 s)"),
    }
    given = texts()
    given[3] += " unlucky"
    for at, (word, _) in causes.items():
        given[at] += f" {word}"
    run(given, row_timeout=1)
    kept = [text for at, text in enumerate(given) if at not in causes]
    assert [row["sums"] for row in read_jsonl("res.jsonl")] == list(map(plain_sums, kept))
    errors = read_jsonl("res.run/errors.jsonl")
    assert [error["line"] - 1 for error in errors] == list(causes)
    for error, (_, cause) in zip(errors, causes.values(), strict=True):
        assert cause in error["error"]


def test_faults_that_no_row_causes_stop_the_run():
    with pytest.raises(DjError, match="the licence has run out"):
        run(["a", "stopping"])
    Path("fatal-load").touch()
    with pytest.raises(DjError, match="died while it loaded word_sums"):
        run(["a"])
    assert not Path("res.jsonl").exists()


class Recorded(WordSums):
    most: int = 100

    def setup_device(self):
        return []

    def forward(self, inputs):
        self.model_info.append([len(one) for one in inputs])
        if len(inputs) > self.most:
            raise RuntimeError("RESOURCE_EXHAUSTED: Out of memory while trying to allocate")
        return super().forward(inputs)


def batches_for(all_texts, **params):
    class Reader(Mapper):
        sums = Shared(Recorded, **params)

        def process(self, row):
            return {
                "sums": [total + 1000 for total, _ in row[self.sums]],
                "log": self.sums.model_info,
            }

    result = Pipeline([Reader()]).process({"text": text} for text in all_texts)
    assert all(row["sums"] == plain_sums(row["text"]) for row in result.rows)
    return result.rows[0]["log"], result


def test_batches_span_rows_and_hold_like_lengths():
    batches, _ = batches_for(["a bbbb", "cccc d", "e ffff"], model_batch_size=3)
    assert batches == [[1, 1, 1], [4, 4, 4]]


def test_running_out_of_memory_halves_the_batch_for_good():
    batches, _ = batches_for(["a b c d e f"] * 2, model_batch_size=8, most=3)
    assert list(map(len, batches)) == [8, 4, 2, 2, 2, 2, 2, 2]


def test_a_bad_row_costs_no_second_pass():
    batches, result = batches_for(["a", "undecodable", "b"])
    assert (batches, len(result.rows), len(result.errors)) == ([[1, 1]], 2, 1)


def test_a_result_too_few_stops_the_run():
    class Short(WordSums):
        def forward(self, inputs):
            return inputs[1:]

    with pytest.raises(DjError, match="gave 1 results for 2 inputs"):
        Short().run_model([b"a", b"b"])


class Gated(DeviceInterVar):
    """Gives each input the size of its batch, once the file `go` is there."""

    def forward(self, inputs):
        Path("started").touch()
        while not Path("go").exists():
            time.sleep(0.005)
        return [(one, len(inputs)) for one in inputs]


def test_waiting_batches_are_merged_and_strangers_are_refused(tmp_path):
    service, model = DeviceService(tmp_path / "devices"), Gated(model_batch_size=4)
    with service.serving(Worker(), host="127.0.0.1"):
        with socket.create_connection(service._addresses()[0]) as stranger:
            stranger.sendall(bytes(32) + messages.USAGE)
            assert stranger.recv(1) == b""
        client = DeviceClient(service, {}, 10)
        first = client.submit(model, [0], "a")
        while not Path("started").exists():
            time.sleep(0.005)
        asked = [([1], "a"), ([2], "b"), ([3, 4], "a"), ([5, 6], "a"), ([7], "a")]
        pending = [client.submit(model, *request) for request in asked]
        # No buffer holds this, so once it is sent, the requests before it have been read.
        client.submit(model, [np.zeros(1 << 26, np.uint8)], "c")
        Path("go").touch()
        answers = [answer for wait in (first, *pending) for answer in wait()]
        client.close()
    assert answers == [(0, 1), (1, 4), (2, 1), (3, 4), (4, 4), (5, 2), (6, 2), (7, 4)]


def test_arrays_travel_unchanged():
    frozen = np.arange(5.0)
    frozen.flags.writeable = False
    sent = [
        frozen,
        np.arange(12).reshape(3, 4).T,
        np.arange(9)[::2],
        np.empty((0, 3)),
        np.ones(3, "u1"),
    ]
    ours, theirs = socket.socketpair()
    with ours, theirs:
        messages.send(ours, messages.encode(sent))
        received = messages.decode(messages.receive(theirs))
    for before, after in zip(sent, received, strict=True):
        np.testing.assert_array_equal(before, after, strict=True)
        assert (after.flags.aligned, after.flags.writeable) == (True, before.flags.writeable)


class Direct(BytesFilter):
    can_use_cuda = True


@pytest.mark.parametrize(
    ("ops", "settings", "gpus", "expected"),
    [
        ([SumMapper()], {}, 2, (2, 32, "fork")),
        ([SumMapper()], {"np": 1}, 2, (1, 1, "fork")),
        ([SumMapper(num_gpus=0.5)], {}, 2, (4, 32, "fork")),
        ([SumMapper(memory="1GB")], {}, 2, (2, 32, "fork")),
        ([SumMapper(num_gpus=0.25, memory="10GB")], {}, 2, (4, 32, "fork")),
        ([SumMapper(num_cpus=4)], {"device_workers": 3}, 2, (3, 4, "fork")),
        ([SumMapper()], {"device_workers": 0}, 2, (0, 2, "spawn")),
        ([SumMapper(), Direct()], {}, 2, (0, 2, "spawn")),
        ([SumMapper(accelerator="cpu")], {}, 2, (0, 16, "fork")),
        ([SumMapper()], {}, 0, (0, 16, "fork")),
    ],
)
def test_the_two_kinds_of_worker_are_planned_apart(ops, settings, gpus, expected):
    recipe, machine = (
        Pipeline(ops, **{"np": 48, **settings}).recipe,
        Machine(16, 64 * GB, gpus, 24 * GB),
    )
    devices = allot_devices(recipe, machine)
    limits = allot(recipe.plan.body, recipe.settings.np, machine, devices)
    assert (devices, limits.workers, limits.start_method) == expected


OWN_TYPES = """
import os
from pathlib import Path
from typing import NamedTuple

from dj_core import DeviceInterVar, Mapper, Reads, Shared


class Word(NamedTuple):
    text: str


class Loud(DeviceInterVar):
    text_key: Reads[str] = "text"

    def setup(self):
        self._mark = "!"

    def prepare(self, row):
        yield Word(row[self.text_key])

    def forward(self, inputs):
        if Word("deadly") in inputs:
            os._exit(1)
        return [Word(word.text + self._mark) for word in inputs]


class LoudMapper(Mapper):
    loud = Shared(Loud)

    def process(self, row):
        return {"text": row[self.loud][0].text}
"""


def test_a_replaced_device_worker_is_set_up_and_knows_the_types_of_a_local_op():
    Path("loud.py").write_text(OWN_TYPES)
    write_jsonl(Path("in.jsonl"), [{"text": text} for text in ("a", "deadly", "b")])
    settings = {"custom_operator_paths": ["loud.py"], "device_workers": 1, "max_error_rate": 1}
    Pipeline(["loud_mapper"], np=1, **settings).run("in.jsonl", "res.jsonl")
    assert [row["text"] for row in read_jsonl("res.jsonl")] == ["a!", "b!"]


def test_an_input_that_fits_in_no_batch_does_not_shrink_the_batches():
    class Oversized(Recorded):
        def forward(self, inputs):
            if max(map(len, inputs)) > 3:
                raise MemoryError
            return super().forward(inputs)

    model = Oversized(model_batch_size=4)
    with pytest.raises(MemoryError):
        model.run_model([np.ones(length, "u1") for length in (1, 1, 1, 9)])
    model.run_model([np.ones(2, "u1")] * 4)
    assert model.model_info[-1] == [2] * 4
