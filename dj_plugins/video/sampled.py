"""The `sampled_frames` inter-var."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from fractions import Fraction
from functools import partial
from typing import Any, Literal

import numpy as np
from pydantic import Field, PositiveInt, model_validator

from dj_core import InterVar, ReadsOptional, Row, Shared
from dj_plugins.image import LoadedImage
from dj_plugins.media import DECODE_CACHE, files_of, listed
from dj_plugins.video.loaded import Frame, LoadedVideo, UsesVideos, VideoParams

Sampling = Literal["all_keyframes", "uniform"]
"""The ways to pick a video's frames: all its key frames, or some evenly spaced ones."""


class FrameSample:
    """Some frames of one video. Iterate over it as often as you like.

    The first loop decodes them. They are kept if they fit the budget, and otherwise decoded one
    at a time for each loop.
    """

    def __init__(self, name: str, decode: Callable[[], Iterable[Frame]], budget: int) -> None:
        self.name = name
        """The name of the video, for messages."""
        self._decode = decode
        self._budget = budget

    def __iter__(self) -> Iterator[Frame]:
        """Yield the frames in order."""
        if (held := DECODE_CACHE.get(self)) is not None:
            yield from held
            return
        frames, size = list[Frame](), 0
        rest = iter(self._decode())
        for frame in rest:
            frames.append(frame)
            size += frame.array.nbytes * 4 // 3  # With its grey copy.
            if not DECODE_CACHE.make_room(size, self._budget):
                while frames:
                    yield frames.pop(0)
                yield from rest
                return
        DECODE_CACHE.put(self, frames, size, self._budget)
        yield from frames

    def release(self) -> None:
        """Free the frames that are kept. A later loop decodes them again."""
        DECODE_CACHE.drop(self)


def spread(start: Fraction, end: Fraction, count: int) -> list[Fraction]:
    """Return evenly spaced times that include both ends. A single one is in the middle."""
    if count == 1:
        return [(start + end) / 2]
    return [start + (end - start) * at / (count - 1) for at in range(count)]


def uniform_frames(video: LoadedVideo, count: int) -> Iterator[Frame]:
    count = max(1, min(count, video.frame_count))
    return video.frames_at(spread(Fraction(0), video.exact_duration, count))


def stored_frames(row: Row, field: str, params: VideoParams) -> list[Sequence[LoadedImage]]:
    """Return the images in a field that holds a list of frames for each video."""
    return [
        files_of(LoadedImage, row, field, frames, None, params.max_pixels, params.media_memory)
        for frames in listed(row.get(field))
    ]


def as_frames(images: Iterable[LoadedImage]) -> Iterator[Frame]:
    """Yield the images as frames. They have no times, so each gets its position as its time."""
    for position, image in enumerate(images):
        try:
            frame = Frame(position, image.array())
        finally:
            image.release()
        yield frame


class FrameParams(VideoParams):
    frame_sampling_method: Sampling = Field(
        default="all_keyframes",
        description="`all_keyframes` takes a video's key frames, and `uniform` takes `frame_num` "
        "evenly spaced ones.",
    )
    frame_num: PositiveInt = Field(
        default=3,
        description="How many frames `uniform` takes, and the most that are taken from "
        "`frame_field`. A single one comes from the middle of a video.",
    )
    frame_field: ReadsOptional[str | None] = Field(
        default=None,
        description="A field with a list of images for each video, which are used in place of its "
        "frames where a row has them.",
    )


class KeyedBySampling(FrameParams):
    """Drops `frame_num` where it is unused, so that ops that differ only in it share frames."""

    @model_validator(mode="before")
    @classmethod
    def _without_unused_count(cls, params: dict[str, Any]) -> dict[str, Any]:
        counts = params.get("frame_sampling_method") == "uniform" or params.get("frame_field")
        return params if counts else {k: v for k, v in params.items() if k != "frame_num"}


class SampledFrames(KeyedBySampling, UsesVideos, InterVar[tuple[FrameSample, ...]]):
    """Frames from each of a row's videos: its key frames, or `frame_num` evenly spaced ones."""

    cost = 5000.0

    def compute(self, row: Row) -> tuple[FrameSample, ...]:
        if self.frame_field and row.get(self.frame_field) is not None:
            stored = stored_frames(row, self.frame_field, self)
            return tuple(self._from_images(images) for images in stored)
        return tuple(self._from_video(video) for video in row[self.videos])

    def close(self, value: tuple[FrameSample, ...]) -> None:
        for sample in value:
            sample.release()

    def _from_video(self, video: LoadedVideo) -> FrameSample:
        uniform = self.frame_sampling_method == "uniform"
        decode = partial(uniform_frames, video, self.frame_num) if uniform else video.key_frames
        return FrameSample(video.path or video.name, decode, self.media_memory)

    def _from_images(self, images: Sequence[LoadedImage]) -> FrameSample:
        if len(images) > self.frame_num:
            images = [
                images[at] for at in np.linspace(0, len(images) - 1, self.frame_num, dtype=int)
            ]
        return FrameSample(str(self.frame_field), partial(as_frames, images), self.media_memory)


class UsesFrames(FrameParams):
    """Gives an op or inter-var `self.frames` and the parameters that go with it."""

    frames = Shared(SampledFrames)
    """`row[self.frames]` has a `FrameSample` for each of the row's videos."""
