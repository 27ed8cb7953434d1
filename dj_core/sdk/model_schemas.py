"""Describes the fields of pydantic models, for manifests, the recipe schema and the manual."""

import ast
import inspect
import math
import textwrap
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema

_MAX_SCHEMA_DEPTH = 12


class LenientSchema(GenerateJsonSchema):
    """Describes a type that has no JSON schema as "any", and omits defaults that JSON lacks."""

    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}

    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> dict[str, Any]:
        return {}

    def encode_default(self, dft: Any) -> Any:
        if isinstance(dft, set | frozenset):
            dft = sorted(dft, key=repr)
        return super().encode_default(dft)


def field_schemas(
    model: type[BaseModel], generator: type[GenerateJsonSchema] = LenientSchema
) -> dict[str, dict[str, Any]]:
    """Return the JSON Schema of each field by its name, with its description."""
    schema = model.model_json_schema(by_alias=False, schema_generator=generator)
    found = {}
    for name, field in model.model_fields.items():
        found[name] = _plain(schema.get("properties", {}).get(name, {}), schema.get("$defs"))
        found[name].pop("title", None)
        if field.description:
            found[name]["description"] = inspect.cleandoc(field.description)
    return found


def _plain(value: Any, definitions: Any, depth: int = 0) -> Any:
    """Return a schema with its references filled in, and with infinity and NaN as text."""
    if isinstance(value, dict):
        if isinstance(reference := value.get("$ref"), str) and definitions:
            target = definitions.get(reference.rpartition("/")[2], {})
            rest = {key: item for key, item in value.items() if key != "$ref"}
            value = {**target, **rest} if depth < _MAX_SCHEMA_DEPTH else rest
        return {key: _plain(item, definitions, depth + 1) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item, definitions, depth + 1) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return str(value).replace("inf", ".inf").replace("nan", ".nan")
    return value


def setting_descriptions(model: type[BaseModel]) -> dict[str, str]:
    """Return what each field of one of the core's models means, on one line.

    That is its description, or else the string that follows it in the class's source.
    """
    found: dict[str, str] = {}
    for base in model.__mro__[: model.__mro__.index(BaseModel)][::-1]:
        (definition,) = ast.parse(textwrap.dedent(inspect.getsource(base))).body
        found |= assignment_docstrings(getattr(definition, "body", ()))
    texts = {name: it.description or found.get(name, "") for name, it in model.model_fields.items()}
    return {name: " ".join(text.split()) for name, text in texts.items()}


def assignment_docstrings(body: Sequence[ast.stmt]) -> dict[str, str]:
    """Return the string that follows each assignment in a class or a module, by the name."""
    found = {}
    for pair in pairwise(body):
        match pair:
            case (
                ast.AnnAssign(target=ast.Name(id=name)) | ast.Assign(targets=[ast.Name(id=name)]),
                ast.Expr(ast.Constant(str(text))),
            ):
                found[name] = inspect.cleandoc(text)
    return found
