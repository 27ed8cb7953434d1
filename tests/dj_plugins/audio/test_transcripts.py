import random

import jiwer
import pytest

from tests.support.media import process, stat_of

OP = "transcript_error_rate_filter"


@pytest.mark.parametrize(("unit", "plain"), [("word", jiwer.wer), ("character", jiwer.cer)])
def test_rates_are_those_of_jiwer(unit, plain):
    rng, words = random.Random(0), ["a", "b", "an", "ant", "and", "été", "мир", "세계"]

    def sentence():
        return " ".join(rng.choices(words, k=rng.choice([0, 1, 2, 5, 80])))

    rows = [{"text": sentence(), "transcript": sentence()} for _ in range(200)]
    expected = [[pytest.approx(plain(row["text"], row["transcript"]))] for row in rows]
    assert stat_of(OP, {"unit": unit}, rows) == expected


@pytest.mark.parametrize(
    ("text", "transcript", "params", "rates"),
    [
        ("Don\u2019t stop, Mr. Strauß!", " dont STOP mr strauss", {}, [0]),
        ("A well-known 1,000 \ufb01sh…", "a well known 1000 fish", {}, [0]),
        ("cafe\u0301 hy\u00adphen", "café hyphen", {}, [0]),
        ("Stop, now", "stop now", {"normalize": False}, [1 / 2]),
        ("नमस्ते दुनिया।", "नमस्ते दुनीया", {}, [1 / 2]),
        ("今天天气很好。", "今天 天气 真好", {}, [1 / 6]),
        ("今天天气很好。", "今天 天气 真好", {"unit": "character"}, [1 / 6]),
        ("我用Python写", "我用 python 些", {}, [1 / 4]),
        ("ｺｰﾋｰを飲む", "コーヒーを読む", {}, [1 / 7]),
        ("กิน ข้าว", "กินข้าว", {}, [0]),
        ("", "", {}, [0]),
        ("...", "thank you", {}, [2]),
        ("some words", "", {}, [1]),
        ("one<__dj__image>two <__dj__audio><|__dj__eoc|>", "one two", {}, [0]),
        ("one two three", ["one", "two four"], {}, [1 / 3]),
        (
            "<__dj__audio>a b<|__dj__eoc|><__dj__audio><__dj__audio>c d",
            ["a", "c", "d"],
            {},
            [0.5, 0],
        ),
        ("no audio", [], {}, []),
        ("no audio", None, {}, []),
    ],
)
def test_rates(text, transcript, params, rates):
    assert stat_of(OP, params, [{"text": text, "transcript": transcript}]) == [rates]


def test_a_row_without_a_usable_transcript_is_an_error():
    rows = [
        {"text": "a b", "transcript": "a b"},
        {"text": "a b", "transcript": "a c"},
        {"text": "a b"},
        {"text": "a b", "transcript": None, "audios": ["a.wav"]},
        {"text": "a b", "transcript": ["a", None]},
        {"text": "<__dj__audio>" * 2, "transcript": ["a"]},
    ]
    result = process([OP], rows)
    assert result.rows == rows[:1]
    causes = [
        "no field 'transcript'",
        "is None",
        "not a string or a list of strings",
        "2 times, for 1 file",
    ]
    for error, cause in zip(result.errors, causes, strict=True):
        assert cause in error["error"]
