"""Audio and video files, read through PyAV."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from fractions import Fraction
from typing import TYPE_CHECKING, Any, Final

from dj_plugins.media.files import MediaFile

if TYPE_CHECKING:
    from av.container import InputContainer

INDEXED_FORMATS: Final = ("mov", "matroska")
"""Formats that state their length exactly, and in which a seek finds a key frame."""

_SHORTFALL_SECONDS = 0.5
_MICROSECONDS = 1_000_000

# FFmpeg follows playlists to other files and hosts, unless no protocol is allowed.
_NO_OTHER_FILES = {"protocol_whitelist": "none"}


class ContainerFile(MediaFile):
    """Each pass over the file has a container to itself, so no op can move or close another's."""

    _unread: "tuple[InputContainer, ExitStack] | None" = None

    @contextmanager
    def container(self) -> Iterator["InputContainer"]:
        """A PyAV container at the start of the file, closed on leaving the block."""
        with self.naming_errors():
            (container, closer), self._unread = self._unread or self._open_container(), None
            with closer:
                yield container

    @contextmanager
    def _header_container(self) -> Iterator["InputContainer"]:
        """A container to look at but not to read from; the first pass then takes it over."""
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
                reader, "r", container_options=dict(_NO_OTHER_FILES), metadata_errors="replace"
            )
            closer.callback(container.close)
            return container, closer.pop_all()

    def _close(self) -> None:
        unread, self._unread = self._unread, None
        if unread is not None:
            unread[1].close()
        super()._close()

    def packets(self, container: "InputContainer", stream: Any, *others: Any) -> Iterator[Any]:
        """The streams' packets from here on. Fails if `stream` ends sooner than it claims."""
        reached = 0
        for packet in container.demux(stream, *others):
            if packet.stream.index == stream.index and packet.size:
                if packet.is_corrupt and (stream.type == "video" or is_indexed(container)):
                    raise self.error("is truncated or corrupt; replace the file")
                reached = max(reached, (packet.pts or packet.dts or 0) + (packet.duration or 0))
            yield packet
        self.check_length(float(reached * stream.time_base), _stated_end(container, stream))

    def check_length(self, reached: float, stated: float) -> None:
        if reached < stated - _SHORTFALL_SECONDS:
            raise self.error(
                f"is truncated: it ends after {reached:.2f} of {stated:.2f} seconds; "
                "replace the file"
            )


def format_of(container: "InputContainer") -> str:
    return container.format.name.partition(",")[0]


def is_indexed(container: "InputContainer") -> bool:
    return format_of(container) in INDEXED_FORMATS


def header_duration(container: "InputContainer", stream: Any) -> Fraction | None:
    """Seconds: the stream's, or else the container's."""
    if stream.duration:
        return Fraction(stream.duration * stream.time_base)
    return Fraction(container.duration, _MICROSECONDS) if container.duration else None


def _stated_end(container: "InputContainer", stream: Any) -> float:
    """Where the stream should end, in seconds; 0 where the header may be only an estimate."""
    if format_of(container) in ("mov", "flac") and stream.duration:
        return float(stream.duration * stream.time_base)
    if format_of(container) == "avi" and stream.type == "video":
        return float(stream.frames * stream.time_base)
    if format_of(container) == "matroska" and len(container.streams) == 1:
        return (container.duration or 0) / _MICROSECONDS
    if format_of(container) == "matroska" and "DURATION" in stream.metadata:
        hours, minutes, seconds = map(float, stream.metadata["DURATION"].split(":"))
        # Remuxers copy this tag from the file that they cut, so it may be too long.
        return min(hours * 3600 + minutes * 60 + seconds, (container.duration or 0) / _MICROSECONDS)
    return 0.0
