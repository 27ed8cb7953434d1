"""Parses conditions, which are a small, safe part of Python's expressions. `eval` is never used."""

import ast
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from dj_core.contracts.condition_paths import replace_paths
from dj_core.contracts.errors import RowErrors

_Evaluate = Callable[[Mapping[str, Any]], Any]

MAX_CONDITION_DEPTH = 100

# Read as field names, these would be null, and `flag == true` would silently never hold.
_YAML_LITERALS = {"true": True, "false": False, "null": None}
_COMPARISONS: dict[type[ast.cmpop], Callable[[Any, Any], Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.In: lambda item, items: item in items,
    ast.NotIn: lambda item, items: item not in items,
}
_SIGNS: dict[type[ast.unaryop], Callable[[Any], Any]] = {
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}


class Condition:
    """A condition is made of `and`, `or`, `not`, comparisons, signs, literals and field names.

    A comparison with null on either side is false, except `not in`, which is true.
    """

    def __init__(self, source: str) -> None:
        self.source = source
        """The condition as it was written."""
        self._names: dict[str, None] = {}
        python, self._paths = replace_paths(source.strip())
        try:
            tree = ast.parse(python, mode="eval")
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            cause = getattr(error, "msg", "it is nested too deeply")
            raise ValueError(f"cannot read the condition {source!r}: {cause}") from None
        self._evaluate = self._compile(tree.body, 0)

    @property
    def names(self) -> tuple[str, ...]:
        """The dotted names and paths that the condition reads."""
        return tuple(self._names)

    def holds(self, values: Mapping[str, Any]) -> bool:
        """Return whether the condition is true, given a value for each of `names`."""
        try:
            return bool(self._evaluate(values))
        except (TypeError, ValueError) as error:
            given = ", ".join(f"{name} is {values[name]!r:.40}" for name in self._names)
            message = f"in the condition {self.source!r}, where {given}: {error}"
            if "'str'" in str(error):
                message += ". Text, such as a CSV cell, is no number; convert it with a mapper"
            raise TypeError(message) from None

    def holds_batch(self, columns: Mapping[str, Sequence[Any]], rows: int) -> list[bool]:
        """Evaluate the condition for each row. Rows whose values cannot be compared fail."""
        verdicts: list[bool] = []
        errors: dict[int, Exception] = {}
        for row in range(rows):
            try:
                verdicts.append(self.holds({name: cells[row] for name, cells in columns.items()}))
            except TypeError as error:
                errors[row] = error
        if errors:
            raise RowErrors(errors)
        return verdicts

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Condition) and self.source == other.source

    def __hash__(self) -> int:
        return hash(self.source)

    def __repr__(self) -> str:
        return f"Condition({self.source!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return Condition, (self.source,)

    def _compile(self, node: ast.expr, depth: int) -> _Evaluate:
        if depth > MAX_CONDITION_DEPTH:
            raise ValueError(f"a condition may nest {MAX_CONDITION_DEPTH} deep; simplify it")

        def each(nodes: Sequence[ast.expr]) -> list[_Evaluate]:
            return [self._compile(child, depth + 1) for child in nodes]

        match node:
            case ast.Constant(value=value):
                return lambda _: value
            case ast.Name(id=word) if word in _YAML_LITERALS:
                return lambda _: _YAML_LITERALS[word]
            case ast.Name() | ast.Attribute() if (name := _dotted(node)) is not None:
                field = self._paths.get(name, name)
                self._names[field] = None
                return lambda values: values[field]
            case ast.List(elts=items) | ast.Tuple(elts=items) | ast.Set(elts=items):
                parts = each(items)
                return lambda values: [part(values) for part in parts]
            case ast.BoolOp(op=joiner, values=operands):
                parts = each(operands)
                combine = all if isinstance(joiner, ast.And) else any
                return lambda values: combine(part(values) for part in parts)
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                (inner,) = each([operand])
                return lambda values: not inner(values)
            case ast.UnaryOp(op=sign, operand=operand) if type(sign) in _SIGNS:
                (inner,) = each([operand])
                apply = _SIGNS[type(sign)]
                return lambda values: None if (v := inner(values)) is None else apply(v)
            case ast.Compare(left=left, ops=ops, comparators=rest) if all(
                type(op) in _COMPARISONS for op in ops
            ):
                return _chain(each([left, *rest]), [type(op) for op in ops])
        shown = ast.unparse(node)
        for stand_in, path in self._paths.items():
            shown = shown.replace(stand_in, path)
        raise ValueError(
            f"{shown!r} is not allowed in a condition; use and, or, not, "
            "comparisons, in, literals, dotted field names and paths"
        )


def _dotted(node: ast.expr) -> str | None:
    parts = []
    while isinstance(node, ast.Attribute):
        parts.append(node.attr)
        node = node.value
    return ".".join([node.id, *parts[::-1]]) if isinstance(node, ast.Name) else None


def _chain(operands: list[_Evaluate], comparisons: list[type[ast.cmpop]]) -> _Evaluate:
    def evaluate(values: Mapping[str, Any]) -> bool:
        left = operands[0](values)
        for comparison, operand in zip(comparisons, operands[1:], strict=True):
            right = operand(values)
            if left is None or right is None:
                if comparison is not ast.NotIn:
                    return False
            elif not _COMPARISONS[comparison](left, right):
                return False
            left = right
        return True

    return evaluate
