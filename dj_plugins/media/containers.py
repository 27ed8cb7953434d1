"""Audio and video files, read through PyAV."""

from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from fractions import Fraction
from typing import TYPE_CHECKING, Any, Final, cast

from dj_plugins.media.files import MediaFile

if TYPE_CHECKING:
    from av.container import InputContainer

INDEXED_FORMATS: Final = ("mov", "matroska")
"""The formats in which a seek finds a key frame."""

JOIN_PACKETS: Final = 2
"""How many packets before a join of MPEG-TS files FFmpeg may mark one as corrupt."""

_SHORTFALL_SECONDS = 0.5
_EBML_HEADER_BYTES = 64
_MICROSECONDS = 1_000_000
_UNKNOWN_AVI_LENGTH = 1 << 30  # What FFmpeg leaves in the header when it writes to a pipe.

_OPTIONS = {
    # FFmpeg follows playlists to other files and hosts, unless no protocol is allowed.
    "protocol_whitelist": "none",
    # By default, it stops looking for the size of a late stream after about five seconds.
    "analyzeduration": str(60 * _MICROSECONDS),
}


class ContainerFile(MediaFile):
    """An audio or video file. Each pass gets its own container, so ops cannot disturb others."""

    _unread: "tuple[InputContainer, ExitStack] | None" = None

    @contextmanager
    def container(self) -> Iterator["InputContainer"]:
        """Open a PyAV container at the start of the file, and close it after the block."""
        with self.naming_errors():
            (container, closer), self._unread = self._unread or self._open_container(), None
            with closer:
                yield container

    @contextmanager
    def header_container(self) -> Iterator["InputContainer"]:
        """Lend a container for reading only its header. The next `container()` reuses it."""
        with self.naming_errors():
            self._unread = self._unread or self._open_container()
            yield self._unread[0]

    def _open_container(self) -> "tuple[InputContainer, ExitStack]":
        import av

        if not self.file_size:
            raise self.error("is empty")
        with ExitStack() as closer:
            reader = closer.enter_context(self.reader())
            container = av.open(
                reader, "r", container_options=dict(_OPTIONS), metadata_errors="replace"
            )
            closer.callback(container.close)
            return container, closer.pop_all()

    def _close(self) -> None:
        unread, self._unread = self._unread, None
        if unread is not None:
            unread[1].close()
        super()._close()

    @property
    def is_webm(self) -> bool:
        """Whether the file is WebM, which FFmpeg does not tell apart from other Matroska."""
        head = self.read_at(0, _EBML_HEADER_BYTES)
        return head.startswith(b"\x1aE\xdf\xa3") and b"webm" in head

    def packets(self, container: "InputContainer", stream: Any, *others: Any) -> Iterator[Any]:
        """Yield the streams' packets from here on. Fails if `stream` is damaged or cut short."""
        reached, since_corrupt = 0, None
        checked = stream.type == "video" or is_indexed(container)
        tolerated = JOIN_PACKETS if format_of(container) == "mpegts" else 0
        for packet in demux(container, stream, *others):
            if packet.stream.index == stream.index and packet.size:
                if since_corrupt is not None:
                    # A key frame here starts the next of several joined files.
                    since_corrupt = None if packet.is_keyframe else since_corrupt + 1
                if since_corrupt is None and checked and packet.is_corrupt:
                    since_corrupt = 0
                if since_corrupt is not None and since_corrupt >= tolerated:
                    break
                reached = max(reached, (packet.pts or packet.dts or 0) + (packet.duration or 0))
            yield packet
        if since_corrupt is not None:
            raise self.error("is truncated or corrupt; replace the file")
        self.check_length(float(reached * stream.time_base), _stated_end(container, stream))

    def check_length(self, reached: float, stated: float) -> None:
        """Fail if the file ends well before the second that its header states."""
        if reached < stated - _SHORTFALL_SECONDS:
            raise self.error(
                f"is truncated: it ends after {reached:.2f} of {stated:.2f} seconds; "
                "replace the file"
            )


def demux(container: "InputContainer", *streams: Any) -> Iterator[Any]:
    """Yield the streams' packets as `container.demux` does, but leak nothing if left early."""
    # PyAV's compiled generators skip their clean-up when they are dropped. The small blocks that
    # they leave then split the heap's free space, so that frames no longer fit in it.
    with closing(cast("Generator[Any]", container.demux(*streams))) as packets:
        yield from packets


def format_of(container: "InputContainer") -> str:
    """Return FFmpeg's name for the container's format, such as `mov` or `matroska`."""
    return container.format.name.partition(",")[0]


def is_indexed(container: "InputContainer") -> bool:
    """Return whether a seek in the container finds a key frame."""
    return format_of(container) in INDEXED_FORMATS


def header_duration(container: "InputContainer", stream: Any) -> Fraction | None:
    """Return the seconds that the header states for the stream, or else for the container."""
    if stream.duration:
        return Fraction(stream.duration * stream.time_base)
    return Fraction(container.duration, _MICROSECONDS) if container.duration else None


def _stated_end(container: "InputContainer", stream: Any) -> float:
    """Return the second at which the stream should end, or 0 if the header may be an estimate."""
    if format_of(container) in ("mov", "flac") and stream.duration:
        return float(stream.duration * stream.time_base)
    if format_of(container) == "avi" and stream.type == "video":
        return float(stream.frames * stream.time_base) if stream.frames < _UNKNOWN_AVI_LENGTH else 0
    if format_of(container) == "matroska" and len(container.streams) == 1:
        return (container.duration or 0) / _MICROSECONDS
    if format_of(container) == "matroska" and "DURATION" in stream.metadata:
        hours, minutes, seconds = map(float, stream.metadata["DURATION"].split(":"))
        # Remuxers copy this tag from the file that they cut, so it may be too long.
        return min(hours * 3600 + minutes * 60 + seconds, (container.duration or 0) / _MICROSECONDS)
    return 0.0
