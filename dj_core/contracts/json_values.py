"""Converts Python values to and from JSON, without changing one on the way."""

import json
import math
import sys
from collections.abc import Callable, Mapping
from datetime import date, time, timedelta
from decimal import Decimal
from typing import Any, Self

import msgspec
import numpy as np

from dj_core.contracts.errors import FieldError

_BYTES = (bytes, bytearray, memoryview)
_ALWAYS_WRITABLE = {str, int, bool, type(None), msgspec.Raw}
_CONSTANTS = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}


class JsonNumber(float):
    """A float that is written with the digits it was read with: `1.10`, `1e400`, `NaN`."""

    __slots__ = ("text",)
    text: str
    """The number as it stood in the input."""

    def __new__(cls, text: str) -> Self:
        number = super().__new__(cls, text)
        number.text = text
        return number

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.text,)


class Unwritable(FieldError, ValueError):
    """Says that the output's format cannot hold a value. The message names the field."""


def is_missing(value: Any) -> bool:
    """Return whether the value is pandas' `NaT` or `NA`, which stand for null."""
    pandas = sys.modules.get("pandas")
    return pandas is not None and (value is pandas.NaT or value is pandas.NA)


def duration_text(nanoseconds: int) -> str:
    """Returns a duration in ISO 8601, as `timedelta` is written but of any length and precision."""
    days, rest = divmod(abs(nanoseconds), 86_400 * 10**9)
    seconds = f"{rest // 10**9}.{rest % 10**9:09}".removesuffix("000").removesuffix(".000000")
    parts = (f"{days}D" if days or not rest else "") + (f"T{seconds}S" if rest else "")
    return f"{'-' if nanoseconds < 0 else ''}P{parts}"


def _numpy_time(value: Any) -> Any:
    """NumPy gives a bare number for a time that Python's types cannot hold, so that is text."""
    if type(plain := value.item()) is not int:
        return plain
    if isinstance(value, np.datetime64):
        return str(value)
    return duration_text(plain * int(np.array(1, value.dtype).astype("m8[ns]").astype(int)))


def _plain(value: Any) -> Any:
    if isinstance(value, JsonNumber):
        return msgspec.Raw(value.text)
    if isinstance(value, np.ndarray | np.generic):
        if value.dtype.kind in "mM":
            return list(value) if value.ndim else _numpy_time(value[()])  # type: ignore[arg-type, index]
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    if is_missing(value):
        return None
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, timedelta):
        micros = (value.days * 86_400 + value.seconds) * 10**6 + value.microseconds
        return duration_text(micros * 1000 + getattr(value, "nanoseconds", 0))
    for base in (str, int, float):
        if isinstance(value, base):
            return base(value)
    raise TypeError(f"a value of type {type(value).__name__}")


JSON_ENCODER = msgspec.json.Encoder(enc_hook=_plain, decimal_format="number")
"""Writes NaN as null and bytes as base64. For rows, `encode_fields` refuses both."""


def exact_float(text: str) -> float:
    number = float(text)
    return number if JSON_ENCODER.encode(number).decode() == text else JsonNumber(text)


def _exact_int(text: str) -> int | float | Decimal:
    if text == "-0":
        return JsonNumber(text)
    # Python converts longer integers in quadratic time, and so refuses to.
    return int(text) if len(text) < 4300 else Decimal(text)


_DECODER = msgspec.json.Decoder(float_hook=exact_float)
_TOLERANT = json.JSONDecoder(
    parse_float=exact_float, parse_int=_exact_int, parse_constant=JsonNumber
)


def decode_json(data: bytes) -> Any:
    """Parses JSON, with `NaN` and `Infinity` as Python writes them. Raises `ValueError`."""
    try:
        return _DECODER.decode(data)
    except msgspec.MsgspecError:
        return _TOLERANT.decode(data.decode())


def encode_fields(row: Mapping[str, Any]) -> bytes:
    """Returns the row as a JSON object. Raises `Unwritable` where that would alter a value."""
    try:
        for name, value in row.items():
            if type(value) not in _ALWAYS_WRITABLE and (fault := _fault(value)):
                raise Unwritable(f"field '{name}' holds {fault}")
        return JSON_ENCODER.encode(row)
    except Unwritable:
        raise
    except (TypeError, ValueError, RecursionError):
        for name, value in row.items():
            _check_encodes(name, value)
        raise


def json_text(name: str, value: Any) -> str:
    """Returns the value of the field `name` as JSON, digit for digit. Raises `Unwritable`."""
    return encode_fields({name: value})[len(JSON_ENCODER.encode(name)) + 2 : -1].decode()


def _check_encodes(name: str, value: Any) -> None:
    try:
        JSON_ENCODER.encode({name: value})
    except UnicodeEncodeError:
        raise Unwritable(f"field {name!r} holds a lone surrogate, which is no character") from None
    except (TypeError, ValueError, RecursionError) as error:
        raise Unwritable(f"field {name!r} cannot be written as JSON: {error}") from None


def _fault(value: Any) -> str | None:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple | dict):
        items = value.values() if isinstance(value, dict) else value
        types = set(map(type, items))
        if types <= _ALWAYS_WRITABLE or (types == {float} and math.isfinite(sum(items))):
            return None
        return next(filter(None, map(_fault, items)), None)
    if isinstance(value, _BYTES):
        return "bytes, which need Parquet or export_extra_args: {binary: base64}"
    if _is_non_finite(value):
        return (
            f"{value}, which needs Parquet or export_extra_args: "
            "{non_finite: literal} or {non_finite: as_null}"
        )
    return None


def _is_non_finite(value: Any) -> bool:
    plain_float = isinstance(value, float) and not isinstance(value, JsonNumber)
    return plain_float and not math.isfinite(value)


def loosened(value: Any, binary: str, non_finite: str) -> Any:
    """Converts the bytes and non-finite floats in a value, as the export options say."""

    def convert(leaf: Any) -> Any:
        if isinstance(leaf, _BYTES) and binary == "base64":
            return JSON_ENCODER.encode(leaf)[1:-1].decode()
        if _is_non_finite(leaf) and non_finite != "error":
            return JsonNumber(_CONSTANTS[repr(leaf)]) if non_finite == "literal" else None
        return leaf

    return _map_leaves(value, convert)


def _map_leaves(value: Any, convert: Callable[[Any], Any]) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = _plain(value)
    if isinstance(value, dict):
        return {key: _map_leaves(item, convert) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_map_leaves(item, convert) for item in value]
    return convert(value)
