"""Recognises the files that tools leave beside data, and that hold no rows of it."""

import re
from contextlib import suppress
from typing import Any

from dj_core.contracts.fields import META, STATS
from dj_core.contracts.json_values import decode_json
from dj_core.io.files import InputFile

# Hidden files, a run's work folder, folders that ops fill, and what other tools leave beside data.
NEVER_DATA = re.compile(
    r"/(\.[^/]|~\$|__MACOSX/|_temporary/|_delta_log/|_(SUCCESS|metadata|common_metadata)$"
    r"|__dj__\w+/|dataset_(infos?|dict)\.json$|state\.json$)"
    r"|\.run/(task-\d+-of-\d+/|report\.json$|(errors|rejects|stats)\.jsonl$|trace/|scratch-"
    r"|results\.sqlite|tracebacks\.txt$)"
)
STATS_NAME = re.compile(r"_stats\.jsonl(\.\w+)?$")
SUMMARY_NAME = re.compile(
    r"[/_.-](stat(istic)?s|meta(data)?|manifest|config|info|index|summary|report)\.json(\.\w+)?$"
)
_SIDE_KEYS = tuple(b'{"%s"' % key.encode() for key in (STATS, META))


def _as_object(data: bytes) -> dict[str, Any] | None:
    with suppress(ValueError, RecursionError):
        return value if isinstance(value := decode_json(data), dict) else None
    return None


def holds_only_stats(source: InputFile) -> bool:
    """Whether the first rows have nothing but stats and meta, as those of a stats file do."""
    if not source.head.startswith(_SIDE_KEYS):
        return False
    lines = source.head.splitlines()[:20]
    if len(lines) == 1 and not source.head.endswith(b"\n"):
        # The head may end inside the row.
        lines = [next(source.lines(1 << 16)).data.partition(b"\n")[0]]
    rows = list(filter(None, map(_as_object, lines)))
    return bool(rows) and all(row.keys() <= {STATS, META} for row in rows)


def is_summary(source: InputFile, text_field: str) -> bool:
    """Whether the file is one JSON object without the text, as a downloader's stats file is."""
    if not source.head.lstrip().startswith(b"{"):
        return False
    content = next(source.lines(16 << 20)).data
    return (summary := _as_object(content)) is not None and text_field not in summary
