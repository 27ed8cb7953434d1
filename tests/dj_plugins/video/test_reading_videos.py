import ctypes
import gc
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from dj_core import Filter, Pipeline
from dj_plugins.media.budget import DECODE_CACHE
from dj_plugins.media.files import MAX_OPEN_FILES
from dj_plugins.media.samples import pan, picture, tone, write_video, write_wave
from dj_plugins.video import LoadedVideo, UsesVideos
from dj_plugins.video.decoding import Decoder
from tests.support.files import write_jsonl
from tests.support.media import decoded, process, stat_of

FRAME_FILTERS = ["video_blur_filter", "video_brightness_filter", "video_static_filter"]
KINDS = ["mp4", "mkv", "ts", "webm", "avi"]


def same(frames, expected):
    return np.array_equal([frame.array for frame in frames], [pixels for *_, pixels in expected])


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=15)
@given(hundredths=st.lists(st.integers(0, 380), min_size=1, max_size=5))
def test_seeking_finds_the_frames_that_decoding_everything_does(clips, kind, hundredths):
    every = decoded(clips[kind])
    wanted = sorted({min(-(-time // 10), 34) for time in hundredths})
    video = LoadedVideo("clip", clips[kind])
    frames = list(video.frames_at([Fraction(time, 100) for time in sorted(hundredths)]))
    video.release()
    assert same(frames, [every[at] for at in wanted])
    assert [frame.time for frame in frames] == pytest.approx([at / 10 for at in wanted])


@pytest.mark.parametrize("kind", [*KINDS, "h264"])
def test_headers_and_key_frames(clips, kind):
    video = LoadedVideo("clip", clips[kind])
    assert (video.width, video.height, video.frame_count) == (64, 48, 35)
    assert video.duration == pytest.approx(3.5)
    assert same(video.key_frames(), [frame for frame in decoded(clips[kind]) if frame[1]])
    video.release()


def test_frame_filters_equal_plain_definitions(clips):
    every, rows = decoded(clips["mp4"]), [{"videos": [clips["mp4"]]}]
    greys = [np.asarray(Image.fromarray(every[at][2]).convert("L"), float) for at in (0, 18, 34)]
    expected = [
        np.mean([cv2.Laplacian(grey, cv2.CV_64F)[1:-1, 1:-1].var() for grey in greys]),
        np.mean(greys) / 255,
        np.abs(np.diff(greys, axis=0)).mean() / 255,
    ]
    assert [stat_of(op, {}, rows)[0][0] for op in FRAME_FILTERS] == pytest.approx(expected)


def test_frame_filters_drop_what_they_are_named_for(tmp_path, clips):
    blurred = (cv2.GaussianBlur(frame, (0, 0), 6) for frame in pan(20))
    paths = [
        write_video(tmp_path / "blurred.mp4", blurred),
        write_video(tmp_path / "dark.mp4", (frame // 10 for frame in pan(20))),
        write_video(tmp_path / "still.mp4", [picture()] * 20),
    ]
    for op, path in zip(FRAME_FILTERS, paths, strict=True):
        good = {"videos": [clips["mp4"]]}
        assert process([op], [{"videos": [path]}, good]).rows == [good]


def test_motion_is_the_speed_of_a_pan(clips):
    ((score,),) = stat_of(
        "video_motion_score_filter", {"sampling_fps": 5}, [{"videos": [clips["mp4"]]}]
    )
    assert score == pytest.approx(2, rel=0.25)


def test_a_ratio_on_a_bound(tmp_path):
    sizes = [(64, 36), (64, 40), (64, 48)]
    rows = [{"videos": [write_video(tmp_path / f"{h}.mp4", pan(1, w, h))]} for w, h in sizes]

    def kept(**params):
        return process([{"video_aspect_ratio_filter": params}], rows).rows

    assert kept(max_ratio="16/9") == kept(max_ratio="8:5") == rows[1:]
    assert kept(min_ratio=1.6, max_ratio=1.78) == rows[:2]
    assert kept(min_ratio="16/9") == rows[:1]


@pytest.fixture
def work(monkeypatch):
    """Counts the containers opened and the packets decoded."""
    counts, open_file, decode = {"opened": 0, "decoded": 0}, av.open, Decoder.decode

    def counted(name, function):
        def call(*arguments, **options):
            counts[name] += 1
            return function(*arguments, **options)

        return call

    monkeypatch.setattr(av, "open", counted("opened", open_file))
    monkeypatch.setattr(Decoder, "decode", counted("decoded", decode))
    return counts


def test_fused_filters_open_and_decode_no_more_than_one(clips, work):
    rows = [{"videos": [clips["mp4"]]}]
    headers = ["video_duration_filter", "video_resolution_filter", "video_aspect_ratio_filter"]
    process(headers, rows, fusion_strategy="greedy")
    assert work == {"opened": 1, "decoded": 0}
    process(FRAME_FILTERS[:1], rows)
    alone = work["decoded"]
    assert 0 < alone < 35
    assert process([*headers, *FRAME_FILTERS], rows, fusion_strategy="greedy").rows == rows
    assert work == {"opened": 3, "decoded": 2 * alone}


@pytest.mark.parametrize(("rows", "probed"), [(30, 0), (80, 8)])
def test_the_probe_adds_at_most_a_tenth(clips, work, rows, probed):
    process(FRAME_FILTERS, [{"videos": [clips["mp4"]]}] * rows)
    assert work["opened"] == rows + probed


def test_a_short_list_of_videos_is_shared_among_the_workers(clips, tmp_path):
    data = write_jsonl(tmp_path / "in.jsonl", [{"videos": [clips["avi"]]}] * 12)
    report = Pipeline(FRAME_FILTERS, np=2).run(data, tmp_path / "out.jsonl")
    assert report.rows_out == 12
    assert report.resources["piece_bytes"] < data.stat().st_size / 4


def test_other_sampling_is_another_value(clips):
    ops = [
        {"video_blur_filter": {"frame_num": 2}},
        "video_brightness_filter",
        "video_static_filter",
    ]
    counts = process(ops, [{"videos": [clips["mp4"]]}], fusion_strategy="greedy").report.inter_vars
    assert (counts["sampled_frames"].computed, counts["sampled_frames"].reused) == (2, 1)


class Meddler(UsesVideos, Filter):
    """Moves and closes what it is given, and notes what the process holds."""

    def compute_stats(self, row):
        for video in row[self.videos]:
            with video.container() as container:
                next(container.decode(video=0))
                container.close()
        return {"descriptors": psutil.Process().num_fds(), "held": DECODE_CACHE.used}

    def keep(self, stats):
        return True


@pytest.mark.parametrize("budget", [1000, 100_000])
def test_neither_another_op_nor_the_budget_changes_a_result(clips, budget):
    rows = [{"videos": [clips[kind]]} for kind in KINDS]
    ops = [{op: {"media_memory": budget}} for op in FRAME_FILTERS]
    meddler = Meddler(media_memory=budget)
    result = process([meddler, *ops, meddler], rows, fusion_strategy="greedy")
    plain = process(FRAME_FILTERS, rows, op_fusion=False)
    assert result.rows == plain.rows == rows
    for stats, expected in zip(result.stats, plain.stats, strict=True):
        assert stats.items() >= expected.items()
        assert stats["held"] <= budget


@pytest.fixture
def bad_videos(tmp_path, clips):
    whole = write_video(
        tmp_path / "whole.mp4", pan(35), container_options={"movflags": "faststart"}
    )
    contents = {
        "empty.mp4": (b"", "is empty"),
        "page.mp4": (b"<html>Not found</html>", "cannot be decoded"),
        "headless.mp4": (Path(clips["mp4"]).read_bytes()[:3000], "cannot be decoded"),
        "cut.mp4": (Path(whole).read_bytes()[:-1500], "truncated"),
        "cut.mkv": (Path(clips["mkv"]).read_bytes()[:-2500], "truncated"),
    }
    for name, (content, _) in contents.items():
        (tmp_path / name).write_bytes(content)
    return {
        **{str(tmp_path / name): cause for name, (_, cause) in contents.items()},
        str(tmp_path / "missing.mp4"): "No such file",
        write_wave(tmp_path / "sound.wav", tone(0.1)): "has no video stream",
        write_video(tmp_path / "large.mp4", pan(1, 128, 96)): "over the limit of 5,000 pixels",
    }


@pytest.mark.parametrize(
    "op", ["video_blur_filter", "video_motion_score_filter", "video_deduplicator"]
)
def test_a_bad_video_costs_its_row(clips, bad_videos, op):
    rows = [{"videos": [path]} for path in [*bad_videos, clips["mp4"]]]
    result = process([{op: {"max_pixels": 5000}}], rows)
    assert result.rows == rows[-1:]
    for error, (path, cause) in zip(result.errors, bad_videos.items(), strict=True):
        assert path in error["error"]
        assert cause in error["error"]


def test_descriptors_and_frames_are_given_back_on_drops_and_errors(clips, bad_videos, tmp_path):
    paths = [clips["mp4"], write_video(tmp_path / "still.mp4", [picture()] * 3), *bad_videos]
    rows = [{"videos": [path]} for path in paths] * 20
    gc.disable()
    try:
        before = psutil.Process().num_fds()
        result = process(["video_duration_filter", *FRAME_FILTERS, Meddler()], rows)
        assert psutil.Process().num_fds() <= before
    finally:
        gc.enable()
    assert (len(result.rows), len(result.errors), DECODE_CACHE.used) == (20, 140, 0)
    assert max(stats["descriptors"] for stats in result.stats) <= before + 16


def test_a_row_of_many_videos_holds_few_descriptors(clips):
    before = psutil.Process().num_fds()
    result = process(["video_duration_filter", Meddler()], [{"videos": [clips["mkv"]] * 200}])
    assert result.stats[0]["descriptors"] <= before + 2 * MAX_OPEN_FILES


def test_duplicates_ignore_the_sound(tmp_path, clips):
    mute = write_video(tmp_path / "mute.mp4", pan(35))
    rows = [{"videos": files} for files in ([clips["mp4"]], [mute], [clips["avi"]], [], [])]
    assert process(["video_deduplicator"], rows).rows == [rows[0], *rows[2:]]


class HeapInfo(ctypes.Structure):
    _fields_ = (
        ("before", ctypes.c_size_t * 7),
        ("used", ctypes.c_size_t),
        ("after", ctypes.c_size_t * 2),
    )


@pytest.mark.skipif(not hasattr(ctypes.CDLL(None), "mallinfo2"), reason="needs glibc's mallinfo2")
def test_seeking_leaks_no_memory(clips):
    heap = ctypes.CDLL(None).mallinfo2
    heap.restype = HeapInfo

    def growth():
        before, video = heap().used, LoadedVideo("a", clips["mp4"])
        assert len(list(video.frames_at([Fraction(1)] * 500))) == 1
        video.release()
        return heap().used - before

    # A dropped PyAV generator leaves about 150 bytes, and each of the 500 seeks uses one.
    assert np.median([growth() for _ in range(5)]) < 500 * 30
