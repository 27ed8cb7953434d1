"""Checks whether each installed pack can be used, for `dj pack list`."""

import multiprocessing
import os
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import import_module
from multiprocessing.connection import Connection
from typing import Literal

from dj_core.contracts.errors import UsageError
from dj_core.packs.command_list import belongs_to_core
from dj_core.packs.commands import qualified
from dj_core.packs.discovery import Pack
from dj_core.packs.health import static_problem
from dj_core.packs.names import COMMANDS, ENGINE, HOOKS, INTER_VARS, OLD_OP_NAMES, OPS
from dj_core.packs.registry import Registry

_IMPORT_SECONDS = 120


@dataclass(frozen=True)
class PackState:
    name: str
    version: str
    state: Literal["ok", "clash", "broken"]
    ops: int
    inter_vars: int
    hooks: int
    problems: list[str]


def pack_states(imports: bool) -> list[PackState]:
    """Return each pack's state. With `imports`, each is imported in a process of its own."""
    registry, states = Registry(), []
    if imports:
        # Imported once here, and not again in each process.
        import_module("dj_core.contracts.filter")
    for name, pack in sorted(registry.packs.items()):
        fault = static_problem(pack) or (_import_in_subprocess(registry, pack) if imports else None)
        clashes = list(_clashes(registry, pack))
        ops, inter_vars, hooks = (len(pack.groups.get(g, {})) for g in (OPS, INTER_VARS, HOOKS))
        state: Literal["ok", "clash", "broken"] = (
            "broken" if fault else "clash" if clashes else "ok"
        )
        problems = [fault, *clashes] if fault else clashes
        states.append(PackState(name, pack.version, state, ops, inter_vars, hooks, problems))
    return states


def _rivals(registry: Registry, pack: Pack, group: str, name: str) -> list[str]:
    """Return the other packs that have this name, where neither's yields."""
    others = [] if pack.yields(group, name) else registry.providers(group, name)
    return [other.name for other in others if other is not pack and not other.yields(group, name)]


def _clashes(registry: Registry, pack: Pack) -> Iterator[str]:
    for group, what in ((OPS, "op"), (INTER_VARS, "inter-var")):
        old_names = pack.groups.get(OLD_OP_NAMES, {}) if group == OPS else {}
        for name in (*pack.groups.get(group, {}), *old_names):
            if clashing := _rivals(registry, pack, group, name):
                pick = f"{pack.name}/{name}" if group == OPS else f"`requires: [{pack.name}]`"
                yield f"its {what} '{name}' is also in {', '.join(clashing)}; {pick} picks this one"
    for name in pack.groups.get(COMMANDS, {}):
        clashing = _rivals(registry, pack, COMMANDS, name)
        if clashing := clashing + ([ENGINE] if belongs_to_core(name) else []):
            yield (
                f"its command '{name.replace('.', ' ')}' is also in {', '.join(clashing)}; "
                f"`{qualified(pack.name, name)}` picks this one"
            )


def _import_in_subprocess(registry: Registry, pack: Pack) -> str | None:
    ours, theirs = multiprocessing.Pipe(duplex=False)
    process = multiprocessing.get_context("fork").Process(
        target=_import, args=(registry, pack, theirs)
    )
    process.start()
    theirs.close()
    remedy = f"upgrade or reinstall {pack.name}, or tell its author"
    try:
        if not ours.poll(_IMPORT_SECONDS):
            return f"importing it takes more than {_IMPORT_SECONDS} seconds; {remedy}"
        problem: str | None = ours.recv()
        return problem
    except EOFError:
        return f"importing it ends the process; {remedy}"
    finally:
        ours.close()
        process.kill()
        process.join()


def _import(registry: Registry, pack: Pack, answer: Connection) -> None:
    for stream in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    try:
        for name in pack.groups.get(OPS, {}):
            registry.op(f"{pack.name}/{name}")
        for group in (INTER_VARS, HOOKS, COMMANDS):
            for target in pack.groups.get(group, {}).values():
                registry.load(pack, target)
    except UsageError as error:
        answer.send(str(error))
    else:
        answer.send(None)
