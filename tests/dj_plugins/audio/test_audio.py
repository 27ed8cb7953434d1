import sys

import av
import numpy as np
import pytest

from dj_plugins.audio import LoadedAudio
from dj_plugins.media.samples import pan, tone, write_video, write_wave
from tests.support.media import joined, process, sound_packets, stat_of


def write_stereo(path, codec, seconds=2):
    left = tone(seconds)
    frame = av.AudioFrame.from_ndarray(np.stack([left, left // 2]), "s16p", "stereo")
    frame.sample_rate, frame.pts = 8000, 0
    with av.open(str(path), "w") as file:
        stream = file.add_stream(codec, 8000, layout="stereo")
        file.mux([*stream.encode(frame), *stream.encode()])
    return str(path)


def test_samples_are_the_mean_of_the_channels_and_read_only(tmp_path):
    audio = LoadedAudio("a", write_stereo(tmp_path / "a.flac", "flac"))
    assert (audio.sample_rate, audio.channels, audio.duration) == (8000, 2, 2)
    assert audio.samples() == pytest.approx(tone(2) * 0.75 / 32768, abs=1e-4)
    assert audio.samples() is audio.samples()
    assert not audio.samples().flags.writeable
    audio.release()


@pytest.mark.parametrize("rate", [4000, 8000, 16_000, 44_100])
@pytest.mark.parametrize("seconds", [0.01, 0.75, 1, 30])
def test_blocks_have_the_rate_and_the_length_asked_for(tmp_path, rate, seconds):
    def wave(rate):
        return np.sin(2 * np.pi * 440 * np.arange(2 * rate) / rate) / 2

    audio = LoadedAudio("a", write_wave(tmp_path / "a.wav", (wave(8000) * 32768).astype(np.int16)))
    *whole, last = blocks = list(audio.blocks(rate, seconds))
    assert all(len(block) == round(rate * seconds) for block in whole)
    assert 0 < len(last) <= round(rate * seconds)
    assert {block.dtype.name for block in blocks} == {"float32"}
    samples, inner = np.concatenate(blocks), slice(rate // 100, -rate // 100)
    assert len(samples) == 2 * rate
    assert np.abs(samples - wave(rate))[inner].max() < 1e-3
    audio.release()


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("a.wav", "pcm_s16le"),
        ("a.mp3", "mp3"),
        ("a.m4a", "aac"),
        ("a.aac", "aac"),
        ("a.ogg", "libopus"),
    ],
)
def test_durations(tmp_path, name, codec):
    rows = [{"audios": [write_stereo(tmp_path / name, codec, seconds=5)]}]
    assert stat_of("audio_duration_filter", {}, rows) == [[pytest.approx(5, abs=0.3)]]


def write_sound(path, codec, start=0, rate=48_000):
    with av.open(str(path), "w") as file:
        file.mux(sound_packets(file.add_stream(codec, rate, layout="mono"), 2, start))
    return str(path)


def check_length(path, seconds):
    about = pytest.approx(seconds, abs=0.035 * seconds)
    assert stat_of("audio_duration_filter", {}, [{"audios": [path]}]) == [[about]]
    audio = LoadedAudio("a", path)
    assert len(audio.samples()) / audio.sample_rate == about
    audio.release()


@pytest.mark.parametrize(
    ("suffix", "codec"),
    [
        ("mka", "flac"),
        ("webm", "libopus"),
        ("ogg", "libopus"),
        ("m4a", "aac"),
        ("ts", "aac"),
        ("avi", "mp3"),
    ],
)
def test_a_late_start_adds_no_length(tmp_path, suffix, codec):
    check_length(write_sound(tmp_path / f"a.{suffix}", codec, start=5), 2)


def test_the_length_is_the_sounds_and_not_the_pictures(tmp_path):
    check_length(write_video(tmp_path / "a.mkv", pan(100), sound=tone(8)), 8)


@pytest.mark.parametrize(
    ("suffix", "codec", "second"),
    [
        ("ts", "aac", {}),
        ("ts", "aac", {"start": 100}),
        ("ts", "mp2", {"rate": 32_000}),
        ("mpg", "mp2", {}),
        ("ogg", "libopus", {}),
        ("mp3", "mp3", {}),
    ],
)
def test_joined_files_are_one_sound(tmp_path, suffix, codec, second):
    parts = [
        write_sound(tmp_path / f"{n}.{suffix}", codec, **how) for n, how in enumerate([{}, second])
    ]
    check_length(joined(tmp_path / f"joined.{suffix}", *parts), 4)


def test_silence_and_no_samples_have_a_ratio(tmp_path):
    paths = [write_wave(tmp_path / f"{n}.wav", np.zeros(n, np.int16)) for n in (0, 1, 4000)]
    assert stat_of("audio_nmf_snr_filter", {}, [{"audios": paths}]) == [[sys.float_info.max] * 3]


def test_a_bad_file_costs_its_row(tmp_path):
    (tmp_path / "noise.wav").write_bytes(b"not a sound")
    bad = {
        str(tmp_path / "noise.wav"): "cannot be decoded",
        str(tmp_path): "not a regular file",
        write_video(tmp_path / "mute.mp4", pan(2)): "has no audio stream",
        write_wave(tmp_path / "long.wav", tone(10)): "raise media_memory",
    }
    rows = [{"audios": [path]} for path in [write_wave(tmp_path / "a.wav", tone(1)), *bad]]
    op = {"audio_nmf_snr_filter": {"min_snr": -1000, "nmf_iter_num": 5, "media_memory": "100KB"}}
    result = process([op], rows)
    assert result.rows == rows[:1]
    for error, (path, cause) in zip(result.errors, bad.items(), strict=True):
        assert path in error["error"]
        assert cause in error["error"]
