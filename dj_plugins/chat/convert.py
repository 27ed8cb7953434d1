"""Converts conversations from one format to another."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, ClassVar, Final, Literal, NamedTuple, TypeAlias

from pydantic import Field

from dj_core import ABSENT, META, Access, Mapped, Mapper, Row, same_value
from dj_plugins.chat import sharegpt
from dj_plugins.chat.messages import (
    ROLES_BY_NAME,
    ChatError,
    Message,
    Role,
    objects_in,
    role_of,
    tools_for_messages,
)
from dj_plugins.chat.pairs import exchange, history_messages, text_in, to_pairs

Format: TypeAlias = Literal["messages", "sharegpt", "alpaca", "prompt_response"]

_INPUT_AT: Final = f"{META}.alpaca_input_at"
"""How many separators of the last prompt come before Alpaca's `input`, counting the one added."""


class _Read(NamedTuple):
    messages: list[Message]
    fields: list[str]
    """The fields that the messages were made from."""
    input_at: int | None = None


class ChatFormatMapper(Mapper):
    """Convert conversations between OpenAI's messages, ShareGPT, Alpaca and prompt/response.

    A row that the target format cannot hold is an error.
    """

    cost: ClassVar[float] = 3.0

    source_format: Literal["auto", "messages", "sharegpt", "alpaca", "prompt_response"] = Field(
        default="auto",
        description="The format that rows are in. `auto` takes, for each row, the first of these "
        "formats whose field it has.",
    )
    target_format: Format = Field(default="messages", description="The format to write.")
    keep_source: bool = Field(
        default=False, description="Whether the fields of the source format stay in the row."
    )
    role_names: dict[str, Role] = Field(
        default={},
        description="The role of each speaker's name that is not known already, as in `{Anna: "
        "user}`.",
    )
    input_separator: str = Field(
        default="\n",
        min_length=1,
        description="The text between Alpaca's instruction and its input, where they become one "
        "prompt.",
    )

    messages_key: str = Field(
        default="messages", description="The field with OpenAI's list of messages."
    )
    conversations_key: str = Field(
        default="conversations", description="The field with ShareGPT's list of turns."
    )
    instruction_key: str = Field(
        default="instruction", description="The field with Alpaca's instruction."
    )
    input_key: str = Field(
        default="input", description="The field with Alpaca's input, which a row may lack."
    )
    output_key: str = Field(
        default="output",
        description="The field with Alpaca's output, which is the assistant's answer.",
    )
    prompt_key: str = Field(
        default="prompt",
        description="The field with the prompt of the prompt/response format. With the default, "
        "`query` is read too.",
    )
    response_key: str = Field(
        default="response",
        description="The field with the response of the prompt/response format. With the default, "
        "`completion` is read too.",
    )
    system_key: str = Field(
        default="system",
        description="The field with a system prompt that is stored beside the conversation.",
    )
    history_key: str = Field(
        default="history",
        description="The field with the earlier [prompt, response] pairs of an Alpaca or "
        "prompt/response row.",
    )
    tools_key: str = Field(
        default="tools",
        description="The field that describes the tools which the assistant may call.",
    )

    @cached_property
    def _roles(self) -> Mapping[str, str]:
        return {**ROLES_BY_NAME, **self.role_names}

    @cached_property
    def _prompt_keys(self) -> list[str]:
        return [self.prompt_key, *(["query"] if self.prompt_key == "prompt" else [])]

    @cached_property
    def _response_keys(self) -> list[str]:
        return [self.response_key, *(["completion"] if self.response_key == "response" else [])]

    @cached_property
    def _signs(self) -> dict[str, list[str]]:
        """By format, the fields that show that a row is in it."""
        signs: dict[str, list[str]] = {
            "messages": [self.messages_key],
            "sharegpt": [self.conversations_key],
            "alpaca": [self.instruction_key],
            "prompt_response": self._prompt_keys,
        }
        return {name: keys for name, keys in signs.items() if self.source_format in ("auto", name)}

    def declared_access(self) -> Access:
        names = type(self).model_fields.keys() - Mapper.model_fields.keys()
        own = [getattr(self, name) for name in names if name.endswith("_key")]
        fields = [*own, *self._prompt_keys, *self._response_keys, _INPUT_AT]
        return Access.of(optional=fields, writes=fields)

    def process(self, row: Row) -> Mapped:
        source, key = self._source(row)
        read = self._with_system(row, self._read(row, source, key))
        if source == self.target_format == "alpaca":
            return {}
        written = self._written(row, read.messages)
        for field, value in written.items():
            old = row.get(field)
            is_free = old in (None, "", []) or field in read.fields
            if not is_free and not same_value(old, value):
                raise ChatError(
                    f"the row has another value in '{field}' already; "
                    "remove that field first, or name a free one"
                )
        removed = [] if self.keep_source else [field for field in read.fields if field in row]
        return dict.fromkeys(removed, ABSENT) | written | self._side_fields(row, source, read)

    def _source(self, row: Row) -> tuple[str, str]:
        for source, keys in self._signs.items():
            for key in keys:
                if row.get(key) is not None:
                    return source, key
        listed = " or ".join(f"'{key}'" for keys in self._signs.values() for key in keys)
        raise ChatError(
            f"the field {listed} is missing; name the conversation's fields with "
            "messages_key, conversations_key, instruction_key or prompt_key"
        )

    def _read(self, row: Row, source: str, key: str) -> _Read:
        if source in ("messages", "sharegpt"):
            return _Read(self._listed(key, row[key]), [key])
        earlier = history_messages(self.history_key, row.get(self.history_key))
        if source == "alpaca":
            prompt, input_at = self._joined(text_in(key, row[key]), row.get(self.input_key))
            last = exchange(prompt, self._response(row, self.output_key, "output_key"))
            fields = [key, self.input_key, self.output_key, self.history_key]
            return _Read(earlier + last, fields, input_at)
        present = [name for name in self._response_keys if row.get(name) is not None]
        answer = next(iter(present), self.response_key)
        if isinstance(row[key], list):
            # TRL holds the prompt and the completion as two lists of messages.
            last = self._listed(key, row[key]) + self._listed(answer, row.get(answer))
        else:
            last = exchange(text_in(key, row[key]), self._response(row, answer, "response_key"))
        return _Read(earlier + last, [key, answer, self.history_key])

    @staticmethod
    def _response(row: Row, key: str, parameter: str) -> str:
        if row.get(key) is None:
            raise ChatError(f"the field '{key}' is missing; name the response with {parameter}")
        return text_in(key, row[key])

    def _joined(self, instruction: str, given: Any) -> tuple[str, int | None]:
        if given is None or not text_in(self.input_key, given):
            return instruction, None
        if not instruction:
            return given, 0
        separator = self.input_separator
        return instruction + separator + given, instruction.count(separator) + 1

    def _listed(self, key: str, value: Any) -> list[Message]:
        # Published sets have both kinds of item under both names.
        items = objects_in(key, value)
        if all(item.get("role") is not None and item.get("from") is None for item in items):
            return [{**item, "role": role_of(item["role"], self._roles)} for item in items]
        return sharegpt.to_messages(items, self._roles)

    def _with_system(self, row: Row, read: _Read) -> _Read:
        messages = read.messages
        if (system := row.get(self.system_key)) not in (None, ""):
            first = {"role": "system", "content": text_in(self.system_key, system)}
            is_there = bool(messages) and first.items() <= messages[0].items()
            messages = messages if is_there else [first, *messages]
        return read._replace(messages=messages, fields=[*read.fields, self.system_key])

    def _written(self, row: Row, messages: list[Message]) -> dict[str, Any]:
        if self.target_format == "messages":
            return {self.messages_key: messages}
        if self.target_format == "sharegpt":
            return {self.conversations_key: sharegpt.from_messages(messages)}
        pairs = to_pairs(messages, self.target_format)
        written: dict[str, Any]
        if self.target_format == "alpaca":
            instruction, given = self._split(pairs.prompt, row.get(_INPUT_AT))
            written = {self.instruction_key: instruction, self.input_key: given}
            written[self.output_key] = pairs.response
        else:
            written = {self.prompt_key: pairs.prompt, self.response_key: pairs.response}
        if pairs.system is not None:
            written[self.system_key] = pairs.system
        if pairs.history:
            written[self.history_key] = pairs.history
        elif row.get(self.history_key):
            # Left in the row, it would pass for this conversation's history.
            written[self.history_key] = []
        return written

    def _split(self, prompt: str, input_at: Any) -> tuple[str, str]:
        """Cut a prompt where an earlier conversion joined it, if joining gives it back."""
        if isinstance(input_at, int):
            parts = prompt.split(self.input_separator)
            before, after = map(self.input_separator.join, (parts[:input_at], parts[input_at:]))
            if self._joined(before, after)[0] == prompt:
                return before, after
        return prompt, ""

    def _side_fields(self, row: Row, source: str, read: _Read) -> dict[str, Any]:
        fields: dict[str, Any] = {} if read.input_at is None else {_INPUT_AT: read.input_at}
        if (tools := row.get(self.tools_key)) is not None:
            if self.target_format == "sharegpt":
                fields[self.tools_key] = sharegpt.tools_for_sharegpt(tools)
            elif self.target_format == "messages" != source:
                fields[self.tools_key] = tools_for_messages(tools)
        return fields
