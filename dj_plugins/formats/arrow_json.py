"""Arrow's JSON type, in which `datasets` keeps mixed fields. Ops see the values, not their text."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import pyarrow as pa

from dj_core import decode_json, json_text


def holds_json(type: pa.DataType) -> bool:
    return "extension<arrow.json>" in str(type)


def decoded(values: list[Any], type: pa.DataType) -> list[Any]:
    """What `to_pylist` gave, with each JSON text parsed."""
    return [_converted(value, type, _parsed) for value in values]


def typed_array(values: list[Any], type: pa.DataType) -> pa.Array:
    """`pa.array`, for types that may hold JSON."""
    if not holds_json(type):
        return pa.array(values, type)
    texts = [_converted(value, type, partial(json_text, "")) for value in values]
    return pa.array(texts, _storage(type)).cast(type)


def _parsed(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        return decode_json(text.encode())
    return text


def _converted(value: Any, type: pa.DataType, convert: Callable[[Any], Any]) -> Any:
    if value is not None and getattr(type, "extension_name", "") == "arrow.json":
        return convert(value)
    if isinstance(value, dict) and pa.types.is_struct(type):
        types = {field.name: field.type for field in type}
        return {k: _converted(v, types.get(k, pa.null()), convert) for k, v in value.items()}
    if isinstance(value, list) and hasattr(type, "value_field"):
        return [_converted(item, type.value_type, convert) for item in value]
    return value


def _storage(type: pa.DataType) -> pa.DataType:
    if pa.types.is_struct(type):
        return pa.struct(field.with_type(_storage(field.type)) for field in type)
    if hasattr(type, "value_field"):
        return pa.list_(_storage(type.value_type))
    return getattr(type, "storage_type", type)
