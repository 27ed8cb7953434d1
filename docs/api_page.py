"""Writes `api.md` from the `__init__.pyi` files, and from the source of what they export."""

import ast
import inspect
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property
from importlib import import_module
from importlib.util import resolve_name
from itertools import groupby
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from dj_core import InterVar, Op, Settings
from dj_core.sdk.markdown import code, prose, table
from dj_core.sdk.model_schemas import assignment_docstrings

ROOT = Path(__file__).parents[1]
PACKS = "What the packs export"
LINE_LENGTH = 96
UNLISTED_METHODS = ("__repr__", "__hash__", "__eq__", "__reduce__", "__post_init__", "__get__")

Function = ast.FunctionDef | ast.AsyncFunctionDef


def anchor(heading: str) -> str:
    return re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")


@cache
def statements_of(module: str) -> list[ast.stmt]:
    """Return a module's top-level statements, and those under an `if` or a `try` there."""
    body = ast.parse(inspect.getsource(import_module(module))).body
    return [
        it for node in body for it in (node.body if isinstance(node, ast.If | ast.Try) else [node])
    ]


def name_of(node: ast.stmt) -> str:
    """Return the name that a statement defines, or an empty text."""
    match node:
        case ast.AnnAssign(target=ast.Name(id=name)) | ast.Assign(targets=[ast.Name(id=name)]):
            return name
    return node.name if isinstance(node, Function | ast.ClassDef) else ""


def definition_of(module: str, name: str) -> tuple[str, ast.stmt]:
    """Return the module that defines a name, and its last definition there."""
    for node in reversed(statements_of(module)):
        if name_of(node) == name:
            return module, node
        for alias in node.names if isinstance(node, ast.ImportFrom) else ():
            if (alias.asname or alias.name) == name and isinstance(node, ast.ImportFrom):
                return definition_of(node.module or "", alias.name)
    raise LookupError(f"{module} does not define {name} at its top level")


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
    def heading(self) -> str:
        """The name with its kind, which also keeps the anchors of `Stats` and `STATS` apart."""
        if isinstance(self.node, Function | ast.ClassDef):
            kind = "class" if isinstance(self.node, ast.ClassDef) else "function"
        else:
            kind = (
                "constant"
                if self.name.isupper()
                else "type"
                if self.name[0].isupper()
                else "object"
            )
        pack = self.package.partition(".")[2]
        return f"{pack}.{self.name} ({kind})".lstrip(".")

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


def parameters_of(function: Function) -> list[str]:
    """Return each parameter as the source has it, less `self` or `cls`."""

    def shown(argument: ast.arg, default: ast.expr | None = None) -> str:
        text = ast.unparse(argument).replace("'", "")
        return f"{text} = {ast.unparse(default)}" if default else text

    given = function.args
    positional = [*given.posonlyargs, *given.args]
    defaults = [*[None] * (len(positional) - len(given.defaults)), *given.defaults]
    found = list(map(shown, positional, defaults))
    if given.posonlyargs:
        found.insert(len(given.posonlyargs), "/")
    if given.vararg or given.kwonlyargs:
        found.append(f"*{shown(given.vararg) if given.vararg else ''}")
    found += map(shown, given.kwonlyargs, given.kw_defaults)
    found += [f"**{shown(given.kwarg)}"] if given.kwarg else []
    return found[1:] if found[:1] in (["self"], ["cls"]) else found


def result_of(function: Function) -> str:
    return ast.unparse(function.returns).replace("'", "") if function.returns else "Any"


def signature_block(function: Function) -> str:
    head = f"{'async ' * isinstance(function, ast.AsyncFunctionDef)}def {function.name}("
    parameters, tail = parameters_of(function), f") -> {result_of(function)}"
    if len(text := head + ", ".join(parameters) + tail) > LINE_LENGTH:
        text = "\n".join([head, *(f"    {it}," for it in parameters), tail])
    return source_block(text)


def source_block(text: str) -> str:
    # The tests run a page's `python` blocks, and a signature is no program.
    return f"```py\n{text}\n```"


