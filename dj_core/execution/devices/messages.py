"""What workers and device workers send one another, and how it travels over a socket."""

import pickle
import socket
import struct
from collections.abc import Hashable
from typing import Any, Literal, NamedTuple

import cloudpickle
import numpy as np

from dj_core.contracts.errors import DjError, describe_error

WORK, USAGE = b"w", b"u"
"""After the run's key, a connection sends one of these to say what it is for."""

Frames = list[memoryview]

_NUMBER = struct.Struct("!Q")
_ALIGNMENT = 64


class Request(NamedTuple):
    ticket: int
    inter_var: bytes
    """It comes pickled with every request, so that a replaced device worker needs no history."""
    inputs: list[Any] | None
    """`None` asks only that the model be loaded."""
    group: Hashable = None
    timeout: float | None = None
    alone: bool = False
    """Whether it must not be merged with other requests."""


class Reply(NamedTuple):
    ticket: int
    kind: Literal["loading", "loaded", "running", "done", "failed"]
    """After `loading` or `running`, the request is to blame if the device worker dies."""
    value: Any = None


def encode(message: Any) -> Frames:
    """Arrays stay out of the pickle, so that they are not copied."""
    buffers: list[pickle.PickleBuffer] = []
    data = cloudpickle.dumps(message, protocol=5, buffer_callback=buffers.append)
    return [memoryview(data), *(buffer.raw() for buffer in buffers)]


def decode(frames: Frames) -> Any:
    return pickle.loads(frames[0], buffers=frames[1:])


def encode_request(request: Request) -> Frames:
    """The inter-var comes first and apart, as loading it may define the types of the inputs."""
    return [
        memoryview(pickle.dumps((request.ticket, request.inter_var))),
        *encode(request._replace(inter_var=b"")),
    ]


def unpicklable(what: str, error: Exception) -> DjError:
    return DjError(f"{what} must be picklable: {describe_error(error)}")


def send(connection: socket.socket, frames: Frames) -> None:
    connection.sendall(struct.pack(f"!{len(frames) + 1}Q", len(frames), *map(len, frames)))
    for frame in frames:
        connection.sendall(frame)
        connection.sendall(bytes(-len(frame) % _ALIGNMENT))


def receive(connection: socket.socket) -> Frames:
    """Raises `EOFError` or `OSError` if the other side has gone."""
    (count,) = _NUMBER.unpack(receive_bytes(connection, _NUMBER.size))
    sizes = struct.unpack(f"!{count}Q", receive_bytes(connection, count * _NUMBER.size))
    body = receive_bytes(connection, sum(size + -size % _ALIGNMENT for size in sizes))
    frames, start = [], 0
    for size in sizes:
        frames.append(body[start : start + size])
        start += size + -size % _ALIGNMENT
    return frames


def receive_bytes(connection: socket.socket, size: int) -> memoryview:
    # One call for all of it, because each return would take the GIL from the model's thread.
    buffer, filled = np.empty(size, np.uint8).data, 0
    while filled < size:
        if not (count := connection.recv_into(buffer[filled:], 0, socket.MSG_WAITALL)):
            raise EOFError
        filled += count
    return buffer


def configure(connection: socket.socket) -> None:
    """Over a network, sends small messages at once, and notices a lost machine within a minute."""
    if connection.family == socket.AF_UNIX:
        return
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name, value in (("TCP_KEEPIDLE", 10), ("TCP_KEEPINTVL", 5), ("TCP_USER_TIMEOUT", 60_000)):
        if hasattr(socket, name):
            connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
