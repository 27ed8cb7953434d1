"""Keeps a schema's metadata true when columns change their types."""

import json
from collections.abc import Iterable
from contextlib import suppress

import pyarrow as pa

_PANDAS = b"pandas"
_NO_DTYPE = {"pandas_type": "object", "numpy_type": "object", "metadata": None}


def revised_schema(earlier: pa.Schema, fields: Iterable[pa.Field]) -> pa.Schema:
    """Returns a schema of these fields, with the earlier one's metadata.

    pandas notes each column's dtype there, and refuses a table whose column no longer fits it.
    """
    schema = pa.schema(fields, metadata := earlier.metadata)
    if not metadata or _PANDAS not in metadata:
        return schema
    types = dict(zip(earlier.names, earlier.types, strict=True))
    if changed := {field.name for field in schema if types.get(field.name) != field.type}:
        # A note that pandas could not read either stays as it is.
        with suppress(ValueError, KeyError, TypeError):
            note = json.loads(metadata[_PANDAS])
            if stale := [column for column in note["columns"] if column["field_name"] in changed]:
                for column in stale:
                    column |= _NO_DTYPE
                return schema.with_metadata({**metadata, _PANDAS: json.dumps(note)})
    return schema
