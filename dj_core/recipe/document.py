"""Parses a recipe's YAML into plain data, and notes the line of every key and item."""

import logging
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from dj_core.contracts.encodings import as_utf8, encoding_of
from dj_core.contracts.errors import RecipeError, UsageError
from dj_core.contracts.units import parse_size

Location = tuple[str | int, ...]

_LIMITS = {
    "DJ_MAX_RECIPE_BYTES": "1MB",
    "DJ_MAX_RECIPE_VALUES": "200000",
    "DJ_MAX_RECIPE_DEPTH": "200",
}
_NO_BREAK_SPACE = re.compile(r"(?m)(?:^ *-?|:)\xa0")
_TAG = "tag:yaml.org,2002:"

# YAML 1.2's scalars. PyYAML's own are 1.1's, where `no` is false, `16:9` is 969 and `1e5` is text.
_NULL = re.compile(r"(?:~|null|Null|NULL|None|)$")
_BOOL = re.compile(r"(?:true|True|TRUE|false|False|FALSE)$")
_INT = re.compile(r"[-+]?[0-9]+(?:_[0-9]+)*$")
_FLOAT = re.compile(
    r"[-+]?(?:(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?|\.(?:inf|Inf|INF))$"
)
_SCALARS: dict[str, Any] = {
    f"{_TAG}null": lambda text: None,
    f"{_TAG}bool": lambda text: text.lower() == "true",
    f"{_TAG}int": int,
    f"{_TAG}float": lambda text: float(text.lower().replace(".inf", "inf")),
    f"{_TAG}str": lambda text: text.encode("utf-16", "surrogatepass").decode("utf-16"),
}


def _limit(name: str) -> int:
    try:
        return int(parse_size(os.environ.get(name, _LIMITS[name])))
    except ValueError as error:
        raise UsageError(f"{name}: {error}") from None


class _Loader(yaml.BaseLoader):
    def __init__(self, stream: str) -> None:
        super().__init__(stream)
        self.depth = 0
        self.max_depth = _limit("DJ_MAX_RECIPE_DEPTH")

    def compose_node(self, parent: Any, index: Any) -> Any:
        self.depth += 1
        self._check_depth(self.depth)
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node

    def fetch_flow_collection_start(self, token: Any) -> None:
        # The scanner looks far ahead inside brackets, in time that is quadratic in their depth.
        self._check_depth(self.flow_level)
        super().fetch_flow_collection_start(token)

    def _check_depth(self, depth: int) -> None:
        if depth > self.max_depth:
            remedy = "flatten it, or raise DJ_MAX_RECIPE_DEPTH"
            problem = f"it nests over {self.max_depth} deep; {remedy}"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=self.get_mark())


for _name, _pattern in {"null": _NULL, "bool": _BOOL, "int": _INT, "float": _FLOAT}.items():
    _Loader.add_implicit_resolver(_TAG + _name, _pattern, None)


@dataclass
class Document:
    """A recipe's data, and the mistakes found in it so far."""

    data: Any
    name: str = "recipe"
    lines: dict[Location, int] = field(default_factory=dict)
    _problems: list[tuple[int, str]] = field(default_factory=list)
    _warned: set[str] = field(default_factory=set)

    def report(self, location: Location | None, message: str) -> None:
        """Note a mistake at the nearest line; `None` is the command line."""
        self._problems.append(self._placed(self._line_of(location), message))

    def report_at(self, line: int, message: str) -> None:
        self._problems.append(self._placed(line, message))

    def warn(self, location: Location | None, message: str) -> None:
        """Log, once, something that is no mistake yet."""
        if (text := self._placed(self._line_of(location), message)[1]) not in self._warned:
            self._warned.add(text)
            logging.getLogger("dj").warning("%s.", text)

    def _line_of(self, location: Location | None) -> int | None:
        if location is None:
            return None
        nearest = (self.lines.get(location[:end]) for end in range(len(location), 0, -1))
        return next(filter(None, nearest), 0)

    def _placed(self, line: int | None, message: str) -> tuple[int, str]:
        where = "override" if line is None else f"{self.name}, line {line}" if line else self.name
        return line or 0, f"{where}: {message}"

    def raise_problems(self) -> None:
        if self._problems:
            ordered = sorted(dict.fromkeys(self._problems), key=lambda problem: problem[0])
            raise RecipeError(message for _, message in ordered)


