import io
import tracemalloc
from fractions import Fraction
from itertools import groupby, pairwise
from pathlib import Path

import av
import numpy as np
import pytest

from dj_core import Pipeline, UsageError
from dj_plugins.media import tone, write_wave
from tests.support.media import process
from tests.support.shards import members_of, packed

SPLIT, RESAMPLE = "audio_split_by_silence_mapper", "audio_resample_mapper"


def sounds(*seconds, rate=8000):
    """Return a tone and silence by turns, each of so many seconds."""
    parts = [
        np.cos(np.arange(round(length * rate)) * 2 * np.pi * 440 / rate) * (0 if at % 2 else 0.4)
        for at, length in enumerate(seconds)
    ]
    return np.concatenate(parts)


def write(path, samples, codec="pcm_s16le", rate=8000, sample_format=None):
    samples = samples.reshape(len(samples), -1)
    layout = f"{samples.shape[1]}c"
    frame = av.AudioFrame.from_ndarray(samples.reshape(1, -1), "dbl", layout)
    frame.sample_rate, frame.pts, frame.time_base = rate, 0, Fraction(1, rate)
    with av.open(str(path), "w") as file:
        stream = file.add_stream(codec, rate, layout=layout)
        stream.format = sample_format or stream.format
        file.mux([*stream.encode(frame), *stream.encode()])
    return str(path)


def read(file):
    """Return the samples as (samples, channels), the rate and the codec."""
    with av.open(io.BytesIO(file) if isinstance(file, bytes) else file) as container:
        stream, planar = container.streams.audio[0], av.AudioResampler("dbl")
        frames = [new for frame in container.decode(stream) for new in planar.resample(frame)]
        flat = np.concatenate([[], *(frame.to_ndarray()[0] for frame in frames)])
        codec = stream.codec_context.codec.canonical_name
        return flat.reshape(-1, stream.channels), stream.sample_rate, codec


def made(op, path, **params):
    result = process([{op: params}], [{"audios": [path]}])
    assert result.errors == []
    return result.rows[0]["audios"]


@pytest.mark.parametrize(
    ("name", "codec", "sample_format", "channels"),
    [
        ("a.wav", "pcm_s16le", None, 1),
        ("a.wav", "pcm_u8", None, 2),
        ("a.wav", "pcm_s32le", None, 8),
        ("a.wav", "pcm_f32le", None, 3),
        ("a.wav", "pcm_mulaw", None, 1),
        ("a.aif", "pcm_s24be", None, 2),
        ("a.flac", "flac", "s16", 6),
        ("a.flac", "flac", "s32", 2),
        ("a.m4a", "alac", "s16p", 2),
    ],
)
def test_lossless_pieces_join_to_the_source(tmp_path, name, codec, sample_format, channels):
    # The second channel cancels the first, so their mean would be silent throughout.
    samples = sounds(0.4, 0.6, 0.5, 0.2, 0.3, 1, 0.2013)[:, None] * np.resize([1, -1], channels)
    path = write(tmp_path / name, samples, codec, sample_format=sample_format)
    paths = made(SPLIT, path)
    pieces = [read(piece) for piece in paths]
    assert [len(piece[0]) for piece in pieces] == [5600, 14_400, 5610]
    assert np.array_equal(np.concatenate([piece[0] for piece in pieces]), read(path)[0])
    assert {piece[1:] for piece in pieces} == {(8000, codec)}
    assert {Path(piece).suffix for piece in paths} == {Path(name).suffix}


@pytest.mark.parametrize(
    ("name", "codec", "padding"),
    [("a.mp3", "mp3", 0), ("a.opus", "libopus", 0), ("a.m4a", "aac", 1024)],
)
def test_lossy_pieces_keep_their_codec_and_their_length(tmp_path, name, codec, padding):
    path = write(tmp_path / name, sounds(0.3, 0.8, 0.3, rate=48_000), codec, 48_000)
    whole, _, kind = read(path)
    first, second = map(read, made(SPLIT, path))
    assert first[1:] == second[1:] == (48_000, kind)
    assert 0 <= len(first[0]) + len(second[0]) - len(whole) <= 2 * padding
    assert np.abs(first[0] - whole[: len(first[0])]).mean() < 0.01


