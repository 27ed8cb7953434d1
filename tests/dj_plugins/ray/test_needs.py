import pytest

from dj_core import Pipeline
from dj_plugins.ray.needs import Needs, device_share
from tests.support.ops import BytesFilter

GB = 1 << 30
NODES = [{"CPU": 16, "memory": 64 * GB, "GPU": 2}, {"CPU": 6, "memory": 8 * GB}]


class Model(BytesFilter):
    can_use_cuda = True


@pytest.mark.parametrize(
    ("ops", "requests", "room"),
    [
        ([BytesFilter()], (1, 0, 0), (22, "num_cpus")),
        ([BytesFilter(), BytesFilter(num_cpus=4)], (4, 0, 0), (5, "num_cpus")),
        ([BytesFilter(memory=8 * GB)] * 2, (1, 0, 16 * GB), (4, "memory")),
        ([Model()], (1, 1, 0), (2, "num_gpus")),
        ([Model(num_gpus=0.1, memory=99 * GB)], (1, 0.1, 0), (16, "num_gpus")),
        ([Model(accelerator="cpu")], (1, 0, 0), (22, "num_cpus")),
        ([BytesFilter(num_cpus=17)], (17, 0, 0), (0, "num_cpus")),
    ],
)
def test_what_a_stage_asks_for(ops, requests, room):
    needs = Needs.of(Pipeline(ops).recipe.plan.body, has_gpus=True)
    assert (needs.num_cpus, needs.num_gpus, needs.memory) == requests
    assert needs.room(NODES) == room


@pytest.mark.parametrize(("asked", "share"), [(None, 1), (1, 1), (2, 1), (3, 0.5), (4, 0.5)])
def test_as_many_device_workers_as_were_asked_for_share_the_gpus(asked, share):
    block = Pipeline([Model()]).recipe.plan.body
    assert (device_share(block, NODES, asked), device_share(block, NODES[1:], asked)) == (share, 0)
