"""Extracts the main text of a web page."""

import logging
import warnings
from collections.abc import Callable
from functools import cached_property, partial
from typing import Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from dj_core import ABSENT, Access, Drop, Mapped, Mapper, Reads, Row, Writes
from dj_plugins.assets import require


class MainTextMapper(Mapper):
    """Extract the main text of a web page, without its menus, footers and other boilerplate.

    It reads the HTML in `html_key` and writes `text_key`. A page with no main text is dropped, with
    the reason `main_text_len`. One that crashes the parser is recorded as an error.
    """

    html_key: Reads[str] = Field(default="html", description="The field with the page's HTML.")
    text_key: Writes[str] = Field(
        default="text", description="The field that the main text is written to."
    )
    extractor: Literal["trafilatura", "resiliparse"] = Field(
        default="trafilatura",
        description="The library to use. `trafilatura` finds the text best, and `resiliparse` "
        "takes a tenth of the time.",
    )
    keep_html: bool = Field(
        default=False, description="Whether the field with the HTML stays in the row."
    )
    include_comments: bool | None = Field(
        default=None,
        description="Whether readers' comments count as main text. With null they do for "
        "resiliparse, and do not for trafilatura.",
    )
    favor_precision: bool = Field(
        default=False,
        description="Whether trafilatura leaves doubtful parts out, as it did for FineWeb.",
    )
    favor_recall: bool = Field(
        default=False, description="Whether trafilatura keeps doubtful parts."
    )
    timeout: PositiveFloat | None = Field(
        default=10,
        description="The seconds that one page may take before it is recorded as an error. Null "
        "sets no limit.",
    )
    batch_size: PositiveInt | None = Field(
        default=8,
        description="The most rows in one call, which must end within `timeout` or is made again "
        "row by row.",
    )

    cost = 3000.0

    @model_validator(mode="after")
    def _options_suit_the_extractor(self) -> Self:
        if self.favor_precision and self.favor_recall:
            raise ValueError("set only one of favor_precision and favor_recall")
        if self.extractor != "trafilatura" and (self.favor_precision or self.favor_recall):
            raise ValueError("favor_precision and favor_recall need extractor: trafilatura")
        return self

    def declared_access(self) -> Access:
        removed = [] if self.keep_html else [self.html_key]
        return super().declared_access() | Access.of(writes=removed)

    def call_timeout(self) -> float | None:
        return self.timeout

    def preflight(self) -> None:
        require(self.extractor, "web")

    def fingerprint(self) -> str:
        from importlib_metadata import version

        return f"{self.extractor} {version(self.extractor)}"

    def setup(self) -> None:
        _ = self._extract

    @cached_property
    def _extract(self) -> Callable[[str], str | None]:
        if self.extractor == "resiliparse":
            from resiliparse.extract.html2text import extract_plain_text

            comments = self.include_comments is not False
            return partial(extract_plain_text, main_content=True, comments=comments)
        # It warns that it cannot download through a SOCKS proxy, and nothing is downloaded here.
        with warnings.catch_warnings(action="ignore"):
            import trafilatura

        # It logs each page that it finds nothing in, and the rejects already say that.
        logging.getLogger("trafilatura").setLevel(logging.CRITICAL)
        return partial(
            trafilatura.extract,
            include_comments=bool(self.include_comments),
            favor_precision=self.favor_precision,
            favor_recall=self.favor_recall,
        )

    def process(self, row: Row) -> Mapped:
        if not isinstance(html := row[self.html_key], str):
            raise TypeError(f"the field '{self.html_key}' holds {type(html).__name__}, not text")
        text = self._extract(html)
        if not text or text.isspace():
            return Drop("main_text_len", 0, {"min": 1})
        removed = {} if self.keep_html else {self.html_key: ABSENT}
        return {**removed, self.text_key: text}
