"""Changes the sampling rate of audio."""

from pydantic import Field

from dj_core import Mapped, Row
from dj_plugins.audio.encoding import AudioEncoder, FormatParams, named_format
from dj_plugins.audio.loaded import LoadedAudio, UsesAudios
from dj_plugins.media import NewMedia, ReplacingMapper


class AudioResampleMapper(UsesAudios, FormatParams, ReplacingMapper):
    """Bring a row's audio to one sampling rate, and perhaps to one channel or one format.

    A file that is already as asked is left as it is. Audio of any length is converted as a stream.
    """

    sampling_rate: int = Field(
        default=16_000, ge=1000, le=768_000, description="The new rate, in samples a second."
    )
    mono: bool = Field(default=False, description="Whether to replace the channels by their mean.")

    def process(self, row: Row) -> Mapped:
        return self.replace_files(row, row[self.audios], self._resampled)

    def _resampled(self, audio: LoadedAudio) -> NewMedia | None:
        rate, channels = self.sampling_rate, 1 if self.mono else audio.channels
        is_as_asked = (audio.sample_rate, audio.channels) == (rate, channels)
        if is_as_asked and self.format in (None, named_format(audio)):
            return None
        blocks = audio.channel_blocks(rate)
        if self.mono:
            blocks = (block.mean(axis=1) for block in blocks)
        return AudioEncoder(audio, rate, channels, self.format).encode(blocks)
