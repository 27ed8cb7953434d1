"""Defines the errors that stop a run, reject a recipe or fail a single row."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches

from dj_core.contracts.redaction import redacted


class DjError(Exception):
    """Stops the run, which then publishes nothing. Its message names the cause and the remedy.

    Any other exception that an op raises costs only one row.
    """

    exit_status = 1
    """The status that `dj` exits with."""

    def __init__(self, *args: object) -> None:
        super().__init__(*(redacted(arg) if isinstance(arg, str) else arg for arg in args))


class UsageError(DjError):
    """Says that the recipe, the command line or the input is wrong. `dj` exits with status 2."""

    exit_status = 2


class RecipeError(UsageError):
    """Lists every mistake that was found in a recipe."""

    def __init__(self, problems: Iterable[str]) -> None:
        self.problems = tuple(map(redacted, problems))
        """One message for each mistake."""
        super().__init__(self.problems)

    def __str__(self) -> str:
        if len(self.problems) == 1:
            return self.problems[0]
        return "\n  ".join((f"the recipe has {len(self.problems)} mistakes:", *self.problems))


class TransientError(Exception):
    """A call failed for a passing reason, so the engine tries it again.

    `wait` is the least number of seconds to wait first. A row that keeps failing while other rows
    succeed becomes an error. If no row succeeds for `outage_timeout` seconds, the run stops.
    """

    def __init__(self, message: str = "", wait: float | None = None) -> None:
        super().__init__(message)
        self.wait = wait
        """The least number of seconds before the next try, or `None` to leave it to the engine."""


class ServiceBusy(TransientError):
    """A service is overloaded or out of reach. The engine makes fewer calls and blames no row."""


class FieldError(KeyError):
    """Says that a row lacks a field that an op needs, or holds the wrong type in it."""

    def __str__(self) -> str:
        return str(self.args[0])


class RowErrors(Exception):
    """A batch method raises this to name the rows that failed, and is called again without them.

    `errors` has each failed row's exception, by the row's position in the batch.
    """

    def __init__(self, errors: Mapping[int, Exception]) -> None:
        self.errors = dict(errors)
        """Each failed row's exception, by its position."""
        super().__init__(self.errors)


def describe_error(error: BaseException) -> str:
    """Describe an error in one line, for `errors.jsonl` and for messages."""
    if isinstance(error, FieldError | DjError):
        return redacted(str(error))
    try:
        message = str(error)
    except Exception:
        message = "its __str__ fails"
    return redacted(": ".join(filter(None, (type(error).__name__, message))))


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """Return a sentence that suggests the closest known word, or an empty string."""
    matches = get_close_matches(word, list(known), n=1)
    return f" Did you mean '{matches[0]}'?" if matches else ""
