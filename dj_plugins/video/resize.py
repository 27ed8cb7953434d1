"""Resizing videos."""

import math
from typing import Any, Literal, Self

from pydantic import PositiveInt, model_validator

from dj_core import Access, Mapped, Row
from dj_plugins.media.filters import UNLIMITED
from dj_plugins.media.replacing import SOURCE_FILE, ReplacingMapper
from dj_plugins.media.sources import listed
from dj_plugins.video.encoding import output_suffix, transcode
from dj_plugins.video.filters import UsesVideoSizes


class VideoResizeResolutionMapper(UsesVideoSizes, ReplacingMapper):
    """Resize the videos that are outside a range of sizes, into new files.

    A video is scaled to be `min_width` to `max_width` pixels wide and `min_height` to `max_height`
    high. Where that cannot keep its shape, `force_original_aspect_ratio` restores the shape by a
    `decrease` or an `increase` of one edge, and edges are then multiples of `force_divisible_by`;
    under `disable` they are even. New files go to `save_dir`, or to a folder beside the source.

    Sizes are the coded ones, or with `apply_rotation` those that a player shows. A new file keeps
    the rotation of its source.
    """

    min_width: int = 1
    max_width: PositiveInt = UNLIMITED
    min_height: int = 1
    max_height: PositiveInt = UNLIMITED
    force_original_aspect_ratio: Literal["disable", "decrease", "increase"] = "disable"
    force_divisible_by: PositiveInt = 2

    @model_validator(mode="after")
    def _edges_are_even(self) -> Self:
        if self.force_original_aspect_ratio != "disable" and self.force_divisible_by % 2:
            raise ValueError(f"force_divisible_by is {self.force_divisible_by}; make it even")
        return self

    def declared_access(self) -> Access:
        return super().declared_access() | Access.of(writes=[self.video_key])

    def process(self, row: Row) -> Mapped:
        videos = row[self.videos]
        entries = list(listed(row.get(self.video_key)))
        update: dict[str, Any] = {}
        for at, video in enumerate(videos):
            if (size := self.new_size(*self._size_of(video))) is not None:
                if self.apply_rotation and video.is_sideways:
                    size = size[1], size[0]
                video.check_pixels(*size)
                path = self.new_path(video, row, self.save_dir, output_suffix(video))
                if not transcode(video, path, size):
                    raise video.undecodable()
                entries[at] = self._entry_like(entries[at], path)
                update[self.video_key] = self._field_like(row.get(self.video_key), entries)
                update[SOURCE_FILE] = self.origins(row, videos)
        return update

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
