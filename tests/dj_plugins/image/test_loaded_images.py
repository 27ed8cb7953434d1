import base64
import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps

from dj_core import Filter, Pipeline
from dj_plugins.image import LoadedImage, UsesImages
from dj_plugins.image.headers import quick_header
from dj_plugins.media.budget import DECODE_CACHE
from dj_plugins.media.samples import picture, write_image
from tests.support.files import read_jsonl, write_jsonl
from tests.support.media import process, stat_of

ORIENTATION = 0x0112


def encoded(kind, size=(24, 16), orientation=None, mode="RGB", **options):
    if orientation:
        options["exif"] = Image.Exif()
        options["exif"][ORIENTATION] = orientation
    file = io.BytesIO()
    Image.fromarray(picture(*size)).convert(mode).save(file, kind, **options)
    return file.getvalue()


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF"])
def test_size_and_pixels_are_those_of_the_upright_image(tmp_path, kind):
    for orientation in range(9):
        (path := tmp_path / "image").write_bytes(encoded(kind, orientation=orientation))
        with Image.open(io.BytesIO(path.read_bytes())) as stored:
            upright = ImageOps.exif_transpose(stored).convert("RGB")
        image = LoadedImage("image", str(path))
        assert (image.width, image.height) == upright.size
        assert np.array_equal(image.array(), np.asarray(upright))
        image.release()


@pytest.mark.parametrize(
    ("kind", "dtype", "white"),
    [
        ("PNG", "<u2", 65535),
        ("TIFF", ">u2", 65535),
        ("PPM", "i4", 65535),
        ("TIFF", "i4", 255),
        ("TIFF", "i4", 255 << 20),
        ("TIFF", "f4", 1),
    ],
)
def test_deep_greys_are_scaled_to_eight_bits(tmp_path, kind, dtype, white):
    ramp = np.arange(256).reshape(16, 16)
    Image.fromarray((ramp * white / 255).astype(dtype)).save(path := tmp_path / "deep", kind)
    image = LoadedImage("deep", str(path))
    assert np.array_equal(image.array(), np.dstack([ramp] * 3))
    image.release()


@settings(max_examples=150)
@given(
    st.sampled_from(
        [("JPEG", m) for m in ("L", "RGB", "CMYK")] + [("PNG", m) for m in ("1", "P", "LA", "RGBA")]
    ),
    st.tuples(st.integers(1, 300), st.integers(1, 40)),
    st.integers(0, 8),
    st.booleans(),
    st.sampled_from([0, 3000, 4060, 70_000]),
)
def test_the_quick_header_is_pillows(form, size, orientation, progressive, padding):
    kind, mode = form
    profile = np.random.default_rng(0).bytes(padding)
    data = encoded(kind, size, orientation, mode, progressive=progressive, icc_profile=profile)
    with Image.open(io.BytesIO(data)) as image:
        expected = *image.size, image.getexif().get(ORIENTATION, 1)
    assert quick_header(lambda at, count: data[at : at + count]) == expected


@pytest.mark.parametrize("size", [(1, 1), (300, 17), (3, 16383)])
@pytest.mark.parametrize("options", [{}, {"lossless": True}, {"icc_profile": b"profile"}])
def test_the_quick_header_of_a_whole_webp_file(size, options):
    data = encoded("WEBP", size, **options)
    assert quick_header(lambda at, count: data[at : at + count]) == (*size, 1)
    assert quick_header(lambda at, count: data[:-1][at : at + count]) is None


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
def test_a_header_cut_anywhere_is_right_or_left_to_pillow(kind):
    whole = encoded(kind, orientation=6)
    for length in range(len(whole)):
        header = quick_header(lambda at, count, cut=whole[:length]: cut[at : at + count])
        assert header in (None, (24, 16, 6))


def test_bytes_in_the_row_stand_in_for_paths(tmp_path):
    data, path = encoded("JPEG", orientation=6), write_image(tmp_path / "a.png", picture(10, 40))
    rows = [
        {"images": ["gone.jpg", path], "image_bytes": [data, None]},
        {"image_bytes": [base64.b64encode(data).decode()]},
        {"images": [{"bytes": data, "path": None}]},
        {"images": path},
        {"images": None},
    ]
    assert stat_of("image_aspect_ratio_filter", {}, rows) == [[1.5, 0.25], [1.5], [1.5], [0.25], []]


def test_paths_start_at_the_data_file_and_are_exported_unchanged(tmp_path):
    rows = [{"pictures": ["wide.png"]}, {"pictures": ["tall.png"]}]
    data = write_jsonl(tmp_path / "data" / "rows.jsonl", rows)
    write_image(data.parent / "wide.png", picture(30, 10))
    write_image(data.parent / "tall.png", picture(10, 30))
    pipeline = Pipeline([{"image_shape_filter": {"min_width": 20}}], image_key="pictures", np=1)
    pipeline.run(data, tmp_path / "out.jsonl")
    assert read_jsonl(tmp_path / "out.jsonl") == rows[:1]


class MeanFilter(UsesImages, Filter):
    def compute_stats(self, row):
        means = [float(image.array().mean()) for image in row[self.images]]
        for image in row[self.images]:
            image.image().close()
        return {"means": means, "held": DECODE_CACHE.used}

    def keep(self, stats):
        return True


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "No such file"),
        (b"", "is not an image"),
        (b"<html>", "is not an image"),
        (encoded("JPEG", (64, 64))[:-200], "cannot be decoded"),
        (encoded("PNG", (101, 100)), "over the limit of 10,000 pixels"),
        (encoded("BMP", (300, 300)), "over the limit of 10,000 pixels"),
    ],
    ids=["missing", "empty", "a page", "cut", "large", "far too large"],
)
def test_a_bad_image_costs_its_row(tmp_path, content, cause):
    good, bad = {"images": [write_image(tmp_path / "good.png", picture())]}, tmp_path / "bad.jpg"
    if content is not None:
        bad.write_bytes(content)
    result = process([MeanFilter(max_pixels=10_000)], [good, {"images": [str(bad)]}, good])
    assert result.rows == [good, good]
    (error,) = result.errors
    assert str(bad) in error["error"]
    assert cause in error["error"]


@pytest.fixture
def openings(monkeypatch):
    opened, open_image = [], Image.open
    monkeypatch.setattr(Image, "open", lambda file: opened.append(1) or open_image(file))
    return opened


def test_pixels_are_decoded_on_demand_and_once(tmp_path, openings):
    rows = [{"images": [write_image(tmp_path / f"{n}.jpg", picture(seed=n))]} for n in range(3)]
    process(["image_shape_filter", "image_aspect_ratio_filter", "image_size_filter"], rows)
    assert not openings
    process([MeanFilter(), MeanFilter()], rows, fusion_strategy="greedy")
    assert len(openings) == 3


def test_decoded_images_keep_to_the_budget(tmp_path):
    rows = [{"images": [write_image(tmp_path / f"{n}.png", picture(seed=n))]} for n in range(100)]
    result = process([MeanFilter(media_memory=50_000)] * 2, rows)
    assert [s["means"] for s in result.stats] == [[picture(seed=n).mean()] for n in range(100)]
    assert 0 < max(stats["held"] for stats in result.stats) <= 50_000
    assert DECODE_CACHE.used == 0
