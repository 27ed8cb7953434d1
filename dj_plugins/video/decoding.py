"""Decodes a video stream: all its frames, its key frames, or those at given times."""

from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from dj_plugins.image import flattened
from dj_plugins.media import ContainerFile, demux, is_indexed, thread_share
from dj_plugins.video.orientation import Matrix, display_matrix, upright
from dj_plugins.video.timeline import (
    Timeline,
    frame_rate,
    from_all_packets,
    from_both_ends,
    stated_timeline,
)

if TYPE_CHECKING:
    from av import VideoFrame
    from av.container import InputContainer

Pixels = NDArray[np.uint8]

Timed = tuple[Fraction, "VideoFrame"]
"""Seconds from the start of the stream, and the frame shown then."""

_SEEK_BACK_SECONDS = (0, 1, 8)
_MOST_THREADS = 4


def video_stream(file: ContainerFile, container: "InputContainer") -> Any:
    """Return the first video stream. An audio file's cover picture is not one."""
    for stream in container.streams.video:
        if not stream.disposition & stream.disposition.attached_pic:
            if stream.codec_context is None or not (stream.width and stream.height):
                raise file.error("has a video stream that is corrupt, or of an unknown codec")
            file.check_pixels(stream.width, stream.height)
            return stream
    raise file.error("has no video stream")


class TimedFile(ContainerFile):
    """A video file that knows when its frames are shown."""

    @cached_property
    def timeline(self) -> Timeline:
        """The video stream's times: from the header if it is exact, and otherwise measured."""
        with self.header_container() as container:
            if timeline := stated_timeline(container, video_stream(self, container)):
                return timeline
            has_index = is_indexed(container)
        if has_index:
            with self.container() as container:
                if timeline := from_both_ends(container, video_stream(self, container)):
                    return timeline
        with self.container() as container:
            return from_all_packets(container, video_stream(self, container))


