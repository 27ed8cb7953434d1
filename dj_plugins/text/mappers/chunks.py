"""Splitting a row into one row for each chunk of its text."""

import os
import re
from collections import deque
from collections.abc import Iterator
from contextlib import nullcontext
from functools import cache, cached_property
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self

from pydantic import Field, NonNegativeInt, PositiveInt, field_validator, model_validator

from dj_core import Mapped, Mapper, Reads, Row, UsageError, Writes, describe_error
from dj_plugins import assets
from dj_plugins.assets import ModelDir
from dj_plugins.patterns import DEFAULT_TIME_LIMIT, TimeLimit, limited

_BLANK_LINE = r"\n\n"


def _openai_encoding(name: str) -> Any:
    if find_spec("tiktoken") is None:
        return None
    try:
        return import_module("tiktoken").encoding_for_model(name)
    except KeyError:
        return None


@cache
def _tokenizer(name: str, model_dir: str | None, trust_remote_code: bool) -> Any:
    places = [os.path.expanduser(name), *(path / name for path in assets.search_path(model_dir))]
    folder = next((place for place in map(str, places) if os.path.isdir(place)), None)
    try:
        if folder is None and (encoding := _openai_encoding(name)):
            return encoding
        assets.require("transformers", "models")
        # The engine has a worker on each core already, and threads do not survive a fork.
        os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")
        tokenizer = import_module("transformers").AutoTokenizer.from_pretrained(
            folder or name,
            trust_remote_code=trust_remote_code,
            local_files_only=assets.is_offline(),
        )
        if folder is not None:
            assets.check_vocabulary(tokenizer, Path(folder))
        return tokenizer
    except Exception as error:
        cause = describe_error(error).partition("\n")[0]
        raise UsageError(
            f"the tokenizer '{name}' could not be loaded ({cause}); give a Hugging Face name or a "
            "folder, or an OpenAI model's name after: pip install tiktoken"
        ) from error


class TextChunkMapper(Mapper):
    """Split a row into one row for each chunk of its text. Other fields are copied.

    With only `split_pattern`, the text is cut at every match and blank chunks go. With only
    `max_len`, it is cut into windows. With both, it is cut at the last match within `max_len`, or
    as a window where there is none.
    """

    text_key: Reads[Writes[str]] = Field(
        default="text",
        description="The field whose text is cut, and which holds a chunk in each new row.",
    )
    max_len: PositiveInt | None = Field(
        default=None,
        description="The longest chunk, in characters or, with `tokenizer`, in tokens. Null sets "
        "no limit.",
    )
    split_pattern: str | None = Field(
        default=_BLANK_LINE,
        description="Where the text may be cut, in the syntax of Python's `re`. Null cuts by "
        "`max_len` alone.",
    )
    overlap_len: NonNegativeInt = Field(
        default=0,
        description="How much of its end a window shares with the next, in the unit of `max_len`.",
    )
    tokenizer: str | None = Field(
        default=None,
        description="The tokenizer that measures lengths: a Hugging Face name, a folder, or an "
        "OpenAI model's name if `tiktoken` is installed. Null counts characters.",
    )
    trust_remote_code: bool = Field(
        default=False, description="Whether a Hugging Face tokenizer may run code of its own."
    )
    model_dir: ModelDir = None
    time_limit: TimeLimit = Field(
        default=DEFAULT_TIME_LIMIT,
        description="The seconds that your own `split_pattern` may take on one row before the row "
        "fails.",
    )

    @field_validator("split_pattern")
    @classmethod
    def _compiles(cls, pattern: str | None) -> str | None:
        try:
            re.compile(pattern or "")
        except (re.error, RecursionError, OverflowError) as error:
            raise ValueError(f"{pattern!r} is not a regular expression: {error}") from None
        return pattern

    @model_validator(mode="after")
    def _chunks_advance(self) -> Self:
        if self.max_len is None and self.split_pattern is None:
            raise ValueError("give max_len, split_pattern or both")
        if self.max_len is not None and self.overlap_len >= self.max_len:
            raise ValueError(
                f"overlap_len ({self.overlap_len}) must be less than max_len ({self.max_len})"
            )
        return self

    @cached_property
    def _coder(self) -> Any:
        if self.tokenizer is None or self.max_len is None:
            return None
        return _tokenizer(self.tokenizer, self.model_dir, self.trust_remote_code)

    @cached_property
    def _separator(self) -> re.Pattern[str]:
        return re.compile(self.split_pattern or "")

    def preflight(self) -> None:
        self.setup()

    def setup(self) -> None:
        _ = self._coder

    def process(self, row: Row) -> Mapped:
        return [{self.text_key: chunk} for chunk in self._chunks(row[self.text_key])]

    def _chunks(self, text: str) -> list[str]:
        if self.max_len is not None and self.split_pattern is None:
            return self._windows(text, self.max_len)
        is_own = self.split_pattern != _BLANK_LINE
        with limited("splitting", self.time_limit) if is_own else nullcontext():
            if self.max_len is None:
                return [chunk for chunk in self._separator.split(text) if chunk and chunk.strip()]
            cut = self._cut_characters if self._coder is None else self._cut_tokens
            *chunks, last = cut(text, self.max_len)
        return [*filter(str.strip, chunks), last]

    def _windows(self, text: str, size: int) -> list[str]:
        units = text if self._coder is None else self._coder.encode(text)
        if len(units) <= size:
            return [text]
        windows = [units[at : at + size] for at in range(0, len(units), size - self.overlap_len)]
        return windows if self._coder is None else list(map(self._coder.decode, windows))

    def _last_separator(self, window: str) -> re.Match[str] | None:
        last = deque(self._separator.finditer(window), maxlen=1)
        if last and last[0].end() == 0:
            raise ValueError("split_pattern matches only the empty start of a chunk; change it")
        return last[0] if last else None

    def _cut_characters(self, text: str, size: int) -> Iterator[str]:
        at = 0
        while len(text) - at > size:
            window = text[at : at + size]
            separator = self._last_separator(window)
            yield window[: separator.start()] if separator else window
            at += separator.end() if separator else size - self.overlap_len
        yield text[at:]

    def _cut_tokens(self, text: str, size: int) -> Iterator[str]:
        # Tokens depend on where a text starts, so the rest is encoded anew after each cut.
        cuts_left = len(text.encode()) + 1
        while len(tokens := self._coder.encode(text)) > size:
            if (cuts_left := cuts_left - 1) < 0:
                raise ValueError("the tokenizer adds as many tokens as a cut takes; raise max_len")
            window = self._coder.decode(tokens[:size])
            if separator := self._last_separator(window):
                yield window[: separator.start()]
                text = text[separator.end() :]
            else:
                yield window
                text = self._coder.decode(tokens[size - self.overlap_len :])
        yield text
