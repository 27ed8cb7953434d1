"""Frames look as they do in a player: turned by the display matrix, and with their shape."""

import io

import av
import numpy as np
import pytest
from PIL import Image

from dj_plugins.media import MediaError, picture
from dj_plugins.video import LoadedVideo, encode_video
from tests.support.media import process, stat_of

STORED = picture(64, 32)[..., :1].repeat(3, axis=2)


def write_turned(path, degrees, mirrored=False):
    with av.open(str(path), "w") as file:
        stream = file.add_stream("libx264", 10, {"g": "5"}, width=64, height=32, pix_fmt="yuv420p")
        stream.set_display_rotation(degrees, hflip=mirrored)
        for _ in range(15):
            file.mux(stream.encode(av.VideoFrame.from_ndarray(STORED)))
        file.mux(stream.encode())
    return str(path)


def first_frame(path):
    video = LoadedVideo("clip", path)
    try:
        return next(video.key_frames()).array
    finally:
        video.release()


def looks_like(pixels, expected):
    return pixels.shape == expected.shape and np.abs(pixels - expected.astype(int)).mean() < 10


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_frames_and_clips_are_upright(tmp_path, suffix, degrees, mirrored):
    shown = np.rot90(STORED, degrees // 90)[:, :: -1 if mirrored else 1]
    rows = [{"videos": [write_turned(tmp_path / f"phone.{suffix}", degrees, mirrored)]}]
    for method in ("uniform", "all_keyframes", "all_frames"):
        params = {"frame_sampling_method": method, "output_format": "bytes"}
        (row,) = process([{"video_extract_frames_mapper": params}], rows).rows
        frames = [np.asarray(Image.open(io.BytesIO(frame))) for frame in row["video_frames"][0]]
        assert len(frames) >= 3
        assert all(looks_like(frame, shown) for frame in frames)
    params = {"split_duration": 1, "keep_original_sample": False}
    (row,) = process([{"video_split_by_duration_mapper": params}], rows).rows
    assert [looks_like(first_frame(clip), shown) for clip in row["videos"]] == [True, True]


@pytest.mark.parametrize(
    ("params", "size", "resized"),
    [({}, (64, 32), (8, 16)), ({"apply_rotation": True}, (32, 64), (16, 32))],
)
def test_sizes_are_coded_unless_the_rotation_is_applied(tmp_path, params, size, resized):
    rows = [{"videos": [write_turned(tmp_path / "phone.mp4", 90)]}]
    assert stat_of("video_aspect_ratio_filter", params, rows) == [[size[0] / size[1]]]
    (stats,) = process([{"video_resolution_filter": params}], rows).stats
    assert stats == {"video_width": [size[0]], "video_height": [size[1]]}
    (row,) = process([{"video_resize_resolution_mapper": {"max_width": 16, **params}}], rows).rows
    assert first_frame(row["videos"][0]).shape[1::-1] == resized


def test_a_shape_in_the_alpha_channel_is_seen_and_survives_rewriting(tmp_path):
    rgba = np.zeros((32, 64, 4), np.uint8)
    rgba[:, :16, 3] = 255
    with av.open(path := str(tmp_path / "logo.mov"), "w") as file:
        stream = file.add_stream("qtrle", 10, width=64, height=32, pix_fmt="argb")
        file.mux([*stream.encode(av.VideoFrame.from_ndarray(rgba, "rgba")), *stream.encode()])
    rows = [{"videos": [path]}]
    rows += process([{"video_resize_resolution_mapper": {"max_width": 32}}], rows).rows
    assert stat_of("video_brightness_filter", {}, rows) == [[pytest.approx(0.75, abs=0.02)]] * 2


def rewritten(path, **options):
    video, new = LoadedVideo("clip", path), io.BytesIO()
    try:
        encode_video(video, **options).content(new)
    finally:
        video.release()
    return [frame.array for frame in LoadedVideo("new", data=new.getvalue()).frames()]


def test_an_edit_gets_upright_frames_and_may_change_their_size(tmp_path):
    path = write_turned(tmp_path / "phone.mp4", 90)
    frames = rewritten(path, start=0.2, end=0.7, edit=lambda frame: 255 - frame.array[:41])
    assert [looks_like(frame, 255 - np.rot90(STORED)[:41]) for frame in frames] == [True] * 5
    with pytest.raises(MediaError, match=r"the edit of a frame failed .*uint8"):
        rewritten(path, edit=lambda frame: frame.array / 2)


def test_an_edit_keeps_the_colours_of_a_high_definition_video(tmp_path):
    green = np.full((32, 64, 3), (20, 200, 40), np.uint8)
    frame = av.VideoFrame.from_ndarray(green).reformat(
        format="yuv420p", dst_colorspace="ITU709", threads=1
    )
    with av.open(path := str(tmp_path / "hd.mp4"), "w") as file:
        stream = file.add_stream("libx264", 10, width=64, height=32, pix_fmt="yuv420p")
        stream.codec_context.colorspace = 1
        file.mux([*stream.encode(frame), *stream.encode()])
    (new,) = rewritten(path, edit=lambda frame: frame.array)
    assert np.abs(new - green.astype(int)).max() <= 5
