"""Ways through a video stream that decode only the frames wanted."""

from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from dj_plugins.media.containers import ContainerFile, is_indexed
from dj_plugins.media.needs import thread_share

if TYPE_CHECKING:
    from av import VideoFrame
    from av.container import InputContainer

Pixels = NDArray[np.uint8]

Timed = tuple[Fraction, "VideoFrame"]
"""Seconds from the start of the stream, and the frame shown then."""

_FALLBACK_FPS = Fraction(25)
_SEEK_BACK_SECONDS = (0, 1, 8)
_MOST_THREADS = 4


def video_stream(file: ContainerFile, container: "InputContainer") -> Any:
    """The first video stream. An audio file's cover picture is not one."""
    for stream in container.streams.video:
        if not stream.disposition & stream.disposition.attached_pic:
            if stream.codec_context is None or not (stream.width and stream.height):
                raise file.error("has a video stream that is corrupt, or of an unknown codec")
            file.check_pixels(stream.width, stream.height)
            return stream
    raise file.error("has no video stream")


def frame_rate(stream: Any) -> Fraction:
    from av.format import Flags

    # A raw stream has no times to average, so its average is only the demuxer's default.
    is_raw = stream.container.format.flags & Flags.no_timestamps.value
    stated = stream.codec_context.framerate if is_raw else None
    return Fraction(stated or stream.average_rate or stream.guessed_rate or _FALLBACK_FPS)


class Decoder:
    """One pass over the video stream of a container."""

    def __init__(self, file: ContainerFile, container: "InputContainer") -> None:
        from av.video.reformatter import VideoReformatter

        self.file = file
        self.container = container
        self.stream = video_stream(file, container)
        self.stream.codec_context.thread_count = min(thread_share(), _MOST_THREADS)
        self.start: int = self.stream.start_time or 0
        self._period = 1 / frame_rate(self.stream)
        self._time = -self._period
        # PyAV's own is kept for each thread, and hangs in a worker if it was used before the fork.
        self._reformatter = VideoReformatter()

    def reformat(self, frame: "VideoFrame", **options: Any) -> "VideoFrame":
        return self._reformatter.reformat(frame, threads=1, **options)

    def rgb(self, frame: "VideoFrame") -> Pixels:
        return np.ascontiguousarray(self.reformat(frame, format="rgb24").to_ndarray(), np.uint8)

    def decode(self, packet: Any) -> Iterator[Timed]:
        for frame in packet.decode():
            self.file.check_pixels(frame.width, frame.height)
            stated = None if frame.pts is None else self._seconds(frame.pts)
            # Raw streams have no times, and AVI's may be in the order of decoding.
            trusted = stated is not None and (stated > self._time or is_indexed(self.container))
            self._time = stated if stated is not None and trusted else self._time + self._period
            yield self._time, frame

    def frames(self) -> Iterator[Timed]:
        """Every frame from here on."""
        for packet in self.file.packets(self.container, self.stream):
            yield from self.decode(packet)

    def key_frames(self) -> Iterator[Timed]:
        self.stream.codec_context.skip_frame = "NONKEY"
        for packet in self.file.packets(self.container, self.stream):
            if packet.is_keyframe or not packet.size:
                yield from self.decode(packet)

    def plan(self, times: Sequence[Fraction]) -> list[tuple[int, Fraction]] | None:
        """For each time, where to seek to and the time of the key frame found there.

        `None` if seeking cannot be trusted here; the container is then no longer at its start.
        """
        from av import FFmpegError

        try:
            first = self._next_key_frame()
            stops = [] if first is None else [self._stop_before(max(t, first)) for t in times]
        except FFmpegError:
            return None
        return [stop for stop in stops if stop] if stops and all(stops) else None

    def frames_at(
        self, times: Sequence[Fraction], stops: Sequence[tuple[int, Fraction]] | None
    ) -> Iterator[Timed]:
        """The first frame at or after each ascending time, or else the last frame, none twice."""
        frames, latest = self.frames(), None
        for at, time in enumerate(times):
            if latest is not None and latest[0] >= time:
                continue
            if stops and (latest is None or stops[at][1] > latest[0]):
                self.container.seek(stops[at][0], stream=self.stream)
                frames = self.frames()
            if (found := _first_from(frames, time)) is None:
                return
            yield (latest := found)

    def _stop_before(self, time: Fraction) -> tuple[int, Fraction] | None:
        # A seek goes by decoding time, so it can land on a key frame that is shown too late.
        for back in _SEEK_BACK_SECONDS:
            position = self.start + int((time - back) / self.stream.time_base)
            self.container.seek(position, stream=self.stream)
            if (landed := self._next_key_frame()) is not None and landed <= time:
                return position, landed
        return None

    def _next_key_frame(self) -> Fraction | None:
        packet = next(self.container.demux(self.stream))
        return self._seconds(packet.pts) if packet.is_keyframe and packet.pts is not None else None

    def _seconds(self, pts: int) -> Fraction:
        return Fraction((pts - self.start) * self.stream.time_base)


def _first_from(frames: Iterable[Timed], time: Fraction) -> Timed | None:
    timed = None
    for timed in frames:
        if timed[0] >= time:
            break
    return timed
