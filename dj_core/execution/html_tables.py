"""Writes the HTML that a notebook shows. All text goes through `escaped`."""

from collections.abc import Sequence
from html import escape

from dj_core.contracts.terminal import printable


def escaped(text: str) -> str:
    # Notebooks take text between dollar signs for a formula, unless each has its own element.
    return escape(printable(text)).replace("$", "<span>$</span>")


def html_table(header: Sequence[str], rows: Sequence[Sequence[str]], left: int = 1) -> str:
    """Returns a table with the first `left` columns aligned left and the rest right."""

    def line(tag: str, cells: Sequence[str]) -> str:
        inner = "".join(
            f'<{tag} style="text-align:{"left" if at < left else "right"}">{escaped(cell)}</{tag}>'
            for at, cell in enumerate(cells)
        )
        return f"<tr>{inner}</tr>"

    body = "".join(line("td", row) for row in rows)
    return f"<table><thead>{line('th', header)}</thead><tbody>{body}</tbody></table>"
