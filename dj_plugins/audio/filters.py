"""Audio filters."""

from pydantic import Field, PositiveInt

from dj_core import Bounds, Row, Stats
from dj_plugins.audio.loaded import UsesAudios
from dj_plugins.audio.nmf import nmf_snr
from dj_plugins.media import UNLIMITED, DurationFilter, FileSizeFilter, MediaFilter


class AudioDurationFilter(UsesAudios, DurationFilter):
    """Keep rows by the length of their audio.

    `min_duration` and `max_duration` are seconds.
    """

    bounds = (Bounds("audio_duration", "min_duration", "max_duration"),)

    def compute_stats(self, row: Row) -> Stats:
        return {"audio_duration": [audio.duration for audio in row[self.audios]]}


class AudioSizeFilter(UsesAudios, FileSizeFilter):
    """Keep rows by the file size of their audio.

    `min_size` and `max_size` are bytes, or sizes such as `800KB`.
    """

    bounds = (Bounds("audio_sizes", "min_size", "max_size"),)

    def compute_stats(self, row: Row) -> Stats:
        return {"audio_sizes": [audio.file_size for audio in row[self.audios]]}


class AudioNMFSNRFilter(UsesAudios, MediaFilter):
    """Keep rows by a rough signal-to-noise ratio of their audio.

    The spectrogram is factorised into two parts in at most `nmf_iter_num` rounds, and the first
    is called the signal. `min_snr` and `max_snr` are decibels.
    """

    entry_name = "audio_nmf_snr_filter"
    cost = 2000.0
    bounds = (Bounds("audio_nmf_snr", "min_snr", "max_snr"),)

    min_snr: float = Field(default=0, description="The lowest ratio that passes, in decibels.")
    max_snr: float = Field(
        default=UNLIMITED, description="The highest ratio that passes, in decibels."
    )
    nmf_iter_num: PositiveInt = Field(
        default=500, description="The most rounds that the factorisation takes."
    )

    def compute_stats(self, row: Row) -> Stats:
        ratios = [nmf_snr(audio.samples(), self.nmf_iter_num) for audio in row[self.audios]]
        return {"audio_nmf_snr": ratios}
