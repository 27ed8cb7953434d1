"""Builds a plan's nodes from a recipe's `process` list."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import count
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, PlainValidator, PositiveInt

from dj_core.contracts.dataset_ops import DatasetOp
from dj_core.contracts.errors import UsageError, did_you_mean
from dj_core.contracts.expression import Condition
from dj_core.contracts.mapper import Mapper
from dj_core.contracts.op import Op
from dj_core.contracts.paths import check_path
from dj_core.contracts.renames import with_new_names
from dj_core.packs.names import ENGINE, OPS, SETTINGS
from dj_core.packs.registry import OpEntry, Registry
from dj_core.plan.nodes import Block, Fused, If, Step, While
from dj_core.recipe.datajuicer_keys import UNIVERSAL_PARAMETERS
from dj_core.recipe.document import Document, Location
from dj_core.recipe.validation import M, validate

FUSED_OP = "general_fused_op"
DEFAULT_MAX_ITERATIONS = 100


def _condition(source: Any) -> Condition:
    if not isinstance(source, str | bool):
        raise ValueError("write it as a string, such as \"meta.lang == 'en'\"")
    return Condition(str(source))


class _Block(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True, arbitrary_types_allowed=True)


class _If(_Block):
    condition: Annotated[Condition, PlainValidator(_condition)]
    then: Any
    otherwise: Any = Field(None, alias="else")


class _While(_Block):
    condition: Annotated[Condition, PlainValidator(_condition)]
    max_iterations: PositiveInt = DEFAULT_MAX_ITERATIONS
    do: Any


class _Fused(_Block):
    fused_op_list: Any = None


class ProcessBuilder:
    """Builds the nodes. It reports each mistake to the document and goes on, to find them all."""

    def __init__(
        self,
        document: Document,
        registry: Registry,
        fills: Mapping[str, Any],
        overrides: Mapping[str, Mapping[str, Any]],
    ) -> None:
        self.document = document
        self.registry = registry
        self.fills = fills
        self.overrides = overrides
        self.names: set[str] = set()
        self.new_names: dict[str, str] = {}
        """The present name for each old name that may stand for one of the recipe's ops."""
        self.parameters = set(registry.names(SETTINGS))
        """The top-level keys that may fill parameters: those that packs declare, and the ops'."""
        self._universal = {*UNIVERSAL_PARAMETERS, *self.parameters}
        self._indices = count()
        self._inside: list[str] = []

    def block(self, items: Any, location: Location) -> Block:
        if not isinstance(items, list | tuple):
            if items is not None:
                self.document.report(
                    location, f"'{location[-1]}' must be a list: start each op with '- '"
                )
            return ()
        return tuple(n for at, item in enumerate(items) for n in self._item(item, (*location, at)))

    def _item(self, item: Any, location: Location) -> Block:
        if isinstance(item, Op):
            given = {name: getattr(item, name) for name in item.model_fields_set}
            return self._op(self.registry.entry_for(type(item)), given, location, item)
        if isinstance(item, str):
            item = {item: None}
        if not isinstance(item, Mapping) or len(item) != 1:
            hint = "; indent its parameters under its name" if isinstance(item, Mapping) else ""
            self.document.report(location, f"each item of the list is one op{hint}")
            return ()
        ((name, params),) = item.items()
        location = (*location, name)
        if not isinstance(params := {} if params is None else params, Mapping):
            self.document.report(location, f"{name}: write its parameters as 'name: value' pairs")
            params = {}
        blocks = {"if": self._if, "while": self._while, FUSED_OP: self._fused}
        if name in blocks:
            return blocks[name](params, location)
        self.names.update((name, name.rpartition("/")[2]))
        try:
            return self._op(self.registry.op(name), params, location)
        except UsageError as error:
            known = [*self.registry.names(OPS), name]
            hint = "" if "Did you mean" in str(error) else did_you_mean(name, blocks.keys() - known)
            self.document.report(location, f"{error}{hint}")
            return ()

    def _op(
        self, entry: OpEntry, params: Mapping[str, Any], location: Location, built: Op | None = None
    ) -> Block:
        overrides = self._overrides_for(entry, "" if built else str(location[-1]), location)
        fills = self._renamed(entry, self.fills, ())
        self.parameters.update(entry.cls.old_param_names)
        written_as = {
            entry.cls.old_param_names.get(key, key): key for key in (*self.fills, *params)
        }
        params = self._renamed(entry, params, location)
        if not built:
            entry = replace(entry, cls=entry.cls.class_for({**fills, **params}))
        fields = entry.cls.model_fields
        self.names.add(entry.name)
        self.parameters.update(fields)
        fills = {key: value for key, value in fills.items() if key in fields}
        if not built:
            # As in Data-Juicer, null leaves a parameter that all ops have to the recipe.
            common = {*Op.model_fields, *self._settings_of(entry.pack)}
            params = {k: v for k, v in params.items() if v is not None or k not in common}
        values = {**fills, **params, **overrides}
        values = {k: v for k, v in values.items() if k in fields or k not in self._universal}
        if issubclass(entry.cls, DatasetOp) and self._inside:
            self.document.report(
                location,
                f"{entry.name} needs the whole dataset, so it cannot stand inside "
                f"'{self._inside[-1]}'; move it out of the block",
            )
        uses = [values]
        if isinstance(keys := values.get("text_key"), list) and issubclass(entry.cls, Mapper):
            uses = [{**values, "text_key": key} for key in keys] or uses

        def report(within: Location, message: str) -> None:
            key = next(iter(within), None)
            filled = key in fills and key not in params
            within = (written_as[key], *within[1:]) if key in written_as else within
            where = None if key in overrides else within if filled else (*location, *within)
            self.document.report(where, f"{entry.name}: {message}")

        ops = [
            built if built and use == params else validate(entry.cls, use, report, "parameter")
            for use in uses
        ]
        return tuple(
            Step(next(self._indices), op, entry.name, entry.pack, entry.version)
            for op in ops
            if op is not None and _binds(op, report)
        )

    def _overrides_for(self, entry: OpEntry, written: str, location: Location) -> dict[str, Any]:
        """Return the overrides of an op, by any of its names, and warn of the old names."""
        old_names, written = entry.cls.old_op_names, written.rpartition("/")[2]
        if written in old_names:
            self.document.warn(location, f"the op '{written}' is now called '{entry.name}'")
        # An old name that is now another op's is left to that op.
        others = self.registry.names(OPS) if old_names else ()
        bare = [old for old in old_names if old == written or old not in others]
        self.new_names.update(dict.fromkeys(bare, entry.name))
        found: dict[str, Any] = {}
        for prefix, names in (("", bare), (f"{entry.pack}/", old_names)):
            given = dict(self.overrides.get(prefix + entry.name, {}))
            for old in (old for old in names if prefix + old in self.overrides):
                self.names.add(prefix + old)
                self.document.warn(None, f"the op '{old}' is now called '{entry.name}'")
                for key in given.keys() & self.overrides[prefix + old].keys():
                    problem = f"'{old}' and '{entry.name}' are one op; give '{key}' only once"
                    self.document.report(None, problem)
                given.update(self.overrides[prefix + old])
            found.update(self._renamed(entry, given, None))
        return found

    def _renamed(
        self, entry: OpEntry, params: Mapping[str, Any], location: Location | None
    ) -> Mapping[str, Any]:
        """Return the parameters by their present names. `None` is the command line."""

        def warn(old: str, message: str) -> None:
            where = None if location is None else (*location, old)
            self.document.warn(where, f"{entry.name}: {message}")

        old_param_names = entry.cls.old_param_names
        try:
            return with_new_names(params, old_param_names, warn)
        except ValueError as error:
            self.document.report(location, f"{entry.name}: {error}")
            return {old_param_names.get(key, key): value for key, value in params.items()}

    def _settings_of(self, pack: str) -> list[str]:
        # Not those of every pack, or installing one could change what another's op does.
        packs = filter(None, map(self.registry.packs.get, (ENGINE, pack)))
        return [name for found in packs for name in found.groups.get(SETTINGS, {})]

    def _head(self, model: type[M], params: Mapping[str, Any], location: Location) -> M | None:
        def report(within: Location, message: str) -> None:
            self.document.report((*location, *within), f"{location[-1]}: {message}")

        return validate(model, params, report, "key")

    def _nested(self, params: Mapping[str, Any], key: str, location: Location) -> Block:
        self._inside.append(str(location[-1]))
        block = self.block(params.get(key), (*location, key))
        self._inside.pop()
        return block

    def _if(self, params: Mapping[str, Any], location: Location) -> Block:
        index, head = next(self._indices), self._head(_If, params, location)
        then, otherwise = (self._nested(params, key, location) for key in ("then", "else"))
        return (If(index, head.condition, then, otherwise),) if head else ()

    def _while(self, params: Mapping[str, Any], location: Location) -> Block:
        index, head = next(self._indices), self._head(_While, params, location)
        body = self._nested(params, "do", location)
        return (While(index, head.condition, head.max_iterations, body),) if head else ()

    def _fused(self, params: Mapping[str, Any], location: Location) -> Block:
        # Its members declare their own needs, so the group's run-time options have no effect.
        run_time = {
            *Op.model_fields,
            *self._universal,
            "cpu_required",
            "gpu_required",
            "mem_required",
        }
        self._head(_Fused, {k: v for k, v in params.items() if k not in run_time}, location)
        body = self._nested(params, "fused_op_list", location)
        return (Fused(body, explicit=True),) if body else ()


def _binds(op: Op, report: Any) -> bool:
    """Return whether the op's parameters also suit the inter-vars that they are passed to.

    The paths among its fields must also be sound.
    """
    try:
        text_keys = [op.text_key] if isinstance(op.text_key, str) else []
        for name in sorted({*op.access.reads, *op.access.writes, *text_keys}):
            check_path(name)
        return True
    except (ValueError, TypeError, UsageError) as error:
        report((), " ".join(str(error).partition("For further")[0].split()))
        return False
