"""Builds the JSON Schema of recipes, with which editors complete and check them."""

import inspect
import logging
import re
from collections.abc import Iterable, Iterator
from typing import Any, Final

from dj_core.contracts.errors import UsageError, describe_error
from dj_core.contracts.mapper import Mapper
from dj_core.contracts.op import Op
from dj_core.packs.names import OPS, SETTINGS
from dj_core.packs.registry import Registry
from dj_core.recipe.datajuicer_keys import ACCEPTED, REFUSED, SWITCHED_OFF, UNIVERSAL_PARAMETERS
from dj_core.recipe.process import DEFAULT_MAX_ITERATIONS, FUSED_OP
from dj_core.recipe.settings import Settings
from dj_core.sdk.recipe_values import Schema, keys_of, or_else, or_null

_DRAFT: Final = "http://json-schema.org/draft-07/schema#"
_NESTED_STEPS: Final = {"if": ("then", "else"), "while": ("do",), FUSED_OP: ("fused_op_list",)}
_CONDITION: Final[Schema] = {
    "description": "A test of the row, such as \"meta.lang == 'en' and stats.text_len > 100\".",
    "type": ["string", "boolean"],
}


def recipe_schema(registry: Registry | None = None) -> dict[str, Any]:
    """Return the JSON Schema of recipes, for the installed packs or for those of a registry.

    It imports every op. One that does not load causes a warning, and may have any parameters.
    """
    return _Builder(registry or Registry()).recipe()


class _Builder:
    def __init__(self, registry: Registry) -> None:
        self.registry = registry
        self.definitions: dict[str, Schema] = {}
        self.pack_settings = registry.names(SETTINGS)
        self.universal = {*UNIVERSAL_PARAMETERS, *self.pack_settings}
        """The parameters that every op takes, and ignores if it has no use for them."""
        self.parameters: set[str] = set()

    def recipe(self) -> Schema:
        step = self._step()
        settings = {key: or_null(schema) for key, schema in keys_of(Settings).items()}
        process = _steps("The ops, in the order in which they apply to each row.")
        keys = {**_other_keys(self.pack_settings), **settings, "process": process}
        self.definitions |= {"step": step, "known_steps": _known_steps(step)}
        known = {
            "propertyNames": _matching([*keys, *self.parameters], "There is no such setting."),
            "properties": {"process": _reference("known_steps")},
        }
        return {
            "$schema": _DRAFT,
            "title": "dj-fusion recipe",
            "type": "object",
            "properties": keys,
            # A recipe that brings ops of its own may use names that this schema does not have.
            "if": {"properties": self._without_other_ops()},
            "then": known,
            "definitions": dict(sorted(self.definitions.items())),
        }

    def _without_other_ops(self) -> dict[str, Schema]:
        packs = "|".join(map(_pack_pattern, sorted(self.registry.packs)))
        known = {"pattern": rf"^({packs})($|[^\w.-])"}
        return {
            "custom_operator_paths": {"enum": [None, []]},
            "requires": {**known, "items": known},
        }

    def _step(self) -> Schema:
        """Describe one item of a list of ops: a bare name, or a name with its parameters."""
        offers: dict[str, list[Schema]] = {}
        qualified = {}
        for pack, name, schema in self._ops():
            offers.setdefault(name, []).append(schema)
            qualified[f"^{_pack_pattern(pack)}/{name}$"] = schema
        by_name = {name: it[0] if len(it) == 1 else {"anyOf": it} for name, it in offers.items()}
        return {
            "type": ["object", "string"],
            "minProperties": 1,
            "maxProperties": 1,
            "properties": by_name | self._blocks(),
            "patternProperties": qualified,
        }

    def _ops(self) -> Iterator[tuple[str, str, Schema]]:
        """Yield each pack's name with each name that an op of it has or had, and the schema."""
        for pack, name in sorted(self._op_names()):
            self.definitions[f"op.{pack}.{name}"] = self._op(pack, name)
            yield pack, name, (reference := _reference(f"op.{pack}.{name}"))
            for old in self.registry.packs[pack].old_names_of(name):
                yield pack, old, _renamed(name, reference)

    def _op_names(self) -> Iterator[tuple[str, str]]:
        listed = set(self.registry.names(OPS))
        for pack in self.registry.packs.values():
            yield from ((pack.name, name) for name in pack.groups.get(OPS, {}))
        for pack_name, names in self.registry.provided_op_names().items():
            yield from ((pack_name, name) for name in names if name not in listed)

    def _op(self, pack: str, name: str) -> Schema:
        try:
            cls = self.registry.op(f"{pack}/{name}").cls
            keys = keys_of(cls)
        except Exception as error:
            cause = str(error) if isinstance(error, UsageError) else describe_error(error)
            logging.getLogger("dj").warning(
                "The schema lacks the parameters of %s: %s", name, cause
            )
            return {"type": ["object", "null"]}
        self.parameters.update(cls.model_fields, cls.old_param_names)
        if issubclass(cls, Mapper):
            several = {"type": "array", "items": {"type": "string"}, "minItems": 1}
            keys["text_key"] = or_else(keys["text_key"], several)
        for key in keys.keys() & {*Op.model_fields, *self.pack_settings}:
            keys[key] = or_null(keys[key])
        # No parameter is required, because a key at the top of the recipe may fill it.
        parameters = {key: self._shared(key, schema) for key, schema in keys.items()}
        for old, new in cls.old_param_names.items():
            parameters[old] = _renamed(new, parameters[new])
        return _mapping(
            inspect.cleandoc(cls.__doc__ or ""), parameters, self.universal - {*parameters}
        )

    def _shared(self, parameter: str, schema: Schema) -> Schema:
        """Refer to a parameter's one definition, since many ops have the very same."""
        name, number = f"parameter.{parameter}", 1
        while self.definitions.setdefault(name, schema) != schema:
            name = f"parameter.{parameter}.{(number := number + 1)}"
        return _reference(name)

    def _blocks(self) -> dict[str, Schema]:
        branch = {
            "condition": _CONDITION,
            "then": _steps("The ops for the rows that meet the condition."),
            "else": _steps("The ops for the other rows."),
        }
        loop: dict[str, Schema] = {
            "condition": _CONDITION,
            "max_iterations": {
                "description": "The most rounds for one row.",
                "type": "integer",
                "minimum": 1,
                "default": DEFAULT_MAX_ITERATIONS,
            },
            "do": _steps("The ops of one round."),
        }
        fused = {"fused_op_list": _steps("The ops of the group.")}
        return {
            "if": _mapping("Send each row through one of two lists of ops.", branch)
            | {"type": "object", "required": ["condition", "then"]},
            "while": _mapping("Repeat ops on each row for as long as it meets a condition.", loop)
            | {"type": "object", "required": ["condition", "do"]},
            FUSED_OP: _mapping(
                "Run some ops as one fused group.", fused, {*keys_of(Op), *self.universal}
            ),
        }


