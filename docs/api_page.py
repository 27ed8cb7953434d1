"""Writes `api.md` from the `__init__.pyi` files, and from the source of what they export."""

import ast
import inspect
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from importlib import import_module
from importlib.util import resolve_name
from itertools import groupby
from pathlib import Path
from typing import Any

from definitions import (
    LINE_LENGTH,
    Function,
    definition_of,
    name_of,
    own_members,
    signature_of,
    spelling_of,
    statements_of,
)
from pydantic import BaseModel

from dj_core import InterVar, Op, Settings
from dj_core.sdk.markdown import code, prose, table
from dj_core.sdk.model_schemas import assignment_docstrings

ROOT = Path(__file__).parents[1]
PACKS = "What the packs export"


def anchor(heading: str) -> str:
    return re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")


@dataclass
class Export:
    package: str
    name: str
    module: str
    node: ast.stmt

    @cached_property
    def value(self) -> Any:
        return getattr(import_module(self.package), self.name)

    @property
    def doc(self) -> str:
        if isinstance(self.node, Function | ast.ClassDef):
            return ast.get_docstring(self.node) or ""
        return assignment_docstrings(statements_of(self.module)).get(name_of(self.node), "")

    @property
    def kind(self) -> str:
        if isinstance(self.node, Function | ast.ClassDef):
            return "class" if isinstance(self.node, ast.ClassDef) else "function"
        if self.name.islower():
            return "object"
        return "constant" if self.name.isupper() else "type"

    @property
    def heading(self) -> str:
        """The name with its kind, which also keeps the anchors of `Stats` and `STATS` apart."""
        pack = self.package.partition(".")[2]
        return f"{pack}.{self.name} ({self.kind})".lstrip(".")

    @property
    def link(self) -> str:
        return f"[`{self.name}`](#{anchor(self.heading)})"

    @property
    def is_in_op_reference(self) -> bool:
        is_component = isinstance(self.value, type) and issubclass(self.value, Op | InterVar)
        return is_component and self.package != "dj_core" and not vars(self.value).get("abstract")


@dataclass
class Section:
    part: str
    title: str
    introduction: str = ""
    exports: list[Export] = field(default_factory=list)


def exports_in(stub: Path) -> Iterator[tuple[int, Export]]:
    """Yield each export of a stub, with the number of its line."""
    package = ".".join(stub.parent.relative_to(ROOT).parts)
    for node in ast.parse(stub.read_text("utf-8")).body:
        if isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            for alias in node.names:
                found = definition_of(module, alias.name)
                yield node.lineno, Export(package, alias.asname or alias.name, *found)


def core_sections() -> list[Section]:
    """Cut the core's stub at each comment, which is `# PART: TITLE` and then an introduction."""
    stub, starts = ROOT / "dj_core" / "__init__.pyi", {}
    lines = enumerate(stub.read_text("utf-8").splitlines(), 1)
    for is_comment, block in groupby(lines, lambda line: line[1].startswith("#")):
        if is_comment:
            numbers, (heading, *rest) = zip(*((n, t[2:]) for n, t in block), strict=True)
            part, _, title = heading.partition(": ")
            starts[numbers[0]] = Section(part, title, " ".join(rest))
    for line, export in exports_in(stub):
        starts[max(start for start in starts if start < line)].exports.append(export)
    return list(starts.values())


def all_sections() -> list[Section]:
    """Return the core's sections, with those of the packs before the core's last part."""
    core, packs = core_sections(), []
    for stub in sorted(ROOT.glob("dj_plugins/**/__init__.pyi")):
        if exports := [export for _, export in exports_in(stub)]:
            package = exports[0].package
            summary = inspect.getdoc(import_module(package)) or ""
            packs.append(Section(PACKS, package, prose(summary), exports))
    last = next(at for at, section in enumerate(core) if section.part == core[-1].part)
    return [*core[:last], *packs, *core[last:]]


