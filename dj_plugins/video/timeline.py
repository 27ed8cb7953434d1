"""Works out when a video's frames are shown from its packets, without decoding them.

Only MP4 and MOV headers state the length of a video stream. Matroska states where its longest
stream ends, AVI counts empty slots as frames, and for MPEG streams FFmpeg makes an estimate.
"""

from array import array
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple

from dj_plugins.media import JOIN_PACKETS, demux, format_of

if TYPE_CHECKING:
    from av.container import InputContainer

_FALLBACK_FPS = Fraction(25)
_MOST_REORDERED_FRAMES = 16
_AFTER_ANY_END = 1 << 52
# These do not store when each frame is shown, and FFmpeg's guesses are often wrong.
_WITHOUT_PRESENTATION_TIMES = ("asf", "avi", "mpeg")
# An MPEG program stream has a time for each block of bytes, which may land on a nearby frame.
_PROGRAM_STREAM_SLACK_FRAMES = 3
_JOINABLE_FORMATS = ("mpeg", "mpegts")
# FFmpeg's own program also takes a longer gap in an MPEG stream for a change of clock.
_LONGEST_PAUSE_SECONDS = 10


@dataclass(frozen=True)
class Timeline:
    """The times of a video stream, counted from its first frame and continuing across joins."""

    duration: Fraction
    origins: Sequence[Fraction]
    """For each of the recordings joined in the file, what its own clock reads at time 0."""
    ticks: Sequence[int] = ()
    """The time of each packet in the stream's time base. Empty for a format with an index."""
    in_display_order: bool = False
    """Whether the nth time belongs to the nth frame shown, instead of the nth packet stored."""
    key_packets: Sequence[int] = ()
    """The positions in `ticks` of the key frames."""


class _Packet(NamedTuple):
    pts: int | None
    dts: int | None
    duration: int
    is_keyframe: bool
    is_corrupt: bool


def frame_rate(stream: Any) -> Fraction:
    rates = [stream.average_rate, stream.guessed_rate]
    if _is_raw(stream):
        # A raw stream has no times to average, so its average is only the demuxer's default.
        rates.insert(0, stream.codec_context.framerate)
    elif format_of(stream.container) == "avi":
        rates.reverse()  # AVI's average counts the empty slots between frames.
    return Fraction(next(filter(None, rates), _FALLBACK_FPS))


def stated_timeline(container: "InputContainer", stream: Any) -> Timeline | None:
    """Return what the header says, if the format is one whose header can be trusted."""
    if format_of(container) != "mov" or not stream.duration:
        return None
    start = (stream.start_time or 0) * stream.time_base
    return Timeline(stream.duration * stream.time_base, [start])


def from_both_ends(container: "InputContainer", stream: Any) -> Timeline | None:
    """Measure a file that has an index from its first packets and those after its last key frame.

    Returns `None` if that fails, as it may in a file that was cut short.
    """
    from av import FFmpegError

    with suppress(FFmpegError):
        first = list(islice(_packets(container, stream), _MOST_REORDERED_FRAMES + 1))
        container.seek(_AFTER_ANY_END, stream=stream)
        ends = [p.pts + p.duration for p in _packets(container, stream) if p.pts is not None]
        if ends and (starts := [p.pts for p in first if p.pts is not None]):
            start = min(starts) * stream.time_base
            return Timeline(max(ends) * stream.time_base - start, [start])
    return None


def from_all_packets(container: "InputContainer", stream: Any) -> Timeline:
    """Measure any file by reading it to the end."""
    packets = list(_packets(container, stream))
    if not packets:
        return Timeline(Fraction(0), [Fraction(0)])
    name = format_of(container)
    guessed = name in _WITHOUT_PRESENTATION_TIMES or _is_raw(stream)
    in_display_order = guessed or any(packet.pts is None for packet in packets)
    decoding_times = _decoding_times(packets, _PROGRAM_STREAM_SLACK_FRAMES if name == "mpeg" else 0)
    if name == "avi" and len(packets) > 1:
        # AVI cannot start late, so muxers write the first frame at 0 and leave a gap after it.
        decoding_times[0] = max(decoding_times[0], decoding_times[1] - packets[0].duration)
    times = decoding_times if in_display_order else [packet.pts or 0 for packet in packets]
    longest_pause = _LONGEST_PAUSE_SECONDS / stream.time_base if name in _JOINABLE_FORMATS else None
    ticks, origins, end = array("q"), [], 0
    for part in _recordings(packets, decoding_times, longest_pause):
        # What comes before the first key frame cannot be decoded.
        first_key = next((at for at in part if packets[at].is_keyframe), part.start)
        origin = min(times[first_key : part.stop]) - end
        ticks.extend(times[at] - origin for at in part)
        origins.append(origin * stream.time_base)
        end = max(ticks[at] + packets[at].duration for at in part)
    keys = array("q", (at for at, packet in enumerate(packets) if packet.is_keyframe))
    return Timeline(end * stream.time_base, origins, ticks, in_display_order, keys)


def _is_raw(stream: Any) -> bool:
    from av.format import Flags

    return bool(stream.container.format.flags & Flags.no_timestamps.value)


def _packets(container: "InputContainer", stream: Any) -> Iterator[_Packet]:
    period = max(round(1 / frame_rate(stream) / stream.time_base), 1)
    is_avi = format_of(container) == "avi"  # Its packets claim one slot, however many they last.
    for packet in demux(container, stream):
        if packet.size:
            duration = period if is_avi else packet.duration or period
            yield _Packet(packet.pts, packet.dts, duration, packet.is_keyframe, packet.is_corrupt)


def _decoding_times(packets: Sequence[_Packet], slack_frames: int) -> list[int]:
    """Return each packet's decoding time.

    A packet follows straight on from the one before, unless it states a time that is more than
    `slack_frames` away from that.
    """
    first = next((at for at, packet in enumerate(packets) if packet.dts is not None), 0)
    following = (packets[first].dts or 0) - sum(packet.duration for packet in packets[:first])
    times = []
    for packet in packets:
        stated = following if packet.dts is None else packet.dts
        is_near = abs(stated - following) <= slack_frames * packet.duration
        times.append(following if is_near else stated)
        following = times[-1] + packet.duration
    return times


def _recordings(
    packets: Sequence[_Packet], decoding_times: Sequence[int], longest_pause: Fraction | None
) -> Iterable[range]:
    """Split the packets where the clock jumps, as it does in files that were joined by `cat`."""
    start = 0
    for at in range(1, len(packets)):
        step = decoding_times[at] - decoding_times[at - 1]
        jumps = step < -_MOST_REORDERED_FRAMES * packets[at].duration
        if packets[at].is_keyframe:
            before = packets[max(at - JOIN_PACKETS, start) : at]
            jumps = step <= 0 or any(packet.is_corrupt for packet in before)
        if longest_pause is not None and step - packets[at - 1].duration > longest_pause:
            jumps = True
        if jumps:
            yield range(start, at)
            start = at
    yield range(start, len(packets))
