"""Mappers for LaTeX sources."""

import re
from collections.abc import Iterator

from pydantic import Field, PositiveInt

from dj_core import TextMapper
from dj_plugins.patterns import DEFAULT_TIME_LIMIT, WHITE_SPACE, TimeLimit, limited

_BIBLIOGRAPHY = re.compile(
    r"\\(?:appendix|begin\{(?:references|REFERENCES|thebibliography)\}|(bibliography\{))"
)
_SECTION = re.compile(r"\\(?:chapter|part|(?:sub){0,2}section|(?:sub)?paragraph)\*?([\[{])")
_COMMENT_LINE = re.compile(r"(?m)^%.*\n?")
_COMMENT = re.compile(r"%(?<=[^\\]%).+")

_NAME = r"\\[a-zA-Z0-9]++"
_DEFINITIONS = (
    re.compile(rf"\\newcommand\*?\{{({_NAME})\}}\{{"),
    re.compile(rf"\\def[{WHITE_SPACE}]*+({_NAME})[{WHITE_SPACE}]*+\{{"),
)
_USE = re.compile(rf"{_NAME}(?=.)", re.DOTALL)
# Commands with nothing between them, and the next character: all that one expansion can touch.
_COMMAND_RUN = re.compile(r"(\\[\\a-zA-Z0-9]*+.?)", re.DOTALL)


class RemoveBibliographyMapper(TextMapper):
    r"""Cut a LaTeX text at its bibliography or `\appendix`."""

    def transform(self, text: str) -> str:
        last_brace = text.rfind("}")
        for marker in _BIBLIOGRAPHY.finditer(text):
            if not marker[1] or marker.end() <= last_brace:
                return text[: marker.start()]
        return text


class RemoveHeaderMapper(TextMapper):
    """Remove what comes before the first sectioning command of a LaTeX text."""

    drop_no_head: bool = Field(
        default=True,
        description="Whether a text without a sectioning command, such as `\\section`, becomes "
        "empty. The row stays either way.",
    )

    def transform(self, text: str) -> str:
        last_brace = text.rfind("}")
        last_closer = {"{": last_brace, "[": text.rfind("]{", 0, max(last_brace, 0))}
        for command in _SECTION.finditer(text):
            if command.end() <= last_closer[command[1]]:
                return text[command.start() :]
        return "" if self.drop_no_head else text


class RemoveCommentsMapper(TextMapper):
    """Remove `%` comments from a LaTeX text."""

    doc_type: str | tuple[str, ...] = Field(
        default="tex",
        description="Data-Juicer's type of document. It has no effect: every text is read as "
        "LaTeX.",
    )
    inline: bool = Field(
        default=True,
        description="Whether to remove a comment that follows other text. The character before its "
        "`%` goes too, as in Data-Juicer.",
    )
    multiline: bool = Field(
        default=True, description="Whether to remove the lines that start with `%`."
    )

    def transform(self, text: str) -> str:
        if self.inline:
            text = "".join(_between_comments(text))
        if self.multiline and (text.startswith("%") or "\n%" in text):
            text = _COMMENT_LINE.sub("", text)
        return text


def _between_comments(text: str) -> Iterator[str]:
    done = 0
    for comment in _COMMENT.finditer(text):
        yield text[done : comment.start() - 1]
        done = comment.end()
    yield text[done:]


def _macros(text: str) -> dict[str, str]:
    """Find each macro's name and value. A value runs to a closing brace that ends the line."""
    macros = {}
    for definition in _DEFINITIONS:
        line_end = -1
        head = definition.search(text)
        while head:
            resume = head.end()
            if line_end < resume and (line_end := text.find("\n", resume)) < 0:
                line_end = len(text)
            if text[line_end - 1] == "}":
                macros[head[1]], resume = text[resume : line_end - 1], line_end
            head = definition.search(text, resume)
    return macros


def _expand(run: str, name: str, value: str) -> str:
    """Replace each use of a macro. A match includes the next character, even a backslash."""
    pieces: list[str] = []
    done = 0
    for use in _USE.finditer(run):
        if use[0] == name and not (pieces and use.start() == done):
            pieces += [run[done : use.start()], value]
            done = use.end()
    return "".join([*pieces, run[done:]])


class ExpandMacroMapper(TextMapper):
    r"""Expand LaTeX macros without arguments, from `\newcommand` and `\def`.

    As in Data-Juicer, each macro is expanded once, in turn, also inside its own definition.
    """

    max_added_chars: PositiveInt = Field(
        default=100_000_000,
        description="The most characters that macros may add to one text before the row fails. "
        "Macros that use each other can multiply a text.",
    )
    time_limit: TimeLimit = Field(
        default=DEFAULT_TIME_LIMIT,
        description="The seconds that expanding one row's macros may take before the row fails.",
    )

    def transform(self, text: str) -> str:
        if not (macros := _macros(text)):
            return text
        with limited("expanding macros", self.time_limit):
            return "".join(self._expanded(text, macros))

    def _expanded(self, text: str, macros: dict[str, str]) -> Iterator[str]:
        """Take each run of commands through all its macros, so no macro scans the whole text."""
        names = list(macros)
        turns = {name: turn for turn, name in enumerate(names)}
        room = self.max_added_chars
        pending = [(iter(_COMMAND_RUN.split(text)), 0)]
        while pending:
            pieces, first_turn = pending[-1]
            for piece in pieces:
                uses = (turns.get(name, -1) for name in _USE.findall(piece))
                if not (due := [turn for turn in uses if turn >= first_turn]):
                    yield piece
                    continue
                turn = min(due)
                name, value = names[turn], macros[names[turn]]
                if (room := room - due.count(turn) * (len(value) - len(name))) < 0:
                    raise ValueError(
                        f"its macros add over {self.max_added_chars:,} characters; "
                        "raise max_added_chars"
                    )
                pending.append((iter(_COMMAND_RUN.split(_expand(piece, name, value))), turn + 1))
                break
            else:
                pending.pop()
