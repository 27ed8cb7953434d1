"""Calls that cost only the rows that fail."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

import numpy as np

from dj_core.contracts.columns import Indices
from dj_core.contracts.errors import DjError, RowErrors

T = TypeVar("T")


@dataclass
class Isolated(Generic[T]):
    results: list[tuple[Indices, T]] = field(default_factory=list)
    """In row order, the slots of each call that succeeded, and what it returned."""
    errors: dict[int, Exception] = field(default_factory=dict)


def isolate_batch(call: Callable[[Indices], T], slots: Indices) -> Isolated[T]:
    """Call on all slots. Retry without the rows that a failure names, or else halve until it is
    one row's."""
    isolated: Isolated[T] = Isolated()
    waiting = [slots]
    while waiting:
        part = waiting.pop()
        if not len(part):
            continue
        try:
            isolated.results.append((part, call(part)))
        except DjError:
            raise
        except Exception as error:
            named = error.errors if isinstance(error, RowErrors) else {}
            if named and all(0 <= position < len(part) for position in named):
                isolated.errors.update({int(part[at]): cause for at, cause in named.items()})
                waiting.append(np.delete(part, list(named)))
            elif len(part) == 1:
                isolated.errors[int(part[0])] = error
            else:
                waiting += [part[len(part) // 2 :], part[: len(part) // 2]]
    return isolated


def isolate_rows(
    call: Callable[[Any], T], rows: Iterable[Any], slots: Indices
) -> Isolated[list[T]]:
    """Call on each row, once."""
    values: list[T] = []
    failed: dict[int, Exception] = {}
    results = map(call, rows)
    while len(values) + len(failed) < len(slots):
        try:
            # The loop runs in C, and the values from before an error stay in the list.
            values.extend(results)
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
    gone = list(gone)
    return slots[~np.isin(slots, gone)] if gone else slots
