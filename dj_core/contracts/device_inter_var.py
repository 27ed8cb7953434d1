"""Defines the inter-vars that run a model, which may be in another process than the rows."""

from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from itertools import islice
from typing import Any, Generic, Literal, Protocol, TypeVar

from pydantic import Field, PositiveInt, field_validator

from dj_core.contracts.device_batches import Batcher, batches_of
from dj_core.contracts.errors import DjError, RowErrors
from dj_core.contracts.gpus import gpu_readings
from dj_core.contracts.inter_var import InterVar
from dj_core.contracts.rows import Batch, Row, Unavailable
from dj_core.contracts.worker import current_worker

T = TypeVar("T")

_BATCHES_SORTED_TOGETHER = 8

Pending = Callable[[], Any]
"""Waits for the answer to a request, and returns it."""


class DeviceConnection(Protocol):
    """Sends a worker's requests to a device worker."""

    def load(self, inter_var: "DeviceInterVar[Any]") -> Pending: ...
    def submit(
        self, inter_var: "DeviceInterVar[Any]", inputs: list[Any], group: Hashable
    ) -> Pending: ...


_connection: DeviceConnection | None = None


def set_device_connection(connection: DeviceConnection | None) -> None:
    """Without a connection, models run in this process."""
    global _connection
    _connection = connection


class PartlyComputed(RowErrors):
    """Names the rows that failed, and spares the model a second pass over the others."""

    def __init__(self, errors: dict[int, Exception], owner: object, others: list[Any]) -> None:
        super().__init__(errors)
        self.owner = owner
        self.others = others


