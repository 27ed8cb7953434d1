"""Mappers that replace e-mail addresses, links, IP addresses or a pattern of the user's."""

import re
from abc import abstractmethod
from collections.abc import Callable
from functools import cache, cached_property
from typing import ClassVar, Self

import numpy as np
from pydantic import Field, model_validator

from dj_core import Batch, Indices, Patch, TextMapper, Texts
from dj_plugins.patterns import DEFAULT_TIME_LIMIT, TimeLimit, UserPattern, unwrapped
from dj_plugins.text.mappers import address_kernels as kernels
from dj_plugins.text.mappers.edits import BufferMapper, Rewritten, scan, spanned, splice
from dj_plugins.text.mappers.tables import CODE_POINTS, PlaneTables, matched

_MAILBOX = r"[A-Za-z0-9.\-+_]"
_MAIL_HOST = r"[a-z0-9.\-+_]"
_HOST = r"[a-z0-9.\-]"
_BODY = r"[^\s()<>]"
_ENDING = r"""[^\s`!()\[\]{};:'".,<>?«»“”‘’]"""
_BRACKETS = rf"\(({_BODY}++|(\({_BODY}++\)))*+\)"
_BYTE = "(?:1[0-9][0-9]|2[0-4][0-9]|25[0-5]|[1-9][0-9]|[0-9])"

CLASSES = {
    kernels.MAILBOX: _MAILBOX,
    kernels.MAIL_HOST: _MAIL_HOST,
    kernels.LOWER: "[a-z]",
    kernels.WORD: r"\w",
    kernels.LETTER: "(?i)[a-z]",
    kernels.DIGIT: r"\d",
    kernels.SCHEME: r"[\w-]",
    kernels.AFTER_SCHEME: "(?i)[a-z0-9%/]",
    kernels.HOST: f"(?i){_HOST}",
    kernels.BODY: _BODY,
    kernels.ENDING: _ENDING,
}


class _Classes(PlaneTables):
    def __init__(self) -> None:
        super().__init__()
        self.flags = np.zeros(CODE_POINTS, np.uint16)

    def fill(self, where: slice, chars: str) -> None:
        import regex

        for flag, pattern in CLASSES.items():
            self.flags[where][matched(regex.compile(f"{pattern}+"), chars)] |= flag


_classes = cache(_Classes)


def _find(scanner: Callable[..., int], texts: Texts) -> Indices:
    _classes().cover(texts)
    return scan(scanner, texts, _classes().flags)


class PatternMapper(TextMapper):
    """Replaces a built-in pattern, or the user's in its place."""

    abstract = True
    built_in: ClassVar[str]

    pattern: str | None = Field(
        default=None,
        description="A regular expression to use instead of the built-in one. Null uses the "
        "built-in one.",
    )
    repl: str = Field(
        default="",
        description="The text to put in place of each match. It may refer to groups, as in "
        "`\\g<0>`.",
    )
    time_limit: TimeLimit = Field(
        default=DEFAULT_TIME_LIMIT,
        description="The seconds that your own `pattern` may take on one row before the row fails.",
    )

    @model_validator(mode="after")
    def _pattern_and_template_are_valid(self) -> Self:
        if self.pattern is not None or "\\" in self.repl:
            self._pattern.check_template(self.repl)
        return self

    @cached_property
    def _pattern(self) -> UserPattern:
        pattern = self.built_in if self.pattern is None else unwrapped(self.pattern)
        return UserPattern(pattern, self.time_limit, dotall=True)


