"""Makes one of our op classes for an op class of Data-Juicer."""

import inspect
import re
from contextlib import suppress
from functools import cache
from typing import Annotated, Any, ClassVar, Final, get_args, get_origin

from pydantic import Field

from dj_core import META, Op, UsageError
from dj_plugins.datajuicer.dataset_ops import BridgedDeduplicator, BridgedGrouper, BridgedSelector
from dj_plugins.datajuicer.library import load_ops
from dj_plugins.datajuicer.row_ops import BridgedFilter, BridgedMapper
from dj_plugins.fields.groupers import BATCH_META

_KINDS: Final[dict[str, type[Op]]] = {
    "Mapper": BridgedMapper,
    "Aggregator": BridgedMapper,
    "Filter": BridgedFilter,
    "Deduplicator": BridgedDeduplicator,
    "Selector": BridgedSelector,
    "Grouper": BridgedGrouper,
}
_KEYWORD_READ: Final = re.compile(r"""kwargs\.(?:get|pop)\(\s*["'](\w+)""")
_DOCUMENTED: Final = re.compile(r"^\s*:param (\w+):(.*?)(?=^\s*:\w|\Z)", re.DOTALL | re.MULTILINE)
_REQUIRED: Final = inspect.Parameter.empty


def _parameters(wrapped: type) -> dict[str, tuple[Any, Any]]:
    """Return each parameter's annotation and default, including those of the base classes."""
    # Of those that every op takes, the rest steer Data-Juicer's own executors.
    found: dict[str, tuple[Any, Any]] = {
        name: (Any, default)
        for name, (_, default) in getattr(wrapped, "_BASE_PARAMS", {}).items()
        if isinstance(default, str) or name in ("work_dir", "batch_mode")
    }
    for cls in reversed(wrapped.__mro__):
        if "__init__" not in vars(cls) or cls.__module__ in ("builtins", "data_juicer.ops.base_op"):
            continue
        # A subclass may fill in what its base requires.
        found = {k: (hint, None if v is _REQUIRED else v) for k, (hint, v) in found.items()}
        with suppress(OSError, TypeError):
            for name in _KEYWORD_READ.findall(inspect.getsource(vars(cls)["__init__"])):
                found.setdefault(name, (Any, None))
        _, *parameters = inspect.signature(vars(cls)["__init__"]).parameters.values()
        for p in parameters:
            if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD):
                found[p.name] = p.annotation, p.default
    return found


def _descriptions(wrapped: type) -> dict[str, str]:
    """Return what the `:param NAME:` lines of the class and of its bases say of each parameter."""
    found: dict[str, str] = {}
    for cls in reversed(wrapped.__mro__):
        for documented in (cls, vars(cls).get("__init__", cls)):
            found |= dict(_DOCUMENTED.findall(documented.__doc__ or ""))
    return {name: " ".join(text.split()) for name, text in found.items()}


def _checked_as(annotation: Any) -> Any:
    """Return the type to validate with. Only numbers and switches have reliable annotations."""
    base = get_args(annotation)[0] if get_origin(annotation) is Annotated else annotation
    return annotation | None if base in (bool, int, float) else Any


def _namespace(wrapped: type, base: type[Op]) -> dict[str, Any]:
    annotations: dict[str, Any] = {}
    namespace: dict[str, Any] = {"__annotations__": annotations}
    descriptions = _descriptions(wrapped)
    for name, (annotation, default) in _parameters(wrapped).items():
        if name in base.model_fields or name == "auto_op_parallelism":
            continue
        taken = hasattr(base, name) or name in base.__class_vars__ or name.startswith("_")
        field = f"{name.lstrip('_')}_" if taken else name
        shown = default if isinstance(default, str | int | float) else None
        annotations[field] = _checked_as(annotation)
        namespace[field] = Field(
            ... if default is _REQUIRED else shown,
            alias=name if taken else None,
            description=descriptions.get(name) or None,
            validate_default=False,
        )
    return namespace


@cache
def bridged_class(name: str) -> type[Op]:
    """Wrap an op of Data-Juicer, or raise `UsageError` if only its own executors can run it."""
    ops = load_ops()
    wrapped = ops.OPERATORS.modules[name]
    kind = next((kind for kind in _KINDS if issubclass(wrapped, getattr(ops, kind))), None)
    if "default" not in getattr(wrapped, "_supported_exec_modes", ["default"]):
        local = name.removeprefix("ray_")
        local = local if local in ops.OPERATORS.modules else "document_minhash_deduplicator"
        hint = f"; {local} runs on every executor" if name.endswith("_deduplicator") else ""
        raise UsageError(f"'{name}' works only inside Data-Juicer's Ray executor{hint}.")
    if kind is None or wrapped.run is not getattr(ops, kind).run:
        raise UsageError(
            f"'{name}' drives Data-Juicer's datasets itself, so the bridge cannot run it."
        )
    on_cuda = wrapped._accelerator == "cuda"
    containers = [META] if name in ops.TAGGING_OPS.modules else []
    settings = {
        "entry_name": name,
        "wrapped": wrapped,
        "can_use_cuda": on_cuda,
        "forkable": not on_cuda and name not in ops.UNFORKABLE.modules,
        "containers": (*containers, BATCH_META) if kind == "Aggregator" else tuple(containers),
    }
    namespace = _namespace(wrapped, base := _KINDS[kind])
    namespace["__annotations__"] |= dict.fromkeys(settings, ClassVar[Any])
    namespace |= {**settings, "__doc__": inspect.getdoc(wrapped), "__module__": __name__}
    return type(wrapped.__name__, (base,), {**namespace, "__reduce__": _reduce})


def _reduce(op: Op) -> tuple[Any, ...]:
    # The class was made at run time, so another process has to make it again.
    return _rebuild, (op.entry_name, {name: getattr(op, name) for name in op.model_fields_set})


def _rebuild(name: str, given: dict[str, Any]) -> Op:
    return bridged_class(name)(**given)
