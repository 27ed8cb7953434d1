import pytest

from dj_plugins.audio import filters as audio_filters
from dj_plugins.video import VideoMotionScoreFilter
from tests.support.cases import CONFORMANCE, check_case, recorded


@pytest.fixture(autouse=True)
def _beside_the_media(monkeypatch):
    monkeypatch.chdir(CONFORMANCE)


@recorded(
    "audio_duration_filter",
    "audio_size_filter",
    "image_aspect_ratio_filter",
    "image_shape_filter",
    "image_size_filter",
    "video_aspect_ratio_filter",
    "video_deduplicator",
    "video_duration_filter",
    "video_resolution_filter",
)
def test_exact_cases(case):
    check_case(case)


def remembering(function, key):
    """The cases measure the same three files again and again, at many seconds each."""
    known = {}

    def once(*arguments):
        if key(*arguments) not in known:
            known[key(*arguments)] = function(*arguments)
        return known[key(*arguments)]

    return once


SNR = remembering(audio_filters.nmf_snr, lambda samples, rounds: (hash(samples.tobytes()), rounds))
VERDICT_ONLY = {"min_score", "max_score", "any_or_all"}
MOTION = remembering(
    VideoMotionScoreFilter.motion_of,
    lambda op, video: (op.model_dump_json(exclude=VERDICT_ONLY), video.path),
)


@pytest.mark.xdist_group("recorded_snr")
@recorded("audio_nmf_snr_filter")
def test_signal_to_noise(case, monkeypatch):
    monkeypatch.setattr(audio_filters, "nmf_snr", SNR)
    check_case(case, tolerance=1e-3)


@pytest.mark.xdist_group("recorded_motion")
@recorded("video_motion_score_filter")
def test_motion(case, monkeypatch):
    monkeypatch.setattr(VideoMotionScoreFilter, "motion_of", MOTION)
    check_case(case, tolerance=1e-3)