class Decoder:
    """Makes one pass over the video stream of a container."""

    def __init__(self, file: TimedFile, container: "InputContainer") -> None:
        from av.video.reformatter import VideoReformatter

        self.file = file
        self.container = container
        self.stream = video_stream(file, container)
        self.stream.codec_context.thread_count = min(thread_share(), _MOST_THREADS)
        self.timeline = stated_timeline(container, self.stream) or file.timeline
        self._start = round(self.timeline.origins[0] / self.stream.time_base)
        self._is_indexed = is_indexed(container)
        self._period = 1 / frame_rate(self.stream)
        self._time = -self._period
        self._packet_number = self._frame_number = -1
        self._first_packet = 0
        self.matrix: Matrix | None = None
        """The display matrix, once a frame has been decoded."""
        self._has_decoded = False
        # PyAV's own is kept for each thread, and hangs in a worker if it was used before the fork.
        self._reformatter = VideoReformatter()

    def reformat(self, frame: "VideoFrame", **options: Any) -> "VideoFrame":
        """Convert a frame to a format without transparency, and perhaps to another size."""
        if frame.format.has_palette or any(part.is_alpha for part in frame.format.components):
            frame = _flattened(self._reformatter.reformat(frame, format="rgba", threads=1))
        return self._reformatter.reformat(frame, threads=1, **options)

    def rgb(self, frame: "VideoFrame") -> Pixels:
        """Return the frame's pixels the way up that a player shows them."""
        stored = self.reformat(frame, format="rgb24").to_ndarray()
        return np.ascontiguousarray(upright(stored, self.matrix), np.uint8)

    def skip_to(self, time: Fraction) -> None:
        """In a file without an index, decode nothing before the last key frame up to `time`."""
        if not self._is_indexed and not self._must_count_frames():
            ticks, latest = self.timeline.ticks, time / self.stream.time_base
            earlier = (at for at in self.timeline.key_packets if ticks[at] <= latest)
            self._first_packet = max(earlier, default=0) if time else 0

    def decode(self, packet: Any) -> Iterator[Timed]:
        """Decode the next packet. Without an index, none may be left out."""
        if packet.size and not self._is_indexed:
            # The decoder passes these on to the frames, which so find their place in the timeline.
            self._packet_number += 1
            if self._packet_number < self._first_packet:
                return
            packet.pts = packet.dts = self._packet_number
        for frame in packet.decode():
            self.file.check_pixels(frame.width, frame.height)
            if not self._has_decoded:
                self._has_decoded, self.matrix = True, display_matrix(frame)
            stated = self._stated_time(frame)
            trusted = stated is not None and (stated > self._time or self._is_indexed)
            self._time = stated if stated is not None and trusted else self._time + self._period
            yield self._time, frame

    def _stated_time(self, frame: "VideoFrame") -> Fraction | None:
        if frame.pts is None:
            return None
        if self._is_indexed:
            return self._seconds(frame.pts)
        number, ticks = frame.pts, self.timeline.ticks
        if self._must_count_frames():
            # `dts` is the packet that released the frame, which shows if some gave no frame.
            at_least = 0 if frame.dts is None else frame.dts - self.stream.reorder_depth
            number = self._frame_number = max(self._frame_number + 1, at_least)
        return Fraction(ticks[number] * self.stream.time_base) if number < len(ticks) else None

    def _must_count_frames(self) -> bool:
        """Whether frames are stored out of order, and the file does not say when each is shown."""
        return self.timeline.in_display_order and bool(self.stream.has_b_frames)

    def frames(self) -> Iterator[Timed]:
        """Yield every frame from the container's current position."""
        for packet in self.file.packets(self.container, self.stream):
            yield from self.decode(packet)

    def key_frames(self) -> Iterator[Timed]:
        if self._must_count_frames():
            yield from (timed for timed in self.frames() if timed[1].key_frame)
            return
        self.stream.codec_context.skip_frame = "NONKEY"
        for packet in self.file.packets(self.container, self.stream):
            if packet.is_keyframe or not packet.size:
                yield from self.decode(packet)
            else:
                self._packet_number += 1

    def seek_points(self, times: Sequence[Fraction]) -> list[tuple[int, Fraction]] | None:
        """Return, for each time, where to seek to and the time of the key frame found there.

        Returns `None` if seeking is unreliable. The container is then no longer at its start.
        """
        from av import FFmpegError

        try:
            first = self._next_key_frame()
            points = (
                [] if first is None else [self._seek_point_before(max(t, first)) for t in times]
            )
        except FFmpegError:
            return None
        return [point for point in points if point] if points and all(points) else None

    def frames_at(
        self, times: Sequence[Fraction], points: Sequence[tuple[int, Fraction]] | None
    ) -> Iterator[Timed]:
        """Yield the first frame at or after each ascending time, or else the last, once each."""
        frames, latest = self.frames(), None
        for at, time in enumerate(times):
            if latest is not None and latest[0] >= time:
                continue
            if points and (latest is None or points[at][1] > latest[0]):
                self.container.seek(points[at][0], stream=self.stream)
                frames = self.frames()
            if (found := _first_from(frames, time)) is None:
                return
            yield (latest := found)

    def _seek_point_before(self, time: Fraction) -> tuple[int, Fraction] | None:
        # A seek goes by decoding time, so it can land on a key frame that is shown too late.
        for back in _SEEK_BACK_SECONDS:
            position = self._start + int((time - back) / self.stream.time_base)
            self.container.seek(position, stream=self.stream)
            if (landed := self._next_key_frame()) is not None and landed <= time:
                return position, landed
        return None

    def _next_key_frame(self) -> Fraction | None:
        packet = next(demux(self.container, self.stream))
        return self._seconds(packet.pts) if packet.is_keyframe and packet.pts is not None else None

    def _seconds(self, pts: int) -> Fraction:
        return Fraction((pts - self._start) * self.stream.time_base)


def _flattened(rgba: "VideoFrame") -> "VideoFrame":
    from av import VideoFrame
    from PIL.Image import fromarray

    return VideoFrame.from_ndarray(np.asarray(flattened(fromarray(rgba.to_ndarray()))), "rgb24")


def _first_from(frames: Iterable[Timed], time: Fraction) -> Timed | None:
    timed = None
    for timed in frames:
        if timed[0] >= time:
            break
    return timed
