"""The `loaded_audios` inter-var."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from itertools import chain, groupby
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from dj_core import ReadsOptional, Row, Shared
from dj_plugins.media import (
    DECODE_CACHE,
    ContainerFile,
    LoadedFiles,
    MediaParams,
    demux,
    files_of,
    format_of,
    header_duration,
    require,
)

if TYPE_CHECKING:
    from av.container import InputContainer

Samples = NDArray[np.float32]

# These count their samples in the header.
_EXACT_LENGTHS = ("aiff", "au", "caf", "flac", "mov", "w64", "wav")
# These state no length, so FFmpeg estimates one.
_ESTIMATED_LENGTHS = ("aac", "ac3", "amr", "dts", "eac3", "mpeg", "mpegts")
_BLOCK_SAMPLES = 1 << 14
_MOST_PLACED_CHANNELS = 8
_MP3_LENGTH_TAGS = (b"Xing", b"Info", b"VBRI")
_MP3_METADATA = (b"ID3", b"TAG", b"APETAGEX")
_MP3_PADDING_SAMPLES = 3 * 1152
_PADDING_SECONDS = 0.06
"""How far the packets may differ from the header, as encoders pad the sound at both ends."""


@dataclass(frozen=True)
class _Header:
    sample_rate: int
    channels: int
    layout: str
    duration: Fraction | None
    is_exact: bool


class LoadedAudio(ContainerFile):
    """One audio file's first stream. Its samples are decoded on first use."""

    @property
    def sample_rate(self) -> int:
        """The samples in one second of each channel."""
        return self._header.sample_rate

    @property
    def channels(self) -> int:
        """The number of channels."""
        return self._header.channels

    @cached_property
    def duration(self) -> float:
        """The length in seconds. Unless the header's is right, the samples are counted."""
        stated = self._header.duration
        if stated is not None and (self._header.is_exact or self._packets_last(stated)):
            return float(stated)
        return sum(map(len, self.blocks())) / self.sample_rate

    def samples(self) -> Samples:
        """Return the read-only mean of the channels, from -1 to 1, at the file's own rate."""
        samples: Samples | None = DECODE_CACHE.get(self)
        if samples is None:
            blocks, size = [np.empty(0, np.float32)], 0
            for block in self.blocks():
                blocks.append(block)
                if not DECODE_CACHE.make_room(size := size + block.nbytes, self.budget):
                    raise self.error(
                        f"its samples take over {self.budget:,} bytes; raise media_memory"
                    )
            samples = np.concatenate(blocks)
            samples.flags.writeable = False
            DECODE_CACHE.put(self, samples, size, self.budget)
        return samples

    def blocks(
        self, sampling_rate: int | None = None, seconds: float | None = None
    ) -> Iterator[Samples]:
        """Yield the mean of the channels in blocks, which suits a file of any length.

        The samples are at `sampling_rate`, or else at the file's own rate. With `seconds`, every
        block but the last is that long, to the nearest sample. Without it, blocks are small.
        """
        rate = self.sample_rate if sampling_rate is None else sampling_rate
        if rate < 1 or (seconds is not None and seconds * rate < 1):
            raise ValueError(f"blocks of {seconds} seconds at {rate} Hz would hold no samples")
        blocks = map(_mono, self._resampled(rate, "fltp"))
        return blocks if seconds is None else of_size(blocks, round(seconds * rate))

    def channel_blocks(self, sampling_rate: int | None = None) -> Iterator[NDArray[np.float64]]:
        """Yield all channels in small blocks of the shape (samples, channels), from -1 to 1.

        The samples are at `sampling_rate`. Without it, they are exactly those of the file.
        """
        for frame in self._resampled(sampling_rate or self.sample_rate, "dbl", self._layout):
            yield frame.to_ndarray().reshape(-1, self.channels)

    @property
    def _layout(self) -> str:
        return self._header.layout

    def _resampled(self, rate: int, format: str, layout: str | None = None) -> Iterator[Any]:
        from av import AudioResampler

        # A resampler takes one kind of frame, and files that were joined may have several.
        with self.naming_errors():
            for _, frames in groupby(self._frames(), _frame_kind):
                to_floats = AudioResampler(format, layout, rate, _BLOCK_SAMPLES)
                for frame in chain(frames, [None]):
                    yield from to_floats.resample(frame)

    def _frames(self) -> Iterator[Any]:
        from av import InvalidDataError

        with self.container() as container:
            for packet in self.packets(container, self._stream(container)):
                try:
                    yield from packet.decode()
                except InvalidDataError:
                    # Where MP3 files were joined, their tags turn up among the packets.
                    if not bytes(packet).startswith(_MP3_METADATA):
                        raise

    def _packets_last(self, seconds: Fraction) -> bool:
        """Whether the packets follow one another without a jump, and last about that long."""
        with self.container() as container:
            stream = self._stream(container)
            padding = _MP3_PADDING_SAMPLES if format_of(container) == "mp3" else 0
            slack = round(max(_PADDING_SECONDS, padding / self.sample_rate) / stream.time_base)
            start = end = None
            for packet in demux(container, stream):
                if packet.pts is None:
                    continue
                if end is None:
                    start = packet.pts
                elif abs(packet.pts - end) > slack:
                    return False
                end = packet.pts + (packet.duration or 0)
            return end is not None and abs(end - start - seconds / stream.time_base) <= slack

    @cached_property
    def _header(self) -> _Header:
        with self.header_container() as container:
            stream, name = self._stream(container), format_of(container)
            estimated = name in _ESTIMATED_LENGTHS or (name == "mp3" and not self._has_length_tag())
            duration = None if estimated else header_duration(container, stream)
            channels, layout = stream.layout.nb_channels, stream.layout.name
            if layout == f"{channels} channels":
                layout = layout_of(channels)
            return _Header(stream.sample_rate, channels, layout, duration, name in _EXACT_LENGTHS)

    def _has_length_tag(self) -> bool:
        head, start = self.read_at(0, 10), 0
        if head.startswith(b"ID3"):
            start = 10 + sum(byte << 7 * place for place, byte in enumerate(head[:5:-1]))
        first_frame = self.read_at(start, 48)
        return any(tag in first_frame for tag in _MP3_LENGTH_TAGS)

    def _stream(self, container: "InputContainer") -> Any:
        if not container.streams.audio:
            raise self.error("has no audio stream")
        stream = container.streams.audio[0]
        if stream.codec_context is None or not stream.sample_rate:
            raise self.error("has an audio stream that is corrupt, or of an unknown codec")
        return stream


