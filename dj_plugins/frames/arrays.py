"""Puts what ops wrote into Arrow arrays, with as much of the earlier type as holds it."""

from collections.abc import Mapping
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from dj_plugins.formats.arrow_types import exactly, to_array


def overwritten(stored: pa.ChunkedArray, written: Mapping[int, Any]) -> pa.ChunkedArray | None:
    """Returns the column with some cells replaced, or `None` if its type cannot hold them."""
    if not written:
        return stored
    if (cells := _exactly(list(written.values()), stored.type)) is None:
        return None
    sources = np.arange(len(stored))
    sources[list(written)] = np.arange(len(written)) + len(stored)
    try:
        return pa.chunked_array([*stored.chunks, cells], stored.type).take(sources)
    except pa.ArrowException:
        return None


def _exactly(values: list[Any], wanted: pa.DataType) -> pa.Array | None:
    if not pa.types.is_dictionary(wanted):
        return exactly(values, wanted)
    try:
        plain = exactly(values, wanted.value_type)
        return None if plain is None else plain.dictionary_encode().cast(wanted)
    except pa.ArrowException:
        return None


def closest_array(name: str, values: list[Any], earlier: pa.DataType) -> pa.Array:
    """Builds a column. Where a struct gains a member, the others keep their types.

    Raises `Clash` for values that no type holds.
    """
    if (array := _exactly(values, earlier)) is not None:
        return array
    # A grouper makes lists of a column's values.
    array = to_array(name, values, pa.list_(earlier) if earlier != pa.null() else None)
    if not (pa.types.is_nested(earlier) and pa.types.is_nested(array.type)):
        return array
    closer = exactly(values, _closest_type(values, array.type, earlier))
    return array if closer is None else closer


def _closest_type(values: list[Any], inferred: pa.DataType, earlier: pa.DataType) -> pa.DataType:
    if exactly(values, earlier) is not None:
        return earlier
    present = [value for value in values if value is not None]
    if pa.types.is_struct(inferred) and pa.types.is_struct(earlier):
        old = {member.name: member.type for member in earlier}
        return pa.struct(
            it.with_type(_closest_type([v.get(it.name) for v in present], it.type, old[it.name]))
            if it.name in old
            else it
            for it in inferred
        )
    if pa.types.is_list(inferred) and hasattr(earlier, "value_field"):
        items = list(chain.from_iterable(present))
        return pa.list_(_closest_type(items, inferred.value_type, earlier.value_type))
    return inferred
