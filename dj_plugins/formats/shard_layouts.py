"""Tells the shards in a folder from the tables and summaries that describe them."""

import logging
import re
from collections.abc import Mapping

SAMPLE_FOLDER = "sample_folder"

_TAR = re.compile(r"(.*)\.(tar(\.(gz|gzip|zstd?|bz2|xz))?|tgz|tzst|tbz2|txz)", re.I | re.S)
_NUMBERED_TABLE = re.compile(r"(.*\d)(\.parquet|_stats\.json)", re.S)
_SUMMARY = re.compile(
    r"(^|[/_.-])(sizes|stat(istic)?s|meta(data)?|manifest|config|infos?|index|summary)\.json$"
    r"|_stats\.jsonl$|(^|/)_tmp/\d+\.feather$"
)
_TABLE = re.compile(
    r"\.((nd|ld)?json(l|lines)?|parquet|pq|parq|arrows?|feather|ipc|[ct]sv|tab|warc|wet)"
    r"(\.(gz|gzip|zstd?|bz2|xz))?$",
    re.I,
)

_log = logging.getLogger("dj")


def layout_of(files: Mapping[str, int]) -> dict[str, str | None] | None:
    """See the hook `dj_folder_layout`."""
    tars = {name: found[1] for name in files if (found := _TAR.fullmatch(name))}
    tables = {name: found[1] for name in files if (found := _NUMBERED_TABLE.fullmatch(name))}
    described = set(tables.values())
    folders = {
        folder
        for folder in {name.rpartition("/")[0] for name in files} & described
        if f"{folder}_stats.json" in files and folder.rpartition("/")[2].isdigit()
    }
    stems = {*tars.values(), *folders}
    if stems & described:
        return _downloaded(files, tars, folders, tables)
    if tars:
        return _archives(files, tars)
    # In img2dataset's `parquet` layout, the tables are the data.
    return {
        name: None
        for name, stem in tables.items()
        if name.endswith(".json") and f"{stem}.parquet" in files
    } or None


def _downloaded(
    files: Mapping[str, int], tars: dict[str, str], folders: set[str], tables: dict[str, str]
) -> dict[str, str | None]:
    """img2dataset repeats the metadata of each shard in a table, with its failed downloads."""
    stems = {*tars.values(), *folders}
    places = {stem.rpartition("/")[0] for stem in stems}
    beside = [name for name, stem in tables.items() if stem.rpartition("/")[0] in places]
    if alone := [n for n in beside if tables[n] not in stems and n.endswith(".parquet")]:
        _log.warning(
            "Skipped %d table(s) whose shard is missing, such as %s.", len(alone), alone[0]
        )
    # Of a shard that is both packed and unpacked, the archive is read.
    packed = set(tars.values())
    return {
        **dict.fromkeys([*beside, *filter(_SUMMARY.search, files)]),
        **dict.fromkeys(tars, "tar"),
        **{folder: None if folder in packed else SAMPLE_FOLDER for folder in folders},
    }


def _archives(files: Mapping[str, int], tars: dict[str, str]) -> dict[str, str | None]:
    """An archive beside tables, or among many documents, is more likely a backup than the data."""
    summaries = set(filter(_SUMMARY.search, files))
    others = files.keys() - tars.keys() - summaries
    holds_most = sum(files[name] for name in tars) >= sum(files[name] for name in others)
    if holds_most and not any(map(_TABLE.search, others)):
        return {**dict.fromkeys(summaries), **dict.fromkeys(tars, "tar")}
    message = "Skipped %d tar file(s) beside other data, such as %s. To read them, set suffixes."
    _log.warning(message, len(tars), min(tars))
    return dict.fromkeys(tars)
