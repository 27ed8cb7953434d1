"""From finished rows to Arrow tables under the features that their dataset had."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import datasets
import pyarrow as pa

from dj_core import STATS, DjError, RowErrors, Rows
from dj_plugins.formats.arrow_records import common_schema, conform_table, to_table
from dj_plugins.formats.arrow_types import Clash


@contextmanager
def _naming_clashes() -> Iterator[None]:
    try:
        yield
    except (RowErrors, Clash) as failed:
        cause = next(iter(failed.errors.values())) if isinstance(failed, RowErrors) else failed
        raise DjError(
            f"a Hugging Face dataset cannot hold these rows: {cause}. Have the op write one type, "
            "or iterate over the Dataset for plain rows."
        ) from None


def table_of(rows: Rows, features: datasets.Features | None = None) -> pa.Table:
    """The rows, in exactly those features if they are given."""
    with _naming_clashes():
        table = to_table(rows)
        if features is None:
            return table
        schema = features.arrow_schema
        wider = common_schema([schema, _without_empty_stats(table.schema)])
        for field in wider:
            if field.name not in features or field.type != schema.field(field.name).type:
                raise DjError(
                    f"the field '{field.name}' is {field.type} here, unlike in the first rows of "
                    "the stream. Set np to process it all before it is read."
                )
        return conform_table(table, schema)


def features_of(batches: Iterable[Rows], before: datasets.Features | None) -> datasets.Features:
    """A column keeps its feature, such as `Image` or `ClassLabel`, while it keeps its type."""
    with _naming_clashes():
        schemas = [to_table(rows).schema for rows in batches if len(rows)]
        if not schemas:
            return before or datasets.Features()
        schema = _without_empty_stats(common_schema(schemas))
    features = datasets.Features.from_arrow_schema(schema.remove_metadata())
    for name in features.keys() & (before or {}).keys():
        assert before is not None
        # A grouper makes lists of a column's values.
        for feature in (before[name], datasets.List(before[name])):
            if _holds(datasets.Features({name: feature}).arrow_schema, schema.field(name)):
                features[name] = feature
                break
    return features


def _holds(schema: pa.Schema, field: pa.Field) -> bool:
    try:
        return bool(common_schema([schema, pa.schema([field])]).types == schema.types)
    except Clash:
        return False


def _without_empty_stats(schema: pa.Schema) -> pa.Schema:
    return pa.schema(f for f in schema if (f.name, f.type) != (STATS, pa.struct([])))
