"""Builds and runs the pip or uv commands that add or remove packs."""

import os
import shlex
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import NamedTemporaryFile, TemporaryDirectory
from urllib.parse import quote, urldefrag

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from dj_core import (
    DjError,
    Pack,
    UsageError,
    Wheel,
    applicable_requirements,
    did_you_mean,
    installer_command,
    unmet_requirements,
)
from dj_plugins.market.catalogue import file_name_of
from dj_plugins.market.choose import Choice
from dj_plugins.market.installed import (
    COMMANDS,
    ENGINE,
    INTER_VARS,
    OPS,
    SHARES,
    installed_packs,
    installed_version,
)
from dj_plugins.market.releases import sha256_of
from dj_plugins.market.urls import fetch, without_login

_URL_CHARACTERS = "%/:=&?~+!$,@()*[]"


@dataclass(frozen=True)
class Change:
    """Holds the installer's commands, and the notes that the user reads before they run."""

    notes: list[str]
    commands: list[list[str]]
    netrcs: dict[int, str] = field(default_factory=dict, repr=False)
    """The logins that a command needs, in netrc format, by the command's position."""

    @property
    def description(self) -> str:
        commands = [f"  {shlex.join(command)}" for command in self.commands]
        return "\n".join([*self.notes, "This will run:", *commands])

    def run(self) -> None:
        for position, command in enumerate(self.commands):
            with _environment_with(self.netrcs.get(position, "")) as environment:
                done = subprocess.run(command, stdin=subprocess.DEVNULL, env=environment)
            if status := done.returncode:
                raise DjError(f"the installer ended with status {status}; its messages are above")


@contextmanager
def _environment_with(netrc: str) -> Iterator[dict[str, str] | None]:
    # On the command line, a password would show in `ps` and in the installer's messages.
    with NamedTemporaryFile("w", encoding="utf-8", prefix="dj-netrc-") as file:
        file.write(netrc)
        file.flush()
        yield os.environ | {"NETRC": file.name} if netrc else None


def installation(choices: Sequence[Choice]) -> Change:
    """Plan an installation. Every wheel is fetched and checked against its hash first."""
    wheels = {choice: _verified(choice) for choice in choices if choice.sha256}
    chosen = {choice.name: choice.version for choice in choices}
    staying = [pack for pack in installed_packs().values() if pack.name not in chosen]
    packs = [*staying, *(wheel.pack for wheel in wheels.values())]
    notes = [f"{c.name} {c.version}, from {_quoted(c.url)}" for c in choices]
    libraries: dict[str, None] = {}
    for choice, wheel in wheels.items():
        lacking = _libraries(wheel, choice, chosen)
        if lacking:
            _refuse_missing_packs(wheel, lacking, packs)
        libraries |= dict.fromkeys(map(str, lacking))
        notes += _clashes(wheel, packs)
    if libraries:
        notes.append(f"Not in the index, so from your installer's registry: {', '.join(libraries)}")
    notes.append("A pack is code: it runs with your permissions. Install only what you trust.")
    # Left to follow dependencies, an installer would look up the names of packs in its registry,
    # where they may be anyone's. A commit's dependencies are not known, and come after the wheels.
    libraries_first = [installer_command("install", *libraries)] if libraries else []
    # An installer would keep another build of the same version.
    rebuilt = [c.name for c in choices if installed_version(c.name) == c.version]
    commands = [*libraries_first, *([installer_command("uninstall", *rebuilt)] if rebuilt else [])]
    netrcs = {}
    if wheels:
        netrcs[len(commands)] = "".join({c.login.netrc_entry(): None for c in wheels if c.login})
        commands.append(installer_command("install", "--no-deps", *map(_link, wheels)))
    if commits := [choice for choice in choices if choice not in wheels]:
        commands.append(installer_command("install", *map(_link, commits)))
    return Change(notes, commands, netrcs)


def _quoted(url: str) -> str:
    # The user in `git+ssh://git@host` is part of the address.
    address = without_login(url) if url.startswith("http") else url
    return quote(urldefrag(address).url, _URL_CHARACTERS)


def _link(choice: Choice) -> str:
    # With the hash in the link, the installer checks what it fetches, too.
    fragment = f"sha256={choice.sha256}" if choice.sha256 else urldefrag(choice.url).fragment
    suffix = f"#{quote(fragment, _URL_CHARACTERS)}" if fragment else ""
    # Older pips refuse a name before the URL of a local git repository.
    name = f"{choice.name} @ " if choice.sha256 else ""
    return f"{name}{_quoted(choice.url)}{suffix}"


