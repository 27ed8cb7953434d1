"""Starts a run's device workers, and tells the other processes where to find them."""

import json
import multiprocessing
import os
import signal
import socket
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from dj_core.contracts.worker import Worker
from dj_core.execution.devices import messages
from dj_core.execution.process_group import script_hidden

Address = str | tuple[str, int]

_CONNECT_SECONDS = 10.0
_BACKLOG = 1024


@dataclass(frozen=True)
class DeviceService:
    """Describes the device workers of one run. An executor starts them where the devices are.

    It can be pickled, and sent to any machine that shares `work_dir`.
    """

    _folder: Path
    """Each device worker leaves a file with its address here."""
    _key: bytes = field(default_factory=lambda: os.urandom(32), repr=False)
    _directory: str = field(default_factory=os.getcwd)

    @contextmanager
    def serving(self, worker: Worker, host: str | None = None, name: str = "") -> Iterator[None]:
        """Keep one device worker running on this machine for the length of a `with` block.

        It takes the visible GPU that its rank gives. With `host`, it listens on that address of
        this machine, so that other machines can feed it. `name` tells apart those of equal rank.
        """
        from dj_core.execution.devices.server import supervise

        with ExitStack() as stack:
            if host is not None:
                address: Address = host, 0
            elif sys.platform == "linux":
                # A name in the abstract namespace is no file, so a killed run leaves nothing.
                address = f"\0dj-device-{os.urandom(16).hex()}"
            else:
                # The path of a socket must be short, and TMPDIR may be long.
                private = stack.enter_context(TemporaryDirectory(prefix="dj-", dir="/tmp"))
                address = f"{private}/device"
            with _socket_for(address) as listener, script_hidden():
                listener.bind(address)
                listener.listen(_BACKLOG)
                process = multiprocessing.get_context("spawn").Process(
                    target=supervise,
                    args=(listener, self._key, worker, os.getpid(), self._directory),
                    name=f"dj-device-{worker.rank}",
                )
                process.start()
                stack.callback(_end, process)
                bound = address if host is None else listener.getsockname()[:2]
            self._folder.mkdir(parents=True, exist_ok=True)
            (draft := self._folder / f"{name or worker.rank}.draft").write_text(json.dumps(bound))
            draft.replace(draft.with_suffix(".json"))
            yield

    def _addresses(self) -> list[Address]:
        found = [json.loads(path.read_text()) for path in sorted(self._folder.glob("*.json"))]
        return [one if isinstance(one, str) else (one[0], one[1]) for one in found]

    def _connect(self, address: Address, purpose: bytes) -> socket.socket:
        with ExitStack() as on_error:
            connection = on_error.enter_context(_socket_for(address))
            connection.settimeout(_CONNECT_SECONDS)
            connection.connect(address)
            messages.configure(connection)
            connection.sendall(self._key + purpose)
            on_error.pop_all()
        return connection


def take_usage(service: DeviceService) -> dict[str, Any]:
    """Returns what the device workers have done since the last call, as the report shows it."""
    used = []
    for address in (addresses := service._addresses()):
        with suppress(OSError, EOFError), service._connect(address, messages.USAGE) as connection:
            used.append(messages.decode(messages.receive(connection)))
    seconds = max((usage.seconds for usage in used), default=0) * len(used)
    busy = sum(usage.busy_seconds for usage in used)
    return {
        "device_workers": len(addresses),
        "device_batches": sum(usage.batches for usage in used),
        "device_inputs": sum(usage.inputs for usage in used),
        "device_seconds": round(busy, 3),
        "device_busy": round(busy / seconds, 3) if seconds else None,
    }


@contextmanager
def serving_here(service: DeviceService, count: int) -> Iterator[int]:
    with ExitStack() as stack:
        for rank in range(count):
            stack.enter_context(service.serving(Worker(rank, count)))
        yield count


def _socket_for(address: Address) -> socket.socket:
    if isinstance(address, str):
        return socket.socket(socket.AF_UNIX)
    return socket.socket(socket.AF_INET6 if ":" in address[0] else socket.AF_INET)


def _end(process: Any) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    process.kill()
    process.join()
