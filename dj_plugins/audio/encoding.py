"""Writes samples as a new audio file."""

from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from dj_plugins.audio.loaded import LoadedAudio, layout_of
from dj_plugins.media import NewMedia, Params, format_of

AudioFormat = Literal["flac", "wav", "mp3", "m4a"]

_FORMATS = {
    "flac": ("flac", "flac"),
    "wav": ("wav", "pcm_s16le"),
    "mp3": ("mp3", "libmp3lame"),
    "m4a": ("mov", "aac"),
}
"""The container and the encoder of each format."""

_SUFFIXES = {
    "aac": [".aac"],
    "aiff": [".aiff", ".aif"],
    "flac": [".flac"],
    "matroska": [".mka", ".mkv"],
    "mov": [".m4a", ".mp4"],
    "mp3": [".mp3"],
    "ogg": [".ogg", ".opus", ".oga"],
    "wav": [".wav"],
    "webm": [".webm"],
}
"""The containers that a new file can keep."""

_MUXERS = {"aac": "adts", "mov": "mp4"}
# The brand tells an audio file from a video, for whoever has to name it by its first bytes.
_MUXER_OPTIONS = {"wav": {"rf64": "auto"}, "mov": {"brand": "M4A "}}
_HOLD_EMPTY_SOUNDS = ("aiff", "flac", "wav")
_ENCODERS = {"aac": "aac", "alac": "alac", "flac": "flac", "mp3": "libmp3lame", "opus": "libopus"}
_OPUS_RATE = 48_000  # Decoders give this rate, whichever was encoded.
_MP3_QUALITY = {"flags": "+qscale", "global_quality": "236"}  # LAME's -V 2.


class FormatParams(Params):
    format: AudioFormat | None = Field(
        default=None,
        description="The format of new files. By default, it is that of the source, or FLAC where "
        "that cannot be written.",
    )


@dataclass(frozen=True)
class _Encoding:
    container: str
    encoder: str
    sample_format: str | None = None
    """How a lossless encoder gets its samples, which decides their depth."""


class AudioEncoder:
    """Makes new files from samples, in the format of a source file or in a given one.

    The rate and the number of channels are the source's unless they are given. Where the source's
    format cannot be written, or cannot hold the samples, the new files are lossless: plain WAV if
    the source is a WAV file or FLAC cannot hold them either, and otherwise FLAC.
    """

    def __init__(
        self,
        source: LoadedAudio,
        sampling_rate: int | None = None,
        channels: int | None = None,
        format: AudioFormat | None = None,
    ) -> None:
        self._source = source
        self._rate = sampling_rate or source.sample_rate
        self._channels = channels or source.channels
        self._layout = (
            source._layout if self._channels == source.channels else layout_of(self._channels)
        )
        own, is_deep = _own_encoding(source)
        wanted = [_named(format, is_deep)] if format else [own]
        plain: list[AudioFormat] = ["wav"] if source.read_at(8, 4) == b"WAVE" else ["flac", "wav"]
        others = [] if format else [_named(name, is_deep) for name in plain]
        encoding = next((e for e in wanted + others if e and self._can_write(e)), None)
        if encoding is None:
            raise source.error(
                f"cannot be written as {format or 'wav'} with {self._channels} channel(s) at "
                f"{self._rate} Hz; choose another format or rate"
            )
        self._encoding = encoding

    def encode(self, blocks: Iterable[NDArray[Any]], part: int | None = None) -> NewMedia:
        """Return a new file, which takes the blocks one at a time when it is written.

        A block has samples from -1 to 1, with the shape (samples, channels), or (samples,) for one
        channel. `part` numbers one of several files that are made from the source.
        """
        suffixes, own = _SUFFIXES[self._encoding.container], Path(self._source.name).suffix.lower()
        return NewMedia(partial(self._write, blocks), own if own in suffixes else suffixes[0], part)

    def _can_write(self, encoding: _Encoding) -> bool:
        import av

        if encoding.encoder == "libopus" and self._rate != _OPUS_RATE:
            return False
        try:
            context: Any = av.CodecContext.create(encoding.encoder, "w")
            context.sample_rate, context.layout = self._rate, self._layout
            context.format = encoding.sample_format or context.codec.audio_formats[0]
            context.open()
        except (av.FFmpegError, ValueError):
            return False
        return True

    def _write(self, blocks: Iterable[NDArray[Any]], file: BinaryIO) -> None:
        import av

        container, encoder = self._encoding.container, self._encoding.encoder
        # Without `bitexact`, some containers get random numbers, so that no two runs agree.
        options = {"fflags": "+bitexact", **_MUXER_OPTIONS.get(container, {})}
        muxer = _MUXERS.get(container, container)
        with av.open(file, "w", muxer, container_options=options) as target:
            quality = dict(_MP3_QUALITY) if encoder == "libmp3lame" else {}
            stream: Any = target.add_stream(encoder, self._rate, quality, layout=self._layout)
            stream.codec_context.thread_count = 1
            if self._encoding.sample_format:
                stream.format = self._encoding.sample_format
            target.start_encoding()
            written = 0
            for block in filter(len, blocks):
                if block.shape[1:] != (self._channels,) and (block.ndim, self._channels) != (1, 1):
                    raise ValueError(
                        f"a block has the shape {block.shape}, not (samples, {self._channels})"
                    )
                packed = np.ascontiguousarray(block, np.float64).reshape(1, -1)
                frame = av.AudioFrame.from_ndarray(packed, "dbl", self._layout)
                frame.sample_rate, frame.time_base = self._rate, Fraction(1, self._rate)
                frame.pts, written = written, written + len(block)
                target.mux(stream.encode(frame))
            target.mux(stream.encode())
        if not written and container not in _HOLD_EMPTY_SOUNDS:
            raise self._source.error(
                "gives no samples, and an empty file of this format cannot be read; "
                "drop it with audio_duration_filter, or set format: wav"
            )


def named_format(audio: LoadedAudio) -> str:
    """Return the value of `format` that the file already meets, or "" if there is none."""
    if (own := _own_encoding(audio)[0]) is None:
        return ""
    found = own.container, "pcm_s16le" if own.encoder.startswith("pcm_") else own.encoder
    return next((name for name, pair in _FORMATS.items() if pair == found), "")


def _own_encoding(source: LoadedAudio) -> tuple[_Encoding | None, bool]:
    """Return how to write the source's format, if we can, and whether it has over 16 bits."""
    with source.container() as opened:
        context: Any = opened.streams.audio[0].codec_context
        container, codec = format_of(opened), context.codec.canonical_name
        is_pcm, is_lossless = codec.startswith("pcm_"), context.codec.lossless
        is_deep = bool(is_lossless and not context.codec.lossy and context.format.bits > 16)
    if container == "matroska" and source.is_webm:
        container = "webm"
    encoder = codec if is_pcm and container != "mov" else _ENCODERS.get(codec)
    if container not in _SUFFIXES or encoder is None or (container == "wav" and not is_pcm):
        return None, is_deep
    depth = "s32" if is_deep else "s16"
    sample_format = {"flac": depth, "alac": f"{depth}p"}.get(encoder)
    return _Encoding(container, encoder, sample_format), is_deep


def _named(name: AudioFormat, is_deep: bool) -> _Encoding:
    container, encoder = _FORMATS[name]
    if name == "flac":
        return _Encoding(container, encoder, "s32" if is_deep else "s16")
    return _Encoding(container, "pcm_s24le" if name == "wav" and is_deep else encoder)
