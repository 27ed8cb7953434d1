"""Everything but the input that decides a recipe's result."""

import inspect
import json
import uuid
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from pickle import PicklingError
from types import CodeType
from typing import Any

import cloudpickle
import xxhash

from dj_core.contracts.component import Component
from dj_core.contracts.dataset_ops import Deduplicator
from dj_core.contracts.secrets import without_secrets
from dj_core.execution.indexes.index import open_indexes
from dj_core.packs.discovery import INTER_VARS
from dj_core.plan.saved import plan_to_json
from dj_core.plan.visitor import steps
from dj_core.recipe.recipe import Recipe

_ENGINE = "dj-fusion"

# The rows that come out do not depend on these.
_HARMLESS = {
    "np",
    "device_workers",
    "executor_type",
    "resume",
    "project_name",
    "max_error_rate",
    "dedup_memory",
    "row_timeout",
    "batch_size",
    "ray_address",
    "work_dir",
    "task_index",
    "optional_fields",
    "result_cache",
    "budget",
    "outage_timeout",
}
_HARMLESS_PARAMETERS = {"max_concurrency", "result_cache"}
# It changes with the layout of the files in scratch, which no other release can continue from.
_SCRATCH_VERSION = 2


def digest(value: Any) -> str:
    return xxhash.xxh3_128_hexdigest(json.dumps(value, default=_whole).encode())


def _whole(value: Any) -> str:
    """Describes a value that JSON cannot hold. Its `repr` might leave a part of it out."""
    if isinstance(value, set | frozenset):
        return digest(sorted(map(digest, value)))
    try:
        return xxhash.xxh3_128_hexdigest(cloudpickle.dumps(value))
    except (PicklingError, TypeError):
        # There is no telling whether it is the same, so it counts as changed.
        return uuid.uuid4().hex


def pack_versions(recipe: Recipe) -> dict[str, str]:
    """Of the engine, and of each installed pack that gives the recipe an op or an inter-var."""
    registry, used = recipe.registry, {_ENGINE}
    for step in steps(recipe.plan.body):
        used.add(step.pack)
        for inter_var in step.op.inter_vars:
            package = type(inter_var).__module__.partition(".")[0]
            for pack in registry.providers(INTER_VARS, inter_var.entry_name):
                target = pack.groups[INTER_VARS][inter_var.entry_name]
                if target.partition(":")[0].partition(".")[0] == package:
                    used.add(pack.name)
    return {name: registry.packs[name].version for name in sorted(used & registry.packs.keys())}


def plan_identity(recipe: Recipe) -> dict[str, str]:
    """A digest of each part, under the words that tell a user what has changed."""
    registry = recipe.registry
    components = [
        component
        for step in steps(recipe.plan.body)
        for component in (*step.op.inter_vars, step.op)
    ]
    hooks = sorted((name, registry.packs[name].version) for name in registry.answering - {_ENGINE})
    settings = recipe.settings.model_dump(mode="json", exclude=_HARMLESS)
    # A run that a wrong key has stopped must continue with the right one.
    parameters = [
        without_secrets(
            part, part.model_dump(warnings=False, exclude=_HARMLESS_PARAMETERS), "secret"
        )
        for part in components
    ]
    indexes = [
        index.checksum
        for part in components
        if isinstance(part, Deduplicator)
        for index in open_indexes(part)
    ]
    return {
        "a pack's version": digest([pack_versions(recipe), hooks, _SCRATCH_VERSION]),
        "the recipe": digest([settings, _structure(plan_to_json(recipe.plan)), parameters]),
        "an op's code": digest(list(_code_of(components))),
        "a file that an op uses": digest([part.fingerprint() for part in components] + indexes),
    }


def _structure(saved: Any) -> Any:
    """Returns a saved plan without its ops' parameters, which are digested by themselves."""
    if isinstance(saved, dict):
        left_out = ("params", "default_params", "label", "shares")
        return {k: _structure(v) for k, v in saved.items() if k not in left_out}
    return list(map(_structure, saved)) if isinstance(saved, list) else saved


def _code_of(components: list[Component]) -> Iterator[Any]:
    files: dict[str, str] = {}
    for cls in dict.fromkeys(base for part in components for base in type(part).__mro__):
        if not issubclass(cls, Component) or cls.__module__.startswith("dj_core."):
            continue
        with suppress(OSError, TypeError):
            if (path := inspect.getfile(cls)) not in files:
                files[path] = xxhash.xxh3_64_hexdigest(Path(path).read_bytes())
            yield files[path]
            continue
        # A class from a notebook has no file.
        yield [_shape(f.__code__) for f in vars(cls).values() if inspect.isfunction(f)]


def _shape(value: Any) -> Any:
    if isinstance(value, CodeType):
        return [value.co_code, value.co_names, list(map(_shape, value.co_consts))]
    return sorted(map(repr, value)) if isinstance(value, frozenset) else value
