"""Writes part of a video, or a resized or edited one, as a new file."""

from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from dj_core import DjError, describe_error
from dj_plugins.media import NewMedia, format_of, is_indexed, thread_share
from dj_plugins.video.decoding import Decoder, Pixels
from dj_plugins.video.loaded import Frame, LoadedVideo
from dj_plugins.video.orientation import is_sideways
from dj_plugins.video.timeline import frame_rate

Edit = Callable[[Frame], Pixels]

_MUXERS = {".mp4": "mp4", ".mov": "mov", ".mkv": "matroska", ".webm": "webm"}
_TIME_BASE = Fraction(1, 90_000)
_LONGEST_SOUND_PACKET = Fraction(1, 4)
_ENCODERS = {
    # On some processors, x264 otherwise encodes the same small frames differently each time.
    "libx264": {"crf": "23", "preset": "veryfast", "x264-params": "cpu-independent=1"},
    "libvpx-vp9": {"crf": "32", "b": "0", "cpu-used": "4"},
}
_COLOUR = ("color_range", "colorspace", "color_primaries", "color_trc")
_LIMITED_RANGE, _BT601 = 1, 6  # FFmpeg's numbers for what RGB pixels are converted to.


def encode_video(
    video: LoadedVideo,
    *,
    size: tuple[int, int] | None = None,
    start: Fraction | float = 0,
    end: Fraction | float | None = None,
    edit: Callable[[Frame], Pixels] | None = None,
    part: int | None = None,
) -> NewMedia:
    """Return a new video of the frames from `start` up to `end` seconds, with their sound.

    `edit` takes each upright frame and returns its new RGB pixels, of any size. `size` is the coded
    width and height to which frames are then scaled, and `part` numbers one of several clips.
    Frames are encoded one at a time when the file is written. A span without any gives no file.
    """
    suffix = _suffix(video)
    span = Fraction(str(start)), None if end is None else Fraction(str(end))
    size = size or (None if edit else (video.width, video.height))
    return NewMedia(partial(_transcode, video, _MUXERS[suffix], size, edit, *span), suffix, part)


def _suffix(video: LoadedVideo) -> str:
    if (suffix := Path(video.name).suffix.lower()) in _MUXERS:
        return suffix
    with video.container() as container:
        if format_of(container) == "matroska":
            return ".webm" if video.is_webm else ".mkv"
        return ".mov" if container.metadata.get("major_brand") == "qt  " else ".mp4"


def _transcode(
    video: LoadedVideo,
    muxer: str,
    size: tuple[int, int] | None,
    edit: Edit | None,
    start: Fraction,
    end: Fraction | None,
    file: BinaryIO,
) -> bool:
    """Write the frames from `start` up to `end`, with their sound. Returns whether any exist."""
    import av

    position = _seek_position(video, start)
    with (
        video.container() as source,
        # Without `bitexact`, Matroska files get random numbers, so that no two runs agree.
        av.open(file, "w", muxer, container_options={"fflags": "+bitexact"}) as target,
    ):
        decoder = Decoder(video, source)
        if position is not None:
            source.seek(position, stream=decoder.stream)
        decoder.skip_to(start)
        origins = [origin + start for origin in decoder.timeline.origins]
        length = None if end is None else end - start
        pictures = _VideoTrack(target, decoder, size, edit, start, end)
        audible = [stream for stream in source.streams.audio if stream.codec_context is not None]
        sounds = {stream.index: _AudioTrack(target, stream, origins, length) for stream in audible}
        tracks: dict[int, _VideoTrack | _AudioTrack] = {decoder.stream.index: pictures, **sounds}
        waiting: list[Any] = []
        for packet in video.packets(source, decoder.stream, *audible):
            waiting += tracks[packet.stream.index].convert(packet)
            # The first packet fixes the header, which needs the first frame's rotation.
            if pictures.started:
                target.mux(waiting)
                waiting = []
            if all(track.finished for track in tracks.values()):
                break
        if not pictures.started:
            if not start and end is None:
                raise video.undecodable()
            return False
        target.mux([packet for track in tracks.values() for packet in track.flush()])
    return True


def _seek_position(video: LoadedVideo, start: Fraction) -> int | None:
    if not start:
        return None
    with video.container() as container:
        points = Decoder(video, container).seek_points([start]) if is_indexed(container) else None
    return points[0][0] if points else None


