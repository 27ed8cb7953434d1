"""Lets a parameter that a pack has renamed still be given by its old name."""

from collections.abc import Callable, Collection, Mapping
from typing import Any


def inherited_old_params(cls: type, fields: Collection[str]) -> dict[str, str]:
    """Return the new name for each old one, from a class and its bases, or raise `TypeError`."""
    own = vars(cls).get("old_param_names", {})
    if not isinstance(own, Mapping):
        raise TypeError(f'{cls.__name__}.old_param_names must be a dict, such as {{"old": "new"}}')
    for old, new in own.items():
        if old in fields or new not in fields:
            raise TypeError(
                f"{cls.__name__}.old_param_names has '{old}': '{new}', but a key must be a name "
                "that is gone, and its value the name that the parameter has now"
            )
    merged: dict[str, str] = {}
    for base in cls.__mro__[::-1]:
        merged.update(vars(base).get("old_param_names", {}))
    # A subclass may take an old name for a parameter of its own.
    return {old: new for old, new in merged.items() if old not in fields}


def with_new_names(
    params: Mapping[str, Any], old_param_names: Mapping[str, str], warn: Callable[[str, str], None]
) -> dict[str, Any]:
    """Return the parameters by their present names. `warn` gets each old name and a message.

    It raises `ValueError` if a parameter is given by two of its names.
    """
    given_as: dict[str, str] = {}
    for name in params:
        new = old_param_names.get(name, name)
        if (other := given_as.setdefault(new, name)) != name:
            raise ValueError(f"'{other}' and '{name}' are one parameter; give only '{new}'")
    for new, name in given_as.items():
        if new != name:
            warn(name, f"the parameter '{name}' is now called '{new}'")
    return {new: params[name] for new, name in given_as.items()}


def first_name_of(param: str, old_param_names: Mapping[str, str]) -> str:
    """Return the name that a parameter had at first."""
    return next((old for old, new in old_param_names.items() if new == param), param)
