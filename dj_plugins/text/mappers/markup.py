"""Mappers for HTML and source code."""

import re
from functools import cached_property
from typing import Any

from pydantic import Field

from dj_core import META, Access, Mapped, Mapper, Reads, Row, TextMapper
from dj_plugins.patterns import DEFAULT_TIME_LIMIT, TimeLimit, limited

_LIST_TAGS = {"<li>": "\n*", "</li>": "", "<ol>": "\n*", "</ol>": ""}
_TABLE_TAG = re.compile("<table", re.IGNORECASE)
_COPYRIGHT = re.compile("copyr(?-i:[iIİ])ght", re.IGNORECASE)
_LEADING_COMMENTS = re.compile(r"(?:(?://|#|--).*+\n?|\n)*+")


class CleanHtmlMapper(TextMapper):
    """Turn HTML into plain text.

    A bare `<li>` or `<ol>` starts a new line with `*`. Entities are decoded. The text of scripts,
    styles and the title is kept.
    """

    def transform(self, text: str) -> str:
        from selectolax.lexbor import LexborHTMLParser

        for tag, replacement in _LIST_TAGS.items():
            text = text.replace(tag, replacement)
        return LexborHTMLParser(text).text()


class ExtractTablesFromHtmlMapper(Mapper):
    """Put the tables of an HTML text in the row's `__dj__meta__`, under `tables_field_name`."""

    text_key: Reads[str] = "text"
    tables_field_name: str = Field(
        default="html_tables",
        description="The key in the row's `__dj__meta__` that gets the list of tables.",
    )
    retain_html_tags: bool = Field(
        default=False,
        description="Whether each table is kept as its HTML, instead of as a list of rows of cell "
        "texts.",
    )
    include_header: bool = Field(
        default=True,
        description="Whether a table's rows that have a `<th>` are included in its list of rows.",
    )
    time_limit: TimeLimit = Field(
        default=6 * DEFAULT_TIME_LIMIT,
        description="The seconds that reading one row's tables may take before the row fails.",
    )

    @cached_property
    def _field(self) -> str:
        return f"{META}.{self.tables_field_name}"

    def declared_access(self) -> Access:
        return super().declared_access() | Access.of(writes=[self._field])

    def process(self, row: Row) -> Mapped:
        from bs4 import BeautifulSoup

        if not _TABLE_TAG.search(html := row[self.text_key]):
            return {self._field: []}
        with limited("reading tables", self.time_limit):
            tables = BeautifulSoup(html, "html.parser").find_all("table")
            read = str if self.retain_html_tags else self._cells
            return {self._field: list(filter(None, map(read, tables)))}

    def _cells(self, table: Any) -> list[list[str]]:
        rows = (row.find_all(["td", "th"], recursive=False) for row in table.find_all("tr"))
        return [
            [cell.get_text(strip=True) for cell in cells]
            for cells in rows
            if cells and (self.include_header or all(cell.name == "td" for cell in cells))
        ]


class CleanCopyrightMapper(TextMapper):
    """Remove the copyright comment at the start of source code.

    If the text has a `/* ... */` comment, the first is removed when it mentions copyright.
    Otherwise all leading lines that are empty or start with `//`, `#` or `--` are removed,
    whatever they say.
    """

    def transform(self, text: str) -> str:
        start = text.find("/*")
        if start < 0 or (close := text.find("*/", start + 2)) < 0:
            return _LEADING_COMMENTS.sub("", text, count=1)
        return text[:start] + text[close + 2 :] if _COPYRIGHT.search(text, start, close) else text
