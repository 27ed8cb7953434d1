"""A mapper gives media back in the form in which the row had them."""

import base64
import io
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image, ImageOps

from dj_core import Pipeline, Reads, UsageError
from dj_plugins.image import UsesImages
from dj_plugins.media import NewMedia, ReplacingMapper, require
from tests.support.media import process, stat_of
from tests.support.pictures import encoded, scene

LARGE, SMALL = encoded(scene(64, 48), "PNG"), encoded(scene(16, 12), "JPEG")
RESIZE = {"image_resize_mapper": {"max_side": 32, "format": "jpeg"}}
SOURCE = "__dj__source_file__"


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def size_of(file):
    with Image.open(io.BytesIO(file) if isinstance(file, bytes) else file) as image:
        return image.size


@pytest.mark.parametrize("binary", [pa.binary(), pa.large_binary()], ids=str)
@pytest.mark.parametrize("in_list", [False, True])
@pytest.mark.parametrize("in_struct", [False, True])
def test_parquet_keeps_its_schema_and_no_file_is_written(binary, in_list, in_struct):
    kind, values = binary, [LARGE, SMALL]
    if in_struct:
        kind = pa.struct({"bytes": kind, "path": pa.string()})
        values = [{"bytes": LARGE, "path": "a.png"}, {"bytes": SMALL, "path": None}]
    if in_list:
        kind, values = pa.list_(kind), [[value] for value in values]
    table = pa.table({"photo": pa.array([*values, None], kind)}, metadata={"note": "kept"})
    pq.write_table(table, "in.parquet")
    assert (
        Pipeline([RESIZE], np=1, image_key="photo").run("in.parquet", "res.parquet").rows_failed
        == 0
    )
    result = pq.read_table("res.parquet")
    assert result.schema.equals(pq.read_schema("in.parquet"), check_metadata=True)
    new, *others = result["photo"].to_pylist()
    assert others == [values[1], None]
    new = new[0] if in_list else new
    assert size_of(new["bytes"] if in_struct else new) == (32, 24)
    assert not in_struct or new["path"] == "a.jpg"
    assert not list(Path().rglob("*.jpg"))


def test_hugging_face_reads_the_result_as_images():
    import datasets

    features = datasets.Features({"image": datasets.Image(), "more": [datasets.Image()]})
    entry = {"bytes": LARGE, "path": "a.png"}
    given = datasets.Dataset.from_dict({"image": [entry], "more": [[entry] * 2]}, features)
    given.to_parquet("in.parquet")
    ops = [{"image_resize_mapper": {"max_side": 32, "image_key": key}} for key in features]
    Pipeline(ops, np=1).run("in.parquet", "res.parquet")
    result = datasets.Dataset(pq.read_table("res.parquet"))
    assert result.features == given.features
    assert [image.size for image in [result[0]["image"], *result[0]["more"]]] == [(32, 24)] * 3


@pytest.mark.parametrize(
    "op", [RESIZE, {"image_blur_mapper": {"p": 1}}, "image_shape_filter", "image_deduplicator"]
)
def test_a_row_without_the_field_stays_as_it_is(op):
    rows = [{"txt": "a"}, {"txt": "a", "jpg": None}]
    assert process([op], rows, image_key="jpg").rows == rows


def test_bytes_are_turned_upright_on_request():
    (exif := Image.Exif())[0x0112] = 6
    rows = [{"images": encoded(scene(24, 16), "JPEG", exif=exif)}]
    assert stat_of("image_aspect_ratio_filter", {}, rows) == [[24 / 16]]
    assert stat_of("image_aspect_ratio_filter", {}, rows, upright_bytes=True) == [[16 / 24]]
    (row,) = process([{"image_blur_mapper": {"p": 1}}], rows, upright_bytes=True).rows
    assert ImageOps.exif_transpose(Image.open(io.BytesIO(row["images"]))).size == (16, 24)
    assert size_of(row["images"]) == (16, 24)


class HalvesMapper(UsesImages, ReplacingMapper):
    """Cut each wide image in two."""

    def process(self, row):
        return self.replace_files(row, row[self.images], self.halves)

    def halves(self, image):
        if image.width < 32:
            return None
        halves = [image.image().crop((left, 0, left + 32, 48)) for left in (0, 32)]
        return [
            NewMedia(encoded(halves[0], "PNG"), ".png", 0),
            NewMedia(lambda file: halves[1].save(file, "PNG"), ".png", 1),
            NewMedia(lambda file: False, ".png", 2),
        ]


def test_several_files_from_one_path():
    Path("a.png").write_bytes(LARGE)
    Path("b.jpg").write_bytes(SMALL)
    (row,) = process([HalvesMapper()], [{"images": ["a.png", "b.jpg"]}]).rows
    assert list(map(size_of, row["images"])) == [(32, 48), (32, 48), (16, 12)]
    assert row[SOURCE] == ["a.png", "a.png", "b.jpg"]
    assert sorted(map(str, Path(row["images"][0]).parent.iterdir())) == row["images"][:2]


def test_several_files_from_bytes():
    rows = [
        {"images": {"bytes": LARGE, "path": "a.png"}},
        {"images": ["a", "b"], "image_bytes": [base64.b64encode(LARGE).decode(), SMALL]},
    ]
    mapping, beside = process([HalvesMapper()], rows).rows
    assert [entry["path"] for entry in mapping.pop("images")] == ["a_0.png", "a_1.png"]
    *halves, kept = beside.pop("image_bytes")
    assert [size_of(base64.b64decode(half)) for half in halves] == [(32, 48)] * 2
    assert (mapping, beside, kept) == ({}, {"images": ["a", "a", "b"]}, SMALL)
    assert list(Path().iterdir()) == []


def test_a_missing_library_names_the_pack_that_brings_it():
    with pytest.raises(UsageError, match=r'needs absent; run pip install "dj-mesh\[obj\]"$'):
        require("mesh_filter", "obj", "json", "absent", package="dj-mesh")


def test_base64_in_the_place_of_a_path_gets_a_short_error():
    (error,) = Pipeline(["image_shape_filter"]).process([{"images": "QUJ/" * 400}]).errors
    assert len(error["error"]) < 200
    assert error["error"].endswith('give it as {"bytes": ...}')


def test_a_decoded_picture_gets_a_remedy():
    rows = [{"images": Image.new("RGB", (2, 2))}]
    (error,) = Pipeline(["image_shape_filter"]).process(rows).errors
    assert error["error"].endswith("use dj_core.Dataset")


class CropMapper(UsesImages, ReplacingMapper):
    sides_key: Reads[str] = "sides"

    def process(self, row):
        sides = iter(row[self.sides_key])

        def cropped(image):
            return image.edited(lambda pixels: pixels.crop((0, 0, *[next(sides)] * 2)))

        return self.replace_files(row, row[self.images], cropped)


def test_different_parts_of_one_file_get_different_files():
    Path("a.png").write_bytes(LARGE)
    sides = [[10], [20], [30, 40], [10]]
    rows = process([CropMapper()], [{"images": ["a.png"] * len(s), "sides": s} for s in sides]).rows
    assert [[size_of(path)[0] for path in row["images"]] for row in rows] == sides
    assert rows[0]["images"] == rows[3]["images"]
