"""Text in Data-Juicer's multimodal format: chunks in which a token stands for each file."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from pydantic import Field

from dj_plugins.media.sources import Params

T = TypeVar("T")


@dataclass(frozen=True)
class Caption:
    """One chunk of a row's text, without its special tokens."""

    text: str
    """The words of the chunk."""
    files: slice
    """The row's files that the text is about."""


class TokenParams(Params):
    """The special tokens that tie a row's text to its files, and methods that read them."""

    image_special_token: str = Field(
        default="<__dj__image>",
        min_length=1,
        description="The token that stands for an image in the text.",
    )
    audio_special_token: str = Field(
        default="<__dj__audio>",
        min_length=1,
        description="The token that stands for a recording in the text.",
    )
    video_special_token: str = Field(
        default="<__dj__video>",
        min_length=1,
        description="The token that stands for a video in the text.",
    )
    eoc_special_token: str = Field(
        default="<|__dj__eoc|>",
        min_length=1,
        description="The token that ends a chunk of the text.",
    )

    def without_tokens(self, text: str) -> str:
        """Return the text without any of the special tokens."""
        for name in TokenParams.model_fields:
            text = text.replace(getattr(self, name), "")
        return text.strip()

    def captions(self, text: str, token: str) -> list[Caption]:
        """Return a caption for each chunk with `token`. A text with none is about all the files."""
        if token not in text:
            return [Caption(self.without_tokens(text), slice(None))]
        captions, first = [], 0
        for chunk in text.split(self.eoc_special_token):
            if count := chunk.count(token):
                captions.append(Caption(self.without_tokens(chunk), slice(first, first + count)))
                first += count
        return captions

    def captioned(self, text: str, token: str, files: Sequence[T]) -> list[tuple[str, Sequence[T]]]:
        """Pair each caption with its items of `files`. A row without files has no captions."""
        if not files:
            return []
        if (named := text.count(token)) > len(files):
            raise ValueError(f"the text has {token} {named} times, for {len(files)} file(s)")
        return [(caption.text, files[caption.files]) for caption in self.captions(text, token)]
