import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import simplejpeg
from PIL import Image, ImageCms, ImageOps, ImageSequence, JpegImagePlugin

from dj_core import UsageError
from tests.support.files import write_jsonl
from tests.support.media import process
from tests.support.pictures import encoded, scene

ORIENTATION, MAKE = 0x0112, 0x010F


def resized(data, **params):
    result = process([{"image_resize_mapper": params}], [{"images": data}])
    assert result.errors == []
    return result.rows[0]["images"]


def opened(data):
    return Image.open(io.BytesIO(data))


def psnr(image, expected):
    assert image.size == expected.size
    difference = np.asarray(image, float) - np.asarray(expected, float)
    return 10 * np.log10(255**2 / max((difference**2).mean(), 1e-9))


@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
@pytest.mark.parametrize(
    ("side", "size"),
    [(600, (600, 417)), (450, (450, 312)), (330, (330, 229)), (170, (170, 118)), (70, (70, 49))],
)
def test_a_jpeg_is_close_to_a_full_decode_and_a_lanczos_resize(mode, side, size):
    data = encoded(scene(641, 445).convert(mode), "JPEG", quality=95)
    new = opened(resized(data, max_side=side, format="png"))
    assert new.mode == ("L" if mode == "L" else "RGB")
    assert psnr(new, opened(data).convert(new.mode).resize(size, Image.LANCZOS)) > 38


@pytest.mark.parametrize("side", [150, 160])
def test_a_large_jpeg_is_never_decoded_whole(monkeypatch, side):
    sizes, load, decode = set(), JpegImagePlugin.JpegImageFile.load, simplejpeg.decode_jpeg

    def decoded(*args, **options):
        pixels = decode(*args, **options)
        sizes.add(pixels.shape[1::-1])
        return pixels

    monkeypatch.setattr(simplejpeg, "decode_jpeg", decoded)
    monkeypatch.setattr(
        JpegImagePlugin.JpegImageFile, "load", lambda self: sizes.add(self.size) or load(self)
    )
    resized(encoded(scene(640, 480), "JPEG"), max_side=side)
    assert sizes == {(160, 120)}


def test_a_jpeg_with_a_harmless_fault_gives_the_same_picture():
    data = encoded(scene(200, 150), "JPEG")
    faulty = data.replace(b"\xff\xda", b"junk\xff\xda", 1)
    assert resized(faulty, max_side=80) == resized(data, max_side=80)


@pytest.mark.parametrize("side", [260, 210, 150, 110])
def test_stripes_that_are_too_fine_become_grey(side):
    stripes = Image.fromarray(np.tile(np.uint8([0, 255]), (64, 200)))
    new = np.asarray(opened(resized(encoded(stripes, "JPEG", quality=100), max_side=side)))
    assert new[:, 4:-4].std() < 0.5 * np.asarray(stripes).std()


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_any_size_keeps_its_shape(kind):
    rng = np.random.default_rng(0)
    sizes = [(900, 1), (1, 900), (65, 3), (34, 34), *rng.integers(34, 400, (40, 2)).tolist()]
    files = [encoded(Image.new("RGB", size, (200, 90, 30)), kind) for size in sizes]
    for size, new in zip(sizes, map(opened, resized(files, max_side=33)), strict=True):
        assert max(new.size) == 33
        assert abs(min(new.size) - max(33 * min(size) / max(size), 1)) <= 0.5
        assert abs(np.asarray(new, int) - (200, 90, 30)).max() <= 3


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF"])
def test_a_picture_keeps_its_format_and_if_it_fits_its_bytes(kind):
    data = encoded(scene(64, 48), kind)
    assert resized(data, max_side=64, quality=10) == data
    assert (opened(new := resized(data, max_side=32)).format, opened(new).size) == (kind, (32, 24))
    converted = resized(data, max_side=500, format="JPG")
    assert (opened(converted).format, opened(converted).size) == ("JPEG", (64, 48))
    assert (converted == data) == (kind == "JPEG")


