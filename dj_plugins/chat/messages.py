"""Reads lists of messages with `role` and `content`, the form that all others convert through."""

from collections.abc import Mapping
from typing import Annotated, Any, Final, Literal, TypeAlias

import msgspec
from pydantic import Field

from dj_core import FieldError, Reads, decode_json, json_text

Message: TypeAlias = dict[str, Any]
MessagesKey = Annotated[
    Reads[str],
    Field(description="The field with the list of messages, each with a `role` and a `content`."),
]
Role: TypeAlias = Literal["system", "developer", "user", "assistant", "tool", "function"]

SYSTEM_ROLES: Final = ("system", "developer")
RESULT_ROLES: Final = ("tool", "function")
ROLES: Final = (*SYSTEM_ROLES, "user", "assistant", *RESULT_ROLES)

ROLES_BY_NAME: Final[Mapping[str, str]] = {
    **{role: role for role in ROLES},
    "human": "user",
    **dict.fromkeys(["gpt", "chatgpt", "bard", "bing", "bot", "model"], "assistant"),
    **dict.fromkeys(["observation", "function_response", "tool_response", "ipython"], "tool"),
}
"""The role for each name that published sets give a speaker."""


class ChatError(FieldError):
    """A conversation cannot be read, or the target format cannot hold it."""


def without_nulls(values: Mapping[str, Any]) -> dict[str, Any]:
    """Return the keys that have a value. Parquet gives each message the keys of all the others."""
    return {key: value for key, value in values.items() if value is not None}


def objects_in(field: str, value: Any) -> list[dict[str, Any]]:
    """Return a field's list of objects. It may be JSON in a string, as in a CSV cell."""
    if not isinstance(value := parsed(value), list):
        raise ChatError(f"the field '{field}' holds {type(value).__name__}, not a list")
    for number, item in enumerate(value, 1):
        if not isinstance(item, dict):
            raise ChatError(f"item {number} of '{field}' is {type(item).__name__}, not an object")
    return value


def parsed(value: Any) -> Any:
    """Return what a string holds as JSON. Anything else is returned as it is."""
    try:
        return decode_json(value.encode()) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        return value


def as_json(value: Any) -> str:
    """Return a value as JSON on one line, with a space after each comma and colon."""
    return msgspec.json.format(json_text("the conversation", value), indent=0)


def role_of(name: Any, roles: Mapping[str, str]) -> str:
    role = roles.get(name, roles.get(name.lower())) if isinstance(name, str) else None
    if role is None:
        raise ChatError(f"the speaker {name!r:.40} is unknown; give its role in role_names")
    return role


def tool_calls(message: Message) -> Any:
    """Return a message's calls, with the older `function_call` as a list of one."""
    if legacy := message.get("function_call"):
        return message.get("tool_calls") or [{"function": legacy}]
    return message.get("tool_calls") or []


def function_of(call: Any) -> dict[str, Any] | None:
    """Return the `name` and `arguments` of a call, or `None` if it names no function."""
    function = call.get("function") or call if isinstance(call, dict) else None
    is_named = isinstance(function, dict) and isinstance(function.get("name"), str)
    return function if is_named and function and function["name"] else None


def tools_for_messages(tools: Any) -> Any:
    """Return descriptions of functions as OpenAI lists them. Free text stays as it is."""
    listed = parsed(tools)
    if not isinstance(listed, list) or not all(isinstance(tool, dict) for tool in listed):
        return tools
    return [
        {"type": "function", "function": tool} if "name" in tool and "type" not in tool else tool
        for tool in listed
    ]
