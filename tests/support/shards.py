"""WebDataset shards, written by `tarfile` and read by the `webdataset` library."""

import io
import random
import sys
import tarfile
from functools import cache
from pathlib import Path

from PIL import Image

from dj_core import Pipeline
from tests.support.ops import SplitMapper

PICTURES = {"image_key": "jpg", "text_keys": "txt"}


@cache
def library():
    """Imports `webdataset` without torch, which takes seconds and which it does not need."""
    if "torch" in sys.modules:
        import webdataset
    else:
        sys.modules["torch"] = None
        try:
            import webdataset
        finally:
            del sys.modules["torch"]
    return webdataset


def picture(width, format="JPEG"):
    pixels = random.Random(width).randbytes(width * 16 * 3)
    Image.frombytes("RGB", (width, 16), pixels).save(data := io.BytesIO(), format)
    return data.getvalue()


def packed(members, format=tarfile.PAX_FORMAT):
    """A member is a name and its bytes, or a `TarInfo` without data."""
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w", format=format) as archive:
        for member in members.items() if isinstance(members, dict) else members:
            if isinstance(member, tarfile.TarInfo):
                archive.addfile(member)
            else:
                info = tarfile.TarInfo(member[0])
                info.size = len(member[1])
                archive.addfile(info, io.BytesIO(member[1]))
    return data.getvalue()


def members_of(*paths):
    found = []
    for path in paths:
        with tarfile.open(path) as archive:
            found += [(info.name, archive.extractfile(info).read()) for info in archive]
    return found


def samples_of(*paths):
    urls = [str(path) for path in paths]
    dataset = library().WebDataset(urls, shardshuffle=False, empty_check=False)
    places = ("__url__", "__local_path__")
    return [{k: v for k, v in sample.items() if k not in places} for sample in dataset]


def numbered(count, first=0):
    """The members of that many samples, whose pictures are 16 to 25 pixels wide."""
    members = {}
    for number in range(first, first + count):
        members[f"{number:04}.jpg"] = picture(16 + number % 10)
        members[f"{number:04}.json"] = b'{ "n":%d,  "score": 1.50 }' % number
        members[f"{number:04}.txt"] = b"left %d|right" % (number % 30)
    return members


def assert_curates_shards(executor):
    """One large shard goes through a deduplicator, a split and a shuffle."""
    members = numbered(60)
    Path("in.tar").write_bytes(packed(members))
    ops = ["document_deduplicator", SplitMapper(text_key="txt"), "shuffle_selector"]
    pipeline = Pipeline(ops, executor_type=executor, np=2, export_shard_size="64KB", **PICTURES)
    pipeline.run("in.tar", "shards/res.tar")
    expected = [
        {
            "__key__": f"{number:04}_{child}",
            "jpg": members[f"{number:04}.jpg"],
            "json": members[f"{number:04}.json"],
            "txt": text,
        }
        for number in range(30)
        for child, text in enumerate([b"left %d" % number, b"right"])
    ]
    found = samples_of(*sorted(Path("shards").glob("res-*.tar")))
    assert found != expected
    assert sorted(found, key=lambda sample: sample["__key__"]) == expected
