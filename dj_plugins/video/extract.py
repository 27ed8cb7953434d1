"""Saving frames of videos as images."""

import io
from collections.abc import Iterable
from fractions import Fraction
from typing import Any, Literal

from pydantic import Field, PositiveInt

from dj_core import Access, Mapped, Row, Shared
from dj_plugins.media import FileMapper, write_bytes
from dj_plugins.video.filters import Backend
from dj_plugins.video.loaded import Frame, LoadedVideo, UsesVideos
from dj_plugins.video.sampled import SampledFrames, spread


class VideoExtractFramesMapper(UsesVideos, FileMapper):
    """Save frames of a row's videos as JPEG images.

    `frame_field` gets a list of frames for each video: their paths, or with `output_format: bytes`
    the images themselves. A row that has frames there already is left as it is.
    """

    frame_sampling_method: Literal["all_keyframes", "all_frames", "uniform"] = Field(
        default="all_keyframes",
        description="Whether to save the key frames, every frame, or `frame_num` evenly spaced "
        "ones.",
    )
    output_format: Literal["path", "bytes"] = Field(
        default="path",
        description="`path` saves the frames as files and lists their paths, even for a video that "
        "the row holds. `bytes` puts the images in the row and writes no file, which suits shards "
        "and Parquet.",
    )
    frame_num: PositiveInt = Field(default=3, description="How many frames `uniform` takes.")
    duration: float = Field(
        default=0,
        ge=0,
        allow_inf_nan=False,
        description="Above 0, the video is sampled in spans of this many seconds: `uniform` takes "
        "`frame_num` frames from each whole span, and `all_keyframes` adds the first "
        "frame of each.",
    )
    frame_dir: str | None = Field(
        default=None,
        description="The folder for the frames. By default, they go to a folder beside the source.",
    )
    frame_key: str | None = Field(
        default=None, description="The old name of `frame_field`, which it overrides."
    )
    frame_field: str = Field(
        default="video_frames", description="The field that gets a list of frames for each video."
    )
    legacy_split_by_text_token: bool = Field(
        default=True,
        description="This has no effect, as every video is read whatever the text says.",
    )
    video_backend: Backend = Field(
        default="av", description="This has no effect, as PyAV reads every video."
    )

    frames = Shared(SampledFrames, when=lambda op: op.shares_frames, frame_field=None)

    @property
    def shares_frames(self) -> bool:
        return self.frame_sampling_method != "all_frames" and not self.duration

    @property
    def target(self) -> str:
        return self.frame_key or self.frame_field

    def declared_access(self) -> Access:
        return super().declared_access() | Access.of(optional=[self.target], writes=[self.target])

    def process(self, row: Row) -> Mapped:
        if row.get(self.target) or not (videos := row[self.videos]):
            return {}
        samples = row[self.frames] if self.shares_frames else map(self._frames_of, videos)
        pairs = zip(videos, samples, strict=True)
        return {self.target: [self._saved(video, frames, row) for video, frames in pairs]}

    def _frames_of(self, video: LoadedVideo) -> Iterable[Frame]:
        if self.frame_sampling_method == "all_frames":
            return video.frames()
        span = min(Fraction(str(self.duration)), video.exact_duration) or Fraction(1)
        if self.frame_sampling_method == "all_keyframes":
            starts = [span * at for at in range(-(-video.exact_duration // span))]
            # A time that came through a float may be a hair after its frame.
            keys = [Fraction(key.time) - Fraction(1, 10**6) for key in video.key_frames()]
            return video.frames_at(sorted(starts + keys))
        last_frame = max(span - 1 / Fraction(video.fps).limit_denominator(), Fraction(0))
        offsets = spread(Fraction(0), last_frame, self.frame_num)
        spans = range(max(video.exact_duration // span, 1))
        return video.frames_at([span * at + offset for at in spans for offset in offsets])

    def _saved(self, video: LoadedVideo, frames: Iterable[Frame], row: Row) -> list[Any]:
        images = map(_jpeg, frames)
        if self.output_format == "bytes":
            return list(images)
        folder = self.new_path(video, row, self.frame_dir, "")
        return [write_bytes(folder / f"frame_{at}.jpg", image) for at, image in enumerate(images)]


def _jpeg(frame: Frame) -> bytes:
    encoded = io.BytesIO()
    frame.image().save(encoded, "JPEG")
    return encoded.getvalue()
