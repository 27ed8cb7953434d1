"""The parameters that all ops of this pack have, and how they become a request."""

from typing import Any, ClassVar, Self

from pydantic import Field, PositiveInt, model_validator

from dj_core import Op, Row, Shared
from dj_plugins.llm.answers import DEFAULT_TIMEOUT, LlmAnswer
from dj_plugins.llm.connection import ApiKey, BaseUrl, Timeout
from dj_plugins.llm.replies import json_of, text_of
from dj_plugins.llm.templates import Parts, as_json, literal

_SAMPLING = ("temperature", "top_p", "max_tokens", "seed", "stop")
_NOT_FOR_SAMPLING = ("stream", "messages", "model")


class LlmOp(Op):
    """Derive from this to write an op that asks a language model about each row.

    Write `model_name` and `user_message`. The op then reads the reply as `row[self.answer]`.
    """

    abstract: ClassVar[bool] = True

    answer = Shared(
        LlmAnswer,
        api_model=lambda op: op.model_name(),
        prompt=lambda op: op.user_message(),
        system=lambda op: op.system_message(),
        body=lambda op: op.request_body(),
        base_url=lambda op: op.connection("base_url"),
        api_key=lambda op: op.connection("api_key"),
        timeout=lambda op: op.connection("timeout"),
    )
    """`row[self.answer]` is the model's reply to this row's prompt."""

    base_url: BaseUrl = None
    api_key: ApiKey = None
    timeout: Timeout = DEFAULT_TIMEOUT
    image_key: str | None = Field(
        default=None, description="A field with images to show to a vision model. Null shows none."
    )
    temperature: float | None = Field(
        default=None,
        ge=0,
        description="How random the answer is, where 0 takes the likeliest tokens. Null leaves it "
        "to the server.",
    )
    top_p: float | None = Field(
        default=None,
        gt=0,
        le=1,
        description="The model draws from the likeliest tokens whose probabilities add up to this. "
        "Null leaves it to the server.",
    )
    max_tokens: PositiveInt | None = Field(
        default=None, description="The most tokens in one answer. Null leaves it to the server."
    )
    seed: int | None = Field(
        default=None, description="The seed that the server samples with. Null sends none."
    )
    stop: str | list[str] | None = Field(
        default=None,
        description="One text or several at which the model ends its answer. Null sends none.",
    )
    sampling_params: dict[str, Any] | None = Field(
        default=None,
        description="Any other keys of the request, such as `top_k` or `max_completion_tokens`.",
    )

    @model_validator(mode="after")
    def _sampling_params_only_sample(self) -> Self:
        for name in _NOT_FOR_SAMPLING:
            if (self.sampling_params or {}).get(name):
                raise ValueError(f"sampling_params cannot set '{name}'; remove it")
        return self

    def answer_text(self, row: Row) -> str:
        """Return the model's answer. One that is refused, cut short or empty fails the row."""
        return text_of(row[self.answer])

    def answer_json(self, row: Row) -> Any:
        """Return the JSON value in the model's answer. An answer without one fails the row."""
        return json_of(row[self.answer])

    def model_name(self) -> str:
        """Return the model's name on the server."""
        raise NotImplementedError

    def user_message(self) -> Parts:
        """Return the user's message, as pairs of a literal text and the field that follows it."""
        raise NotImplementedError

    def system_message(self) -> Parts:
        """Return the system message in the same form. By default there is none."""
        return ()

    def answer_schema(self) -> dict[str, Any] | None:
        """Return a JSON schema to ask for structured output."""
        return None

    def connection(self, name: str) -> Any:
        """Return the value of `base_url`, `api_key` or `timeout`."""
        return getattr(self, name)

    def request_body(self) -> dict[str, Any]:
        """Return the keys of the request, apart from the model and the messages."""
        body = dict(self.sampling_params or {})
        if "max_new_tokens" in body:
            body["max_tokens"] = body.pop("max_new_tokens")
        body |= {name: value for name in _SAMPLING if (value := getattr(self, name)) is not None}
        if (schema := self.answer_schema()) is not None:
            described = {"name": "answer", "schema": schema, "strict": _is_strict(schema)}
            body["response_format"] = {"type": "json_schema", "json_schema": described}
        # The order in which a recipe lists them must not change the cache's key.
        return dict(sorted(body.items()))


def object_schema(**properties: dict[str, Any]) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def schema_instruction(schema: dict[str, Any]) -> Parts:
    """Most servers enforce a schema without showing it to the model."""
    return literal(f"Reply only with JSON that follows this schema: {as_json(schema)}")


def _is_strict(schema: Any) -> bool:
    """OpenAI enforces a schema only if each object requires all its properties and has no more."""
    if isinstance(schema, list):
        return all(map(_is_strict, schema))
    if not isinstance(schema, dict):
        return True
    if schema.get("type") == "object":
        is_closed = schema.get("additionalProperties") is False
        if not is_closed or set(schema.get("required", ())) != set(schema.get("properties", ())):
            return False
    return all(map(_is_strict, schema.values()))
