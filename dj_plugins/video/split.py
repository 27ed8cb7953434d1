"""Cutting videos into clips of equal length."""

from collections.abc import Iterable, Iterator
from fractions import Fraction
from os import PathLike
from typing import Any, Self

from pydantic import Field, NonNegativeFloat, model_validator

from dj_core import Mapped, Row
from dj_plugins.media import NewMedia, SplittingMapper
from dj_plugins.video.encoding import encode_video
from dj_plugins.video.filters import Backend
from dj_plugins.video.loaded import LoadedVideo, UsesVideos


class VideoSplitByDurationMapper(UsesVideos, SplittingMapper):
    """Cut a row's videos into clips of equal length, which make a new row.

    The new row lists the clips, and a video's token in the text is repeated for each of its own.
    A field with a single video as bytes or `{bytes, path}` gives one row for each clip instead.
    """

    split_duration: float = Field(
        default=10, gt=0, allow_inf_nan=False, description="The length of a clip, in seconds."
    )
    overlap_duration: NonNegativeFloat = Field(
        default=0, description="The seconds that each clip shares with the next."
    )
    min_last_split_duration: float = Field(
        default=0, description="A last clip of fewer seconds is left out."
    )
    keep_original_sample: bool = Field(
        default=True, description="Whether the old row stays, ahead of the new ones."
    )
    video_backend: Backend = Field(
        default="ffmpeg", description="This has no effect, as PyAV cuts every video."
    )
    ffmpeg_extra_args: str = Field(
        default="", description="This must be empty, as no ffmpeg program is run."
    )
    legacy_split_by_text_token: bool = Field(
        default=True,
        description="Whether a video's token in the text is repeated for each of its clips.",
    )

    @model_validator(mode="after")
    def _can_be_done(self) -> Self:
        if self.overlap_duration >= self.split_duration:
            raise ValueError("overlap_duration must be less than split_duration")
        if self.ffmpeg_extra_args:
            raise ValueError("no ffmpeg program is run, so remove ffmpeg_extra_args")
        return self

    def process(self, row: Row) -> Mapped:
        if not (videos := row[self.videos]):
            return {}
        rows = self.split_files(row, videos, self._clips, self.video_special_token)
        return [{}, *rows] if self.keep_original_sample else rows

    def _clips(self, video: LoadedVideo) -> Iterator[NewMedia] | None:
        if video.duration <= self.split_duration:
            return None
        return (
            encode_video(video, start=start, end=end, part=part)
            for part, (start, end) in enumerate(self._spans(video.exact_duration))
        )

    def _spans(self, duration: Fraction) -> Iterator[tuple[Fraction, Fraction | None]]:
        length = Fraction(str(self.split_duration))
        start, step = Fraction(0), length - Fraction(str(self.overlap_duration))
        while start + length < duration:
            yield start, start + length
            start += step
        if float(duration - start) >= self.min_last_split_duration:
            yield start, None

    @property
    def _repeats_tokens(self) -> bool:
        return self.legacy_split_by_text_token

    def _gives_a_row_for_each_piece(self, value: Any) -> bool:
        # Recipes rely on a lone path's clips being a list, as they were in the first release.
        return not isinstance(value, str | PathLike) and super()._gives_a_row_for_each_piece(value)

    def _with_repeated_tokens(self, text: str, token: str, counts: Iterable[int]) -> str:
        end = self.eoc_special_token
        ended = "".join(chunk + end for chunk in text.split(end) if chunk.strip())
        return super()._with_repeated_tokens(ended, token, counts)
