"""Removing sentences that a text has had before."""

import ast
import re
from collections.abc import Callable
from functools import cached_property
from typing import Any

from pydantic import Field, field_validator
from pydantic.json_schema import SkipJsonSchema

from dj_core import TextMapper

# Applied in turn. The braces and digits in the last are Data-Juicer's, and decide its results.
_SENTENCE_ENDS = (
    re.compile(r"([.。!！?？])([^’”])"),
    re.compile(r"(……)([^’”])"),
    re.compile(r"([.。!！?？…{}26][’”])([^’”])"),
)
_NOT_LETTERS = r"[^\p{L}\p{M}0-9\n\t ]+\p{M}*|(?<![\p{L}\p{M}])\p{M}+"
_ASCII_NOT_LETTERS = bytes(c for c in range(128) if not (chr(c).isalnum() or c in b"\n\t "))


def _broken(end: re.Match[str]) -> str:
    return f"{end[1]}\n{end[2]}"


def _split(line: str) -> list[str]:
    for end in _SENTENCE_ENDS[: 1 if line.isascii() else None]:
        line = end.sub(_broken, line)
    return line.split("\n")


class RemoveRepeatSentencesMapper(TextMapper):
    """Remove each sentence that came earlier in the same text."""

    lowercase: bool = Field(
        default=False, description="Whether sentences that differ only in case are the same."
    )
    ignore_special_character: bool = Field(
        default=True,
        description="Whether sentences are compared by their letters, ASCII digits and spaces "
        "alone.",
    )
    min_repeat_sentence_length: int = Field(
        default=2,
        description="A sentence with fewer characters than this, as it is compared, always stays.",
    )
    tokenizer: str | SkipJsonSchema[Callable[[str], list[str]]] | None = Field(
        default=None,
        description="A Python lambda from a line to a list of its sentences. With null, a sentence "
        "ends at `.`, `!`, `?` or their Chinese forms.",
    )

    @field_validator("tokenizer")
    @classmethod
    def _source_is_a_lambda(cls, tokenizer: Any) -> Any:
        if isinstance(tokenizer, str):
            advice = "write a lambda of one argument, such as \"lambda line: line.split(';')\""
            try:
                function = ast.parse(tokenizer.strip(), mode="eval").body
            except (SyntaxError, RecursionError, MemoryError):
                raise ValueError(f"it is not valid Python; {advice}") from None
            if not isinstance(function, ast.Lambda) or len(function.args.args) != 1:
                raise ValueError(advice)
        return tokenizer

    @cached_property
    def _sentences(self) -> Callable[[str], list[str]]:
        if (given := self.tokenizer) is None:
            return _split
        tokenize = eval(given.strip(), {}) if isinstance(given, str) else given
        # Tokenizers drop the space between sentences, so it is put back.
        return lambda line: [
            f" {sentence}" if at and not sentence[:1].isspace() else sentence
            for at, sentence in enumerate(tokenize(line))
        ]

    @cached_property
    def _not_letters(self) -> Any:
        import regex

        return regex.compile(_NOT_LETTERS)

    def _key(self, sentence: str) -> str:
        key = sentence.strip().lower() if self.lowercase else sentence.strip()
        if not self.ignore_special_character:
            return key
        if key.isascii():
            return key.encode().translate(None, _ASCII_NOT_LETTERS).decode()
        return str(self._not_letters.sub("", key))

    def transform(self, text: str) -> str:
        seen: set[str] = set()
        kept = []
        for line in text.split("\n"):
            for sentence in self._sentences(line) if line else ():
                if (key := self._key(sentence)) not in seen:
                    kept.append(sentence)
                    if len(key) >= self.min_repeat_sentence_length:
                        seen.add(key)
            kept.append("\n")
        return "".join(kept[:-1])
