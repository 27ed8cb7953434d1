"""What runs on Ray's workers."""

import os
from contextlib import ExitStack

from dj_core import DeviceService, Stage, Worker, set_current_worker


class Actor:
    """Serves requests, and keeps its rank and its models for as long as it lives."""

    def __init__(self, home: str | None) -> None:
        # Ray may have been started with another home than the user's, where models are cached.
        if home is not None:
            os.environ["HOME"] = home

    def start(self) -> None:
        """Its reply tells the driver that the actor has a place on a node."""

    def serve(self, worker: Worker, stage: Stage, number: int, request: bytes) -> bytes:
        set_current_worker(worker)
        return stage.serve(number, request)


class DeviceActor(Actor):
    """Holds a share of a GPU, and keeps a device worker running on it for as long as it lives."""

    def __init__(self, home: str | None, service: DeviceService, name: str, count: int) -> None:
        from ray.util import get_node_ip_address

        super().__init__(home)
        # On a cluster, the workers of any node may feed it. Ray shows it only its own GPU.
        host = get_node_ip_address() if home is None else None
        self._serving = ExitStack()
        self._serving.enter_context(service.serving(Worker(0, count), host, name))

    def stop(self) -> None:
        self._serving.close()
