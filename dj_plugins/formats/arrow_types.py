"""Finds Arrow types for Python values. Arrow's own inference would turn True into 1.0."""

from collections.abc import Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import partial, reduce
from itertools import chain
from math import isfinite
from typing import Any

import numpy as np
import pyarrow as pa

from dj_core import JsonNumber, is_missing
from dj_plugins.formats.arrow_json import typed_array
from dj_plugins.formats.arrow_times import TimeText
from dj_plugins.formats.arrow_values import python_values
from dj_plugins.formats.tar_values import UndecodableMember

_REFUSALS = (pa.ArrowException, TypeError, ValueError, OverflowError)
_DIGITS_OF_A_DOUBLE = 17
# Arrow reads no deeper.
_DEEPEST = 45
_SIMPLE = {str, int, float, bool, bytes, type(None)}
# A subclass comes before its base.
_KINDS: tuple[type, ...] = (bool, int, float, TimeText, str, bytes, datetime, date, time)
_KINDS += (timedelta, Decimal, Mapping, list)


class Clash(Exception):
    """Raised for values that no single Arrow type can hold."""

    def __init__(self, path: str, problem: str) -> None:
        super().__init__(path, problem)
        self.path = path
        self.problem = problem

    def __str__(self) -> str:
        return f"field '{self.path}' {self.problem}"


def to_array(name: str, values: list[Any], preferred: pa.DataType | None = None) -> pa.Array:
    """Builds a column, of the preferred type if that holds the values exactly. Raises `Clash`."""
    values = _normalized(values, 0)
    if preferred is not None and (array := exactly(values, preferred)) is not None:
        return array
    wanted = _type_of(name, values, 0)
    try:
        return typed_array(values, wanted)
    except _REFUSALS as error:
        raise Clash(name, f"does not fit the type {wanted}: {error}") from None


def _normalized(values: list[Any], depth: int) -> list[Any]:
    """Replaces pandas' `NaT` and `NA` by `None`, and NumPy's times by exact Python values."""
    if depth > _DEEPEST or set(map(type, values)) <= _SIMPLE:
        return values
    return [_normalized_value(value, depth + 1) for value in values]


def _normalized_value(value: Any, depth: int) -> Any:
    if type(value) is dict:
        return dict(zip(value, _normalized(list(value.values()), depth), strict=True))
    if type(value) is list:
        return _normalized(value, depth)
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "mM":
        return python_values(pa.array(value)) if value.ndim else python_values(pa.array([value]))[0]
    return None if is_missing(value) else value


def exactly(values: list[Any], wanted: pa.DataType) -> pa.Array | None:
    try:
        array = typed_array(values, wanted)
    except _REFUSALS:
        return None
    if _is_text(wanted):
        return array if set(map(type, values)) <= {str, type(None)} else None
    return array if _survived(values, python_values(array)) else None


def _survived(before: Any, after: Any) -> bool:
    if isinstance(before, np.ndarray | np.generic):
        before = before.tolist()
    if isinstance(before, list | tuple) and isinstance(after, list):
        return len(before) == len(after) and all(map(_survived, before, after))
    if isinstance(before, dict) and isinstance(after, dict):
        return before.keys() <= after.keys() and all(
            _survived(before.get(key), value) for key, value in after.items()
        )
    same = before == after or (before != before and after != after)
    return bool(same) and isinstance(before, bool) == isinstance(after, bool)


def _kind(cls: type) -> type:
    if issubclass(cls, tuple):
        return list
    return next((kind for kind in _KINDS if issubclass(cls, kind)), cls)


def _type_of(path: str, values: list[Any], depth: int) -> pa.DataType:
    classes = set(map(type, values)) - {type(None)}
    if classes == {np.ndarray} and all(v is None or _is_embedding(v) for v in values):
        return pa.list_(pa.float32())
    if any(issubclass(cls, np.ndarray | np.generic) for cls in classes):
        plain = [v.tolist() if isinstance(v, np.ndarray | np.generic) else v for v in values]
        return _type_of(path, plain, depth)
    if UndecodableMember in classes:
        raise Clash(path, "is a tar member that does not decode as text or JSON")
    if depth > _DEEPEST:
        raise Clash(path.partition(".")[0], f"is nested more than {_DEEPEST} deep")
    kinds = sorted(set(map(_kind, classes)), key=lambda kind: kind.__name__)
    present = [value for value in values if value is not None]
    if len(kinds) > 1:
        groups = ([v for v in present if _kind(type(v)) is kind] for kind in kinds)
        types = [_type_of(path, group, depth) for group in groups]
        if len(kinds) == 2 and TimeText in kinds:
            # The others may come from the same column, whose unit and zone they do not show.
            own = types[kinds.index(TimeText)]
            if exactly(present, own) is not None:
                return own
        return reduce(lambda first, second: common_type(path, first, second), types)
    kind = kinds[0] if kinds else None
    if kind is list:
        return pa.list_(_type_of(path, list(chain.from_iterable(present)), depth + 1))
    if kind is Mapping:
        members: dict[Any, list[Any]] = {}
        for key, value in chain.from_iterable(item.items() for item in present):
            members.setdefault(key, []).append(value)
        if not all(isinstance(key, str) for key in members):
            raise Clash(path, "has a key that is not a string")
        return pa.struct((k, _type_of(f"{path}.{k}", v, depth + 1)) for k, v in members.items())
    return _scalar_type(path, kind, present)