def _other_keys(pack_settings: Iterable[str]) -> dict[str, Schema]:
    """Describe the keys at the top of a recipe that are not among the core's settings."""
    keys: dict[str, Schema] = {
        key: {"description": f"It sets `{key}` for every op that does not set its own."}
        for key in pack_settings
    }
    for key, reason in ACCEPTED.items():
        keys[key] = {"description": f"Data-Juicer's key has no effect. {reason}"}
    for key, remedy in REFUSED.items():
        off: list[Any] = [None, False, 0, "", [], {}, *SWITCHED_OFF]
        keys[key] = {"description": f"Data-Juicer's key is not supported. {remedy}", "enum": off}
    for key in (*ACCEPTED, *REFUSED):
        keys[key]["doNotSuggest"] = True
    return keys


def _known_steps(step: Schema) -> Schema:
    """Return a schema which only checks that each name in a list of ops, at any depth, exists."""
    qualified = [pattern.strip("^$") for pattern in step["patternProperties"]]
    name = _matching(step["properties"], "There is no such op; `dj ops` lists them.", qualified)
    nested = {
        block: {"properties": dict.fromkeys(keys, _reference("known_steps"))}
        for block, keys in _NESTED_STEPS.items()
    }
    return {"items": {**name, "propertyNames": name, "properties": nested}}


def _renamed(new_name: str, schema: Schema) -> Schema:
    """Describe an old name. Editors show `deprecationMessage` where it is used."""
    message = f"It is now called '{new_name}'."
    return {"deprecated": True, "deprecationMessage": message, "allOf": [schema]}


def _steps(description: str) -> Schema:
    return {"description": description, "type": ["array", "null"], "items": _reference("step")}


def _mapping(description: str, keys: dict[str, Schema], ignored: Iterable[str] = ()) -> Schema:
    """Describe a mapping with these keys. The ignored ones are allowed, but not suggested."""
    mapping = {"description": description, "type": ["object", "null"], "properties": keys}
    allowed: Schema = {"patternProperties": {_any_of(ignored): {}}} if ignored else {}
    return {**mapping, **allowed, "additionalProperties": False}


def _matching(names: Iterable[str], message: str, patterns: Iterable[str] = ()) -> Schema:
    # A pattern, unlike a list of values, adds nothing to an editor's suggestions.
    return {"pattern": _any_of(names, patterns), "patternErrorMessage": message}


def _any_of(names: Iterable[str], patterns: Iterable[str] = ()) -> str:
    return f"^({'|'.join([*sorted(set(map(re.escape, names))), *patterns])})$"


def _pack_pattern(pack: str) -> str:
    return pack.replace("-", "[-_.]+")


def _reference(name: str) -> Schema:
    return {"$ref": f"#/definitions/{name}"}
