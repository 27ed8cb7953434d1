"""Names a call's result by the op's version, its parameters and the values that it reads."""

import hashlib
import inspect
import pickle
from collections.abc import Mapping
from contextlib import suppress
from types import CodeType
from typing import Any

import numpy as np
from pydantic import BaseModel

from dj_core.contracts.component import Component
from dj_core.contracts.fields import ABSENT, EVERY_FIELD
from dj_core.contracts.filter import Filter
from dj_core.contracts.inter_var import InterVar
from dj_core.contracts.op import Op
from dj_core.contracts.renames import first_name_of
from dj_core.contracts.rows import Row
from dj_core.contracts.secrets import without_secrets
from dj_core.runtime.slow.op_code import code_of, functions_of, names_in

_VERDICT_METHODS = ("keep", "keep_batch", "checks", "reason")


class CacheKeys:
    def __init__(self, owner: Op | InterVar[Any]) -> None:
        self._parts = (*owner.inter_vars, owner)
        self._paths = sorted(owner.access.reads)
        # The keys of a cache must not collide, even for rows that someone has made to.
        self._prefix = hashlib.blake2b(_encoded(list(map(_described, self._parts))), digest_size=20)

    def of(self, row: Row) -> bytes:
        values = [row.to_dict() if p == EVERY_FIELD else row.get(p, ABSENT) for p in self._paths]
        digest = self._prefix.copy()
        digest.update(_encoded([values, [part.row_fingerprint(row) for part in self._parts]]))
        return digest.digest()


def _described(component: Component) -> Any:
    ignored = {*component.cache_ignores}
    if isinstance(component, Op):
        ignored |= Op.model_fields.keys() - {"text_key"}
    if isinstance(component, Filter):
        ignored |= _only_for_the_verdict(component)
    # A parameter at its default is left out, so that a new parameter makes nobody pay again.
    fields, version = type(component).model_fields, component.results_version
    params = {
        first_name_of(name, component.old_param_names): value
        for name, value in without_secrets(component, stand_in="secret").items()
        if name not in ignored
        if version is None or _encoded(value) != _encoded(fields[name].default)
    }
    # Without a stated version, any change to the class's methods counts as a new one.
    code = code_of(type(component), _VERDICT_METHODS) if version is None else version
    # The first names are used, so that a rename makes nobody pay again.
    name = next(iter(component.old_op_names if isinstance(component, Op) else ()), None)
    return name or component.entry_name, code, dict(sorted(params.items())), component.fingerprint()


def _only_for_the_verdict(op: Filter) -> set[str]:
    """Returns the bounds and other parameters that `keep` uses and the stats do not."""
    verdict, others = set[str](), set[str]()
    for name, function in functions_of(type(op)):
        (verdict if name in _VERDICT_METHODS else others).update(names_in(function.__code__))
    if others & {"in_range", "keep"}:
        return set()
    if others & {"params", "model_dump"}:
        # The stats may use any parameter then, so only declared bounds are taken on trust.
        verdict &= {"in_range"}
    if op.bounds or "in_range" in verdict:
        verdict |= Filter.model_fields.keys() - Op.model_fields.keys()
    verdict |= {name for bounds in op.bounds for name in (bounds.low, bounds.high) if name}
    return verdict - others


def _encoded(value: Any) -> bytes:
    """Returns the same bytes for equal values in any process, which `pickle` does not."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, str):
        kind, data = b"s", value.encode(errors="surrogatepass")
    elif isinstance(value, bytes):
        kind, data = b"b", value
    elif value is None or value is ABSENT or isinstance(value, int | float):
        kind, data = b"n", ascii(value).encode()
    elif isinstance(value, list | tuple):
        kind, data = b"l", b"".join(map(_encoded, value))
    elif isinstance(value, Mapping | BaseModel):
        kind, data = b"m", b"".join(map(_encoded, dict(value).items()))
    elif isinstance(value, set | frozenset):
        kind, data = b"e", b"".join(sorted(map(_encoded, value)))
    elif isinstance(value, CodeType):
        kind, data = b"c", _encoded([value.co_code, value.co_names, value.co_consts])
    elif inspect.isfunction(value):
        kind, data = b"f", _encoded(value.__code__)
    else:
        kind, data = b"o", type(value).__qualname__.encode() + b"%d" % id(value)
        with suppress(pickle.PicklingError, TypeError, AttributeError):
            data = pickle.dumps(value, 4)
    return b"%s%d:%s" % (kind, len(data), data)
