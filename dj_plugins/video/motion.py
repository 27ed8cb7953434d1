"""Motion in a video, by dense optical flow."""

import math
import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from dj_core import Bounds, ReadsOptional, Row, Stats
from dj_plugins.image import LoadedImage
from dj_plugins.media import MediaFilter, require, thread_share
from dj_plugins.video.decoding import Decoder, Pixels
from dj_plugins.video.loaded import LoadedVideo, UsesVideos
from dj_plugins.video.sampled import as_frames, stored_frames

_NO_MOTION_MEASURED = -1.0
_FARNEBACK = ("pyr_scale", "levels", "winsize", "iterations", "poly_n", "poly_sigma", "flags")


class VideoMotionScoreFilter(UsesVideos, MediaFilter):
    """Keep rows by how much their videos move.

    The score is the mean length, in pixels, of the Farneback optical flow between frames taken at
    `sampling_fps`, and must lie from `min_score` to `max_score`. A video of one frame scores -1.
    """

    cost = 20_000.0
    forkable = False
    bounds = (Bounds("video_motion_score", "min_score", "max_score"),)

    min_score: float = Field(default=0.25, description="The lowest score that passes.")
    max_score: float = Field(
        default=sys.float_info.max, description="The highest score that passes."
    )
    frame_field: ReadsOptional[str | None] = Field(
        default=None,
        description="A field with a list of images for each video, which are used in place of its "
        "frames where a row has them.",
    )
    sampling_fps: PositiveFloat = Field(
        default=2, description="How many frames a second are compared."
    )
    original_fps: PositiveFloat | None = Field(
        default=None,
        description="The rate of the frames in `frame_field`. Without it, all of them are "
        "compared.",
    )
    size: PositiveInt | tuple[PositiveInt] | tuple[PositiveInt, PositiveInt] | None = Field(
        default=None,
        description="The length of the short edge, or of both edges, to which frames are resized "
        "first.",
    )
    max_size: PositiveInt | None = Field(
        default=None, description="The most pixels that the long edge of a resized frame may have."
    )
    divisible: PositiveInt = Field(
        default=1, description="The edges of a frame are rounded down to multiples of this number."
    )
    relative: bool = Field(
        default=False,
        description="Whether the score is divided by the length of the frame's diagonal.",
    )
    if_output_optical_flow: bool = Field(
        default=False, description="Whether to add the flow itself, which is large, to the stats."
    )
    optical_flow_key: str = Field(
        default="video_optical_flow", description="The name of the stat that holds the flow."
    )
    pyr_scale: float = Field(
        default=0.5,
        gt=0,
        lt=1,
        description="The size of each layer of OpenCV's image pyramid, as a share of the one "
        "before.",
    )
    levels: PositiveInt = Field(default=3, description="The number of layers in the image pyramid.")
    winsize: PositiveInt = Field(
        default=15, description="The width in pixels of the window over which the flow is averaged."
    )
    iterations: PositiveInt = Field(
        default=3, description="The number of rounds at each layer of the pyramid."
    )
    poly_n: PositiveInt = Field(
        default=5,
        description="The size of the neighbourhood to which a polynomial is fitted at each pixel.",
    )
    poly_sigma: float = Field(
        default=1.2, description="The standard deviation of the Gaussian that smooths that fit."
    )
    flags: int = Field(
        default=0,
        description="OpenCV's flags for `calcOpticalFlowFarneback`, such as 256 for a Gaussian "
        "window.",
    )

    def preflight(self) -> None:
        require(self.entry_name, "media", "cv2")

    def setup(self) -> None:
        import cv2

        cv2.setNumThreads(min(cv2.getNumThreads(), thread_share()))

    def compute_stats(self, row: Row) -> Stats:
        if self.frame_field and row.get(self.frame_field) is not None:
            stored = stored_frames(row, self.frame_field, self)
            measured = [self._measure(self._from_images(images)) for images in stored]
        else:
            measured = [self.motion_of(video) for video in row[self.videos]]
        stats: dict[str, Any] = {"video_motion_score": [score for score, _ in measured]}
        if self.if_output_optical_flow:
            stats[self.optical_flow_key] = [flows for _, flows in measured]
        return stats

    def motion_of(self, video: LoadedVideo) -> tuple[float, list[Any]]:
        """Return the score, and the flows if they are to be exported."""
        return self._measure(self._from_video(video))

    def _measure(self, frames: Iterable[Pixels]) -> tuple[float, list[Any]]:
        import cv2

        options = {name: getattr(self, name) for name in _FARNEBACK}
        scores, flows = [], []
        for earlier, later in pairwise(cv2.cvtColor(f, cv2.COLOR_RGB2GRAY) for f in frames):
            if earlier.shape != later.shape:  # Files that were joined may differ in size.
                earlier = cv2.resize(earlier, later.shape[::-1], interpolation=cv2.INTER_AREA)
            flow = cv2.calcOpticalFlowFarneback(earlier, later, None, **options)
            length = float(np.hypot(flow[..., 0], flow[..., 1]).mean())
            scores.append(length / math.hypot(*later.shape) if self.relative else length)
            if self.if_output_optical_flow:
                flows.append(flow.tolist())
        return sum(scores) / len(scores) if scores else _NO_MOTION_MEASURED, flows

    def _step(self, fps: float) -> int:
        return max(round(fps / min(self.sampling_fps, fps)), 1)

    def _from_video(self, video: LoadedVideo) -> Iterator[Pixels]:
        step = max(min(self._step(video.fps), video.frame_count - 1), 1)
        with video.container() as container:
            index, decoder = -1, Decoder(video, container)
            for index, (_, frame) in enumerate(decoder.frames()):
                # Data-Juicer takes frames 0, 1, step, 2 * step..., so frame 1 twice at a step of 1.
                if times := (index == 1) + (index % step == 0):
                    yield from [self._resized(decoder.rgb(frame))] * times
            if index < 0:
                raise video.undecodable()

    def _from_images(self, images: Sequence[LoadedImage]) -> Iterator[Pixels]:
        step = self._step(self.original_fps) if self.original_fps else 1
        for frame in as_frames(images[::step]):
            yield self._resized(frame.array) if self.size or self.max_size else frame.array

    def _resized(self, frame: Pixels) -> Pixels:
        import cv2

        height, width = frame.shape[:2]
        short, long = sorted((height, width))
        edges = (self.size,) if isinstance(self.size, int) else self.size or ()
        if len(edges) == 1:
            short, long = edges[0], int(edges[0] * long / short)
        elif edges:
            short, long = sorted(edges)
        if self.max_size and long > self.max_size:
            short, long = int(short * (self.max_size / long)), self.max_size
        short, long = (max(edge // self.divisible, 1) * self.divisible for edge in (short, long))
        shape = (short, long) if width >= height else (long, short)
        if shape == (height, width):
            return frame
        # OpenCV takes the width first. Data-Juicer passes the height, and thresholds depend on it.
        return np.asarray(cv2.resize(frame, shape, interpolation=cv2.INTER_AREA))