class Page:
    def __init__(self) -> None:
        self.sections = all_sections()
        self.exports = [export for section in self.sections for export in section.exports]
        self.classes = {it.value: it for it in self.exports if isinstance(it.node, ast.ClassDef)}
        self.described_under: dict[type, Export] = {}
        """For each base class that is not exported, the export that lists its members."""

    def blocks(self) -> Iterator[str]:
        yield "# API reference"
        yield (
            "These are all the names that `dj_core` and the built-in packs export. Import each "
            "from its package, as in `from dj_core import Filter` or `from dj_plugins.text import "
            "Words`. The modules below those packages are private."
        )
        yield self.contents()
        for part, sections in groupby(self.sections, lambda section: section.part):
            yield f"## {part}"
            for section in sections:
                yield from self.section(section)

    def contents(self) -> str:
        rows = []
        for section in self.sections:
            title = section.title or section.part
            names = [export.link for export in section.exports if not self.is_a_row(export)]
            if ops := len(section.exports) - len(names):
                names.append(f"{ops} op{'s' * (ops > 1)}")
            rows.append([section.part, f"[{title}](#{anchor(title)})", ", ".join(names)])
        return table(["Part", "Section", "Names"], rows)

    def is_a_row(self, export: Export) -> bool:
        """Return whether this is an op, for which a line that links to `ops.md` is enough."""
        return export.is_in_op_reference and issubclass(export.value, Op)

    def section(self, section: Section) -> Iterator[str]:
        yield from filter(None, (section.title and f"### {section.title}", section.introduction))
        ops = [export for export in section.exports if self.is_a_row(export)]
        if ops:
            rows = [[code(op.name), reference_link(op), prose(op.value.summary())] for op in ops]
            yield table(["Op class", "Name in recipes", "Summary"], rows)
        for export in section.exports:
            if export not in ops:
                yield f"#### {export.heading}"
                yield from filter(None, self.entry(export))

    def entry(self, export: Export) -> Iterator[str]:
        node = export.node
        if isinstance(node, Function):
            yield from (source_block(signature_of(node)), paragraphs(export.doc))
        elif isinstance(node, ast.ClassDef):
            bases = ", ".join(map(ast.unparse, node.bases))
            yield source_block(f"class {export.name}({bases})".removesuffix("()"))
            yield paragraphs(export.doc)
            yield from self.members(export)
        else:
            text = ast.unparse(node)
            yield from (source_block(text) * (len(text) <= LINE_LENGTH), paragraphs(export.doc))

    def members(self, export: Export) -> Iterator[str]:
        cls = export.value
        # Pydantic makes a class for `InterVar[int]`, which has no source.
        ours = [it for it in cls.__mro__[1:] if it.__module__.startswith("dj_")]
        bases = [it for it in ours if "[" not in it.__name__]
        exported = [base for base in bases if base in self.classes]
        hidden = [base for base in bases if not any(issubclass(it, base) for it in exported)]
        elsewhere = [base for base in hidden if base in self.described_under]
        listed = [cls, *(base for base in hidden if base not in elsewhere)]
        self.described_under |= dict.fromkeys(listed[1:], export)
        if rows := list(self.member_rows(export, listed, [it for it in bases if it not in listed])):
            yield table(["Member", "Meaning"], rows)
        if nearest := [it for it in exported if not any(it in b.__mro__[1:] for b in exported)]:
            links = " and ".join(self.classes[base].link for base in nearest)
            yield f"It also has the members of {links}."
        for base in filter(own_members, elsewhere):
            names = ", ".join(map(code, own_members(base)))
            yield f"As {self.described_under[base].link} does, it also has {names}."
        if export.is_in_op_reference:
            yield f"The op reference has its parameters, under {reference_link(export)}."
        elif cls is Settings:
            yield "It has an attribute for each of the [settings](settings.md)."

    def member_rows(
        self, export: Export, listed: list[type], inherited: list[type]
    ) -> Iterator[list[str]]:
        fields = export.value.model_fields if issubclass(export.value, BaseModel) else {}
        has_own_page = export.is_in_op_reference or export.value is Settings
        known = {name for base in inherited for name in own_members(base)}
        seen = set(fields) if has_own_page else set()
        members = [it for cls in listed for it in own_members(cls).items()]
        docs = {name: doc for name, (_, doc) in reversed(members) if doc}
        for name, (node, _) in members:
            # An override that says nothing new is described with its base.
            if name not in seen and (name in docs or name in fields or name not in known):
                seen.add(name)
                doc = docs.get(name) or (name in fields and fields[name].description) or ""
                doc = doc or (name == "__init__") * "The constructor."
                yield [code(spelling_of(node, export.name)), prose(" ".join(doc.split()))]


def source_block(text: str) -> str:
    # The tests run a page's `python` blocks, and a signature is no program.
    return f"```py\n{text}\n```"


def paragraphs(docstring: str) -> str:
    """Return a docstring as Markdown, with each example of the form `>>> ...` as code."""
    return "\n\n".join(
        source_block(re.sub(r" *# doctest:.*", "", it)) if it.startswith(">>>") else prose(it)
        for it in docstring.split("\n\n")
    )


def reference_link(export: Export) -> str:
    return f"[`{export.value.entry_name}`](ops.md#{export.value.entry_name})"


def api_page() -> Iterator[str]:
    return Page().blocks()
