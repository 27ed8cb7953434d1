"""The `loaded_videos` inter-var."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import Field

from dj_core import ReadsOptional, Row, Shared
from dj_plugins.media import (
    LoadedFiles,
    MediaError,
    PixelParams,
    files_of,
    format_of,
    is_indexed,
    require,
)
from dj_plugins.video.decoding import Decoder, Pixels, Timed, TimedFile, video_stream
from dj_plugins.video.orientation import is_sideways
from dj_plugins.video.timeline import frame_rate

if TYPE_CHECKING:
    from PIL.Image import Image


@dataclass(frozen=True, eq=False)
class Frame:
    """One decoded frame. Its arrays are read-only."""

    time: float
    """Seconds from the start of the video."""
    array: Pixels
    """Upright RGB, of shape (height, width, 3)."""

    def __post_init__(self) -> None:
        self.array.flags.writeable = False

    @cached_property
    def grey(self) -> Pixels:
        """Luma from 0 to 255, of shape (height, width)."""
        return np.asarray(self.image().convert("L"))

    def image(self) -> "Image":
        """Return the frame as a Pillow image, which the caller may change."""
        from PIL.Image import fromarray

        return fromarray(self.array)


@dataclass(frozen=True)
class _Header:
    width: int
    height: int
    fps: Fraction
    frame_count: int
    indexed: bool


class LoadedVideo(TimedFile):
    """One file's first video stream. `width` and `height` are as coded, and frames are upright."""

    @property
    def width(self) -> int:
        """The coded width in pixels."""
        return self._header.width

    @property
    def height(self) -> int:
        """The coded height in pixels."""
        return self._header.height

    @cached_property
    def is_sideways(self) -> bool:
        """Whether a player gives the video a quarter turn. Finding out decodes one frame."""
        with self.container() as container:
            decoder = Decoder(self, container)
            if next(decoder.frames(), None) is None:
                raise self.undecodable()
            return is_sideways(decoder.matrix)

    @property
    def fps(self) -> float:
        """The frames in one second, as the header states them."""
        return float(self._header.fps)

    @property
    def frame_count(self) -> int:
        """The number of frames. For Matroska, it is estimated from the duration."""
        counted = self._header.frame_count or len(self.timeline.ticks)
        return counted or round(self.exact_duration * self._header.fps)

    @property
    def duration(self) -> float:
        """The seconds from the start of the first frame to the end of the last."""
        return float(self.exact_duration)

    @property
    def exact_duration(self) -> Fraction:
        """The length in seconds, without rounding."""
        return self.timeline.duration

    def frames(self) -> Iterator[Frame]:
        """Yield every frame. They are decoded one at a time, and not cached."""
        with self.container() as container:
            decoder = Decoder(self, container)
            yield from self._converted(decoder, decoder.frames())

    def key_frames(self) -> Iterator[Frame]:
        """Yield the key frames, or the first frame if none is marked as one."""
        with self.container() as container:
            decoder = Decoder(self, container)
            keys = (Frame(float(time), decoder.rgb(key)) for time, key in decoder.key_frames())
            if (first := next(keys, None)) is not None:
                yield first
                yield from keys
                return
        yield from self.frames_at([Fraction(0)])

    def frames_at(self, times: Sequence[Fraction]) -> Iterator[Frame]:
        """Yield the first frame at or after each ascending time, or else the last, once each."""
        if self._header.indexed:
            with self.container() as container:
                decoder = Decoder(self, container)
                if points := decoder.seek_points(times):
                    yield from self._converted(decoder, decoder.frames_at(times, points))
                    return
        with self.container() as container:
            decoder = Decoder(self, container)
            yield from self._converted(decoder, decoder.frames_at(times, None))

    def _converted(self, decoder: Decoder, frames: Iterable[Timed]) -> Iterator[Frame]:
        frame = None
        for time, frame in frames:
            yield Frame(float(time), decoder.rgb(frame))
        if frame is None:
            raise self.undecodable()

    def undecodable(self) -> MediaError:
        """Return the error to raise when the file gives no frame."""
        return self.error("has no frame that can be decoded; replace the file")

    @cached_property
    def _header(self) -> _Header:
        with self.header_container() as container:
            stream: Any = video_stream(self, container)
            return _Header(
                stream.width,
                stream.height,
                frame_rate(stream),
                stream.frames if format_of(container) == "mov" else 0,
                is_indexed(container),
            )


class VideoParams(PixelParams):
    video_key: ReadsOptional[str] = Field(
        default="videos",
        description="The field with the videos: a path, bytes or `{bytes, path}`, alone or in a "
        "list.",
    )


class LoadedVideos(VideoParams, LoadedFiles[LoadedVideo]):
    """A row's videos: sizes and durations from their headers, and frames decoded on demand."""

    max_batch_rows = 8

    def preflight(self) -> None:
        require(self.entry_name, "media", "av", "PIL")

    def compute(self, row: Row) -> tuple[LoadedVideo, ...]:
        key, limit = self.video_key, self.max_pixels
        return files_of(LoadedVideo, row, key, row.get(key), None, limit, self.media_memory)


class UsesVideos(VideoParams):
    """Gives an op or inter-var `self.videos` and the parameters that go with it."""

    videos = Shared(LoadedVideos)
    """`row[self.videos]` has a `LoadedVideo` for each of the row's files."""

    @property
    def media_fields(self) -> tuple[str, ...]:
        """The field that a `ReplacingMapper` writes."""
        return (self.video_key,)