def layout_of(channels: int) -> str:
    """Return FFmpeg's name for the usual layout of so many channels, if there is one."""
    return f"{channels}c" if channels <= _MOST_PLACED_CHANNELS else f"{channels} channels"


def _frame_kind(frame: Any) -> tuple[str, str, int]:
    return frame.format.name, frame.layout.name, frame.sample_rate


def _mono(frame: Any) -> Samples:
    mono: Samples = frame.to_ndarray().mean(axis=0, dtype=np.float32)
    return mono


def of_size(blocks: Iterable[NDArray[Any]], size: int) -> Iterator[NDArray[Any]]:
    """Yield the same samples in blocks of `size`, of which the last may be shorter."""
    waiting, count = list[NDArray[Any]](), 0
    for block in blocks:
        waiting.append(block)
        if (count := count + len(block)) >= size:
            joined, whole = np.concatenate(waiting), count - count % size
            waiting, count = [joined[whole:].copy()], count - whole
            yield from (joined[at : at + size] for at in range(0, whole, size))
    if count:
        yield np.concatenate(waiting)


class AudioParams(MediaParams):
    audio_key: ReadsOptional[str] = Field(
        default="audios",
        description="The field with the audio: a path, bytes or `{bytes, path}`, alone or in a "
        "list.",
    )


class LoadedAudios(AudioParams, LoadedFiles[LoadedAudio]):
    """A row's audio files: durations from their headers, and samples decoded on first use."""

    max_batch_rows = 16

    def preflight(self) -> None:
        require(self.entry_name, "media", "av")

    def compute(self, row: Row) -> tuple[LoadedAudio, ...]:
        key = self.audio_key
        return files_of(LoadedAudio, row, key, row.get(key), budget=self.media_memory)


class UsesAudios(AudioParams):
    """Gives an op or inter-var `self.audios` and the parameters that go with it."""

    audios = Shared(LoadedAudios)
    """`row[self.audios]` has a `LoadedAudio` for each of the row's files."""

    @property
    def media_fields(self) -> tuple[str, ...]:
        """The field that a `ReplacingMapper` writes."""
        return (self.audio_key,)
