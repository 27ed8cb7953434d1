from pathlib import Path

import numpy as np
import pytest
import torch
import transformers as hf

from dj_core import UsageError
from dj_plugins.audio import LoadedAudio
from dj_plugins.media import tone, write_wave
from dj_plugins.models.speech import windows
from tests.support.media import process

pytestmark = pytest.mark.xdist_group("models")


@pytest.mark.parametrize("block", [7, 300, 3000, 10_000])
def test_windows_lose_nothing_and_end_in_pauses(block):
    rate, samples = 100, np.random.default_rng(0).uniform(0.5, 1, 9000).astype(np.float32)
    for pause in (2500, 5400, 7900):
        samples[pause - 10 : pause + 10] = 0
    cut = list(windows((samples[at : at + block] for at in range(0, 9000, block)), rate))
    assert np.array_equal(np.concatenate(cut), samples)
    assert np.cumsum(list(map(len, cut))).tolist() == pytest.approx([2500, 5400, 7900, 9000], abs=1)


def transcribe(model, rows, **params):
    return process([{"audio_transcript_mapper": {"hf_model": model, **params}}], rows)


@torch.no_grad()
def heard(folder, samples):
    features = hf.AutoFeatureExtractor.from_pretrained(folder)(
        samples, sampling_rate=16_000, return_tensors="pt"
    )
    tokens = hf.WhisperForConditionalGeneration.from_pretrained(folder).generate(**features)
    return hf.AutoTokenizer.from_pretrained(folder).decode(tokens[0], skip_special_tokens=True)


def test_every_form_and_length_of_recording(models, tmp_path):
    short = write_wave(tmp_path / "short.wav", tone(1))
    long = write_wave(tmp_path / "long.wav", tone(65))
    silent = write_wave(tmp_path / "silent.wav", tone(1) * 0)
    expected = {
        path: "".join(
            heard(models.whisper, window)
            for window in windows(LoadedAudio(path, path).blocks(16_000), 16_000)
        )
        for path in (short, long)
    }
    assert 0 < len(expected[short]) < len(expected[long])
    data = Path(short).read_bytes()
    values = [
        short,
        data,
        {"bytes": data, "path": "a.wav"},
        b"junk",
        [long, silent, short],
        [],
        None,
    ]
    result = transcribe(models.whisper, [{"audios": value} for value in values], output_key="said")
    assert [row["said"] for row in result.rows] == [
        *[expected[short]] * 3,
        [expected[long], "", expected[short]],
        [],
        None,
    ]
    assert [error["line"] for error in result.errors] == [4]


def test_unsuitable_models_and_languages_are_refused(models):
    with pytest.raises(UsageError, match="not a Whisper model"):
        transcribe(models.bert, [{"audios": []}])
    with pytest.raises(UsageError, match="no choice of languages"):
        transcribe(models.whisper, [{"audios": []}], language="de")
