"""Finds the fields that a recipe reads and that no row has, which are usually misspelt."""

import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from dj_core.contracts.fields import EVERY_FIELD, META, STATS, overlap
from dj_core.contracts.filter import Filter
from dj_core.contracts.mapper import Mapper
from dj_core.contracts.paths import as_list, parse_path, why_no_path
from dj_core.plan.analysis import CHANGED, condition_fields, label
from dj_core.plan.nodes import Block, If, Step, While
from dj_core.plan.visitor import steps, walk


class ExpectedField(NamedTuple):
    """Some row should have one of the `paths`, if any row reaches the node."""

    node: int | None
    """Its index, or `None` for the export."""
    name: str
    paths: tuple[str, ...]
    is_essential: bool
    """Whether the result is meaningless without it. Otherwise its absence is only warned of."""
    parameter: str | None = None
    """The parameter that names the field, where its default may be all that is wrong."""

    @property
    def problem(self) -> str:
        first = _as_written(self.paths[0])
        listed = " or ".join(f"'{_as_written(path)}'" for path in self.paths)
        by_parameter = self.parameter and f"Set {self.parameter} to the name that the rows use"
        hint = path_hint(first) or by_parameter or "Check its spelling"
        if first.startswith("stats."):
            hint = f"Here a stat is written {STATS}.{first.removeprefix('stats.')}"
        elif first.startswith(f"{STATS}."):
            hint = "Put a filter that computes this stat before it"
        return (
            f"{self.name} reads {listed}, which no row has and no op writes. {hint}. "
            "If the field may be absent from every row, list it under optional_fields."
        )


def path_hint(name: str) -> str | None:
    """Return what may be wrong with a name that is, or looks like, a path."""
    if cause := why_no_path(name):
        return f"It was taken as the name of a field, since it is no path: {cause}"
    if (indexed := re.sub(r"\.([0-9]+)(?=\.|$)", r"[\1]", name)) != name and parse_path(indexed):
        return f"An item of a list is written {indexed}"
    if re.search(r"""[=!]= *["\w]""", name):
        return "Inside [? ], a text goes in single quotes and a number in backticks"
    return None


def _looks_like_path(name: str) -> bool:
    return bool(parse_path(name) or why_no_path(name))


def _as_written(name: str) -> str:
    return path.name if (path := parse_path(name)) else name


def expected_fields(
    body: Block, optional: Collection[str] = (), exported: Collection[str] = ()
) -> list[ExpectedField]:
    """Leaves out the fields that the recipe calls optional, and those that an op says it writes."""
    written: set[str] = set()
    for step in steps(body):
        written |= step.op.access.writes - _only_edited(step) - {EVERY_FIELD}
        if isinstance(step.op, Filter):
            written.update(f"{STATS}.{bounds.stat}" for bounds in step.op.bounds)
    excused = {*optional, *(f"{STATS}.{path.removeprefix('stats.')}" for path in optional)}
    excused.update([as_list(path) for path in excused | written])
    partitions = [ExpectedField(None, "export_partition_by", (path,), True) for path in exported]
    return [
        expected
        for expected in dict.fromkeys([*_all_expected(body), *partitions])
        if excused.isdisjoint(expected.paths) and written.isdisjoint(expected.paths)
    ]


def _only_edited(step: Step) -> set[str]:
    """Editing the matches of a path makes none, and neither does replacing a row's pictures."""
    edited = set(filter(_looks_like_path, step.op.access.required))
    for inter_var in step.op.inter_vars:
        if not inter_var.access.required:
            edited |= inter_var.access.optional
    return edited


def _all_expected(body: Block) -> Iterator[ExpectedField]:
    for node in walk(body):
        if isinstance(node, If | While):
            for name, path in condition_fields(node.condition).items():
                # An `else` says what is to become of the rows that lack a field.
                has_else = isinstance(node, If) and bool(node.otherwise)
                if name != CHANGED:
                    is_essential = not has_else or overlap(path, STATS)
                    yield ExpectedField(node.index, label(node), (path,), is_essential)
        elif isinstance(node, Step):
            yield from _expected_by(node)


def _expected_by(step: Step) -> Iterator[ExpectedField]:
    essential = [
        (paths,) if isinstance(paths, str) else paths for paths in step.op.expected_fields()
    ]
    yield from (ExpectedField(step.index, step.name, paths, True) for paths in essential)
    seen = {path for paths in essential for path in paths}
    # A misspelt path fails no row, as a missing field does: it only has no match.
    for path in sorted(filter(_looks_like_path, step.op.access.required - seen)):
        edits_only = isinstance(step.op, Mapper) and parse_path(path) is not None
        yield ExpectedField(step.index, step.name, (path,), not edits_only)
    # An inter-var's optional fields are alternatives, such as a picture's path and its bytes.
    accesses = [*(inter_var.access for inter_var in step.op.inter_vars), step.op.access]
    for access in () if essential else accesses:
        own = {
            path
            for path in access.optional - access.required - seen - {EVERY_FIELD}
            if _is_a_users(path)
        }
        if own and not seen:
            naming = (name for name, value in step.op if isinstance(value, str) and value in own)
            parameter = next(naming, None)
            yield ExpectedField(step.index, step.name, tuple(sorted(own)), False, parameter)
        seen |= own


def _is_a_users(path: str) -> bool:
    """Fields that ops add for one another, such as the meta, are often absent with good reason."""
    is_a_stat = path.startswith(f"{STATS}.")
    return is_a_stat or not (overlap(path, META) or path.startswith("__dj__"))