def spelling_of(member: ast.stmt, owner: str) -> str:
    """Return a member as a caller sees it: an attribute with its type, or a call."""
    if isinstance(member, Function):
        decorators = " ".join(map(ast.unparse, member.decorator_list))
        if "property" in decorators:
            return f"{member.name}: {result_of(member)}"
        parameters = ", ".join(parameters_of(member))
        if member.name == "__init__":
            return f"{owner}({parameters})"
        on_class = "classmethod" in decorators or "staticmethod" in decorators
        prefix = f"{owner}." * on_class + "async " * isinstance(member, ast.AsyncFunctionDef)
        return f"{prefix}{member.name}({parameters}) -> {result_of(member)}"
    assert isinstance(member, ast.Assign | ast.AnnAssign)
    text, value = name_of(member), member.value
    if isinstance(member, ast.AnnAssign):
        text += f": {ast.unparse(member.annotation)}"
    if isinstance(value, ast.Call) and ast.unparse(value.func).lower() == "field":
        options = {keyword.arg: keyword.value for keyword in value.keywords}
        if factory := options.get("default_factory"):
            return f"{text} = {ast.unparse(factory)}()"
        value = options.get("default") or next(iter(value.args), None)
    return f"{text} = {ast.unparse(value)}" if value else text


def is_public(name: str) -> bool:
    if name.startswith("__"):
        return name not in UNLISTED_METHODS and not name.endswith(
            ("_subclass__", "_name__", "_args__")
        )
    return bool(name) and not name.startswith(
        ("_", "model_config", "model_post_init", "model_copy")
    )


def own_members(cls: type) -> dict[str, tuple[ast.stmt, str]]:
    """Return the definition and the docstring of each public member in a class's own body."""
    _, definition = definition_of(cls.__module__, cls.__name__.partition("[")[0])
    assert isinstance(definition, ast.ClassDef)
    docs, members = assignment_docstrings(definition.body), {}
    for node in definition.body:
        if is_public(name := name_of(node)) and name not in ("abstract",) * (name not in docs):
            if isinstance(node, Function):
                docs[name] = ast.get_docstring(node) or docs.get(name, "")
            if not any(".setter" in ast.unparse(it) for it in getattr(node, "decorator_list", ())):
                members[name] = node, docs.get(name, "")
    return members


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
            yield from (signature_block(node), prose(export.doc))
        elif isinstance(node, ast.ClassDef):
            bases = ", ".join(map(ast.unparse, node.bases))
            yield source_block(f"class {export.name}({bases})".removesuffix("()"))
            yield prose(export.doc)
            yield from self.members(export)
        else:
            text = ast.unparse(node)
            yield from (source_block(text) * (len(text) <= LINE_LENGTH), prose(export.doc))

    def members(self, export: Export) -> Iterator[str]:
        cls = export.value
        bases = [it for it in cls.__mro__[1:] if it.__module__.startswith("dj_")]
        exported = [base for base in bases if base in self.classes]
        hidden = [
            base
            for base in bases
            if "[" not in base.__name__ and not any(issubclass(it, base) for it in exported)
        ]
        elsewhere = [base for base in hidden if base in self.described_under]
        listed = [cls, *(base for base in hidden if base not in elsewhere)]
        self.described_under |= dict.fromkeys(listed[1:], export)
        if rows := list(self.member_rows(export, listed, [*exported, *elsewhere])):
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
        for name, (node, doc) in (it for cls in listed for it in own_members(cls).items()):
            doc = doc or (name in fields and fields[name].description) or ""
            is_validator = "validator" in " ".join(
                map(ast.unparse, getattr(node, "decorator_list", ()))
            )
            # An override that says nothing new is described with its base.
            if name not in seen and not is_validator and (doc or name not in known):
                seen.add(name)
                yield [code(spelling_of(node, export.name)), prose(" ".join(doc.split()))]


def reference_link(export: Export) -> str:
    return f"[`{export.value.entry_name}`](ops.md#{export.value.entry_name})"


def api_page() -> Iterator[str]:
    return Page().blocks()
