"""A mapper that replaces only some files leaves their column with one type."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from dj_core import Pipeline
from dj_plugins.media.samples import picture, write_video

FORMS = {
    "path": lambda name: {"bytes": None, "path": name},
    "held": lambda name: {"bytes": Path(name).read_bytes(), "path": name},
    "bytes": lambda name: Path(name).read_bytes(),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
@pytest.mark.parametrize(
    ("key", "op", "counts"),
    [
        ("images", {"image_blur_mapper": {"p": 1}}, [1, 1]),
        ("videos", {"video_resize_resolution_mapper": {"max_width": 32}}, [1, 1]),
        ("videos", {"video_split_by_duration_mapper": {"split_duration": 1}}, [1, 1, 1, 2]),
    ],
)
def test_an_entry_keeps_its_form(tmp_path, monkeypatch, form, key, op, counts):
    monkeypatch.chdir(tmp_path)
    if key == "images":
        Image.fromarray(picture(32, 24)).save("a.png")
        names = ["a.png", "a.png"]
    else:
        small = write_video(Path("small.mp4"), [picture(32, 24)] * 5)
        names = [small, write_video(Path("big.mp4"), [picture(64, 48)] * 20)]
    given = pa.table({key: [[form(name)] for name in names]})
    pq.write_table(given, "in.parquet")
    reads_them = "image_shape_filter" if key == "images" else "video_duration_filter"
    assert Pipeline([op, reads_them], np=1).run("in.parquet", "res.parquet").rows_failed == 0
    column = pq.read_table("res.parquet")[key]
    assert list(map(len, column.to_pylist())) == counts
    assert column[-1][0].as_py() != given[key][-1][0].as_py()
    assert type(column[-1][0]) is type(given[key][-1][0])


@pytest.mark.parametrize("form", [str, *FORMS.values()], ids=["str", *FORMS])
def test_a_lone_file_stays_one(tmp_path, monkeypatch, form):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(picture(32, 24)).save("a.png")
    write_video(Path("a.mp4"), [picture(64, 48)] * 5)
    row = {"images": form("a.png"), "videos": form("a.mp4")}
    ops = [{"image_blur_mapper": {"p": 1}}, {"video_resize_resolution_mapper": {"max_width": 32}}]
    (new,) = Pipeline(ops).process([row]).rows
    for key, old in row.items():
        assert type(new[key]) is type(old)
        assert new[key] != old
