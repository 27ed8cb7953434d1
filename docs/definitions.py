"""Reads definitions from the source, and spells them as `api.md` shows them."""

import ast
import inspect
from collections.abc import Iterator
from functools import cache
from importlib import import_module

from dj_core.sdk.model_schemas import assignment_docstrings

LINE_LENGTH = 96
SHOWN_SPECIAL_METHODS = (
    "__init__", "__call__", "__len__", "__iter__", "__getitem__", "__contains__", "__or__",
)  # fmt: skip

Function = ast.FunctionDef | ast.AsyncFunctionDef


@cache
def statements_of(module: str) -> list[ast.stmt]:
    """Return a module's top-level statements, and those under an `if` or a `try` there."""
    body = ast.parse(inspect.getsource(import_module(module))).body
    return [it for n in body for it in (n.body if isinstance(n, ast.If | ast.Try) else [n])]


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
        if isinstance(node, ast.ImportFrom):
            for alias in node.names:
                if (alias.asname or alias.name) == name:
                    return definition_of(node.module or "", alias.name)
    raise LookupError(f"{module} does not define {name} at its top level")


@cache
def own_members(cls: type) -> dict[str, tuple[ast.stmt, str]]:
    """Return the definition and the docstring of each public member that a class itself has."""
    _, definition = definition_of(cls.__module__, cls.__name__)
    assert isinstance(definition, ast.ClassDef)
    body = [it for node in definition.body for it in (node, *attributes_set_in(node))]
    docs, members = assignment_docstrings(body), {}
    for node in filter(is_public, body):
        if isinstance(node, Function):
            members[node.name] = node, ast.get_docstring(node) or ""
        else:
            members.setdefault(name_of(node), (node, docs.get(name_of(node), "")))
    return members


def attributes_set_in(member: ast.stmt) -> Iterator[ast.stmt]:
    """Yield the `self.NAME = ...` lines of `__init__` as declarations, with their docstrings."""
    for node in member.body if isinstance(member, Function) and member.name == "__init__" else ():
        match node:
            case ast.AnnAssign(target=ast.Attribute(ast.Name("self"), name)):
                yield ast.AnnAssign(ast.Name(name), node.annotation, None, simple=1)
            case ast.Assign(targets=[ast.Attribute(ast.Name("self"), name)]):
                yield ast.Assign([ast.Name(name)], None)
            case _:
                yield node if isinstance(node, ast.Expr) else ast.Pass()


def is_public(member: ast.stmt) -> bool:
    name, decorators = name_of(member), decorators_of(member)
    if isinstance(member, ast.ClassDef) or "validator" in decorators or ".setter" in decorators:
        return False
    is_pydantic = name in ("model_config", "model_post_init", "model_copy")
    return name in SHOWN_SPECIAL_METHODS or not (name[:1] in ("", "_") or is_pydantic)


def decorators_of(member: ast.stmt) -> str:
    return " ".join(map(ast.unparse, getattr(member, "decorator_list", ())))


class _Plain(ast.NodeTransformer):
    """Takes the quotes and the `Annotated` metadata out of a type."""

    def visit_Constant(self, node: ast.Constant) -> ast.AST:
        return ast.parse(node.value, mode="eval").body if isinstance(node.value, str) else node

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        match node:
            case ast.Subscript(ast.Name("Literal")):
                return node
            case ast.Subscript(ast.Name("Annotated"), ast.Tuple([inner, *_])):
                return self.visit(inner)
        return self.generic_visit(node)


def type_of(annotation: ast.expr | None) -> str:
    copy = ast.parse(ast.unparse(annotation) if annotation else "Any", mode="eval")
    return ast.unparse(_Plain().visit(copy))


def parameters_of(function: Function) -> list[str]:
    """Return each parameter with its type and default, less `self` or `cls`."""

    def shown(argument: ast.arg, default: ast.expr | None = None) -> str:
        text = argument.arg + (f": {type_of(argument.annotation)}" if argument.annotation else "")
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


def signature_of(function: Function) -> str:
    head = f"{'async ' * isinstance(function, ast.AsyncFunctionDef)}def {function.name}("
    parameters, tail = parameters_of(function), f") -> {type_of(function.returns)}"
    if len(text := head + ", ".join(parameters) + tail) <= LINE_LENGTH:
        return text
    return "\n".join([head, *(f"    {it}," for it in parameters), tail])


def spelling_of(member: ast.stmt, owner: str) -> str:
    """Return a member as a caller sees it: a call, or an attribute with its type and default."""
    if isinstance(member, Function):
        decorators, result = decorators_of(member), type_of(member.returns)
        if "property" in decorators:
            return f"{member.name}: {result}"
        parameters = ", ".join(parameters_of(member))
        if member.name == "__init__":
            return f"{owner}({parameters})"
        on_class = "classmethod" in decorators or "staticmethod" in decorators
        prefix = "async " * isinstance(member, ast.AsyncFunctionDef) + f"{owner}." * on_class
        return f"{prefix}{member.name}({parameters}) -> {result}"
    assert isinstance(member, ast.Assign | ast.AnnAssign)
    type_ = f": {type_of(member.annotation)}" if isinstance(member, ast.AnnAssign) else ""
    default = default_of(member.value)
    return name_of(member) + type_ + (default and f" = {default}")


def default_of(value: ast.expr | None) -> str:
    match value:
        case ast.Call(ast.Name("field" | "Field"), arguments, keywords):
            options = {keyword.arg: keyword.value for keyword in keywords}
            if factory := options.get("default_factory"):
                return f"{ast.unparse(factory)}()"
            return default_of(options.get("default") or next(iter(arguments), None))
        case ast.Call(ast.Name("Shared"), [inter_var]):
            return f"Shared({ast.unparse(inter_var)})"
    return ast.unparse(value) if value else ""
