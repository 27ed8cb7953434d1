"""Generates small media files for tests and for the conformance kit's examples."""

import wave
from collections.abc import Iterable, Iterator, Mapping
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.uint8]

_RATE = 8000
_ENCODING = {"g": "10", "sc_threshold": "0", "threads": "1", "x264-params": "cpu-independent=1"}


def picture(width: int = 64, height: int = 48, seed: int = 0) -> Pixels:
    """Return a picture made of blocks of random colours."""
    blocks = np.random.default_rng(seed).integers(0, 256, (height // 8 + 1, width // 8 + 1, 3))
    return blocks.repeat(8, axis=0).repeat(8, axis=1)[:height, :width].astype(np.uint8)


def pan(frames: int, width: int = 64, height: int = 48, seed: int = 0) -> Iterator[Pixels]:
    """Yield frames in which a picture moves to the right, one pixel at a time."""
    still = picture(width, height, seed)
    return (np.roll(still, at, axis=1) for at in range(frames))


def tone(seconds: float, seed: int = 0) -> NDArray[np.int16]:
    """Return the samples of a 440 Hz tone with some noise."""
    times = np.arange(round(seconds * _RATE)) / _RATE
    noise = np.random.default_rng(seed).normal(0, 500, len(times))
    samples: NDArray[np.int16] = (8000 * np.sin(2 * np.pi * 440 * times) + noise).astype(np.int16)
    return samples


def write_image(path: Path, pixels: Pixels, **options: Any) -> str:
    """Write an image in the format of the path's extension. The options are Pillow's."""
    from PIL.Image import fromarray

    fromarray(pixels).save(path, **options)
    return str(path)


def write_wave(path: Path, samples: NDArray[np.int16]) -> str:
    """Write a mono WAV file of 8,000 samples a second, and return its path."""
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, _RATE, 0, "NONE", ""))
        file.writeframes(samples.tobytes())
    return str(path)


def write_video(
    path: Path,
    frames: Iterable[Pixels],
    codec: str = "libx264",
    sound: NDArray[np.int16] | None = None,
    container_options: Mapping[str, str] | None = None,
) -> str:
    """Write a video of ten frames a second, with a key frame each second."""
    import av

    pictures = list(frames)
    with av.open(str(path), "w", container_options=dict(container_options or {})) as file:
        video: Any = file.add_stream(codec, 10, dict(_ENCODING))
        video.height, video.width = pictures[0].shape[:2]
        video.pix_fmt = "yuv420p"
        audio: Any = None if sound is None else file.add_stream("aac", _RATE, layout="mono")
        for pixels in pictures:
            file.mux(video.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        file.mux(video.encode())
        if sound is not None:
            block = av.AudioFrame.from_ndarray(sound[None], "s16", "mono")
            block.sample_rate, block.pts, block.time_base = _RATE, 0, Fraction(1, _RATE)
            file.mux([*audio.encode(block), *audio.encode()])
    return str(path)
