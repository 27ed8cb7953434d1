"""A device worker: it holds the models, and runs the batches that the other workers send."""

import hmac
import os
import pickle
import queue
import signal
import socket
import sys
import threading
import time
import traceback
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple, NoReturn
from weakref import WeakSet

from dj_core.contracts.device_batches import breaks_device
from dj_core.contracts.device_inter_var import DeviceInterVar
from dj_core.contracts.errors import DjError, describe_error
from dj_core.contracts.rows import Unavailable
from dj_core.contracts.worker import Worker, set_current_worker
from dj_core.execution.devices import messages
from dj_core.execution.devices.messages import Frames, Reply, Request
from dj_core.execution.process_group import die_with
from dj_core.runtime.setting_up import call_setup

_SECONDS_BEFORE_RESTART = 0.05


@dataclass
class DeviceUsage:
    """What a device worker has done since it was last asked."""

    batches: int = 0
    inputs: int = 0
    busy_seconds: float = 0.0
    seconds: float = 0.0
    """From the start of its first batch to the end of its last."""


def supervise(
    listener: socket.socket, key: bytes, worker: Worker, parent: int, directory: str
) -> NoReturn:
    """Serves in a child process, and replaces it when it dies. The address stays the same."""
    die_with(parent)
    set_current_worker(worker)
    # A model may have a relative path. The workers report a directory that a machine lacks.
    with suppress(OSError):
        os.chdir(directory)
    while True:
        if not (child := os.fork()):
            try:
                _Server(listener, key).serve()
            finally:
                traceback.print_exc()
                os._exit(1)
        os.waitpid(child, 0)
        time.sleep(_SECONDS_BEFORE_RESTART)


class _Client:
    """The connection to one worker. A thread sends its replies, as it may be too busy to read."""

    def __init__(self, connection: socket.socket) -> None:
        self.is_gone = False
        self._connection = connection
        self._outbox: queue.Queue[Frames] = queue.Queue()
        threading.Thread(target=self._send_all, daemon=True).start()

    def reply(self, reply: Reply, at_once: bool = False) -> None:
        try:
            frames = messages.encode(reply)
        except Exception as error:
            problem = messages.unpicklable("what a model returns", error)
            frames = messages.encode(Reply(reply.ticket, "failed", problem))
        self._outbox.put(frames)
        if at_once:
            self._outbox.join()

    def _send_all(self) -> None:
        while True:
            frames = self._outbox.get()
            with suppress(OSError):
                messages.send(self._connection, frames)
            self._outbox.task_done()


class _Waiting(NamedTuple):
    client: _Client
    request: Request
    inter_var: DeviceInterVar[Any]