@pytest.mark.parametrize(
    ("params", "seconds"),
    [
        ({}, [1.7, 1.1, 3.3]),
        ({"min_silence_duration": 0.7}, [2.8, 3.3]),
        ({"keep_silence": 0.1}, [1.2, 0.5, 2.4]),
        ({"keep_silence": 0}, [1, 0.3, 2.2]),
        ({"keep_silence": 9}, [1.7, 1.1, 3.3]),
        ({"min_split_duration": 1.5}, [1.7, 4.4]),
        ({"min_split_duration": 4}, [6.1]),
        ({"max_split_duration": 3}, [1.7, 1.1, 1.65, 1.65]),
        ({"silence_threshold": -3, "keep_silence": 0}, [6.1]),
    ],
)
def test_where_the_cuts_are(tmp_path, params, seconds):
    samples = sounds(0, 0.4, 1, 0.6, 0.3, 1, 1, 0.2, 1, 0.6) + 0.1  # An offset is no sound.
    pieces = made(SPLIT, write(tmp_path / "a.wav", samples), **params)
    assert [len(read(piece)[0]) / 8000 for piece in pieces] == pytest.approx(seconds)


@pytest.mark.parametrize("lengths", [(1, 70, 5, 2, 5), (5, 2, 5, 70, 1)])
def test_a_short_piece_is_not_joined_across_a_pause_that_would_be_cut_again(tmp_path, lengths):
    limits = {"min_split_duration": 2, "max_split_duration": 30, "keep_silence": 0}
    pieces = made(SPLIT, write(tmp_path / "a.wav", sounds(*lengths)), **limits)
    assert [len(read(piece)[0]) / 8000 for piece in pieces] == pytest.approx(lengths[::2])


@pytest.mark.parametrize("seed", range(12))
def test_cuts_follow_the_plain_definition_and_the_limit(tmp_path, seed):
    rng = np.random.default_rng(seed)
    samples = sounds(*rng.choice([0, 0.013, 0.09, 0.1, 0.11, 0.7], 15), 0, 0.001)
    path = write(tmp_path / "a.flac", samples, "flac")
    whole = read(path)[0]
    loud = [whole[at : at + 80].std() >= 0.01 for at in range(0, len(whole), 80)]
    runs = [list(run) for _, run in groupby(range(len(loud)), loud.__getitem__)]
    pauses = [run for run in runs[1:-1] if not loud[run[0]] and len(run) >= 10]
    cuts = [0, *((run[0] + run[-1] + 1) * 40 for run in pauses), len(whole)]
    pieces = [read(piece)[0] for piece in made(SPLIT, path, min_silence_duration=0.1)]
    assert list(map(len, pieces)) == [end - start for start, end in pairwise(cuts)]
    pieces = [read(piece)[0] for piece in made(SPLIT, path, max_split_duration=0.333)]
    assert all(0 < len(piece) <= 0.333 * 8000 for piece in pieces)
    assert np.array_equal(np.concatenate(pieces), whole)


def test_tokens_and_sources_follow_the_pieces(tmp_path):
    two = write(tmp_path / "two.wav", sounds(0.2, 0.6, 0.2))
    empty = write_wave(tmp_path / "empty.wav", np.zeros(0, np.int16))
    row = {"text": "<__dj__audio> a <__dj__audio> b", "audios": [two, empty]}
    old, new, plain = process([{SPLIT: {"keep_original_sample": True}}], [row, {"text": ""}]).rows
    assert (old, plain) == (row, {"text": ""})
    assert new["text"] == "<__dj__audio><__dj__audio> a <__dj__audio> b"
    assert new["audios"][2] == empty
    assert new["__dj__source_file__"] == [two, two, empty]


@pytest.mark.parametrize(
    ("name", "codec", "params", "suffix", "new_codec"),
    [
        ("a.wav", "pcm_s24le", {}, ".wav", "pcm_s24le"),
        ("a.flac", "flac", {"sampling_rate": 44_100}, ".flac", "flac"),
        ("a.mp3", "mp3", {}, ".mp3", "mp3"),
        ("a.mp3", "mp3", {"sampling_rate": 96_000}, ".flac", "flac"),
        ("a.ogg", "libopus", {}, ".flac", "flac"),
        ("a.wv", "wavpack", {}, ".flac", "flac"),
        ("a.mp3", "mp3", {"format": "wav"}, ".wav", "pcm_s16le"),
        ("a.flac", "flac", {"format": "mp3", "sampling_rate": 48_000}, ".mp3", "mp3"),
    ],
)
@pytest.mark.parametrize("mono", [False, True])
def test_resampling_keeps_the_sound(tmp_path, name, codec, params, suffix, new_codec, mono):
    path = write(tmp_path / name, sounds(0.5, rate=48_000)[:, None] * [1, 0.5], codec, 48_000)
    (new,) = made(RESAMPLE, path, mono=mono, **params)
    samples, rate, kind = read(new)
    assert (Path(new).suffix, kind) == (suffix, new_codec)
    assert rate == params.get("sampling_rate", 16_000)
    expected = sounds(0.5, rate=rate)[:, None] * ([0.75] if mono else [1, 0.5])
    assert samples.shape == expected.shape
    assert np.abs(samples - expected).mean() < 0.02


