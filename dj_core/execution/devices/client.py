"""A worker's connection to a device worker. It outlasts the death of that process."""

import socket
import time
from collections.abc import Hashable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Any
from weakref import WeakValueDictionary

import cloudpickle

from dj_core.contracts.device_inter_var import DeviceInterVar, Pending
from dj_core.contracts.errors import DjError, describe_error
from dj_core.contracts.rows import Unavailable
from dj_core.contracts.worker import current_worker, untimed
from dj_core.execution.devices import messages
from dj_core.execution.devices.messages import Reply, Request
from dj_core.execution.devices.service import Address, DeviceService

_DEATHS_WHILE_LOADING = 2
_DEATHS_WITHOUT_AN_ANSWER = 50
_SECONDS_BETWEEN_LOOKS = 5.0
_RETRY_SECONDS = 0.2


@dataclass
class _Call:
    name: str
    request: Request
    is_last_try: bool = False
    reply: Reply | None = None
    """The last that the device worker has said of it."""
    singles: "list[_Call] | None" = None
    """A call for each of its inputs, if the device worker died while it ran this one."""

    @property
    def is_open(self) -> bool:
        is_answered = self.reply is not None and self.reply.kind in ("done", "failed")
        return not is_answered and self.singles is None


class DeviceClient:
    """When the device worker dies, the inputs that it was running are sent again one by one.

    An input on which it then dies again fails its row. All other calls are simply repeated.
    """

    def __init__(
        self, service: DeviceService, timeouts: Mapping[Any, float], outage_timeout: float
    ) -> None:
        self._service, self._timeouts, self._outage_timeout = service, timeouts, outage_timeout
        self._socket: socket.socket | None = None
        self._addresses: list[Address] = []
        self._looked = 0.0
        self._tickets = count()
        # A call that nobody waits for any more is forgotten.
        self._calls: WeakValueDictionary[int, _Call] = WeakValueDictionary()
        self._loads: dict[DeviceInterVar[Any], _Call] = {}
        self._deaths = self._deaths_while_loading = 0

    def load(self, inter_var: DeviceInterVar[Any]) -> Pending:
        if inter_var not in self._loads:
            request = Request(next(self._tickets), cloudpickle.dumps(inter_var), None)
            self._loads[inter_var] = self._start(inter_var.entry_name, request)
        return partial(self._result, self._loads[inter_var])

    def submit(self, inter_var: DeviceInterVar[Any], inputs: list[Any], group: Hashable) -> Pending:
        self.load(inter_var)
        request = self._loads[inter_var].request._replace(
            ticket=next(self._tickets),
            inputs=inputs,
            group=group,
            timeout=self._timeouts.get(inter_var),
            alone=inter_var.costly or not inter_var.repeatable,
        )
        return partial(self._result, self._start(inter_var.entry_name, request))

    def close(self) -> None:
        if self._socket is not None:
            self._socket.close()
            self._socket = None

    def _start(self, name: str, request: Request) -> _Call:
        try:
            frames = messages.encode_request(request)
        except Exception as error:
            raise messages.unpicklable(f"what {name} prepares", error) from error
        self._follow_new_devices()
        self._calls[request.ticket] = call = _Call(name, request, request.alone)
        # A failure shows again when the answer is awaited.
        with untimed(), suppress(OSError):
            if self._socket is None:
                self._connect()
            else:
                messages.send(self._socket, frames)
        return call

    def _result(self, call: _Call) -> Any:
        # Waiting for its turn is no row's fault. The device worker times the model itself.
        with untimed():
            while call.is_open:
                self._receive()
        if call.singles is not None:
            return [result for single in call.singles for result in self._result(single)]
        assert call.reply is not None
        if call.reply.kind == "failed":
            error = call.reply.value
            if isinstance(error, DjError) or call.request.inputs is None:
                raise error
            # A replacement could not load the model, and every further row would fail likewise.
            raise DjError(f"{call.name} cannot start: {describe_error(error)}") from error
        return call.reply.value

    def _receive(self) -> None:
        try:
            frames = messages.receive(self._socket or self._connect())
        except (EOFError, OSError):
            self.close()
            self._account_for_death()
            return
        try:
            reply: Reply = messages.decode(frames)
        except Exception as error:
            raise messages.unpicklable("what a model returns", error) from error
        if (call := self._calls.get(reply.ticket)) is not None:
            call.reply = reply
        if reply.kind == "done":
            self._deaths = self._deaths_while_loading = 0

    def _open_calls(self) -> list[_Call]:
        return [call for call in self._calls.values() if call.is_open]

    def _account_for_death(self) -> None:
        self._deaths += 1
        for call in self._open_calls():
            kind, call.reply = call.reply and call.reply.kind, None
            self._deaths_while_loading += kind == "loading"
            if self._deaths_while_loading >= _DEATHS_WHILE_LOADING:
                raise DjError(
                    f"the device worker died while it loaded {call.name}, perhaps out of memory; "
                    "choose a smaller model or dtype, or fewer device_workers"
                )
            if kind == "running":
                self._blame(call)
            # Only the start of a call that runs alone is sure to be announced before a death.
            call.request = call.request._replace(alone=True)
        if self._deaths >= _DEATHS_WITHOUT_AN_ANSWER:
            raise DjError("the device workers keep dying; `device_workers: 0` runs without them")

    def _blame(self, call: _Call) -> None:
        request, inputs = call.request, call.request.inputs or []
        if call.is_last_try:
            late = (
                f", or ran past its time limit ({request.timeout:g} s)" if request.timeout else ""
            )
            failure = Unavailable(RuntimeError(f"the device worker died on this row{late}"))
            call.reply, self._deaths = Reply(request.ticket, "done", [failure] * len(inputs)), 0
            return
        singles = (
            request._replace(ticket=next(self._tickets), inputs=[one], alone=True) for one in inputs
        )
        call.singles = [_Call(call.name, single, is_last_try=True) for single in singles]
        self._calls.update({single.request.ticket: single for single in call.singles})

    def _connect(self) -> socket.socket:
        """Connects to this worker's device worker, or else to another, and sends the open calls."""
        deadline = time.monotonic() + self._outage_timeout
        while self._socket is None:
            self._addresses, self._looked = self._service._addresses(), time.monotonic()
            own = current_worker().rank % max(len(self._addresses), 1)
            for address in self._addresses[own:] + self._addresses[:own]:
                with suppress(OSError):
                    self._socket = self._service._connect(address, messages.WORK)
                    break
            else:
                if time.monotonic() > deadline:
                    raise DjError("no device worker answers. The same command continues the run.")
                time.sleep(_RETRY_SECONDS)
        self._socket.settimeout(None)
        # If it dies on one of the first, its word of that must still be read.
        with suppress(OSError):
            for call in self._open_calls():
                messages.send(self._socket, messages.encode_request(call.request))
        return self._socket

    def _follow_new_devices(self) -> None:
        """When a cluster has gained device workers, the workers spread over them anew."""
        if time.monotonic() - self._looked > _SECONDS_BETWEEN_LOOKS and not self._open_calls():
            self._looked = time.monotonic()
            if self._service._addresses() != self._addresses:
                self.close()
