"""Forms a model's batches, and makes them smaller when the model fails on one."""

import logging
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, TypeVar

from dj_core.contracts.errors import DjError
from dj_core.contracts.rows import Unavailable

T = TypeVar("T")
R = TypeVar("R")

_log = logging.getLogger("dj")


def batches_of(
    inputs: Sequence[T],
    size: int,
    shape_of: Callable[[T], Hashable],
    length_of: Callable[[T], int | None],
) -> Iterator[tuple[list[int], Hashable]]:
    """Yields the positions of each batch's inputs, and a key that says which batches may merge."""
    lengths = [length_of(one) or 0 for one in inputs]
    by_shape: dict[Hashable, list[int]] = {}
    for at in sorted(range(len(inputs)), key=lengths.__getitem__):
        by_shape.setdefault(shape_of(inputs[at]), []).append(at)
    for shape, alike in by_shape.items():
        for start in range(0, len(alike), size):
            places = alike[start : start + size]
            # Merging such batches at most doubles the length to which one is padded.
            yield places, (shape, lengths[places[-1]].bit_length())


def is_out_of_memory(error: Exception) -> bool:
    """Return whether an error of torch, JAX or ONNX Runtime says that memory ran out."""
    # Only torch's allocator for CUDA has an exception class of its own.
    signs = ("out of memory", "can't allocate memory", "_alloc_failed", "failed to allocate memory")
    said = any(sign in str(error).lower() for sign in signs)
    return said or isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError"


def breaks_device(error: Exception) -> bool:
    """After an error such as a failed assertion in a kernel, CUDA fails for the whole process."""
    return "CUDA error" in str(error) and not is_out_of_memory(error)


class Batcher:
    """Runs a model on batches, and halves their size for good whenever memory runs out."""

    def __init__(self, name: str, size: int) -> None:
        self.name = name
        self.size = size

    def map(self, forward: Callable[[Sequence[T]], Sequence[R]], items: Sequence[T]) -> Iterator[R]:
        """Yields each item's result, and raises the first error."""
        for result in self.isolating(forward, items, may_repeat=False):
            if isinstance(result, Unavailable):
                raise result.error
            yield result

    def isolating(
        self, forward: Callable[[Sequence[T]], Sequence[Any]], items: Sequence[T], may_repeat: bool
    ) -> list[Any]:
        """Returns each item's result, or an `Unavailable` if the model fails on that item."""
        results: list[Any] = []
        size_before = self.size
        while batch := items[len(results) : len(results) + self.size]:
            if not isinstance(done := _attempt(forward, batch), Unavailable):
                results += done
            elif len(batch) > 1 and is_out_of_memory(done.error):
                self.size = len(batch) // 2
                _log.warning("%s ran out of memory; its batch is now %d", self.name, self.size)
            elif len(batch) > 1 and may_repeat and not breaks_device(done.error):
                for half in (batch[: len(batch) // 2], batch[len(batch) // 2 :]):
                    results += self.isolating(forward, half, may_repeat)
            else:
                results += [done] * len(batch)
                if is_out_of_memory(done.error):
                    # This input fits in no batch, so it says nothing of their size.
                    self.size = size_before
        return results


def _attempt(
    forward: Callable[[Sequence[T]], Sequence[R]], batch: Sequence[T]
) -> list[R] | Unavailable:
    try:
        results = list(forward(batch))
    except DjError:
        raise
    except Exception as error:
        import traceback

        # The frames would hold on to their tensors, and so to the device's memory.
        traceback.clear_frames(error.__traceback__)
        return Unavailable(error)
    if len(results) != len(batch):
        raise DjError(
            f"{forward.__qualname__}() gave {len(results)} results for {len(batch)} inputs; "
            "it must give one for each"
        )
    return results
