"""Describes, in JSON Schema, the values that a recipe may give for a model's fields."""

from typing import Any, Final

from pydantic import AliasChoices, BaseModel
from pydantic.fields import FieldInfo

from dj_core.contracts.units import SIZE_PATTERN, parse_size
from dj_core.recipe.settings import Settings
from dj_core.sdk.model_schemas import LenientSchema, field_schemas, setting_descriptions

Schema = dict[str, Any]

_CONVERTED: Final = "x-converted"
"""Marks the schema of a value that passes through a function before its type is checked."""
_ANNOTATIONS: Final = ("description", "default")
_SIZE: Final = {
    "type": ["integer", "string"],
    "pattern": f"^{SIZE_PATTERN}$",
    "patternErrorMessage": "Write a size like 512, 124KB or 1.5GB.",
}


class _AsWritten(LenientSchema):
    """Describes what a recipe may write, which is more than the type that a value ends up with."""

    def function_before_schema(self, schema: Any) -> Schema:
        described = super().function_before_schema(schema)
        if schema["function"]["function"] is parse_size:
            return {**described, **_SIZE}
        is_known = "json_schema_input_schema" in schema or _is_a_model(schema)
        return described if is_known else {**described, _CONVERTED: True}

    def function_wrap_schema(self, schema: Any) -> Schema:
        return self.function_before_schema(schema)

    def tuple_schema(self, schema: Any) -> Schema:
        described = super().tuple_schema(schema)
        # Draft 7, which editors know best, has no `prefixItems`.
        if "prefixItems" in described:
            described["items"] = described.pop("prefixItems")
        return described

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def model_schema(self, schema: Any) -> Schema:
        described, model = super().model_schema(schema), schema["cls"]
        if model.__module__.startswith(Settings.__module__.rpartition(".")[0]):
            for name, description in setting_descriptions(model).items():
                described["properties"][name]["description"] = description
        return described


def _is_a_model(schema: Any) -> bool:
    """Return whether a validator takes all of a model's fields, and not one value."""
    while schema["type"].startswith("function-") and "schema" in schema:
        schema = schema["schema"]
    return bool(schema["type"] == "model-fields")


def keys_of(model: type[BaseModel]) -> dict[str, Schema]:
    """Return the schema of each key that a recipe may give for a model, aliases included."""
    keys: dict[str, Schema] = {}
    for name, schema in field_schemas(model, _AsWritten).items():
        keys |= dict.fromkeys([name, *_aliases_of(model.model_fields[name])], _widened(schema))
    return keys


def _aliases_of(field: FieldInfo) -> list[str]:
    alias = field.validation_alias
    choices = alias.choices if isinstance(alias, AliasChoices) else [alias]
    return [choice for choice in choices if isinstance(choice, str)]


def _widened(value: Any) -> Any:
    """Let each converted value also have the shapes that its function may turn into its type.

    What the function takes is unknown, so only a list or a mapping of the right kind is checked.
    """
    if isinstance(value, list):
        return list(map(_widened, value))
    if not isinstance(value, dict):
        return value
    schema = {key: _widened(item) for key, item in value.items() if key != _CONVERTED}
    if _CONVERTED not in value:
        return schema
    types = [choice.get("type") for choice in schema.get("anyOf", [schema])]
    checked = [kind for kind in ("array", "object") if kind in types] or ["array", "object"]
    return or_else(schema, {"not": {"type": checked}})


def or_else(schema: Schema, other: Schema) -> Schema:
    """Return a schema that also takes what `other` does, with the same description and default."""
    annotations: Schema = {key: schema[key] for key in _ANNOTATIONS if key in schema}
    rest = {key: item for key, item in schema.items() if key not in annotations}
    choices = rest["anyOf"] if rest.keys() == {"anyOf"} else [rest]
    return schema if other in choices else {**annotations, "anyOf": [*choices, other]}


def or_null(schema: Schema) -> Schema:
    if isinstance(types := schema.get("type"), list):
        # An editor explains a mismatch better for one schema than for a choice of two.
        return {**schema, "type": list(dict.fromkeys([*types, "null"]))}
    return or_else(schema, {"type": "null"})
