"""Joins a Ray cluster, or starts one that talks to loopback only and ends with the run."""

import logging
import os
import secrets
import signal
import site
import socket
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path

from dj_core import DjError, UsageError, describe_error
from dj_plugins.ray.janitor import janitor

# Rows stay in files, so the store holds only requests and replies. It spills to disk.
_SMALLEST_STORE = 200 << 20
_LARGEST_STORE = 2 << 30
_LONGEST_TEMP_PATH = 24
_CONNECT_SECONDS = 20

KEEP_IDLE_WORKERS = {"idle_worker_killing_time_threshold_ms": 600_000}
"""Ray would end a worker between two stages, and a new one takes seconds to import it all."""


def loopback_environment(home: Path) -> dict[str, str]:
    """Variables under which a Ray that starts here contacts nothing but loopback."""
    # Without this file in its home, Ray asks the clouds' metadata addresses where it is running.
    (home / "ray_bootstrap_config.yaml").write_text("{}\n")
    # Ray would make its token itself, and announce that.
    (home / ".ray").mkdir(0o700)
    (token := home / ".ray" / "auth_token").touch(0o600)
    token.write_text(secrets.token_hex(32))
    return {
        "HOME": str(home),
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        "PYTHONUSERBASE": site.getuserbase(),
        "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
    }


@contextmanager
def environment(variables: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


@contextmanager
def connected(address: str | None, cores: int, memory: int) -> Iterator[bool]:
    """Yields whether Ray was started for this run. The program's own connection is left as is."""
    if "ray" in sys.modules and sys.modules["ray"].is_initialized():
        yield False
        return
    local = address in (None, "local")
    with ExitStack() as stack:
        stack.enter_context(_own_sigterm())
        stack.enter_context(own_breakpoint())
        stack.enter_context(environment({"RAY_USAGE_STATS_ENABLED": "0"}))
        if local:
            _start(stack, cores, memory)
        else:
            _join(stack, address)
        yield local


def own_breakpoint() -> AbstractContextManager[None]:
    """`ray.init` hands `breakpoint()` to its own debugger, so a later debug run would not stop."""
    return environment({"PYTHONBREAKPOINT": os.environ.get("PYTHONBREAKPOINT", "")})


@contextmanager
def _own_sigterm() -> Iterator[None]:
    handler = signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        if handler is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)


def _join(stack: ExitStack, address: str | None) -> None:
    import ray

    if str(address).startswith("ray://"):
        raise UsageError(
            "a ray:// address does not work, as the driver needs the cluster's disk; run on a "
            "node with ray_address: auto, or use `ray job submit`"
        )
    stack.callback(ray.shutdown)
    try:
        # Ray itself would try an address at which nothing listens for minutes on end.
        host, _, port = str(address).rpartition(":")
        if host and port.isdigit():
            socket.create_connection((host.strip("[]"), int(port)), _CONNECT_SECONDS).close()
        ray.init(address, logging_level=logging.ERROR)
    except Exception as error:
        cause = describe_error(error).splitlines()[0].rstrip(".")
        raise UsageError(
            f"cannot join Ray at '{address}': {cause}. "
            "Start the cluster, or leave ray_address out to run on this machine."
        ) from error


def _start(stack: ExitStack, cores: int, memory: int) -> None:
    # Ray's sockets go below this folder, and a socket's path is limited to about 100 bytes.
    short = len(tempfile.gettempdir()) <= _LONGEST_TEMP_PATH
    home = Path(tempfile.mkdtemp(prefix="dj-", dir=None if short else "/tmp"))
    default = "1" if sys.platform == "linux" else "0"
    networked = os.environ.get("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", default) in ("1", "true")
    with environment(loopback_environment(home)):
        import ray
        from ray._private import ray_constants
        from ray._raylet import AuthenticationTokenLoader

        # It is read on import, which the program may have done already, or may need later.
        stack.callback(setattr, ray_constants, "ENABLE_RAY_CLUSTER", networked)
        ray_constants.ENABLE_RAY_CLUSTER = False
        # A process remembers the first token that it reads, and each start has its own.
        (forget_token := AuthenticationTokenLoader.instance().reset_cache)()
        stack.callback(forget_token)
        hand_over = stack.enter_context(janitor(home))
        stack.callback(ray.shutdown)
        # Workers take a moment to notice, and must not write to scratch after the run has ended.
        stack.callback(hand_over)
        try:
            ray.init(
                "local",
                num_cpus=cores,
                include_dashboard=False,
                object_store_memory=min(max(memory // 8, _SMALLEST_STORE), _LARGEST_STORE),
                logging_level=logging.ERROR,
                _temp_dir=str(home),
                _system_config=dict(KEEP_IDLE_WORKERS),  # Ray writes to it.
            )
        except Exception as error:
            raise DjError(f"cannot start Ray: {describe_error(error)}") from error
        finally:
            hand_over()