def read_document(path: Path) -> Document:
    limit = _limit("DJ_MAX_RECIPE_BYTES")
    try:
        with path.open("rb") as file:
            content = file.read(limit + 1)
    except OSError as error:
        raise UsageError(f"cannot read the recipe {path}: {error.strerror}") from None
    if len(content) > limit:
        raise UsageError(
            f"{path} is over {limit} bytes; if it is a recipe, raise DJ_MAX_RECIPE_BYTES"
        )
    return parse_document(content, str(path))


def parse_document(content: bytes | str, name: str) -> Document:
    document = Document(None, name)
    text = content if isinstance(content, str) else _decoded(content, name)
    try:
        root = yaml.compose(text, _Loader)
        document.data = _Converter(document).convert(root, ()) if root else None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise RecipeError([f"{name}, line {line}: {_cause(error, text)}"]) from None
    except yaml.reader.ReaderError as error:
        cause = f"character {error.position + 1} is not text ({error.reason})"
        raise RecipeError([f"{name}: {cause}; save the file as UTF-8"]) from None
    except RecursionError:
        raise RecipeError([f"{name}: it nests too deeply, or an alias holds itself"]) from None
    return document


def _decoded(content: bytes, name: str) -> str:
    data = b"".join(as_utf8([content], encoding_of(content)))
    try:
        return data.decode()
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        problem = "the encoding is not known, so this is not text; save the file as UTF-8"
        raise RecipeError([f"{name}, line {line}: {problem}"]) from None


def _cause(error: yaml.MarkedYAMLError, text: str) -> str:
    """Returns PyYAML's message, or a plainer one for the mistakes that pasting and editors make."""
    problem = ", ".join(filter(None, (error.context, error.problem)))
    if "'\\t'" in problem:
        return "YAML allows no tab here; use spaces"
    if "'`'" in problem:
        return "a backtick cannot start a value; remove Markdown's ``` lines, or quote the value"
    if found := _NO_BREAK_SPACE.search(text):
        line = text.count("\n", 0, found.start()) + 1
        return f"{problem}; line {line} has a no-break space where YAML needs a plain one"
    return problem


class _Converter:
    def __init__(self, document: Document) -> None:
        self.document = document
        self.budget = _limit("DJ_MAX_RECIPE_VALUES")

    def convert(self, node: yaml.Node, location: Location) -> Any:
        self.budget -= 1
        if self.budget < 0:
            problem = (
                "its aliases expand to too many values; use fewer, or raise DJ_MAX_RECIPE_VALUES"
            )
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)
        self.document.lines.setdefault(location, node.start_mark.line + 1)
        if isinstance(node, yaml.SequenceNode):
            return [self.convert(item, (*location, at)) for at, item in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, location)
        try:
            return _SCALARS[node.tag](node.value)
        except (KeyError, ValueError):
            problem = f"cannot read {node.value[:40]!r} as {node.tag}; write a plain value"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark) from None

    def _mapping(self, node: yaml.MappingNode, location: Location) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key_node, value_node in node.value:
            if not isinstance(key := key_node.value, str):
                problem = "a key must be a plain name"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key_node.start_mark)
            place = (*location, key)
            line = key_node.start_mark.line + 1
            first = self.document.lines.setdefault(place, line)
            value = self.convert(value_node, place)
            bases = value if isinstance(value, list) else [value]
            if key == "<<" and all(isinstance(base, dict) for base in bases):
                for base in bases:
                    merged = {**base, **merged}
            elif key in own:
                self.document.report_at(line, f"'{key}' is also given on line {first}; remove one")
            else:
                own[key] = value
        return {**merged, **own}
