"""Finds conversations that are broken."""

import sys
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, ClassVar, Final, Literal, TypeAlias

from pydantic import Field, NonNegativeInt

from dj_core import Filter, Row, Stats
from dj_plugins.chat.messages import (
    RESULT_ROLES,
    ROLES,
    SYSTEM_ROLES,
    Message,
    MessagesKey,
    function_of,
    parsed,
    tool_calls,
)

Problem: TypeAlias = Literal[
    "malformed",
    "unknown_role",
    "role_order",
    "empty_turn",
    "no_final_answer",
    "invalid_tool_call",
    "unanswered_tool_call",
    "final_tool_call",
    "unexpected_tool_result",
]

_PROBLEMS: Final = "chat_problems"
_TURNS: Final = "num_turns"
# Whether a result belongs where it stands is a problem of its own.
_MAY_FOLLOW: Final = {
    "system": ("system", "user", "tool"),
    "user": ("assistant", "tool"),
    "assistant": ("user", "tool"),
    "tool": ("assistant", "tool"),
}


class ChatStructureFilter(Filter):
    """Keep conversations that are well formed and have from `min_turns` to `max_turns` turns.

    The stat `num_turns` counts the messages of the user and the assistant. `chat_problems` lists
    what is wrong: `malformed`, `unknown_role`, `role_order`, `empty_turn`, `no_final_answer`,
    `invalid_tool_call`, `unanswered_tool_call`, `final_tool_call` or `unexpected_tool_result`.
    """

    messages_key: MessagesKey = "messages"
    min_turns: NonNegativeInt = Field(
        default=1, description="The fewest messages of the user and the assistant together."
    )
    max_turns: NonNegativeInt = Field(
        default=sys.maxsize, description="The most messages of the user and the assistant together."
    )
    allow: list[Problem] = Field(
        default=[],
        description="The problems that a row may have and still be kept. Any other drops it.",
    )

    cost: ClassVar[float] = 2.0

    def compute_stats(self, row: Row) -> Stats:
        messages = row[self.messages_key]
        if not isinstance(messages, list) or not all(map(_is_message, messages)):
            return {_TURNS: 0, _PROBLEMS: ["malformed"]}
        turns = sum(message["role"] in ("user", "assistant") for message in messages)
        found = [*_turn_problems(messages), *_tool_problems(messages)]
        return {_TURNS: turns, _PROBLEMS: list(dict.fromkeys(found))}

    def keep(self, stats: Stats) -> bool:
        in_range = self.in_range(stats[_TURNS], self.min_turns, self.max_turns)
        return bool(in_range) and not self._refused(stats)

    def reason(self, stats: Stats) -> dict[str, Any]:
        if refused := self._refused(stats):
            return {"stat": _PROBLEMS, "value": refused, "bound": {"in": self.allow}}
        return super().reason(stats)

    def _refused(self, stats: Stats) -> list[str]:
        return [problem for problem in stats[_PROBLEMS] if problem not in self.allow]


def _is_message(message: Any) -> bool:
    return (
        isinstance(message, dict)
        and isinstance(message.get("role"), str)
        and isinstance(message.get("content"), str | list | None)
        and isinstance(tool_calls(message), list)
    )


def _turn_problems(messages: list[Message]) -> Iterator[Problem]:
    roles = [message["role"] for message in messages if message["role"] in ROLES]
    if len(roles) < len(messages):
        yield "unknown_role"
    kinds = ["system" if r in SYSTEM_ROLES else "tool" if r in RESULT_ROLES else r for r in roles]
    if any(kind not in _MAY_FOLLOW[before] for before, kind in pairwise(["system", *kinds])):
        yield "role_order"
    for message in messages:
        # A tool may well return nothing, and many sets have an empty system prompt.
        speaks = message["role"] in ("user", "assistant")
        if speaks and _is_blank(message.get("content")) and not tool_calls(message):
            yield "empty_turn"
    if not messages or messages[-1]["role"] != "assistant":
        yield "no_final_answer"


def _is_blank(content: Any) -> bool:
    if isinstance(content, list):
        return all(map(_is_blank, content))
    if isinstance(content, dict):
        return content.get("type") in (None, "text") and _is_blank(content.get("text"))
    return content is None or (isinstance(content, str) and not content.strip())


def _tool_problems(messages: list[Message]) -> Iterator[Problem]:
    waiting: list[Any] = []
    for message in messages:
        if message["role"] in RESULT_ROLES:
            # A result and a call without ids belong together by their order.
            own = message.get("tool_call_id")
            fitting = [call for call in waiting if own is None or call in (own, None)]
            if fitting:
                waiting.remove(own if own in fitting else fitting[0])
            else:
                yield "unexpected_tool_result"
            continue
        if waiting:
            yield "unanswered_tool_call"
        calls = tool_calls(message)
        if calls and (message["role"] != "assistant" or not all(map(_is_valid_call, calls))):
            yield "invalid_tool_call"
        waiting = [call.get("id") if isinstance(call, dict) else None for call in calls]
    if waiting:
        ends_with_call = messages[-1]["role"] not in RESULT_ROLES
        yield "final_tool_call" if ends_with_call else "unanswered_tool_call"


def _is_valid_call(call: Any) -> bool:
    if (function := function_of(call)) is None:
        return False
    arguments = function.get("arguments")
    return arguments in (None, "") or isinstance(parsed(arguments), dict)
