"""Cutting videos into clips."""

from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, NonNegativeFloat, model_validator

from dj_core import Access, Mapped, Row, Writes
from dj_plugins.media.chunks import TokenParams
from dj_plugins.media.replacing import SOURCE_FILE, ReplacingMapper
from dj_plugins.media.sources import listed
from dj_plugins.video.encoding import output_suffix, transcode
from dj_plugins.video.filters import Backend
from dj_plugins.video.loaded import LoadedVideo, UsesVideos


class VideoSplitByDurationMapper(UsesVideos, TokenParams, ReplacingMapper):
    """Cut a row's videos into clips of equal length, which make a new row.

    Clips last `split_duration` seconds and overlap by `overlap_duration`; a last one shorter than
    `min_last_split_duration` is left out. `keep_original_sample` keeps the old row before the new.
    Clips go to `save_dir`, or to a folder beside the source. The new row has their paths, or with
    `output_format: bytes` their bytes, in `save_field` or in place of the videos. With
    `legacy_split_by_text_token`, a video's token in the text is repeated for each of its clips.

    PyAV does the cutting under either `video_backend`, so `ffmpeg_extra_args` must be empty.
    """

    split_duration: float = Field(10, gt=0, allow_inf_nan=False)
    overlap_duration: NonNegativeFloat = 0
    min_last_split_duration: float = 0
    keep_original_sample: bool = True
    video_backend: Backend = "ffmpeg"
    ffmpeg_extra_args: str = ""
    output_format: Literal["path", "bytes"] = "path"
    save_field: Writes[str | None] = None
    legacy_split_by_text_token: bool = True

    @model_validator(mode="after")
    def _can_be_done(self) -> Self:
        if self.overlap_duration >= self.split_duration:
            raise ValueError("overlap_duration must be less than split_duration")
        if self.ffmpeg_extra_args:
            raise ValueError("no ffmpeg program is run, so remove ffmpeg_extra_args")
        return self

    def declared_access(self) -> Access:
        text = [self.text_key] if self.legacy_split_by_text_token else []
        written = [self.save_field or self.video_key, *text]
        return super().declared_access() | Access.of(optional=text, writes=written)

    def process(self, row: Row) -> Mapped:
        if not (videos := row[self.videos]):
            return {}
        entries = zip(videos, listed(row.get(self.video_key)), strict=True)
        clips = [self._clips(video, entry, row) for video, entry in entries]
        origins = zip(self.origins(row, videos), clips, strict=True)
        update = {
            self.save_field or self.video_key: [clip for parts in clips for clip in parts],
            SOURCE_FILE: [origin for origin, parts in origins for _ in parts],
        }
        text = row.get(self.text_key) if self.legacy_split_by_text_token else None
        if isinstance(text, str) and self.video_special_token in text:
            return self._rows(
                {**update, self.text_key: self._with_repeated_tokens(text, map(len, clips))}
            )
        return self._rows(update)

    def _rows(self, update: dict[str, Any]) -> Mapped:
        return [{}, update] if self.keep_original_sample else update

    def _clips(self, video: LoadedVideo, entry: Any, row: Row) -> list[Any]:
        as_bytes = self.output_format == "bytes"
        if video.duration <= self.split_duration:
            if not as_bytes:
                return [entry]
            with video.reader() as reader:
                return [reader.read()]
        paths: list[Path] = []
        for start, end in self._spans(video.exact_duration):
            path = self.new_path(video, row, self.save_dir, f"_{len(paths)}{output_suffix(video)}")
            if transcode(video, path, start=start, end=end):
                paths.append(path)
        if not paths:
            raise video.undecodable()
        return [path.read_bytes() if as_bytes else self._entry_like(entry, path) for path in paths]

    def _spans(self, duration: Fraction) -> Iterator[tuple[Fraction, Fraction | None]]:
        length = Fraction(str(self.split_duration))
        start, step = Fraction(0), length - Fraction(str(self.overlap_duration))
        while start + length < duration:
            yield start, start + length
            start += step
        if float(duration - start) >= self.min_last_split_duration:
            yield start, None

    def _with_repeated_tokens(self, text: str, counts: Iterator[int]) -> str:
        token, end = self.video_special_token, self.eoc_special_token
        first, *rest = "".join(c + end for c in text.split(end) if c.strip()).split(token)
        return first + "".join(token * next(counts, 1) + after for after in rest)
