"""The Ray actors that hold a run's GPUs, so that its other actors need only cores."""

from collections.abc import Sequence
from typing import Any

import ray
from ray.exceptions import RayError

from dj_core import DeviceService, DjError, describe_error
from dj_plugins.ray.needs import Resources
from dj_plugins.ray.worker import DeviceActor

_SECONDS_TO_STOP = 2.0


class DeviceActors:
    """There are as many as the GPUs hold, each with `share` of one, up to `most`."""

    def __init__(self, service: DeviceService, share: float, most: float, home: str | None) -> None:
        self._service, self._share, self._most, self._home = service, share, most, home
        self._class = ray.remote(DeviceActor)
        self._actors: list[Any] = []
        self._is_closed = False

    def start(self, nodes: Sequence[Resources]) -> int:
        """Waits until one has a GPU, and returns how many were asked for."""
        if self._share:
            # No node may be as large as the ops ask, and a run on fewer GPUs beats none.
            self._share = min(self._share, max(node.get("GPU", 0) for node in nodes))
        self.grow(nodes)
        try:
            ray.get(ray.wait([actor.start.remote() for actor in self._actors])[0])
        except RayError as error:
            cause = describe_error(error).strip().splitlines()[-1]
            raise DjError(f"Ray could not start a device worker: {cause}") from error
        return len(self._actors)

    def grow(self, nodes: Sequence[Resources]) -> None:
        """Gives the GPUs of nodes that have joined their actors. Ray restarts those it loses."""
        room = self._most
        if self._share:
            room = min(room, sum(int(node.get("GPU", 0) / self._share + 1e-9) for node in nodes))
        while len(self._actors) < room and not self._is_closed:
            remote = self._class.options(num_cpus=0, num_gpus=self._share, max_restarts=-1)
            name = str(len(self._actors))
            self._actors.append(remote.remote(self._home, self._service, name, int(room)))

    def close(self) -> None:
        self._is_closed = True
        if stopping := [actor.stop.remote() for actor in self._actors]:
            ray.wait(stopping, num_returns=len(stopping), timeout=_SECONDS_TO_STOP)
        while self._actors:
            ray.kill(self._actors.pop())