def test_what_the_new_rate_cannot_hold_is_removed(tmp_path):
    high = np.sin(np.arange(24_000) * 2 * np.pi * 11_000 / 48_000) / 2
    (new,) = made(RESAMPLE, write(tmp_path / "a.wav", high, rate=48_000))
    assert np.abs(read(new)[0][100:-100]).max() < 0.001


@pytest.mark.parametrize("params", [{}, {"mono": True, "format": "wav"}])
def test_audio_that_is_as_asked_is_left_alone(tmp_path, params):
    rows = [{"audios": [write_wave(tmp_path / "a.wav", tone(0.1))]}]
    assert process([{RESAMPLE: {"sampling_rate": 8000, **params}}], rows).rows == rows


@pytest.mark.parametrize("op", [SPLIT, RESAMPLE])
def test_long_audio_is_never_held_whole(tmp_path, op):
    def peak(seconds):
        path = write_wave(tmp_path / "a.wav", np.r_[tone(seconds), tone(1) * 0, tone(seconds)])
        tracemalloc.start()
        try:
            assert path not in made(op, path)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    _, short, long = peak(1), peak(10), peak(50)
    assert long - short < tone(40).nbytes / 2


@pytest.mark.parametrize("op", [SPLIT, RESAMPLE])
def test_a_file_that_fails_costs_its_row_and_leaves_nothing(tmp_path, op):
    cut = Path(write(tmp_path / "cut.flac", sounds(1, 1, 3), "flac"))
    cut.write_bytes(cut.read_bytes()[: cut.stat().st_size * 3 // 4])
    wide = write(tmp_path / "wide.wav", sounds(0.1)[:, None] * np.ones(6))
    errors = process([{op: {"format": "mp3"}}], [{"audios": str(cut)}, {"audios": wide}]).errors
    assert "cut.flac" in errors[0]["error"]
    assert "cannot be written as mp3 with 6 channel(s)" in errors[1]["error"]
    assert {path for path in tmp_path.rglob("*") if path.is_file()} == {cut, Path(wide)}


def test_lengths_out_of_order_are_refused():
    with pytest.raises(UsageError, match="swap them"):
        Pipeline([{SPLIT: {"min_split_duration": 5, "max_split_duration": 2}}])


def test_a_compressed_wav_file_becomes_a_plain_one(tmp_path):
    path = write(tmp_path / "a.wav", sounds(0.2, 1, 0.2), "adpcm_ima_wav")
    pieces = [read(piece) for piece in made(SPLIT, path)]
    assert [piece[2] for piece in pieces] == ["pcm_s16le"] * 2
    assert np.array_equal(np.concatenate([piece[0] for piece in pieces]), read(path)[0])


@pytest.mark.parametrize("format", ["mp3", "m4a"])
def test_an_empty_sound_is_an_error_where_its_file_could_not_be_read(tmp_path, format):
    path = write_wave(tmp_path / "a.wav", tone(0))
    (error,) = process([{RESAMPLE: {"format": format}}], [{"audios": path}]).errors
    assert "gives no samples" in error["error"]
    assert [file.name for file in tmp_path.rglob("*.*")] == ["a.wav"]


@pytest.mark.parametrize(
    ("old", "codec", "format", "new"),
    [
        ("wav", "pcm_s16le", "m4a", "m4a"),
        ("mp4", "aac", None, "mp4"),
        ("aac", "aac", "wav", "wav"),
        ("au", "pcm_s16be", None, "flac"),
        ("ogg", "libopus", None, "flac"),
    ],
)
def test_a_member_of_a_shard_is_named_for_its_new_format(tmp_path, old, codec, format, new):
    data = Path(write(tmp_path / f"a.{old}", sounds(0.2), codec)).read_bytes()
    (tmp_path / "in.tar").write_bytes(packed({f"a.{old}": data}))
    pipeline = Pipeline([{RESAMPLE: {"format": format}}], np=1, audio_key=old)
    pipeline.run(tmp_path / "in.tar", tmp_path / "out.tar")
    assert [(name, read(data)[1]) for name, data in members_of(tmp_path / "out.tar")] == [
        (f"a.{new}", 16_000)
    ]
