"""How the runtime is asked to behave."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from dj_core.contracts.columns import Indices
from dj_core.contracts.component import Component
from dj_core.runtime.row_timer import RowTimer
from dj_core.runtime.slow.options import SlowCallOptions
from dj_core.runtime.tracebacks import OpTraceback
from dj_core.runtime.watching import Watcher

NO_STEP = -1


@dataclass(frozen=True, eq=False)
class Debugging:
    """Marks a run that stays in one process, and stops at its first error."""

    errors: dict[OpTraceback, Exception] = field(default_factory=dict)
    """What ops have raised. A row's event has only the text, and a debugger needs the frames."""


@dataclass(frozen=True)
class RunOptions:
    batch_size: int | None = None
    keep_rejects: bool = False
    keep_hashes: bool = False
    trace_num: int = 0
    trace_ops: frozenset[str] = frozenset()
    """Empty for all of them."""
    survey: bool = False
    """Filters drop and fail nothing. Their verdicts go to `batch.marks["keep", index]`."""
    form: Literal["rows", "batch"] | None = None
    """The form to call where a class defines both, instead of the one that it prefers."""
    on_call: Callable[[int, Indices], None] | None = None
    """Told the step's index and the records before each call of an op, and `NO_STEP` after."""
    watcher: Watcher | None = None
    expected_paths: frozenset[str] = frozenset()
    """Fields of which the outcome should say whether some row has had them."""
    row_timer: RowTimer | None = None
    slow: SlowCallOptions = field(default_factory=SlowCallOptions)
    debugging: Debugging | None = None

    def calls_batch(self, owner: Component, method: str) -> bool:
        if self.form and _defines(owner, method) and _defines(owner, f"{method}_batch"):
            return self.form == "batch"
        return owner.prefers_batch(method)


def _defines(owner: Component, method: str) -> bool:
    """Whether a class below the op's kind has the method: the kind's own are only defaults."""
    for base in type(owner).__mro__:
        if "kind" in vars(base) and base.__module__.startswith("dj_core."):
            break
        if method in vars(base):
            return True
    return False