class _VideoTrack:
    """Encodes the frames from `start` up to `end` as a new video stream."""

    def __init__(
        self,
        target: Any,
        decoder: Decoder,
        size: tuple[int, int] | None,
        edit: Edit | None,
        start: Fraction,
        end: Fraction | None,
    ) -> None:
        self.decoder, self.start, self.end = decoder, start, end
        self.started = self.finished = False
        self._size, self._edit, self._last_pts = size, edit, -1
        codec = "libvpx-vp9" if target.format.name == "webm" else "libx264"
        self._stream = target.add_stream(codec, frame_rate(decoder.stream), dict(_ENCODERS[codec]))
        self._stream.time_base = self._stream.codec_context.time_base = _TIME_BASE
        self._stream.codec_context.thread_count = thread_share()

    def convert(self, packet: Any) -> Iterator[Any]:
        from av.video.frame import PictureType

        for time, frame in () if self.finished else self.decoder.decode(packet):
            if self.end is not None and time >= self.end:
                self.finished = True
            elif time >= self.start:
                stream, edited = self._stream, self._edited(time, frame)
                if not self.started:
                    self._start(frame, self._size or (edited.width, edited.height))
                new = self.decoder.reformat(
                    edited,
                    width=stream.width,
                    height=stream.height,
                    format=stream.pix_fmt,
                    interpolation="BICUBIC",
                )
                new.pts = self._last_pts = max(
                    round((time - self.start) / _TIME_BASE), self._last_pts + 1
                )
                new.time_base, new.pict_type = _TIME_BASE, PictureType.NONE
                yield from self._with_durations(stream.encode(new))

    def flush(self) -> Iterator[Any]:
        return self._with_durations(self._stream.encode())

    def _with_durations(self, packets: list[Any]) -> Iterator[Any]:
        # Without a duration, the last frame would not count towards the file's length.
        for packet in packets:
            packet.duration = round(1 / frame_rate(self.decoder.stream) / packet.time_base)
            yield packet

    def _edited(self, time: Fraction, frame: Any) -> Any:
        from av import VideoFrame

        if self._edit is None:
            return frame
        upright = Frame(float(time), self.decoder.rgb(frame))
        try:
            return VideoFrame.from_ndarray(np.ascontiguousarray(self._edit(upright)), "rgb24")
        except DjError:
            raise
        except Exception as error:
            # Otherwise the open container would blame the file.
            problem = f"the edit of a frame failed ({describe_error(error)})"
            raise self.decoder.file.error(problem) from error

    def _start(self, first: Any, size: tuple[int, int]) -> None:
        """Give the stream its size, and the shape, rotation and colours of the first frame."""
        self.started, context, matrix = True, self._stream.codec_context, self.decoder.matrix
        context.width, context.height = size
        # Halved colour planes need even sizes.
        context.pix_fmt = "yuv444p" if size[0] % 2 or size[1] % 2 else "yuv420p"
        if pixel_shape := self.decoder.stream.sample_aspect_ratio:
            is_turned = self._edit is not None and is_sideways(matrix)
            context.sample_aspect_ratio = 1 / pixel_shape if is_turned else pixel_shape
        if first.format.name.startswith("yuv") and not first.format.name.startswith("yuva"):
            for name in _COLOUR:
                setattr(context, name, getattr(first, name))
        if self._edit is None:
            self._stream.set_display_matrix(matrix)
        else:
            context.color_range, context.colorspace = _LIMITED_RANGE, _BT601


class _AudioTrack:
    """Copies an audio stream's packets, or encodes them again where the container needs that."""

    def __init__(
        self, target: Any, source: Any, origins: Sequence[Fraction], length: Fraction | None
    ) -> None:
        self.origins, self.length = origins, length
        self._origin = origins[0]
        self._latest: Fraction | None = None
        self.finished = False
        webm = target.format.name == "webm"
        # MPEG-TS tells a sound's rate only in its packets, which may come late or never.
        self._copies = source.sample_rate and source.codec_context.codec.canonical_name in (
            ("opus", "vorbis") if webm else ("aac", "mp3", "ac3")
        )
        if self._copies:
            self._stream = target.add_stream_from_template(source)
        else:
            layout = "mono" if source.layout.nb_channels == 1 else "stereo"
            self._stream = target.add_stream("libopus" if webm else "aac", 48_000, layout=layout)

    def convert(self, packet: Any) -> Iterator[Any]:
        if not packet.size or packet.pts is None:
            return
        self._follow_joins(packet.pts * packet.time_base)
        shift = round(self._origin / packet.time_base)
        time = (packet.pts - shift) * packet.time_base
        if self._latest is not None and time <= self._latest:
            return  # The sound of the recording before a join ran on past its pictures.
        self._latest = time
        if self.length is not None and time >= self.length:
            self.finished = True
        elif time >= 0 and self._copies:
            packet.pts = packet.dts = packet.pts - shift
            packet.stream = self._stream
            yield packet
        elif time >= 0:
            for frame in packet.decode():
                if frame.pts is not None:
                    frame.pts -= shift
                yield from self._stream.encode(frame)

    def _follow_joins(self, stated: Fraction) -> None:
        """Where the clock jumps, change to the recording in which the sound goes on."""
        if (latest := self._latest) is not None:
            step = stated - self._origin - latest
            if not 0 < step < _LONGEST_SOUND_PACKET:
                self._origin = min(self.origins, key=lambda origin: abs(stated - origin - latest))

    def flush(self) -> Iterator[Any]:
        return iter(() if self._copies else self._stream.encode())
