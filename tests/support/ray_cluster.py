"""A real Ray cluster on this machine, which contacts nothing but loopback."""

import logging
import os
import tempfile
from contextlib import contextmanager
from pathlib import Path

from dj_plugins.ray.cluster import (
    KEEP_IDLE_WORKERS,
    environment,
    loopback_environment,
    own_breakpoint,
)

NODE = {"num_cpus": 1, "object_store_memory": 100 << 20}
# A killed node is noticed in two seconds. A slow one still has the usual time to answer.
SYSTEM = {**KEEP_IDLE_WORKERS, "health_check_period_ms": 400}


@contextmanager
def two_nodes():
    """This process is connected to the head node until the end."""
    cache = {"XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME") or str(Path.home() / ".cache")}
    with (
        tempfile.TemporaryDirectory(prefix="dj-", dir="/tmp", ignore_cleanup_errors=True) as home,
        environment({**loopback_environment(Path(home)), **cache, "RAY_TMPDIR": home}),
    ):
        import ray
        from ray.cluster_utils import Cluster

        assert not ray._private.ray_constants.ENABLE_RAY_CLUSTER, "Ray was imported too early"
        head = {"include_dashboard": False, "_system_config": dict(SYSTEM)}
        cluster = Cluster(initialize_head=True, head_node_args={**NODE, **head})
        try:
            with own_breakpoint():
                ray.init(cluster.address, logging_level=logging.ERROR)
            cluster.add_node(**NODE)
            yield cluster
        finally:
            ray.shutdown()
            cluster.shutdown()
