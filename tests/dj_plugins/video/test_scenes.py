from itertools import chain
from pathlib import Path

import av
import numpy as np
import pytest
import scenedetect

from dj_core import Pipeline, UsageError
from dj_plugins.audio import LoadedAudio
from dj_plugins.media import containers, pan, tone, write_video
from dj_plugins.video import LoadedVideo
from tests.support.media import decoded, joined, number_of, process, write_numbered

OP = "video_split_by_scene_mapper"


def scenes(*lengths, width=64):
    return list(chain(*(pan(length, width, seed=at) for at, length in enumerate(lengths))))


def clips_of(path, op=OP, **params):
    result = process([{op: params}], [{"videos": [path]}])
    assert result.errors == []
    return result.rows[-1]["videos"]


def sound_packets_of(path):
    with av.open(path) as file:
        return [bytes(packet) for packet in file.demux(audio=0) if packet.size and packet.pts >= 0]


@pytest.mark.parametrize("kind", ["mp4", "mkv", "webm", "ts", "avi"])
def test_each_scene_is_a_clip_with_all_its_frames_and_sound(tmp_path, kind):
    codec = {"webm": "libvpx", "avi": "mpeg4"}.get(kind, "libx264")
    sound = tone(5.5) if kind in ("mp4", "mkv") else None
    frames = scenes(20, 17, 18)
    path = write_video(tmp_path / f"a.{kind}", frames, codec, sound)
    row = {"text": "<__dj__video> three scenes", "videos": [path]}
    (new,) = process([OP], [row]).rows
    assert new["text"] == "<__dj__video>" * 3 + " three scenes"
    assert new["__dj__source_file__"] == [path] * 3
    clips = [[pixels for *_, pixels in decoded(clip)] for clip in new["videos"]]
    assert list(map(len, clips)) == [20, 17, 18]
    source = np.array(frames, float)
    assert [np.abs(source - f).mean((1, 2, 3)).argmin() for f in chain(*clips)] == list(range(55))
    if sound is not None:
        packets = list(chain(*map(sound_packets_of, new["videos"])))
        assert packets == sound_packets_of(path)[-len(packets) :]
        assert len(packets) == np.ceil(len(sound) / 1024)


def test_sound_that_is_stored_long_after_its_pictures_is_kept(tmp_path, monkeypatch):
    monkeypatch.setitem(containers._OPTIONS, "analyzeduration", "500000")
    path = write_video(tmp_path / "a.ts", scenes(80, 80), sound=tone(16))
    with LoadedVideo(path, data=Path(path).read_bytes()).container() as source:
        assert source.streams.audio[0].sample_rate == 0
    lengths = [LoadedAudio(clip, data=Path(clip).read_bytes()).duration for clip in clips_of(path)]
    assert lengths == pytest.approx([8, 8], abs=0.2)


@pytest.fixture(scope="module")
def film(tmp_path_factory):
    """Scenes of several lengths with two fades to black, wide enough to be reduced."""
    black = [np.zeros((48, 320, 3), np.uint8)] * 6
    frames = [*scenes(17, 3, 20, width=320), *black, *scenes(18, 16, width=320), *black]
    return write_video(tmp_path_factory.mktemp("film") / "a.mp4", frames)


@pytest.mark.parametrize(
    ("detector", "threshold", "length", "options"),
    [
        ("ContentDetector", 27, 15, {}),
        ("ContentDetector", 30, 2, {"luma_only": True}),
        ("AdaptiveDetector", 3, 5, {"window_width": 1}),
        ("ThresholdDetector", 12, 15, {"fade_bias": -0.4, "add_final_scene": True}),
    ],
)
def test_scenes_are_those_that_pyscenedetect_finds(film, detector, threshold, length, options):
    found = scenedetect.detect(film, getattr(scenedetect, detector)(threshold, length, **options))
    clips = clips_of(film, detector=detector, threshold=threshold, min_scene_len=length, **options)
    assert [len(decoded(c)) for c in clips] == [b.frame_num - a.frame_num for a, b in found]
    assert len(clips) > 2


def test_one_scene_is_left_alone_and_clips_can_go_to_another_field(tmp_path):
    one, two = (write_video(tmp_path / f"{n}.mp4", scenes(*[16] * n)) for n in (1, 2))
    op = {OP: {"save_field": "clips", "output_format": "bytes"}}
    (row,) = process([op], [{"videos": [one, two]}]).rows
    assert row["videos"] == [one, two]
    assert [type(clip) for clip in row["clips"]] == [bytes] * 3
    assert row["clips"][0] == (tmp_path / "1.mp4").read_bytes()
    assert len(list(tmp_path.iterdir())) == 2


def test_scenes_are_cut_by_frame_where_the_rate_varies(tmp_path):
    slots = [at if at < 10 else 3 * at for at in range(40)]
    path = write_numbered(tmp_path / "a.mp4", "libx264", [0] * 20 + [100] * 20, 2, 2, slots=slots)
    numbers = [[round(number_of(f[2]), -1) for f in decoded(clip)] for clip in clips_of(path)]
    assert numbers == [[0] * 20, [100] * 20]


@pytest.mark.parametrize("codec", ["libx264", "mpeg2video"])
def test_clips_of_a_file_without_an_index_start_at_a_near_key_frame(tmp_path, codec):
    parts = [
        write_numbered(tmp_path / f"{at}.ts", codec, range(at, at + 40), b_frames=2)
        for at in (0, 40)
    ]
    path = joined(tmp_path / "a.ts", *parts)
    clips = clips_of(path, "video_split_by_duration_mapper", split_duration=0.44)
    numbers = [number_of(pixels) for clip in clips for *_, pixels in decoded(clip)]
    assert numbers == pytest.approx(list(range(80)), abs=1.3)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"ffmpeg_extra_args": "-an"}, "no ffmpeg program"),
        ({"kernel_size": 4}, "make it odd"),
        ({"weights": [0, 0, 0, 0]}, "raise at least one"),
    ],
)
def test_bad_parameters(params, message):
    with pytest.raises(UsageError, match=message):
        Pipeline([{OP: params}])
