"""A worker's connection to a device worker, when either side fails."""

import os
import time
from contextlib import chdir, closing
from pathlib import Path

import numpy as np
import pytest

from dj_core import DeviceInterVar, DeviceService, DjError, Worker
from dj_core.contracts.device_inter_var import set_device_connection
from dj_core.execution.devices.client import DeviceClient


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


class Echo(DeviceInterVar):
    """Returns its inputs, and dies on an empty one."""

    def setup_device(self):
        if Path("broken").exists():
            raise OSError("the GPU has fallen off the bus")

    def forward(self, inputs):
        if not all(map(len, inputs)):
            os._exit(1)
        return inputs


class CostlyEcho(Echo):
    costly = True


LARGE = np.zeros(1 << 23, np.uint8)
"""No socket's buffer holds it."""


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with chdir(folder := tmp_path_factory.mktemp("served")):
        service = DeviceService(folder / "devices")
    with service.serving(Worker()):
        yield service, folder


@pytest.fixture
def clients(served):
    with (
        closing(DeviceClient(served[0], {}, 10)) as one,
        closing(DeviceClient(served[0], {}, 10)) as other,
    ):
        yield one, other
    set_device_connection(None)


def test_a_large_answer_is_not_lost_to_the_death_on_the_next_input(clients):
    innocent = clients[0].submit(CostlyEcho(), [LARGE], None)
    (call,) = (call for call in clients[0]._open_calls() if call.request.inputs)
    while call.reply is None or call.reply.kind != "running":
        clients[0]._receive()
    deadly = clients[1].submit(CostlyEcho(), [b""], None)
    # It would be dead by now, had it not waited for its answer to be read.
    time.sleep(0.2)
    assert len(innocent()[0]) == len(LARGE)
    assert "died on this row" in str(deadly()[0].error)


def test_an_error_among_the_inputs_leaves_no_answer_unread(clients):
    def inputs():
        yield LARGE
        raise ValueError("no more")

    set_device_connection(clients[0])
    with pytest.raises(ValueError, match="no more"):
        CostlyEcho(model_batch_size=1).run_model(inputs())
    assert clients[1].submit(Echo(), [b"a"], None)() == [b"a"]


class Forking(Echo):
    def setup_device(self):
        if not os.fork():
            time.sleep(600)
            os._exit(0)


@pytest.mark.timeout(60)
def test_a_child_of_the_model_does_not_hide_the_death_of_its_device_worker(clients):
    (failed,) = clients[0].submit(Forking(), [b""], None)()
    assert "died on this row" in str(failed.error)


def refuse():
    raise RuntimeError("not here")


class Unsendable:
    def __reduce__(self):
        refuse()


class Unreceivable:
    def __reduce__(self):
        return refuse, ()


class Awkward(DeviceInterVar):
    def forward(self, inputs):
        return [kind() for kind in inputs]


@pytest.mark.parametrize("one_input", [Unsendable(), Unreceivable(), Unsendable, Unreceivable])
def test_what_cannot_travel_stops_the_run(clients, one_input):
    with pytest.raises(DjError, match=r"must be picklable: .*not here"):
        clients[0].submit(Awkward(), [one_input], None)()


def test_a_model_that_cannot_be_loaded_again_is_no_fault_of_a_row(served, clients):
    assert clients[0].submit(Echo(), [b"a"], None)() == [b"a"]
    # The device worker finds it in the folder in which the run began.
    (broken := served[1] / "broken").touch()
    with pytest.raises(DjError, match=r"echo cannot start: .*fallen off the bus"):
        clients[0].submit(Echo(), [b""], None)()
    broken.unlink()


def test_a_device_worker_has_no_file_that_a_killed_run_would_leave(served):
    (address,) = served[0]._addresses()
    assert not os.path.exists(address)
