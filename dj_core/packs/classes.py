"""The ops and inter-vars that modules define, and the entry points that they call for."""

import pkgutil
import sys
from collections.abc import Iterable, Iterator
from importlib import import_module
from types import ModuleType
from typing import Any

from dj_core.contracts.errors import UsageError
from dj_core.packs.discovery import INTER_VARS, OPS, SHARES, Groups


def load_target(target: str) -> Any:
    module, _, attributes = target.partition(":")
    loaded: Any = import_module(module.strip())
    for attribute in filter(None, attributes.strip().split(".")):
        loaded = getattr(loaded, attribute)
    return loaded


def forget_modules(package: str) -> None:
    """Have the next import of a package, or of anything in it, run its code again."""
    for name in [name for name in sys.modules if f"{name}.".startswith(f"{package}.")]:
        del sys.modules[name]


def modules_of(root: ModuleType) -> Iterator[ModuleType]:
    """A module, or a package and all that is in it, imported."""
    yield root
    for found in pkgutil.iter_modules(getattr(root, "__path__", ()), f"{root.__name__}."):
        if not found.name.endswith(".__main__"):
            yield from modules_of(import_module(found.name))


def classes_in(modules: Iterable[ModuleType]) -> list[Any]:
    """The public ops and inter-vars, by name. `abstract = True` hides a base class."""
    from dj_core.contracts.inter_var import InterVar
    from dj_core.contracts.op import Op

    found = [
        cls
        for module in modules
        for name, cls in vars(module).items()
        if isinstance(cls, type) and cls.__module__ == module.__name__
        if name == cls.__name__ and name.isidentifier() and not name.startswith("_")
        if issubclass(cls, Op | InterVar) and not vars(cls).get("abstract")
    ]
    return sorted(found, key=lambda cls: (cls.entry_name, cls.__module__))


def is_op(cls: Any) -> bool:
    from dj_core.contracts.op import Op

    return isinstance(cls, type) and issubclass(cls, Op)


def shared_names(cls: Any) -> set[str]:
    """The names of the inter-vars that a class declares itself."""
    return {shared.inter_var.entry_name for shared in cls.declared_shares().values()}


def entry_points_for(classes: Iterable[Any]) -> Groups:
    groups: Groups = {}
    for cls in classes:
        name, target = cls.entry_name, f"{cls.__module__}:{cls.__name__}"
        if not name.isidentifier():
            raise UsageError(f"{target} is named '{name}'; use letters, digits and underscores")
        if not hasattr(cls, "kind"):
            raise UsageError(
                f"{target} is of no kind; derive it from Filter, Mapper, Deduplicator, Selector "
                "or Grouper, or set `abstract = True` on it"
            )
        names = groups.setdefault(OPS if is_op(cls) else INTER_VARS, {})
        if names.setdefault(name, target) != target:
            raise UsageError(f"{names[name]} and {target} are both named '{name}'; rename one")
        for inter_var in shared_names(cls) if is_op(cls) else ():
            groups.setdefault(SHARES + inter_var, {})[name] = target
    return dict(sorted(groups.items()))
