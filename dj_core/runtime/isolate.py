"""Calls that cost only the rows that fail."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Generic, TypeVar

import numpy as np

from dj_core.contracts.columns import Indices
from dj_core.contracts.errors import DjError, RowErrors, TransientError

T = TypeVar("T")


@dataclass
class Isolated(Generic[T]):
    results: list[tuple[Indices, T]] = field(default_factory=list)
    """In row order, the slots of each call that succeeded, and what it returned."""
    errors: dict[int, Exception] = field(default_factory=dict)


@dataclass(frozen=True)
class Failed:
    """Takes the place of a row's result."""

    error: Exception


Again = Callable[[Callable[[], T], TransientError, int], T]
"""Repeats a call that has had a transient failure on the row at some position."""


def isolate_batch(
    call: Callable[[Indices], T], slots: Indices, again: Again[T] | None = None
) -> Isolated[T]:
    """Calls on all slots, and after a failure on the rest, or on halves until one row is left."""
    isolated: Isolated[T] = Isolated()
    waiting = [slots]
    while waiting:
        part = waiting.pop()
        if not len(part):
            continue
        try:
            try:
                isolated.results.append((part, call(part)))
            except Exception as error:
                if again is None or (transient := _transient_in(error)) is None:
                    raise
                if len(part) > 1:
                    # Halves would fail by chance again and again, so each row goes by itself.
                    waiting += list(part[::-1, None])
                    continue
                position = int(np.flatnonzero(slots == part[0])[0])
                value = again(partial(_call_on_one, call, part), transient, position)
                isolated.results.append((part, value))
        except DjError:
            raise
        except Exception as error:
            named = error.errors if isinstance(error, RowErrors) else {}
            if named and all(0 <= position < len(part) for position in named):
                for at, cause in named.items():
                    # An error that was only made, and not raised, has no traceback of its own.
                    cause.__traceback__ = cause.__traceback__ or error.__traceback__
                    isolated.errors[int(part[at])] = cause
                waiting.append(np.delete(part, list(named)))
            elif len(part) == 1:
                isolated.errors[int(part[0])] = error
            else:
                waiting += [part[len(part) // 2 :], part[: len(part) // 2]]
    return isolated


def _transient_in(error: Exception) -> TransientError | None:
    causes = error.errors.values() if isinstance(error, RowErrors) else (error,)
    return next((cause for cause in causes if isinstance(cause, TransientError)), None)


def _call_on_one(call: Callable[[Indices], T], part: Indices) -> T:
    try:
        return call(part)
    except RowErrors as error:
        raise _transient_in(error) or error from None


def isolate_rows(
    call: Callable[[Any], T],
    rows: Iterable[Any],
    slots: Indices,
    again: Callable[[TransientError, int], T] | None = None,
) -> Isolated[list[T]]:
    """Calls on each row once. After a transient failure, `again` is given the row's position."""
    values: list[T] = []
    failed: dict[int, Exception] = {}
    results = map(call, rows)
    while len(values) + len(failed) < len(slots):
        try:
            # The loop runs in C, and the values from before an error stay in the list.
            try:
                values.extend(results)
            except TransientError as error:
                if again is None:
                    raise
                values.append(again(error, len(values) + len(failed)))
                continue
            if len(values) + len(failed) < len(slots):
                raise RuntimeError("the op raised StopIteration")
        except DjError:
            raise
        except Exception as error:
            failed[len(values) + len(failed)] = error
    succeeded = np.delete(slots, list(failed)) if failed else slots
    errors = {int(slots[position]): error for position, error in failed.items()}
    return Isolated([(succeeded, values)] if values else [], errors)


def without(slots: Indices, gone: Iterable[int]) -> Indices:
    """The slots, in order, less some."""
    if not (gone := list(gone)) or not len(slots):
        return slots
    # np.isin would import numpy.ma, which is a noticeable share of a short run.
    is_kept = np.ones(max(int(slots.max()), max(gone)) + 1, bool)
    is_kept[gone] = False
    return slots[is_kept[slots]]


def by_position(isolated: Isolated[list[Any]], slots: Indices) -> list[Any]:
    """Returns each slot's result, or its `Failed`."""
    found = {slot: Failed(error) for slot, error in isolated.errors.items()}
    for part, values in isolated.results:
        found.update(zip(part.tolist(), values, strict=True))
    return [found[slot] for slot in slots.tolist()]


def gathered(results: list[Any], slots: Indices) -> Isolated[list[Any]]:
    """The opposite of `by_position`."""
    errors = {
        int(slot): it.error for slot, it in zip(slots, results, strict=True) if type(it) is Failed
    }
    values = [it for it in results if type(it) is not Failed]
    return Isolated([(without(slots, errors), values)] if values else [], errors)
