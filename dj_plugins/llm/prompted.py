"""Ops that send the user's own prompt."""

from functools import cached_property
from typing import Any, ClassVar, Self

from pydantic import ConfigDict, Field, field_validator, model_validator

from dj_core import Bounds, Filter, Mapped, Mapper, Row, Stats, Writes
from dj_plugins.assets import require
from dj_plugins.llm.base import LlmOp, object_schema, schema_instruction
from dj_plugins.llm.replies import number_in, unusable
from dj_plugins.llm.templates import Parts, as_json, fields_of, parsed


class PromptedOp(LlmOp):
    """Asks a model the op's `prompt` about each row. Derive from it and from a kind of op."""

    abstract: ClassVar[bool] = True

    api_model: str = Field(description="The model's name on the server.")
    prompt: str = Field(
        description="The user's message. Each `{field}` in it is replaced by the row's value."
    )
    system: str | None = Field(
        default=None,
        description="The system message, which may name fields too. Null sends only the answer's "
        "schema, if there is one.",
    )

    @model_validator(mode="after")
    def _asks_about_the_row(self) -> Self:
        if not (fields_of(self.user_message() + self.system_message()) or self.image_key):
            raise ValueError(
                "the prompt names no field, so every row would get the same answer; "
                "add a place in single braces, such as {text}"
            )
        return self

    def model_name(self) -> str:
        return self.api_model

    def user_message(self) -> Parts:
        return parsed(self.prompt)

    def system_message(self) -> Parts:
        if self.system is None and (schema := self.answer_schema()) is not None:
            return schema_instruction(schema)
        return parsed(self.system or "")


class LlmMapper(PromptedOp, Mapper):
    """Writes a language model's answer to `prompt` into the field `output_key`.

    With `schema`, a JSON schema, it asks for structured output and writes the validated value.
    """

    model_config = ConfigDict(serialize_by_alias=True)

    output_key: Writes[str] = Field(
        default="answer", description="The field that the answer is written to."
    )
    # Pydantic's models have a method called `schema`.
    json_schema: dict[str, Any] | None = Field(
        default=None,
        alias="schema",
        description="Write it as `schema`. It is the JSON schema that the answer must follow. With "
        "null, the answer is plain text.",
    )

    @field_validator("json_schema")
    @classmethod
    def _is_a_schema(cls, schema: dict[str, Any] | None) -> dict[str, Any] | None:
        if schema is not None:
            _validator_for(schema)
        return schema

    def answer_schema(self) -> dict[str, Any] | None:
        return self.json_schema

    @cached_property
    def _validator(self) -> Any:
        return _validator_for(self.json_schema or {})

    def process(self, row: Row) -> Mapped:
        if self.json_schema is None:
            return {self.output_key: self.answer_text(row)}
        value = self.answer_json(row)
        for error in self._validator.iter_errors(value):
            problem = f"breaks the schema at {error.json_path} ({error.message:.200})"
            raise unusable(problem, as_json(value))
        return {self.output_key: value}


def _validator_for(schema: dict[str, Any]) -> Any:
    require("jsonschema", "llm")
    import jsonschema
    import referencing

    cls = jsonschema.validators.validator_for(schema, jsonschema.Draft202012Validator)
    try:
        cls.check_schema(schema)
    except jsonschema.SchemaError as error:
        raise ValueError(f"it is no JSON schema: {error.message}") from None
    if not schema.keys() & cls.VALIDATORS.keys():
        raise ValueError("it is no JSON schema; write {type: object, properties: {...}}")
    # With an empty registry, a reference to an address is an error and is not fetched.
    return cls(schema, registry=referencing.Registry())


class LlmScoreFilter(PromptedOp, Filter):
    """Keeps rows by the number that a language model gives in answer to `prompt`.

    It asks for `{"score": ...}`, so the prompt should say what the scale is.
    """

    bounds: ClassVar[tuple[Bounds, ...]] = (Bounds("llm_score", "min_score", "max_score"),)

    min_score: float | None = Field(
        default=None,
        description="The lowest score to keep, on the prompt's own scale. Null sets no bound.",
    )
    max_score: float | None = Field(
        default=None,
        description="The highest score to keep, on the prompt's own scale. Null sets no bound.",
    )
    stat_name: str = Field(
        default="llm_score",
        description="The name of the stat. Change it when a recipe asks for several scores.",
    )

    def answer_schema(self) -> dict[str, Any]:
        return object_schema(score={"type": "number"})

    def compute_stats(self, row: Row) -> Stats:
        return {self.stat_name: number_in(self.answer_json(row), "score")}

    def keep(self, stats: Stats) -> bool:
        return bool(self.in_range(stats[self.stat_name], self.min_score, self.max_score))
