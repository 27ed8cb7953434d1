"""Writes the pieces of the generated Markdown pages."""

import re
from collections.abc import Iterable


def prose(text: str) -> str:
    """Escape the HTML tags in a docstring, except inside its code spans."""
    parts = re.split(r"(`+[^`]*`+)", text)
    return "".join(p if at % 2 else p.replace("<", "&lt;") for at, p in enumerate(parts))


def code(text: str) -> str:
    text = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


def table(header: list[str], rows: Iterable[list[str]]) -> str:
    cells = [[cell.replace("|", "\\|") for cell in row] for row in rows]
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *cells))