class _Server:
    """Threads only move bytes. All unpickling, and so all importing, is on the main thread."""

    def __init__(self, listener: socket.socket, key: bytes) -> None:
        self._listener, self._key = listener, key
        self._inbox: queue.SimpleQueue[tuple[_Client, Frames]] = queue.SimpleQueue()
        self._connections: WeakSet[socket.socket] = WeakSet()
        self._waiting: list[_Waiting] = []
        self._by_pickle: dict[bytes, DeviceInterVar[Any]] = {}
        self._loaded: dict[DeviceInterVar[Any], DeviceInterVar[Any]] = {}
        self._usage, self._first_start = DeviceUsage(), 0.0

    def serve(self) -> NoReturn:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        os.register_at_fork(after_in_child=self._close_connections)
        threading.Thread(target=self._accept, daemon=True).start()
        while True:
            while not (self._waiting and self._inbox.empty()):
                self._admit(*self._inbox.get())
            if not (first := self._waiting.pop(0)).client.is_gone:
                self._answer(first)
                sys.stdout.flush()

    def _close_connections(self) -> None:
        """Were a model's child process to keep them open, no worker would notice a death."""
        for connection in self._connections:
            connection.close()

    def _accept(self) -> None:
        while True:
            connection, _ = self._listener.accept()
            self._connections.add(connection)
            threading.Thread(target=self._read, args=(connection,), daemon=True).start()

    def _read(self, connection: socket.socket) -> None:
        client = None
        with connection, suppress(EOFError, OSError):
            messages.configure(connection)
            # Nothing is unpickled from a peer that does not know the run's key.
            greeting = bytes(messages.receive_bytes(connection, len(self._key) + 1))
            if not hmac.compare_digest(greeting[:-1], self._key):
                return
            if greeting[-1:] == messages.USAGE:
                usage, self._usage = self._usage, DeviceUsage()
                messages.send(connection, messages.encode(usage))
                return
            client = _Client(connection)
            while True:
                self._inbox.put((client, messages.receive(connection)))
        if client is not None:
            client.is_gone = True

    def _admit(self, client: _Client, frames: Frames) -> None:
        """Loads a request's model if it is new, and puts the request in the queue."""
        ticket, pickled = pickle.loads(frames[0])
        try:
            inter_var = self._load(client, ticket, pickled)
        except Exception as error:
            client.reply(Reply(ticket, "failed", _sendable(error)))
            return
        try:
            self._waiting.append(_Waiting(client, messages.decode(frames[1:]), inter_var))
        except Exception as error:
            problem = messages.unpicklable(f"what {inter_var.entry_name} prepares", error)
            client.reply(Reply(ticket, "failed", problem))

    def _load(self, client: _Client, ticket: int, pickled: bytes) -> DeviceInterVar[Any]:
        if pickled not in self._by_pickle:
            client.reply(Reply(ticket, "loading"), at_once=True)
            inter_var: DeviceInterVar[Any] = pickle.loads(pickled)
            if inter_var not in self._loaded:
                # `forward` then finds what it would in a run without device workers.
                call_setup(inter_var)
                _ = inter_var._local_info
            self._by_pickle[pickled] = self._loaded.setdefault(inter_var, inter_var)
            client.reply(Reply(ticket, "loaded"), at_once=True)
        return self._by_pickle[pickled]

    def _answer(self, first: _Waiting) -> None:
        if first.request.inputs is None:
            first.client.reply(Reply(first.request.ticket, "done", first.inter_var._local_info))
            return
        merged = [first, *self._take_alike(first.request, first.inter_var)]
        try:
            results = iter(self._run(first.inter_var, merged))
        except DjError as error:
            for client, request, _ in merged:
                client.reply(Reply(request.ticket, "failed", _sendable(error)))
            return
        for client, request, _ in merged:
            own = list(islice(results, len(request.inputs or ())))
            # Were it still unsent at a death on the next request, this one would be blamed.
            client.reply(Reply(request.ticket, "done", own), at_once=request.alone)

    def _take_alike(self, first: Request, inter_var: DeviceInterVar[Any]) -> list[_Waiting]:
        """Fills a small batch with other waiting requests. It never waits for more to come."""
        room = 0 if first.alone else inter_var.batcher.size - len(first.inputs or ())
        taken: list[_Waiting] = []
        left: list[_Waiting] = []
        for waiting in self._waiting:
            other, is_same_model = waiting.request, waiting.inter_var is inter_var
            is_alike = is_same_model and not other.alone and other.group == first.group
            if is_alike and other.inputs and len(other.inputs) <= room:
                taken.append(waiting)
                room -= len(other.inputs)
            else:
                left.append(waiting)
        self._waiting = left
        return taken

    def _run(self, inter_var: DeviceInterVar[Any], merged: list[_Waiting]) -> list[Any]:
        inputs = [one for waiting in merged for one in waiting.request.inputs or ()]
        for client, request, _ in merged:
            client.reply(Reply(request.ticket, "running"), at_once=request.alone)
        start = time.perf_counter()
        # The signal ends the process, even in native code, and the workers then find the row.
        signal.setitimer(signal.ITIMER_REAL, merged[0].request.timeout or 0)
        try:
            results = inter_var._forward_here(inputs)
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
        self._count(len(inputs), start, time.perf_counter())
        for at, result in enumerate(results):
            if isinstance(result, Unavailable):
                if breaks_device(result.error):
                    traceback.print_exception(result.error)
                    os._exit(1)
                results[at] = Unavailable(_sendable(result.error))
        return results

    def _count(self, inputs: int, start: float, end: float) -> None:
        usage = self._usage
        if not usage.batches:
            self._first_start = start
        usage.batches += 1
        usage.inputs += inputs
        usage.busy_seconds += end - start
        usage.seconds = end - self._first_start


def _sendable(error: Exception) -> Exception:
    """Returns a copy that a worker can unpickle, with the traceback from here as a note."""
    try:
        copy: Exception = messages.decode(messages.encode(error))
    except Exception:
        is_fatal = isinstance(error, DjError)
        copy = DjError(str(error)) if is_fatal else RuntimeError(describe_error(error))
    if not isinstance(error, DjError):
        copy.add_note("In the device worker:\n" + "".join(traceback.format_exception(error)))
    return copy
