import io
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageFilter

from dj_core import DjError
from dj_plugins.image.hashes import perceptual_hash
from dj_plugins.media.samples import picture, write_image
from tests.support.media import process


def pixels_of(file):
    with Image.open(file) as image:
        return np.asarray(image)


@pytest.mark.parametrize(
    ("kind", "blur"),
    [
        ("mean", ImageFilter.BLUR),
        ("box", ImageFilter.BoxBlur(3)),
        ("gaussian", ImageFilter.GaussianBlur(3)),
    ],
)
def test_blurring_writes_a_new_file_and_later_ops_see_it(tmp_path, kind, blur):
    source = write_image(tmp_path / "a.png", picture())
    op = {"image_blur_mapper": {"p": 1, "blur_type": kind, "radius": 3, "save_dir": str(tmp_path)}}
    result = process(["image_size_filter", op, "image_size_filter"], [{"images": [source]}])
    (new,) = map(Path, result.rows[0]["images"])
    assert np.array_equal(pixels_of(new), Image.fromarray(picture()).filter(blur))
    assert np.array_equal(pixels_of(source), picture())
    assert result.stats == [{"image_sizes": [new.stat().st_size]}]
    assert set(tmp_path.iterdir()) == {new, Path(source)}


def test_files_of_one_name_do_not_collide(tmp_path):
    rows = []
    for number in range(2):
        (folder := tmp_path / str(number)).mkdir()
        rows.append({"images": [write_image(folder / "a.png", picture(seed=number))]})
    result = process([{"image_blur_mapper": {"p": 1, "save_dir": str(tmp_path)}}], rows)
    assert len({row["images"][0] for row in result.rows}) == 2


def test_bytes_are_blurred_in_the_row(tmp_path):
    data = Path(write_image(tmp_path / "a.png", picture())).read_bytes()
    (row,) = process([{"image_blur_mapper": {"p": 1}}], [{"image_bytes": [data]}]).rows
    expected = Image.fromarray(picture()).filter(ImageFilter.GaussianBlur(2))
    assert np.array_equal(pixels_of(io.BytesIO(row["image_bytes"][0])), expected)


def test_a_seed_picks_the_same_images(tmp_path):
    rows = [{"images": [write_image(tmp_path / f"{n}.png", picture(8, 8))]} for n in range(40)]
    first, second = (process([{"image_blur_mapper": {"p": 0.5, "seed": 1}}], rows) for _ in "12")
    assert first.rows == second.rows
    assert 0 < sum(row in rows for row in first.rows) < 40


def test_a_folder_that_cannot_be_written_stops_the_run(tmp_path):
    source = write_image(tmp_path / "a.png", picture())
    with pytest.raises(DjError, match=r"cannot write to .*save_dir"):
        process([{"image_blur_mapper": {"p": 1, "save_dir": source}}], [{"images": [source]}])


@pytest.mark.parametrize("method", ["phash", "dhash", "whash", "ahash"])
def test_the_same_picture_in_another_file_is_a_duplicate(tmp_path, method):
    first, again = (write_image(tmp_path / name, picture()) for name in ("a.png", "a.bmp"))
    other = write_image(tmp_path / "b.png", picture(seed=1))
    lists = [[first], [other], [again], [], [], [first, other], [first]]
    rows = [{"text": "ab"[at == 2], "images": files} for at, files in enumerate(lists)]
    kept = process([{"image_deduplicator": {"method": method}}], rows).rows
    assert kept == [rows[at] for at in (0, 1, 3, 4, 5)]
    kept = process([{"image_deduplicator": {"method": method, "consider_text": True}}], rows).rows
    assert kept == [rows[at] for at in (0, 1, 2, 3, 5)]


def test_hashes_of_a_picture_that_is_white_on_the_right():
    image = Image.new("RGB", (256, 256))
    image.paste("white", (128, 0, 256, 256))
    assert perceptual_hash(image, "ahash") == perceptual_hash(image, "whash") == "0f" * 8
