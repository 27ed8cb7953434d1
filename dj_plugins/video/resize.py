"""Resizing videos."""

import math
from typing import Literal, Self

from pydantic import Field, PositiveInt, model_validator

from dj_core import Mapped, Row
from dj_plugins.media import UNLIMITED, NewMedia, ReplacingMapper
from dj_plugins.video.encoding import encode_video
from dj_plugins.video.filters import UsesVideoSizes
from dj_plugins.video.loaded import LoadedVideo


class VideoResizeResolutionMapper(UsesVideoSizes, ReplacingMapper):
    """Resize the videos that are outside a range of sizes.

    A video is scaled to be `min_width` to `max_width` pixels wide and `min_height` to `max_height`
    high. It keeps its sound and its rotation.
    """

    min_width: int = Field(
        default=1, description="A narrower video is enlarged to this many pixels."
    )
    max_width: PositiveInt = Field(
        default=UNLIMITED, description="A wider video is reduced to this many pixels."
    )
    min_height: int = Field(default=1, description="A lower video is enlarged to this many pixels.")
    max_height: PositiveInt = Field(
        default=UNLIMITED, description="A higher video is reduced to this many pixels."
    )
    force_original_aspect_ratio: Literal["disable", "decrease", "increase"] = Field(
        default="disable",
        description="Where the limits cannot keep a video's shape, `decrease` or `increase` "
        "restores it by changing one edge, and `disable` lets it change.",
    )
    force_divisible_by: PositiveInt = Field(
        default=2,
        description="The even number of which both edges are multiples, unless "
        "`force_original_aspect_ratio` is `disable`, which only makes them even.",
    )

    @model_validator(mode="after")
    def _edges_are_even(self) -> Self:
        if self.force_original_aspect_ratio != "disable" and self.force_divisible_by % 2:
            raise ValueError(f"force_divisible_by is {self.force_divisible_by}; make it even")
        return self

    def process(self, row: Row) -> Mapped:
        return self.replace_files(row, row[self.videos], self._resized)

    def _resized(self, video: LoadedVideo) -> NewMedia | None:
        if (size := self.new_size(*self._size_of(video))) is None:
            return None
        if self.apply_rotation and video.is_sideways:
            size = size[1], size[0]
        video.check_pixels(*size)
        return encode_video(video, size=size)

    def new_size(self, width: float, height: float) -> tuple[int, int] | None:
        """Return the size to scale to, or `None` for a size that is in range."""
        widths, heights = (self.min_width, self.max_width), (self.min_height, self.max_height)
        if _clamped(width, widths) == width and _clamped(height, heights) == height:
            return None
        shape, mode = width / height, self.force_original_aspect_ratio
        if (fitted := _clamped(width, widths)) != width:
            width, height = fitted, fitted / shape
        if (fitted := _clamped(height, heights)) != height:
            width, height = fitted * shape, fitted
        unit = 2 if mode == "disable" else self.force_divisible_by
        width, height = _aligned(width, widths, unit), _aligned(height, heights, unit)
        if mode != "disable" and width / height != shape:
            if (width / height < shape) == (mode == "increase"):
                width = height * shape
            else:
                height = width / shape
        return max(round(width / unit), 1) * unit, max(round(height / unit), 1) * unit


def _clamped(edge: float, limits: tuple[int, int]) -> float:
    return min(max(edge, limits[0]), limits[1])


def _aligned(edge: float, limits: tuple[int, int], unit: int) -> int:
    """Round an edge up to a multiple of the unit, or down if that would pass the upper limit."""
    return max(min(math.ceil(int(max(edge, limits[0])) / unit), limits[1] // unit), 1) * unit
