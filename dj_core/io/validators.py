"""The recipe's `validators`: checks on the first rows of a source."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from dj_core.contracts.errors import UsageError
from dj_core.contracts.fields import ABSENT, lookup
from dj_core.contracts.formats import Piece
from dj_core.recipe.io_settings import FIELD_TYPES, Validator

_ROLES = ("system", "user", "assistant")


def validate(validator: Validator, pieces: Iterable[Piece], source: str) -> None:
    """Raises `UsageError` for the first rule that the rows break."""
    rows = list(islice(_rows(pieces), validator.sample_size))
    if validator.type == "code" or not rows:
        return
    if validator.type == "required_fields":
        problems = _field_problems(validator, rows)
    else:
        check = _message_problems if validator.type == "swift_messages" else _dialogue_problems
        problems = (
            f"in row {number}, {problem}"
            for number, row in enumerate(rows, 1)
            for problem in check(validator, row)
        )
    if problem := next(problems, None):
        raise UsageError(f"'{source}' fails the validator {validator.type}: {problem}")


def _rows(pieces: Iterable[Piece]) -> Iterator[dict[str, Any]]:
    for piece in pieces:
        records = piece.read(()).records
        yield from map(records.view, range(len(records)))


def _field_problems(validator: Validator, rows: list[dict[str, Any]]) -> Iterator[str]:
    for field in validator.required_fields:
        values = [lookup(row, field) for row in rows]
        missing = sum(value is ABSENT or value is None for value in values)
        if missing / len(rows) > validator.allow_missing or all(v is ABSENT for v in values):
            found = ", ".join(map(repr, dict.fromkeys(name for row in rows for name in row)))
            yield (
                f"'{field}' is absent or null in {missing} of the first {len(rows)} rows "
                f"(allow_missing is {validator.allow_missing:g}). Their fields are {found:.500}."
            )
        if wanted := validator.field_types.get(field):
            for number, value in enumerate(values, 1):
                if not isinstance(value, (FIELD_TYPES[wanted.lower()], type(None), type(ABSENT))):
                    yield f"in row {number}, '{field}' is {type(value).__name__}, not {wanted}"


def _turn_problems(validator: Validator, turns: int) -> Iterator[str]:
    if not validator.min_turns <= turns <= validator.max_turns:
        yield f"there are {turns} turns, not {validator.min_turns} to {validator.max_turns}"


def _message_problems(validator: Validator, row: dict[str, Any]) -> Iterator[str]:
    if not isinstance(messages := row.get("messages"), list):
        yield "'messages' is no list"
        return
    yield from _turn_problems(validator, len(messages))
    for message in messages:
        if not isinstance(message, dict) or message.get("role") not in _ROLES:
            yield f"a message's role is not one of {', '.join(_ROLES)}"
        elif message.get("content") is None:
            yield "a message has no content"


def _dialogue_problems(validator: Validator, row: dict[str, Any]) -> Iterator[str]:
    for field in ("instruction", "query", "response", *({"system"} & row.keys())):
        if not isinstance(row.get(field), str):
            yield f"'{field}' is no string"
    if "history" in row:
        history = row["history"]
        if isinstance(history, list) and all(map(_is_exchange, history)):
            yield from _turn_problems(validator, len(history) + 1)
        else:
            yield "'history' is no list of [query, response] pairs"


def _is_exchange(turn: Any) -> bool:
    return isinstance(turn, list) and list(map(type, turn)) == [str, str]