def _verified(choice: Choice) -> Wheel:
    if not (name := file_name_of(choice.url)).endswith(".whl"):
        raise UsageError(f"{_quoted(choice.url)} is no wheel; only wheels are installed")
    with TemporaryDirectory(prefix="dj-install-") as folder:
        with (path := Path(folder, name)).open("wb") as file:
            file.writelines(fetch(_quoted(choice.url), choice.login))
        if (found := sha256_of(path)) != choice.sha256:
            raise DjError(
                f"refused {name}: its SHA-256 hash is {found}, but should be {choice.sha256}. The "
                "file has changed since it was listed; nothing was installed. Tell the index's "
                "maintainer"
            )
        wheel = Wheel.read(path)
    if (wheel.name, Version(wheel.version)) != (choice.name, Version(choice.version)):
        raise DjError(
            f"refused {name}: it is listed as {choice.name} {choice.version}, which it is not. "
            "Tell the index's maintainer"
        )
    return wheel


def _libraries(wheel: Wheel, choice: Choice, chosen: dict[str, str]) -> list[Requirement]:
    """Return the wheel's requirements that are neither installed nor chosen."""
    needs = applicable_requirements(wheel.requires, choice.extras)
    lacking = unmet_requirements(r for r in needs if canonicalize_name(r.name) not in chosen)
    for requirement in lacking:
        if canonicalize_name(requirement.name) == ENGINE:
            raise UsageError(
                f"{wheel.name} needs {requirement}, and this is {installed_version(ENGINE)}; "
                "upgrade it from its checkout or its wheel"
            )
    return lacking


def _refuse_missing_packs(wheel: Wheel, lacking: list[Requirement], packs: list[Pack]) -> None:
    defined = {name for pack in packs for name in pack.groups.get(INTER_VARS, {})}
    shared = {group.removeprefix(SHARES) for group in wheel.groups if group.startswith(SHARES)}
    installed = {pack.name for pack in packs}
    outdated = [str(r) for r in lacking if canonicalize_name(r.name) in installed]
    missing = sorted(name for name in shared - defined if not name.startswith("_"))
    if outdated or missing:
        cause = f"the pack {outdated[0]}" if outdated else f"the pack that defines '{missing[0]}'"
        raise UsageError(
            f"{wheel.name} needs {cause}, which no index has; add the index that has it with "
            f"--index, or install it first. It requires {', '.join(map(str, lacking))}"
        )


def _common_names(wheel: Wheel, pack: Pack, group: str, yielding: bool) -> list[str]:
    # A recipe may still use an op's old name, so that clashes too.
    groups = (group, "dj.old_op_names") if group == OPS else (group,)
    new, old = ({name for g in groups for name in it.groups.get(g, {})} for it in (wheel, pack))
    return sorted(name for name in new & old if pack.yields(group, name) == yielding)


def _clashes(wheel: Wheel, packs: list[Pack]) -> Iterator[str]:
    for pack in (pack for pack in packs if pack.name != wheel.name):
        for group in (OPS, INTER_VARS):
            if both := _common_names(wheel, pack, group, yielding=False):
                yield (
                    f"{wheel.name} and {pack.name} both offer {', '.join(both)}: a recipe that "
                    "uses it will have to pick one, with PACK/NAME or `requires:`."
                )
        for group in (OPS, COMMANDS):
            if both := _common_names(wheel, pack, group, yielding=True):
                yield (
                    f"{wheel.name} takes the place of the built-in "
                    f"{', '.join(both).replace('.', ' ')}; {pack.name}/NAME still picks that."
                )
        if both := _common_names(wheel, pack, COMMANDS, yielding=False):
            yield (
                f"{wheel.name} and {pack.name} both offer the command "
                f"{', '.join(both).replace('.', ' ')}: you will have to pick one, with PACK/NAME."
            )


def removal(names: Sequence[str]) -> Change:
    """Plan the removal of packs, and note the other packs that need them."""
    installed = installed_packs()
    for name in names:
        if canonicalize_name(name) not in installed:
            raise UsageError(f"no pack '{name}' is installed.{did_you_mean(name, installed)}")
    leaving = {str(name): installed[name] for name in map(canonicalize_name, names)}
    if ENGINE in leaving:
        raise UsageError(f"{ENGINE} is the engine itself; remove it with pip or uv")
    notes = [f"{pack.name} {pack.version}" for pack in leaving.values()]
    notes += [
        f"{pack.name} needs {requirement.name}, and will stop working."
        for pack in installed.values()
        for requirement in pack.requirements
        if pack.name not in leaving and canonicalize_name(requirement.name) in leaving
    ]
    return Change(notes, [installer_command("uninstall", *leaving)])
