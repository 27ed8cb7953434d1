"""Cheap measures of sampled frames. Fused, they cost little more than decoding the frames once."""

import sys
from collections.abc import Iterable, Iterator
from itertools import pairwise

import numpy as np
from pydantic import Field

from dj_core import Bounds, Row, Stats
from dj_plugins.media import MediaFilter, Reduction, reduced
from dj_plugins.video.loaded import Frame
from dj_plugins.video.sampled import Sampling, UsesFrames

_WHITE = 255


class FrameFilter(UsesFrames, MediaFilter):
    """A filter on sampled frames. `reduce_mode` joins what a subclass's `measure` yields."""

    abstract = True
    cost = 100.0

    frame_sampling_method: Sampling = "uniform"
    reduce_mode: Reduction = Field(
        default="avg",
        description="Whether a video's score is the mean, the highest or the lowest of its "
        "frames' scores.",
    )

    def measure(self, frames: Iterable[Frame]) -> Iterator[float]:
        """Yield the scores of one video's frames, for the first stat of `bounds`."""
        raise NotImplementedError

    def compute_stats(self, row: Row) -> Stats:
        scores = [reduced(list(self.measure(s)), self.reduce_mode) for s in row[self.frames]]
        return {self.bounds[0].stat: scores}


class VideoBlurFilter(FrameFilter):
    """Drop rows whose videos are blurred.

    Sharpness is the variance of the Laplacian of a frame's luma (0 to 255), and must lie from
    `min_sharpness` to `max_sharpness`. It depends on the resolution.
    """

    bounds = (Bounds("video_sharpness", "min_sharpness", "max_sharpness"),)

    min_sharpness: float = Field(default=20, description="The lowest sharpness that passes.")
    max_sharpness: float = Field(
        default=sys.float_info.max, description="The highest sharpness that passes."
    )

    def measure(self, frames: Iterable[Frame]) -> Iterator[float]:
        for frame in frames:
            luma = frame.grey.astype(np.int16)
            neighbours = luma[:-2, 1:-1] + luma[2:, 1:-1] + luma[1:-1, :-2] + luma[1:-1, 2:]
            laplacian = (neighbours - 4 * luma[1:-1, 1:-1]).astype(np.int32)
            if count := laplacian.size:
                total, squares = int(laplacian.sum()), int((laplacian * laplacian).sum())
                yield (squares * count - total * total) / count**2


class VideoBrightnessFilter(FrameFilter):
    """Drop rows whose videos are too dark or too bright.

    Brightness is a frame's mean luma, from 0 (black) to 1 (white), and must lie from
    `min_brightness` to `max_brightness`.
    """

    bounds = (Bounds("video_brightness", "min_brightness", "max_brightness"),)

    min_brightness: float = Field(
        default=0.08,
        description="The lowest brightness that passes, from 0 for black to 1 for white.",
    )
    max_brightness: float = Field(
        default=0.92,
        description="The highest brightness that passes, from 0 for black to 1 for white.",
    )

    def measure(self, frames: Iterable[Frame]) -> Iterator[float]:
        return (float(frame.grey.mean()) / _WHITE for frame in frames)


class VideoStaticFilter(FrameFilter):
    """Drop rows whose videos hardly change, such as a still picture with sound.

    Change is the mean absolute difference in luma between one sampled frame and the next, from 0
    to 1, and must lie from `min_change` to `max_change`. A single frame has none.
    """

    bounds = (Bounds("video_frame_change", "min_change", "max_change"),)

    min_change: float = Field(
        default=0.01, description="The least change between frames that passes, from 0 to 1."
    )
    max_change: float = Field(
        default=1.0, description="The most change between frames that passes, from 0 to 1."
    )

    def measure(self, frames: Iterable[Frame]) -> Iterator[float]:
        for earlier, later in pairwise(frames):
            first, second = earlier.grey, later.grey
            if first.shape != second.shape:
                second = np.asarray(later.image().resize(first.shape[::-1]).convert("L"))
            yield float((np.maximum(first, second) - np.minimum(first, second)).mean()) / _WHITE