def _is_embedding(array: Any) -> bool:
    """Such vectors are many and long, so widening them would double a file."""
    return bool(array.dtype == np.float32 and array.ndim == 1)


def _scalar_type(path: str, kind: type | None, values: list[Any]) -> pa.DataType:
    if kind is int:
        if min(values) < -(1 << 63) or max(values) >= 1 << 64:
            raise Clash(path, "holds an integer of more than 64 bits")
        return pa.uint64() if max(values) >= 1 << 63 else pa.int64()
    if kind is float:
        for value in values:
            if type(value) is JsonNumber and not _is_a_double(value):
                raise Clash(path, f"holds {value.text:.40}, which a 64-bit float would round")
        return pa.float64()
    if kind is datetime and len({value.utcoffset() is None for value in values}) > 1:
        raise Clash(path, "holds times with and without a time zone")
    if kind is TimeText:
        return reduce(partial(common_type, path), dict.fromkeys(value.type for value in values))
    if kind is None or kind is str:
        return pa.string() if kind else pa.null()
    try:
        inferred = pa.array(values).type
    except _REFUSALS:
        raise Clash(path, f"holds a {kind.__name__} that Arrow has no type for") from None
    # Arrow infers microseconds even for pandas' values, which is how it gives out nanoseconds.
    if kind is datetime and any(getattr(value, "nanosecond", 0) for value in values):
        return pa.timestamp("ns", inferred.tz)
    if kind is timedelta and any(getattr(value, "nanoseconds", 0) for value in values):
        return pa.duration("ns")
    return inferred


def _is_a_double(number: JsonNumber) -> bool:
    if number.text[-1].isalpha():
        return True
    digits = number.text.lower().partition("e")[0].replace(".", "").strip("-0")
    return len(digits) <= _DIGITS_OF_A_DOUBLE and isfinite(number) and bool(number) == bool(digits)


def _is_text(type: pa.DataType) -> bool:
    return type in (pa.string(), pa.large_string(), pa.string_view())


def _is_list(type: pa.DataType) -> bool:
    return isinstance(type, pa.ListType | pa.LargeListType | pa.FixedSizeListType) and not (
        pa.types.is_map(type)
    )


def common_type(path: str, first: pa.DataType, second: pa.DataType) -> pa.DataType:
    """Returns the type that holds values of both. Raises `Clash`."""
    if first == second or pa.types.is_null(second):
        return first
    if pa.types.is_null(first):
        return second
    if pa.types.is_dictionary(first) or pa.types.is_dictionary(second):
        plain = (t.value_type if pa.types.is_dictionary(t) else t for t in (first, second))
        return common_type(path, *plain)
    if pa.types.is_struct(first) and pa.types.is_struct(second):
        return _common_struct(path, first, second)
    if _is_list(first) and _is_list(second):
        return pa.list_(common_type(path, first.value_type, second.value_type))
    if _is_text(first) and _is_text(second):
        return pa.large_string()
    if pa.uint64() in (first, second) and all(map(pa.types.is_integer, (first, second))):
        return pa.uint64()
    decimals = pa.types.is_decimal(first) or pa.types.is_decimal(second)
    rounded = decimals and (pa.types.is_floating(first) or pa.types.is_floating(second))
    if not rounded and not _is_text(first) and not _is_text(second):
        schemas = [pa.schema([("value", type)]) for type in (first, second)]
        try:
            return pa.unify_schemas(schemas, promote_options="permissive").field(0).type
        except pa.ArrowException:
            pass
    raise Clash(path, f"holds both {first!s:.60} and {second!s:.60}")


def _common_struct(path: str, first: pa.StructType, second: pa.StructType) -> pa.StructType:
    others = {field.name: field for field in second}
    fields = []
    for field in first:
        other = others.pop(field.name, pa.field(field.name, pa.null()))
        type = common_type(f"{path}.{field.name}" if path else field.name, field.type, other.type)
        fields.append(field.with_type(type).with_nullable(field.nullable or other.nullable))
    return pa.struct([*fields, *(field.with_nullable(True) for field in others.values())])


def conform(name: str, column: pa.ChunkedArray, wanted: pa.DataType) -> pa.Array | pa.ChunkedArray:
    """Casts a column to a type from `common_type`. Raises `Clash` if a value would change."""
    if column.type == wanted:
        return column
    if pa.types.is_null(column.type):
        return pa.nulls(len(column), wanted)
    try:
        if pa.types.is_nested(wanted):
            return typed_array(python_values(column), wanted)
        return column.cast(wanted)
    except _REFUSALS as error:
        raise Clash(name, f"does not fit {wanted!s:.60}, which other rows need: {error}") from None


def empty_struct_in(path: str, type: pa.DataType) -> str | None:
    """Returns the path of a struct without fields, if the type has one."""
    if pa.types.is_struct(type) and not type.num_fields:
        return path
    for field in map(type.field, range(type.num_fields)):
        inner = f"{path}.{field.name}" if pa.types.is_struct(type) else path
        if found := empty_struct_in(inner, field.type):
            return found
    return None
