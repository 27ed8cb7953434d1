"""Finds the ops, inter-vars and commands that modules define, and derives their entry points."""

import pkgutil
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib import import_module
from types import ModuleType
from typing import Any

from dj_core.contracts.command import Command
from dj_core.contracts.errors import UsageError
from dj_core.packs.commands import entry_name_of
from dj_core.packs.discovery import Groups
from dj_core.packs.names import COMMANDS, INTER_VARS, OLD_OP_NAMES, OPS, SHARES


def forget_modules(package: str) -> None:
    """Have the next import of a package, or of anything in it, run its code again."""
    for name in [name for name in sys.modules if f"{name}.".startswith(f"{package}.")]:
        del sys.modules[name]


def modules_of(root: ModuleType) -> Iterator[ModuleType]:
    """Import and yield a module, or a package and every module in it."""
    yield root
    for found in pkgutil.iter_modules(getattr(root, "__path__", ()), f"{root.__name__}."):
        if not found.name.endswith(".__main__"):
            yield from modules_of(import_module(found.name))


def classes_in(modules: Iterable[ModuleType]) -> list[Any]:
    """Return the public ops and inter-vars that the modules define, sorted by name."""
    from dj_core.contracts.inter_var import InterVar
    from dj_core.contracts.op import Op

    found = _public_subclasses(modules, (Op, InterVar))
    return sorted(found, key=lambda cls: (cls.entry_name, cls.__module__))


def commands_in(modules: Iterable[ModuleType]) -> dict[str, type[Command]]:
    """Return the public commands that the modules define, by the names of their entry points."""
    found: dict[str, type[Command]] = {}
    for cls in _public_subclasses(modules, (Command,)):
        if (other := found.setdefault(entry_name_of(cls), cls)) is not cls:
            raise UsageError(
                f"{target_of(other)} and {target_of(cls)} are both named '{cls.name}'; rename one"
            )
    return dict(sorted(found.items()))


def _public_subclasses(modules: Iterable[ModuleType], bases: tuple[type, ...]) -> list[Any]:
    return [
        cls
        for module in modules
        for name, cls in vars(module).items()
        if isinstance(cls, type) and cls.__module__ == module.__name__
        if name == cls.__name__ and name.isidentifier() and not name.startswith("_")
        if issubclass(cls, bases) and not vars(cls).get("abstract")
    ]


def target_of(cls: type) -> str:
    """Return the `module:attribute` by which an entry point names a class."""
    return f"{cls.__module__}:{cls.__name__}"


def is_op(cls: Any) -> bool:
    from dj_core.contracts.op import Op

    return isinstance(cls, type) and issubclass(cls, Op)


def shared_names(cls: Any) -> set[str]:
    """Return the names of the inter-vars that a class declares with `Shared`."""
    return {shared.inter_var.entry_name for shared in cls.declared_shares().values()}


def entry_points_for(
    classes: Sequence[Any], commands: Mapping[str, type[Command]] | None = None
) -> Groups:
    """Return the entry points that register these ops, inter-vars and commands."""
    groups: Groups = {}
    if commands:
        groups[COMMANDS] = {name: target_of(cls) for name, cls in commands.items()}
    for cls in classes:
        name, target = cls.entry_name, target_of(cls)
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
    for cls in filter(is_op, classes):
        for old in cls.old_op_names:
            _add_old_name(groups, old, target_of(cls))
    return dict(sorted(groups.items()))


def _add_old_name(groups: Groups, old: Any, target: str) -> None:
    if not (isinstance(old, str) and old.isidentifier()):
        raise UsageError(f"{target} has the old name {old!r}; use letters, digits and underscores")
    old_names = groups.setdefault(OLD_OP_NAMES, {})
    if other := groups[OPS].get(old) or old_names.get(old):
        raise UsageError(f"{target} has the old name '{old}', which {other} has too; remove it")
    old_names[old] = target
