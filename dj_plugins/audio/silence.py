"""Cuts audio into pieces where it is silent."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from dj_core import Mapped, Row
from dj_plugins.audio.encoding import AudioEncoder, FormatParams, named_format
from dj_plugins.audio.loaded import LoadedAudio, UsesAudios, of_size
from dj_plugins.media import NewMedia, SplittingMapper

Span = tuple[int, int]
"""The first sample of a piece, and the one after its last."""

_WINDOW_SECONDS = 0.01
_WINDOWS_AT_ONCE = 100
_WINDOWS_IN_A_LULL = 10


class AudioSplitBySilenceMapper(UsesAudios, FormatParams, SplittingMapper):
    """Cut a row's audio into pieces at its pauses.

    A pause is a stretch of `min_silence_duration` seconds or more, between sounds, in which every
    channel stays below `silence_threshold`. The cut is in its middle, so the pieces hold every
    sample unless `keep_silence` is set. A file with nothing to cut is left as it is.

    In a list of files, the pieces take the place of their source, and its token in the text is
    repeated for each. A field with a single file gives one row for each piece.
    """

    silence_threshold: float = Field(
        default=-40,
        le=0,
        allow_inf_nan=False,
        description="The level below which sound counts as silence, in decibels of full scale. "
        "Levels are the root mean square over 10 milliseconds.",
    )
    min_silence_duration: float = Field(
        default=0.5, gt=0, allow_inf_nan=False, description="The shortest pause, in seconds."
    )
    keep_silence: float | None = Field(
        default=None,
        ge=0,
        allow_inf_nan=False,
        description="The most seconds of silence that a piece keeps at each end. By default, all "
        "of it is kept.",
    )
    min_split_duration: float = Field(
        default=0,
        ge=0,
        allow_inf_nan=False,
        description="A piece of fewer seconds is joined to the next, or the last to the one "
        "before it, along with the pause between them. It stays short if that would bring back "
        "trimmed silence and pass `max_split_duration`.",
    )
    max_split_duration: float | None = Field(
        default=None,
        ge=0.1,
        allow_inf_nan=False,
        description="A piece of more seconds is cut again where it is quietest, whatever "
        "`min_split_duration` says. By default, pieces have any length.",
    )
    keep_original_sample: bool = Field(
        default=False, description="Whether the old row stays, ahead of the new ones."
    )

    @model_validator(mode="after")
    def _lengths_are_in_order(self) -> Self:
        if self.min_split_duration > (self.max_split_duration or np.inf):
            raise ValueError("min_split_duration is above max_split_duration; swap them")
        return self

    def process(self, row: Row) -> Mapped:
        if not (audios := row[self.audios]):
            return {}
        rows = self.split_files(row, audios, self._cut, self.audio_special_token)
        return [{}, *rows] if self.keep_original_sample else rows

    def _cut(self, audio: LoadedAudio) -> Iterator[NewMedia] | None:
        levels = _Levels(audio)
        spans = [part for span in self._joined(levels) for part in self._limited(span, levels)]
        if spans == [(0, levels.samples)] and self.format in (None, named_format(audio)):
            return None
        encoder, reader = AudioEncoder(audio, format=self.format), _SpanReader(audio)
        return (encoder.encode(reader.read(*span), part) for part, span in enumerate(spans))

    def _between_pauses(self, levels: "_Levels") -> list[Span]:
        shortest = round(self.min_silence_duration * levels.rate)
        if not (sounds := levels.sounds(self.silence_threshold, shortest)):
            return [(0, levels.samples)]
        middles = [(end + start) // 2 for (_, end), (start, _) in pairwise(sounds)]
        spans = pairwise([0, *middles, levels.samples])
        margin = levels.samples if self.keep_silence is None else self.keep_silence * levels.rate
        return [
            (max(start, first - round(margin)), min(end, last + round(margin)))
            for (start, end), (first, last) in zip(spans, sounds, strict=True)
        ]

    def _joined(self, levels: "_Levels") -> list[Span]:
        shortest, spans = self.min_split_duration * levels.rate, list[Span]()
        longest = (self.max_split_duration or np.inf) * levels.rate

        def may_join(first: Span, second: Span) -> bool:
            # Cutting the result again would leave the trimmed silence at the end of a piece.
            return first[1] == second[0] or second[1] - first[0] <= longest

        for start, end in self._between_pauses(levels):
            if (
                spans
                and spans[-1][1] - spans[-1][0] < shortest
                and may_join(spans[-1], (start, end))
            ):
                start = spans.pop()[0]
            spans.append((start, end))
        if len(spans) > 1 and spans[-1][1] - spans[-1][0] < shortest and may_join(*spans[-2:]):
            spans[-2:] = [(spans[-2][0], spans[-1][1])]
        return spans

    def _limited(self, span: Span, levels: "_Levels") -> Iterator[Span]:
        start, end = span
        if self.max_split_duration is not None:
            longest = max(int(self.max_split_duration * levels.rate), 1)
            while end - start > longest:
                # This leaves at least a third of the limit on either side.
                cut = levels.quietest(
                    start + longest // 3 + 1, min(start + longest, end - longest // 3)
                )
                yield start, cut
                start = cut
        yield start, end


class _Levels:
    """Holds the power of a recording's loudest channel in each window of 10 milliseconds."""

    def __init__(self, audio: LoadedAudio) -> None:
        self.rate, self.samples = audio.sample_rate, 0
        self._window = max(round(self.rate * _WINDOW_SECONDS), 2)
        powers = [np.empty(0, np.float32)]
        for block in of_size(audio.channel_blocks(), self._window * _WINDOWS_AT_ONCE):
            self.samples += len(block)
            padded = np.pad(block.T, [(0, 0), (0, -len(block) % self._window)], "edge")
            windows = np.ascontiguousarray(padded).reshape(block.shape[1], -1, self._window)
            # The variance leaves out a constant offset, which makes no sound.
            powers.append(windows.var(axis=2).max(axis=0).astype(np.float32))
        self._powers = np.concatenate(powers)

    def sounds(self, threshold: float, shortest_pause: int) -> list[Span]:
        """Return the spans that reach `threshold` decibels and have no pause inside."""
        is_loud = (self._powers > 0) & (self._powers >= 10 ** (threshold / 10))
        edges = np.flatnonzero(np.diff(is_loud, prepend=False, append=False)) * self._window
        starts, ends = edges[::2], np.minimum(edges[1::2], self.samples)
        pauses = np.flatnonzero(starts[1:] - ends[:-1] >= shortest_pause)
        firsts, lasts = [*starts[:1], *starts[pauses + 1]], [*ends[pauses], *ends[-1:]]
        return [(int(first), int(last)) for first, last in zip(firsts, lasts, strict=True)]

    def quietest(self, low: int, high: int) -> int:
        """Return the sample from `low` to `high` in the quietest lull, or the last such."""
        first = low // self._window
        powers = self._powers[first : high // self._window + 1]
        # A single quiet window may be a stop consonant in the middle of a word.
        width = min(_WINDOWS_IN_A_LULL, len(powers))
        lulls = np.convolve(powers, np.ones(width), "valid")
        last = len(lulls) - 1 - int(lulls[::-1].argmin())
        return min(max((first + last + width // 2) * self._window, low), high)


class _SpanReader:
    """Reads ascending spans of a recording in one pass."""

    def __init__(self, audio: LoadedAudio) -> None:
        self._blocks = audio.channel_blocks()
        self._block: NDArray[Any] = np.empty(0)
        self._start = 0

    def read(self, start: int, end: int) -> Iterator[NDArray[Any]]:
        while True:
            yield self._block[max(start - self._start, 0) : max(end - self._start, 0)]
            if self._start + len(self._block) >= end:
                return
            self._start += len(self._block)
            self._block = next(self._blocks)
