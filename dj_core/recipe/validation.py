"""Validates parameters with a pydantic model, and explains each mistake to the recipe's author."""

from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from types import NoneType
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin

from pydantic import BaseModel, ValidationError

from dj_core.contracts.errors import DjError, UsageError, describe_error, did_you_mean
from dj_core.recipe.document import parse_document
from dj_core.runtime.tracebacks import place_in_pack

M = TypeVar("M", bound=BaseModel)

Report = Callable[[tuple[str | int, ...], str], None]

_OPENED_BY: dict[str, tuple[type, ...]] = {"[": (Sequence, Set), "{": (Mapping, BaseModel)}


@dataclass(frozen=True)
class Typed:
    """Holds a value's text from the command line, until the type that it must have is known."""

    text: str
    alone: bool = False
    """The key came without a value, which only a switch may."""

    def read(self, annotation: object) -> Any:
        """Return the text itself if the type takes text, and otherwise its value as YAML."""
        wanted = set(_types_in(annotation))
        containers = _OPENED_BY.get(self.text[:1], ())
        structured = any(issubclass(kind, containers) for kind in wanted - {str, bytes})
        null = self.text in ("null", "None") and NoneType in wanted
        if str in wanted and not structured and not null:
            return self.text
        try:
            return parse_document(self.text, "value").data
        except UsageError:
            return self.text


def _types_in(annotation: object) -> Iterator[type]:
    """Yield every class in an annotation, such as `list`, `str` and `NoneType`."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        # A choice is read as YAML, so that `Literal[1, "auto"]` takes both.
        return
    if origin is Annotated:
        arguments = arguments[:1]
    elif isinstance(kind := origin or annotation, type):
        yield kind
    for argument in arguments:
        yield from _types_in(argument)


def validate(model: type[M], values: Mapping[str, Any], report: Report, noun: str) -> M | None:
    """Return the validated model, or `None` after reporting each mistake.

    Values at fault are set aside and the rest is validated again, so that one mistake does not
    hide one that involves several values.
    """
    fields = model.model_fields
    for name, value in values.items():
        alone = isinstance(value, Typed) and value.alone
        if alone and name in fields and bool not in _types_in(fields[name].annotation):
            report((name,), f"{name} needs a value after it")
    values = {
        key: value.read(fields[key].annotation if key in fields else Any)
        if isinstance(value, Typed)
        else value
        for key, value in values.items()
    }
    try:
        return model.model_validate(values)
    except ValidationError as error:
        mistakes = error.errors(include_url=False)
    except Exception as error:
        report((), describe_error(error) + _place_of(error))
        return None
    reported: set[str | int] = set()
    for mistake in mistakes:
        location, key = mistake["loc"], next(iter(mistake["loc"]), "")
        if mistake["type"] == "extra_forbidden":
            hint = did_you_mean(str(location[-1]), _keys_at(model, location[:-1]))
            report(location, f"unknown {noun} '{'.'.join(map(str, location))}'.{hint}")
        elif key not in reported or not key:
            report(location, _worded(_dotted(model, location), mistake))
        reported.add(key)
    faulty = reported & values.keys()
    if faulty:
        rest = {key: value for key, value in values.items() if key not in faulty}
        _report_crossed(model, rest, report)
    return None


def _place_of(error: Exception) -> str:
    """Name the line of a fault in an op's own validation, which no traceback will show."""
    place = None if isinstance(error, DjError) else place_in_pack(error)
    return f" ({place})" if place else ""


def _keys_at(annotation: Any, location: tuple[str | int, ...]) -> list[str]:
    """Return the keys of the model at a location within a type, if there is a model there."""
    if not (isinstance(annotation, type) and issubclass(annotation, BaseModel)):
        return [key for inner in get_args(annotation) for key in _keys_at(inner, location)]
    fields = annotation.model_fields
    names = tuple(part for part in location if isinstance(part, str))
    if not names:
        return list(fields)
    return _keys_at(fields[names[0]].annotation, names[1:]) if names[0] in fields else []


def _dotted(model: type[BaseModel], location: tuple[str | int, ...]) -> str:
    """Join a location's keys with dots, leaving out positions and members of unions."""
    keys = [part for at, part in enumerate(location) if part in _keys_at(model, location[:at])]
    return ".".join(map(str, keys or location[:1]))


def _report_crossed(model: type[BaseModel], values: Mapping[str, Any], report: Report) -> None:
    try:
        model.model_validate(values)
    except ValidationError as error:
        for mistake in error.errors():
            # A rule about a default that stands in for a faulty value would only confuse.
            named = [name for name in model.model_fields if name in mistake["msg"]]
            if not mistake["loc"] and named and all(name in values for name in named):
                report((), _worded("", mistake))
    except Exception:
        return


def _worded(key: str, mistake: Any) -> str:
    if mistake["type"] == "missing":
        return f"'{'.'.join(map(str, mistake['loc']))}' is required"
    if mistake["type"] == "value_error":
        cause = str(mistake["ctx"]["error"])
        return f"{key}: {cause}" if key else cause
    message = f"{key} {mistake['msg'].removeprefix('Input ')}, not {mistake['input']!r:.60}"
    if mistake["type"] == "literal_error":
        choices = mistake["ctx"]["expected"].replace(" or ", ", ").replace("'", "").split(", ")
        return f"{message}.{did_you_mean(str(mistake['input']), choices)}"
    if mistake["type"] == "string_type" and isinstance(mistake["input"], int | float):
        return f"{message}; put it in quotes"
    return message