class ScanningMapper(PatternMapper, BufferMapper):
    """Finds matches with a kernel. `built_in` runs only to split one into groups for `repl`."""

    abstract = True

    @abstractmethod
    def find(self, texts: Texts) -> Indices:
        """Return the row, start and end of each match of the built-in pattern."""

    def transform(self, text: str) -> str:
        if self.pattern is None:
            return super().transform(text)
        return self._pattern.sub(self.repl, text)

    def process_batch(self, batch: Batch) -> Patch:
        if self.pattern is None:
            return super().process_batch(batch)
        return TextMapper.process_batch(self, batch)

    def rewrite(self, texts: Texts) -> Rewritten:
        spans = self.find(texts)
        if "\\" in self.repl:
            new = Texts.from_strings(map(self._expanded, spanned(texts, spans).to_list()))
        else:
            new = Texts.from_strings([self.repl]).take(np.zeros(len(spans), np.int64))
        return splice(texts, spans, new)

    def _expanded(self, found: str) -> str:
        match = self._pattern.compiled.fullmatch(found)
        assert match is not None, "the scanner and the pattern disagree"
        return match.expand(self.repl)


class CleanEmailMapper(ScanningMapper):
    """Remove e-mail addresses. The domain must be in lower case."""

    built_in = rf"{_MAILBOX}+@{_MAIL_HOST}+\.[a-z]+"

    def find(self, texts: Texts) -> Indices:
        return _find(kernels.find_emails, texts)


class CleanLinksMapper(ScanningMapper):
    """Remove links: `scheme:rest`, `www.rest` and `host.tld/rest`. A bare `example.com` stays."""

    built_in = (
        rf"(?i)((?:[a-z][\w-]+:(?:/{{1,3}}|[a-z0-9%])|www\d{{0,3}}\.|{_HOST}+\.[a-z]{{2,4}}/)"
        rf"(?:{_BODY}|{_BRACKETS})+(?:{_BRACKETS}|{_ENDING}))"
    )

    def find(self, texts: Texts) -> Indices:
        return _find(kernels.find_links, texts)


# Each starts with a literal, which `re` skips to far faster than it tries a class.
_IPV4_MIDDLE = re.compile(r"\.[0-9]{1,3}\.[0-9]{1,3}\.[0-9]")
_IPV6_MIDDLE = re.compile(r":(?:[^: ]{1,4}:){6}")


class CleanIpMapper(PatternMapper):
    """Remove IPv4 addresses, and IPv6 addresses that have all eight groups."""

    built_in = rf"(?:{_BYTE}\.){{3}}{_BYTE}|([\da-fA-F]{{1,4}}:){{7}}[\da-fA-F]{{1,4}}"

    def transform(self, text: str) -> str:
        if self.pattern is not None:
            return self._pattern.sub(self.repl, text)
        if _IPV4_MIDDLE.search(text) or _IPV6_MIDDLE.search(text):
            return self._pattern.compiled.sub(self.repl, text)
        return text


class ReplaceContentMapper(TextMapper):
    """Replace the matches of one or more regular expressions."""

    pattern: str | tuple[str, ...] | None = Field(
        default=None,
        description="One regular expression, or a list that is applied in order. The dot matches "
        "line breaks too. Null changes nothing.",
    )
    repl: str | tuple[str, ...] = Field(
        default="",
        description="One replacement for all patterns, or a list with one for each. It may refer "
        "to groups, as in `\\1`.",
    )
    time_limit: TimeLimit = Field(
        default=DEFAULT_TIME_LIMIT,
        description="The seconds that each pattern may take on one row before the row fails.",
    )

    @model_validator(mode="after")
    def _patterns_and_templates_are_valid(self) -> Self:
        for pattern, template in self._steps:
            pattern.check_template(template)
        return self

    @cached_property
    def _steps(self) -> list[tuple[UserPattern, str]]:
        patterns = (self.pattern,) if isinstance(self.pattern, str) else self.pattern or ()
        templates = (self.repl,) * len(patterns) if isinstance(self.repl, str) else self.repl
        if len(templates) < len(patterns):
            raise ValueError(
                f"pattern has {len(patterns)} entries but repl has {len(templates)}; "
                "give one replacement for each pattern, or a single string for all"
            )
        return [
            (UserPattern(unwrapped(pattern), self.time_limit, dotall=True), template)
            for pattern, template in zip(patterns, templates, strict=False)
        ]

    def transform(self, text: str) -> str:
        for pattern, template in self._steps:
            text = pattern.sub(template, text)
        return text
