"""Expands the braces in a path, such as `{00000..00999}.tar` or `{train,test}.jsonl`."""

import re
from collections.abc import Iterator

from dj_core.contracts.errors import UsageError

MOST_PATHS = 1_000_000
_MOST_BRACES = 50

_RANGE = re.compile(r"([0-9]{1,18})\.\.([0-9]{1,18})(?:\.\.([1-9][0-9]{0,17}))?")


def has_braces(path: str) -> bool:
    return "{" in path and _first_group(_without_query(path)) is not None


def expanded(path: str) -> Iterator[str]:
    """Yields the paths as a shell would. Raises `UsageError` at once if they are too many."""
    start = _without_query(path)
    if start.count("{") > _MOST_BRACES or _count(start) > MOST_PATHS:
        raise UsageError(
            f"the braces in '{path}' stand for more than {MOST_PATHS:,} paths; "
            "give a smaller range, or the folder"
        )
    return (own + path[len(start) :] for own in _expanded(start))


def _without_query(path: str) -> str:
    return path.partition("?")[0] if path.startswith(("http://", "https://")) else path


def _first_group(text: str) -> tuple[str, list[str] | re.Match[str], str] | None:
    """Returns what stands before the first range or list, that itself, and what follows it."""
    opened: list[list[int]] = []
    first = None
    for at, mark in enumerate(text):
        if mark == "{":
            opened.append([at])
        elif mark == "," and opened:
            opened[-1].append(at)
        elif mark == "}" and opened:
            start, *commas = opened.pop()
            ends = zip([start, *commas], [*commas, at], strict=True)
            items = [text[left + 1 : right] for left, right in ends]
            group = items if commas else _RANGE.fullmatch(items[0])
            if group and (first is None or start < len(first[0])):
                first = text[:start], group, text[at + 1 :]
    return first


def _numbers(found: re.Match[str]) -> range:
    first, last, step = int(found[1]), int(found[2]), int(found[3] or 1)
    return range(first, last + 1, step) if first <= last else range(first, last - 1, -step)


def _count(text: str) -> int:
    if (found := _first_group(text)) is None:
        return 1
    _, group, rest = found
    own = sum(map(_count, group)) if isinstance(group, list) else len(_numbers(group))
    return own * _count(rest)


def _expanded(text: str) -> Iterator[str]:
    if (found := _first_group(text)) is None:
        yield text
        return
    start, group, rest = found
    if isinstance(group, list):
        items = (own for item in group for own in _expanded(item))
    else:
        ends = group[1], group[2]
        width = max(map(len, ends)) if any(len(e) > 1 and e[0] == "0" for e in ends) else 0
        items = (str(number).zfill(width) for number in _numbers(group))
    endings = list(_expanded(rest))
    yield from (start + item + ending for item in items for ending in endings)
