"""Formats an op's error for its author: without the engine's frames, and without secrets."""

import os
import sys
from traceback import TracebackException, walk_tb
from typing import NamedTuple

from dj_core.contracts.errors import DjError
from dj_core.contracts.redaction import redacted

_CORE = os.path.dirname(os.path.dirname(__file__))
_ENGINE = tuple(os.path.join(_CORE, name, "") for name in ("api", "cli", "execution", "runtime"))
_CALLERS = {"dj_core", "pydantic", "pluggy", *sys.stdlib_module_names}
_STORED = "_traceback_text"


class OpTraceback(NamedTuple):
    """The traceback of a row's error. The step and the error's type are its kind."""

    step: int | None
    error_type: str
    text: str


class WorkerTraceback(Exception):
    """Stands in as the cause of an error whose real cause stayed in a worker."""


def format_traceback(error: BaseException) -> str:
    """Returns the traceback of an error and of its causes. It is the same on every executor."""
    whole = TracebackException.from_exception(error)
    waiting = [whole]
    while waiting:
        part = waiting.pop()
        own = [frame for frame in part.stack if not frame.filename.startswith(_ENGINE)]
        # Of an error that the engine has raised itself, the place where it did so is enough.
        part.stack[:] = own or part.stack[-1:]
        waiting += filter(None, (part.__cause__, part.__context__, *(part.exceptions or ())))
    return redacted("".join(whole.format())).encode(errors="backslashreplace").decode()


def place_in_pack(error: BaseException) -> str | None:
    """Returns the last line that ran in the pack that the engine called, and not in a library."""
    frames = [
        (str(frame.f_globals.get("__name__")).partition(".")[0], frame.f_code.co_filename, line)
        for frame, line in walk_tb(error.__traceback__)
    ]
    pack = next((package for package, _, _ in frames if package not in _CALLERS), None)
    return next((f"{file}, line {n}" for package, file, n in frames[::-1] if package == pack), None)


def traceback_of(error: DjError) -> str:
    """Returns the traceback of what made a run stop, or an empty string if it has no cause."""
    stored: str = vars(error).get(_STORED, "")
    return stored or (format_traceback(error.__cause__) if error.__cause__ else "")


def with_traceback_text(error: DjError, text: str) -> DjError:
    """Stores the text for `traceback_of`. Unlike the error's cause, it survives pickling."""
    vars(error)[_STORED] = text
    return error
