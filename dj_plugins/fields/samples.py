"""Rows as Data-Juicer's functions take and return them: dicts, and dicts of lists."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from dj_core import ABSENT, Mapped, Update, lookup, same_value


class Sample(dict[str, Any]):
    """A row that may also be read by dotted path."""

    def __missing__(self, path: str) -> Any:
        if not isinstance(path, str) or (value := lookup(self, path)) is ABSENT:
            raise KeyError(path)
        return value


class Columns(dict[str, Any]):
    """Rows as a list for each field, with null where a row lacks it. Dotted paths may be read."""

    def __init__(self, rows: Sequence[Mapping[str, Any]]) -> None:
        fields = dict.fromkeys(field for row in rows for field in row)
        super().__init__({field: [row.get(field) for row in rows] for field in fields})

    def __missing__(self, path: str) -> list[Any]:
        values = [lookup(row, path) for row in rows_of(self)] if isinstance(path, str) else []
        if all(value is ABSENT for value in values):
            raise KeyError(path)
        self[path] = column = [None if value is ABSENT else value for value in values]
        return column


def as_update(result: Any) -> dict[str, Any]:
    """What a function returned, if that is a dict."""
    if not isinstance(result, Mapping):
        raise TypeError(f"the function must return a dict of fields, not {type(result).__name__}")
    return dict(result)


def rows_of(columns: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The rows in a dict of equally long lists."""
    lists = {}
    for field, column in columns.items():
        lists[field] = column.tolist() if hasattr(column, "tolist") else column
        if not isinstance(lists[field], list | tuple):
            raise TypeError(
                f"the field '{field}' must be a list with a value for each row, "
                f"not {type(column).__name__}"
            )
    if len(set(map(len, lists.values()))) > 1:
        lengths = ", ".join(f"'{field}' has {len(column)}" for field, column in lists.items())
        raise ValueError(f"the fields must be equally long lists, but {lengths}")
    return [dict(zip(lists, values, strict=True)) for values in zip(*lists.values(), strict=True)]


def map_columns(function: Callable[[Columns], Any], rows: Sequence[dict[str, Any]]) -> list[Mapped]:
    """Call a function from columns to columns, and say what became of each row."""
    columns = Columns(rows)
    fields = list(columns)
    returned = as_update(function(columns))
    if not returned:
        return [{} for _ in rows]
    results = rows_of(returned)
    ragged = {field for field in fields if any(field not in row for row in rows)}
    if len(results) == len(rows):
        return [_unpadded(new, ragged - old.keys()) for new, old in zip(results, rows, strict=True)]
    if len(rows) == 1:
        return [results]
    if results and (missing := [field for field in fields if field not in returned]):
        # The engine tries again on fewer rows, and one row's results are known to be its own.
        raise ValueError(f"the number of rows changed, but '{missing[0]}' was not returned")
    return _survivors(rows, results) or _replacements(rows, results, ragged)


def _unpadded(result: dict[str, Any], padded: set[str]) -> Update:
    """The result without the nulls that only stood in for absent fields."""
    return {key: value for key, value in result.items() if value is not None or key not in padded}


def _survivors(rows: Sequence[dict[str, Any]], results: list[dict[str, Any]]) -> list[Mapped]:
    """Which rows stay, if the results are some of the rows, unchanged and in order."""
    fates: list[Mapped] = []
    found = 0
    for row in rows:
        stays = found < len(results) and all(
            same_value(row.get(field), value) for field, value in results[found].items()
        )
        fates.append({} if stays else [])
        found += stays
    return fates if found == len(results) else []


def _replacements(
    rows: Sequence[dict[str, Any]], results: list[dict[str, Any]], ragged: set[str]
) -> list[Mapped]:
    """The results in the rows' places. The last row takes those that are left over."""
    whole = [
        {key: ABSENT if value is None and key in ragged else value for key, value in result.items()}
        for result in results
    ]
    last = len(rows) - 1
    return [*(whole[at : at + 1] for at in range(last)), whole[last:]]