class DeviceInterVar(InterVar[T], Generic[T]):
    """An inter-var that runs a model on a device, such as a GPU, while other processes feed it.

    Write `prepare`, `setup_device` and `forward`. The workers call `setup`, `prepare` and `collect`
    on the CPU. A device worker calls `setup`, `setup_device` and `forward`, so inputs and results
    must be picklable. Where there are no device workers, each worker calls all five.
    """

    abstract = True
    can_use_cuda = True
    cost = 100_000.0

    model_batch_size: PositiveInt = Field(
        default=32, description="The most inputs, such as pictures or texts, in one forward pass."
    )
    accelerator: Literal["cpu", "cuda"] | None = Field(
        default=None, description="`cpu` keeps the model off the GPU."
    )

    @field_validator("accelerator")
    @classmethod
    def _only_cpu_differs(cls, accelerator: str | None) -> str | None:
        return accelerator if accelerator == "cpu" else None

    def prepare(self, row: Row) -> Iterable[Any]:
        """Yield the model's inputs for one row, such as the pixels of each of its images."""
        raise NotImplementedError(f"{self.entry_name} needs prepare()")

    def setup_device(self) -> Any:
        """Load the model onto `device`. What this returns becomes `model_info` in every worker."""

    def forward(self, inputs: Sequence[Any]) -> Sequence[Any]:
        """Run the model on a batch of inputs, which may span rows, and return a result for each.

        Leave the inputs unchanged, because those of a batch that fails are tried again.
        """
        raise NotImplementedError(f"{self.entry_name} needs forward()")

    def collect(self, row: Row, results: list[Any]) -> T:
        """Return the row's value from the results of its inputs. By default it is their tuple."""
        return tuple(results)  # type: ignore[return-value]

    def input_shape(self, one_input: Any) -> Hashable:
        """Return what must be equal for inputs to share a batch. By default any inputs may."""
        return None

    def input_length(self, one_input: Any) -> int | None:
        """Return an input's length, if batches are padded. Like lengths then share a batch."""
        return None

    @cached_property
    def device(self) -> str:
        """Where this process should put the model: `cpu`, or a GPU such as `cuda:0`."""
        gpus = 0 if self.accelerator == "cpu" else len(gpu_readings("memory.free"))
        return f"cuda:{current_worker().rank % gpus}" if gpus else "cpu"

    @cached_property
    def model_info(self) -> Any:
        """What `setup_device` returned, in whichever process it was called."""
        return remote.load(self)() if (remote := self._remote) else self._local_info

    @cached_property
    def batcher(self) -> Batcher:
        """Holds this process's batch `size`, which is halved for good whenever memory runs out."""
        return Batcher(getattr(self, "hf_model", self.entry_name), self.model_batch_size)

    def compute_batch(self, batch: Batch) -> list[T]:
        results, errors = self.results_by_row(batch)
        values = []
        for at, row in enumerate(batch):
            try:
                values += [] if at in errors else [self.collect(row, results[at])]
            except DjError:
                raise
            except Exception as error:
                errors[at] = error
        if not errors:
            return values
        # An override may make other values out of these.
        is_final = type(self).compute_batch is DeviceInterVar.compute_batch
        raise PartlyComputed(errors, self, values) if is_final else RowErrors(errors)

    def run_model(self, inputs: Iterable[Any]) -> list[Any]:
        """Return what `forward` gives for each input, for a `compute_batch` of your own."""
        results = list(self._stream(inputs))
        if failed := next((one for one in results if isinstance(one, Unavailable)), None):
            raise failed.error
        return results

    def results_by_row(self, batch: Batch) -> tuple[list[list[Any]], dict[int, Exception]]:
        """Return the results of each row's inputs, and the errors of failed rows by position."""
        errors: dict[int, Exception] = {}
        owners: deque[int] = deque()

        def inputs() -> Iterator[Any]:
            for at, row in enumerate(batch):
                try:
                    for one_input in self.prepare(row):
                        owners.append(at)
                        yield one_input
                except DjError:
                    raise
                except Exception as error:
                    errors[at] = error

        results: list[list[Any]] = [[] for _ in range(len(batch))]
        for result in self._stream(inputs()):
            results[at := owners.popleft()].append(result)
            if isinstance(result, Unavailable):
                errors.setdefault(at, result.error)
        return results, errors

    def _stream(self, inputs: Iterable[Any]) -> Iterator[Any]:
        """Yields the results in order. The next inputs are prepared while the device works."""
        earlier: list[tuple[list[int], Pending]] = []
        try:
            for sent in self._submit_windows(iter(inputs)):
                yield from _in_order(earlier)
                earlier = sent
        except DjError:
            raise
        except Exception:
            # The device worker may be waiting for these answers to be read.
            _in_order(earlier)
            raise
        yield from _in_order(earlier)

    def _submit_windows(self, inputs: Iterator[Any]) -> Iterator[list[tuple[list[int], Pending]]]:
        """Submits the inputs that are sorted together, and yields their batches by position."""
        for first in inputs:
            size = self.model_batch_size
            together = 1 if self.input_length(first) is None else _BATCHES_SORTED_TOGETHER
            window = [first, *islice(inputs, size * together - 1)]
            sent = [
                (places, self._submit([window[at] for at in places], group))
                for places, group in batches_of(window, size, self.input_shape, self.input_length)
            ]
            del window
            yield sent

    def _submit(self, inputs: list[Any], group: Hashable) -> Pending:
        if remote := self._remote:
            return remote.submit(self, inputs, group)
        return partial(list, self._forward_here(inputs))

    def _forward_here(self, inputs: Sequence[Any]) -> list[Any]:
        """Returns each input's result, or an `Unavailable` with its error."""
        _ = self._local_info
        return self.batcher.isolating(self.forward, inputs, self.repeatable and not self.costly)

    def _start_loading(self) -> None:
        """Lets the device worker load the model while this worker does its own set-up."""
        if remote := self._remote:
            remote.load(self)

    @property
    def _remote(self) -> DeviceConnection | None:
        return None if self.accelerator == "cpu" else _connection

    @cached_property
    def _local_info(self) -> Any:
        return self.setup_device()


def _in_order(sent: list[tuple[list[int], Pending]]) -> list[Any]:
    found = {at: one for places, pending in sent for at, one in zip(places, pending(), strict=True)}
    return [found[at] for at in range(len(found))]
