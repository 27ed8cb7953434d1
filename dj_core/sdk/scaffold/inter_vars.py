"""Works out from an inter-var's class what the template must write to share it."""

import json
import sys
from collections.abc import Mapping, Sequence, Sized
from itertools import accumulate
from typing import Any, get_args, get_origin

from packaging.utils import canonicalize_name
from packaging.version import Version

from dj_core.contracts.dataset_ops import Deduplicator
from dj_core.contracts.errors import UsageError, did_you_mean
from dj_core.contracts.fields import Use
from dj_core.contracts.filter import Filter
from dj_core.contracts.inter_var import InterVar
from dj_core.contracts.mapper import Mapper
from dj_core.packs.discovery import Pack
from dj_core.packs.names import ENGINE, INTER_VARS
from dj_core.packs.registry import Registry

_USES = {Use.REQUIRED: "Reads", Use.OPTIONAL: "ReadsOptional"}
_PLAIN = (str, bytes, int, float, bool, Ellipsis)


def described(
    references: Sequence[str], own: Sequence[Any], registry: Registry, known: Mapping[str, Any]
) -> dict[str, Any]:
    """Return the template's variables for each inter-var, by its name.

    `own` are the pack's own inter-vars, and `known` those that the template has code for.
    """
    own_by_name, found = {cls.entry_name: cls for cls in own}, {}
    for reference in references:
        name = reference.rpartition("/")[2]
        if reference in own_by_name:
            found[name] = _describe(own_by_name[name], own_by_name[name].__module__)
        elif (pack := _provider(reference, registry, [*own_by_name])).name != ENGINE:
            requires = f"{pack.name}>={Version(pack.version).public}"
            found[name] = _describe_installed(pack, name, registry) | {"requires": requires}
        else:
            found[name] = known.get(name) or _describe_installed(pack, name, registry)
    return found


def _provider(reference: str, registry: Registry, own: list[str]) -> Pack:
    pack, _, name = reference.rpartition("/")
    packs = [
        p for p in registry.providers(INTER_VARS, name) if canonicalize_name(pack) in ("", p.name)
    ]
    if not packs:
        names = [*own, *registry.names(INTER_VARS)]
        hint = did_you_mean(name, names) or f" There are: {', '.join(names)}."
        raise UsageError(f"no installed pack has the inter-var '{reference}'.{hint}")
    if len(packs) > 1:
        choices = " or ".join(f"{pack.name}/{name}" for pack in packs)
        raise UsageError(f"several packs have the inter-var '{name}'; write {choices}")
    return packs[0]


def _describe_installed(pack: Pack, name: str, registry: Registry) -> dict[str, Any]:
    try:
        cls = registry.load(pack, pack.groups[INTER_VARS][name])
    except UsageError as error:
        raise UsageError(f"the pack {pack.name} cannot load '{name}': {error}") from error
    # The outermost package that exports the class is the one that keeps its name.
    parents = accumulate(cls.__module__.split("."), "{}.{}".format)
    exporting = (it for it in parents if getattr(sys.modules[it], cls.__name__, None) is cls)
    return _describe(cls, next(exporting, cls.__module__))


def _describe(cls: Any, module: str) -> dict[str, Any]:
    name = cls.entry_name
    if required := [param for param, field in cls.model_fields.items() if field.is_required()]:
        raise UsageError(
            f"'{name}' has no default for {required[0]}; scaffold without it, then write "
            f"`{name} = Shared({cls.__name__}, {required[0]}=...)` in the class"
        )
    taken = any(hasattr(k, name) or name in k.model_fields for k in (Filter, Mapper, Deduplicator))
    attribute = f"shared_{name}" if taken or name == "row" else name
    fields = [
        [param, _USES[mark], "str", json.dumps(field.default)]
        for param, field in cls.model_fields.items()
        for mark in field.metadata
        if isinstance(mark, Use) and mark in _USES and field.annotation is str
    ]
    value, value_type = f"row[self.{attribute}]", _value_type(cls)
    # The repr of any other value may hold an address, or leave out the middle of an array.
    sources = ", ".join(f"row.get(self.{param})" for param, *_ in fields) or "row.to_dict()"
    return {
        "module": module,
        "class": cls.__name__,
        "attribute": attribute,
        "fields": fields,
        "unit": attribute,
        "measure": _measure(value, get_origin(value_type) or value_type),
        "content": f"repr({value if _is_plain(value_type) else f'[{sources}]'}).encode()",
    }


def _value_type(cls: Any) -> Any:
    for base in cls.__mro__:
        generic = getattr(base, "__pydantic_generic_metadata__", {})
        if generic.get("origin") is InterVar:
            return generic["args"][0]
    return object


def _measure(value: str, kind: Any) -> str:
    if kind in (int, float):
        return value
    sized = isinstance(kind, type) and issubclass(kind, Sized)
    return f"len({value})" if sized else f"int({value} is not None)"


def _is_plain(annotation: Any) -> bool:
    if get_origin(annotation) in (tuple, list):
        return all(map(_is_plain, get_args(annotation)))
    return annotation in _PLAIN
