"""Takes file names and URLs apart."""

import os

from dj_core.io.compression import SUFFIXES as COMPRESSED

JSON_FORMATS = frozenset({"jsonl", "json", "ndjson", "jsonlines", "ldjson"})
STATS_ENDING = "_stats.jsonl"
_PACKED_TARS = {".tgz": "gz", ".tzst": "zst", ".tbz2": "bz2", ".txz": "xz"}


def split_name(name: str) -> tuple[str, str, str]:
    """Splits a name such as `data/a.JSONL.gz` into `data/a`, `jsonl` and `gz`."""
    if name.startswith(("http://", "https://")):
        name = name.partition("?")[0]
    stem, last = os.path.splitext(name)
    if packed := _PACKED_TARS.get(last.lower()):
        return stem, "tar", packed
    if last[1:].lower() not in COMPRESSED:
        return stem, last[1:].lower(), ""
    stem, inner = os.path.splitext(stem)
    return stem, inner[1:].lower(), last[1:].lower()


def is_glob(path: str) -> bool:
    return any(mark in path for mark in "*?[")