@pytest.mark.parametrize("format", ["jpeg", "webp"])
def test_a_lower_quality_gives_a_smaller_file(format):
    data = encoded(scene(200, 150), "PNG")
    low, high = (len(resized(data, format=format, quality=quality)) for quality in (20, 95))
    assert low < high / 2


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF"])
def test_the_new_picture_is_upright_and_keeps_its_tags_and_profile(kind):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    for orientation in range(1, 9):
        (exif := Image.Exif()).update({ORIENTATION: orientation, MAKE: "Acme"})
        data = encoded(scene(96, 64), kind, exif=exif, icc_profile=profile)
        new, shown = opened(resized(data, max_side=48)), ImageOps.exif_transpose(opened(data))
        assert (new.getexif()[MAKE], new.info["icc_profile"]) == ("Acme", profile)
        assert ORIENTATION not in new.getexif()
        assert psnr(new, shown.reduce(2)) > 24


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_transparency_stays_and_in_a_jpeg_is_white(mode):
    icon = Image.new("RGBA", (64, 64), (0, 255, 0, 0))
    icon.paste((90, 0, 0, 255), (0, 0, 31, 64))
    data = encoded(icon.convert(mode), "PNG")
    pixels = np.asarray(opened(resized(data, max_side=20)).convert("RGBA"))
    assert (pixels[0, 0, 3], pixels[0, -1, 3]) == (255, 0)
    assert pixels[pixels[..., 3] > 30][:, 1].max() < 40
    flat = opened(resized(data, max_side=20, format="jpeg")).convert("L")
    assert flat.getpixel((0, 0)) < 40 < 250 < flat.getpixel((19, 0))


def test_a_shape_in_a_transparent_gif_keeps_its_area():
    icon = Image.new("RGBA", (128, 128))
    icon.paste("red", (31, 31, 95, 95))
    alpha = np.asarray(opened(resized(encoded(icon, "GIF"), max_side=32)).convert("RGBA"))[..., 3]
    assert (alpha > 0).sum() == 16 * 16


@pytest.mark.parametrize(("kind", "dtype"), [("PNG", "<u2"), ("TIFF", ">u2"), ("TIFF", "<f4")])
def test_deep_greys_keep_their_depth_where_the_format_stays(kind, dtype):
    data = encoded(Image.fromarray(np.full((64, 64), 40_000, dtype)), kind)
    assert np.allclose(np.asarray(opened(resized(data, max_side=20))), 40_000, atol=0.1)
    assert opened(resized(data, max_side=20, format="jpeg")).getextrema() == (156, 156)


@pytest.mark.parametrize("kind", ["GIF", "PNG", "WEBP"])
def test_an_animation_keeps_its_frames_where_the_format_stays(kind):
    first, *others = (Image.new("RGB", (64, 32), colour) for colour in ("red", "lime", "blue"))
    data = encoded(first, kind, save_all=True, append_images=others, duration=[50, 80, 120], loop=3)
    new = opened(resized(data, max_side=16))
    assert (new.size, new.info["loop"]) == ((16, 8), 3)
    assert [
        (np.argmax(frame.convert("RGB").getpixel((8, 4))), frame.info["duration"])
        for frame in ImageSequence.Iterator(new)
    ] == [(0, 50), (1, 80), (2, 120)]
    assert np.argmax(opened(resized(data, format="jpeg")).getpixel((8, 4))) == 0
    op = {"image_resize_mapper": {"max_side": 16, "max_pixels": 5000}}
    assert "raise max_pixels" in process([op], [{"images": data}]).errors[0]["error"]


def test_a_path_gives_a_new_file_with_the_suffix_of_its_format(tmp_path):
    scene(64, 48).save(source := tmp_path / "a.png")
    new = Path(resized(str(source), max_side=32, format="webp", save_dir=str(tmp_path / "out")))
    assert (new.parent.name, new.suffix, opened(new.read_bytes()).size) == (
        "out",
        ".webp",
        (32, 24),
    )


def test_a_truncated_picture_costs_its_row():
    data = encoded(scene(200, 150), "JPEG")
    result = process([{"image_resize_mapper": {"max_side": 60}}], [{"images": data[:-900]}, {}])
    assert result.rows == [{}]
    assert "cannot be decoded" in result.errors[0]["error"]


@pytest.mark.parametrize("params", [{"max_side": 0}, {"quality": 101}, {"format": "mp4"}])
def test_bad_parameters_are_refused(params):
    with pytest.raises(UsageError, match=next(iter(params))):
        resized(b"", **params)


NOTEBOOK = """
import time, cv2, numpy as np
from dj_core import Pipeline

cv2.setNumThreads(4)
cv2.resize(np.zeros((2000, 2000, 3), np.uint8), (1500, 1500), interpolation=cv2.INTER_CUBIC)
time.sleep(0.2)  # Its threads now wait, and a fork does not have them.
for workers in (1, 2):
    pipeline = Pipeline([{"image_resize_mapper": {"max_side": 450}}], np=workers)
    print(pipeline.run("in.jsonl", "out.jsonl").rows_out)
"""


def test_workers_resize_after_the_program_has_used_the_threads_of_opencv(tmp_path):
    scene(641, 445).save(tmp_path / "a.jpg")
    write_jsonl(tmp_path / "in.jsonl", [{"images": ["a.jpg"]}] * 4)
    command = [sys.executable, "-c", NOTEBOOK]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert done.stdout.split() == ["4", "4"], done.stderr
