"""Keeps ops from downloading their models while they are checked."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_SWITCH = "HF_HUB_OFFLINE"
_VARIABLES = ("DJ_OFFLINE", _SWITCH)


@contextmanager
def offline() -> Iterator[None]:
    before = {name: os.environ.get(name) for name in _VARIABLES}
    _set(dict.fromkeys(_VARIABLES, "1"))
    try:
        yield
    finally:
        _set(before)


def _set(variables: dict[str, Any]) -> None:
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    # The Hub's client reads its variable once, when it is imported.
    if constants := sys.modules.get("huggingface_hub.constants"):
        switched_on = os.environ.get(_SWITCH, "").upper() in ("1", "ON", "YES", "TRUE")
        setattr(constants, _SWITCH, switched_on)
