"""Identifies the inter-vars that an op uses by default, so that an index can tell what fuses."""

import hashlib
import re
from contextlib import suppress
from typing import Any

import msgspec

from dj_core.contracts.identity import identity_of
from dj_core.contracts.inter_var import InterVar
from dj_core.contracts.op import Op
from dj_core.contracts.secrets import without_secrets


def default_inter_vars(cls: type[Op]) -> list[str]:
    """Return a key for each inter-var that the op uses with its default parameters.

    Two ops have the same key if the planner would share that value between them. A required
    parameter is taken to have the same value in every op that has one of its name.
    """
    required: dict[str, Any] = {
        name: f"<{name}>" for name, field in cls.model_fields.items() if field.is_required()
    }
    keys = set[str]()
    for attribute, shared in cls.declared_shares().items():
        # A pack's code may refuse the placeholders. Nothing is then claimed of this inter-var.
        with suppress(Exception):
            op = cls.model_construct(**required)
            if shared.when is None or shared.when(op):
                inter_var = getattr(op, attribute)
                keys.update(map(_key, (*inter_var.inter_vars, inter_var)))
    return sorted(keys)


def _key(inter_var: InterVar[Any]) -> str:
    """Return `NAME:PACKAGE`, and a hash of the parameters that differ from their defaults.

    Defaults are left out, so that a key still holds after the inter-var gains a parameter.
    """
    cls = type(inter_var)
    key = f"{cls.entry_name}:{cls.__module__.partition('.')[0]}"
    changed = {
        name: value
        for name, value in without_secrets(inter_var, stand_in="secret").items()
        if identity_of(value) != identity_of(cls.model_fields[name].default)
    }
    encoded = msgspec.json.encode(changed, enc_hook=_repr_without_address, order="deterministic")
    return f"{key}:{hashlib.sha256(encoded).hexdigest()[:12]}" if changed else key


def _repr_without_address(value: object) -> str:
    return re.sub(r" at 0x[0-9a-f]+", "", repr(value))
