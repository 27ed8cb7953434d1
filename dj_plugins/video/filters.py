"""Video filters on the size and the length."""

import math
from fractions import Fraction
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from dj_core import Bounds, Row, Stats
from dj_plugins.media import DurationFilter, MediaFilter, Range, ShapeFilter
from dj_plugins.video.loaded import LoadedVideo, UsesVideos

Backend = Literal["ffmpeg", "av"]
"""The values of Data-Juicer's parameter `video_backend`. PyAV reads the file under both."""

_TEN_DECIMALS = 10**10


def _fraction(ratio: str | float) -> Fraction:
    return Fraction(str(ratio).replace(":", "/"))


def _readable(ratio: Any) -> Any:
    try:
        _fraction(ratio)
    except (ValueError, ZeroDivisionError):
        raise ValueError(f"{ratio!r} is not a ratio; write it like 16/9 or 1.78") from None
    return ratio


Ratio = Annotated[str | float, AfterValidator(_readable)]


def _bound(ratio: str | float) -> float:
    """Return the bound that acts as `ratio` does on ratios rounded to ten decimals."""
    scaled = _fraction(ratio) * _TEN_DECIMALS
    threshold = scaled if scaled.denominator == 1 else math.floor(scaled) + Fraction(1, 2)
    return float(threshold / _TEN_DECIMALS)


class UsesVideoSizes(UsesVideos):
    """Lets an op measure videos as they are shown. Data-Juicer measures them as they are coded."""

    apply_rotation: bool = Field(
        default=False,
        description="Whether sizes are those that a player shows, instead of the coded ones. "
        "Finding out decodes one frame.",
    )

    def _size_of(self, video: LoadedVideo) -> tuple[int, int]:
        size = video.width, video.height
        return size[::-1] if self.apply_rotation and video.is_sideways else size


class VideoAspectRatioFilter(UsesVideoSizes, MediaFilter):
    """Keep rows by the aspect ratio of their videos.

    Width over height must lie from `min_ratio` to `max_ratio`, written like `9/16`, `"16:9"` or
    `1.78`. The size is the coded one, or with `apply_rotation` the one that a player shows.

    As in Data-Juicer, the ratio is rounded to ten decimals for the test, so a 16:9 video is just
    above `max_ratio: 16/9`. Write `1.78` to keep it.
    """

    cost = 20.0
    bounds = (Bounds("video_aspect_ratios", "min_ratio", "max_ratio"),)

    min_ratio: Ratio = Field(
        default="9/21",
        description="The lowest width over height that passes, written like `9/16` or `0.56`.",
    )
    max_ratio: Ratio = Field(
        default="21/9",
        description="The highest width over height that passes, written like `16/9` or `1.78`.",
    )

    @model_validator(mode="after")
    def _ratios_are_in_order(self) -> Self:
        if _fraction(self.min_ratio) > _fraction(self.max_ratio):
            raise ValueError(
                f"min_ratio ({self.min_ratio}) is above max_ratio ({self.max_ratio}); swap them, "
                "and quote a ratio with a colon, which YAML reads as minutes and seconds"
            )
        return self

    @cached_property
    def ranges(self) -> list[Range]:
        return [("video_aspect_ratios", _bound(self.min_ratio), _bound(self.max_ratio))]

    def compute_stats(self, row: Row) -> Stats:
        sizes = map(self._size_of, row[self.videos])
        return {"video_aspect_ratios": [width / height for width, height in sizes]}


class VideoDurationFilter(UsesVideos, DurationFilter):
    """Keep rows by the length of their videos.

    `min_duration` and `max_duration` are seconds.
    """

    bounds = (Bounds("video_duration", "min_duration", "max_duration"),)

    video_backend: Backend = Field(
        default="ffmpeg",
        description="PyAV reads the length under either value. `ffmpeg` rounds it to six "
        "decimals, as ffprobe does.",
    )

    def compute_stats(self, row: Row) -> Stats:
        exact = [video.duration for video in row[self.videos]]
        return {
            "video_duration": exact if self.video_backend == "av" else [round(s, 6) for s in exact]
        }


class VideoResolutionFilter(UsesVideoSizes, ShapeFilter):
    """Keep rows by the width and height of their videos.

    A video must be `min_width` to `max_width` pixels wide and `min_height` to `max_height` high.
    The size is the coded one, or with `apply_rotation` the one that a player shows.
    """

    cost = 20.0
    bounds = (
        Bounds("video_width", "min_width", "max_width"),
        Bounds("video_height", "min_height", "max_height"),
    )

    def compute_stats(self, row: Row) -> Stats:
        sizes = list(map(self._size_of, row[self.videos]))
        return {
            "video_width": [width for width, _ in sizes],
            "video_height": [height for _, height in sizes],
        }
