"""Parameters and rows for `dj pack check`. Ops of any pack get the rows of what they share."""

from pathlib import Path
from typing import Any

from dj_core import Example
from dj_plugins.media.samples import pan, picture, tone, write_image, write_video, write_wave


def _rows(kind: str, first: str, second: str) -> list[dict[str, Any]]:
    lists = [[first], [second, first], [first], []]
    return [
        {"text": f"{f'<__dj__{kind}>' * len(files)} some blocks of colour", f"{kind}s": files}
        for files in lists
    ]


def _images(folder: Path) -> list[dict[str, Any]]:
    wide = write_image(folder / "wide.jpg", picture(64, 48))
    return _rows("image", wide, write_image(folder / "tall.png", picture(16, 56, seed=1)))


def _audios(folder: Path) -> list[dict[str, Any]]:
    short = write_wave(folder / "short.wav", tone(0.2))
    return _rows("audio", short, write_wave(folder / "long.wav", tone(0.5, seed=1)))


def _videos(folder: Path) -> list[dict[str, Any]]:
    wide = write_video(folder / "wide.mp4", pan(12, 48, 32))
    return _rows("video", wide, write_video(folder / "tall.mkv", pan(4, 16, 32, seed=1)))


_TRANSCRIBED = [
    {"text": "Good morning.", "transcript": "good morning"},
    {"text": "Good morning.", "transcript": "could warning"},
    {"text": "See you soon!", "transcript": "see you soon"},
]

EXAMPLES = [
    Example("loaded_images", rows=_images),
    Example("loaded_audios", rows=_audios),
    Example("loaded_videos", rows=_videos),
    Example("audio_nmf_snr_filter", {"nmf_iter_num": 5}),
    Example("audio_split_by_silence_mapper", {"max_split_duration": 0.3}),
    Example("transcript_error_rate_filter", rows=_TRANSCRIBED),
    Example("video_split_by_scene_mapper", {"threshold": 1, "min_scene_len": 5}),
    Example("image_blur_mapper", {"p": 1}),
    Example("image_resize_mapper", {"max_side": 32}),
    Example("video_resize_resolution_mapper", {"max_width": 32}),
    Example("video_split_by_duration_mapper", {"split_duration": 1}),
]
