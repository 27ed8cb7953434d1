"""Imports from a pack, and explains why a pack cannot be used and what to do about it."""

from importlib import import_module
from typing import Any

from dj_core.contracts.errors import UsageError, describe_error
from dj_core.packs.discovery import Pack
from dj_core.packs.manifest import CONTRACT_VERSION
from dj_core.packs.names import ENGINE


def contract_problem(pack: str, needed: int) -> str | None:
    if needed == CONTRACT_VERSION:
        return None
    remedy = f"upgrade {ENGINE}" if needed > CONTRACT_VERSION else f"upgrade {pack}"
    return (
        f"it is written for contract version {needed}, and this {ENGINE} has version "
        f"{CONTRACT_VERSION}; {remedy}"
    )


def dependency_problem(pack: Pack) -> str | None:
    # Importing the parser of requirements would slow the start of every run.
    from dj_core.packs.requirements import installed_version, unmet_requirements

    if not (missing := unmet_requirements(pack.requirements)):
        return None
    causes = [f"{r} (installed: {installed_version(r.name) or 'none'})" for r in missing]
    return f"it needs {', '.join(causes)}; install that, or remove {pack.name}"


def static_problem(pack: Pack) -> str | None:
    """Return what is wrong with a pack, as far as can be told without importing it."""
    return (
        pack.problem
        or contract_problem(pack.name, pack.manifest.contract_version)
        or dependency_problem(pack)
    )


def import_problem(pack: Pack, error: BaseException) -> str:
    """Return the cause of a failed import, with the remedy."""
    cause = describe_error(error)
    if isinstance(error, UsageError):
        return cause
    if needs := dependency_problem(pack):
        return f"{cause}; {needs}"
    missing = error.name if isinstance(error, ModuleNotFoundError) else None
    if missing and missing.partition(".")[0] not in [folder.name for folder in pack.folders]:
        return f"{cause}; install the package that provides it, or reinstall {pack.name}"
    return f"{cause}; upgrade or reinstall {pack.name}, or tell its author"


def load_target(target: str) -> Any:
    """Import the object that an entry point names as `module:attribute`."""
    module, _, attributes = target.partition(":")
    loaded: Any = import_module(module.strip())
    for attribute in filter(None, attributes.strip().split(".")):
        loaded = getattr(loaded, attribute)
    return loaded


def load_entry_point(pack: Pack, target: str) -> Any:
    """Import what one of a pack's entry points names, or raise `UsageError` with the remedy."""
    if problem := contract_problem(pack.name, pack.manifest.contract_version):
        raise UsageError(problem)
    try:
        return load_target(target)
    except (Exception, SystemExit) as error:
        raise UsageError(import_problem(pack, error)) from error
