"""Looks up op classes and hook implementations, importing only the packs that are asked for."""

import logging
import shlex
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import pluggy
from packaging.version import Version

from dj_core.contracts.errors import UsageError, describe_error, did_you_mean
from dj_core.packs import hooks
from dj_core.packs.classes import is_op, shared_names, target_of
from dj_core.packs.discovery import Pack, discover
from dj_core.packs.first_release import notice
from dj_core.packs.health import load_entry_point
from dj_core.packs.lock import Lock
from dj_core.packs.names import ENGINE, HOOKS, INTER_VARS, OPS, canonical_name, package_of

if TYPE_CHECKING:
    from dj_core.contracts.op import Op

_log = logging.getLogger("dj")


@dataclass(frozen=True)
class OpEntry:
    """Pairs an op class with the pack that it comes from."""

    name: str
    cls: "type[Op]"
    pack: str = ""
    version: str = ""


class Registry:
    """Holds the installed packs. A recipe's `requires` or its lock settles a clash of names."""

    def __init__(self, packs: Iterable[Pack] | None = None, *, check_lock: bool = True) -> None:
        self.packs = {pack.name: pack for pack in (discover() if packs is None else packs)}
        """The installed packs, by name."""
        self.preferred: set[str] = set()
        """The packs that win a clash of names, because the recipe requires or defines them."""
        self.lock: Lock | None = None
        """The recipe's lock, if it has one."""
        self.recipe_file: Path | None = None
        """The absolute path of the recipe that configured this registry, if it is a file."""
        self.answering: set[str] = set()
        """The packs whose answer to a hook was taken."""
        self._check_lock = check_lock
        self._plugins = pluggy.PluginManager("dj")
        self._plugins.add_hookspecs(hooks)
        self._broken_plugins: dict[str, str] = {}
        self._said: set[str] = set()

    def configure(
        self, requires: Iterable[str], operator_paths: Iterable[str], recipe: str
    ) -> list[str]:
        """Apply a recipe's `requires`, `custom_operator_paths` and lock; return the problems."""
        problems = [f"requires: {problem}" for problem in map(self._require, requires) if problem]
        if operator_paths:
            from dj_core.packs.local import LOCAL, local_pack

            try:
                self.packs[LOCAL] = local_pack(operator_paths)
                self.preferred.add(LOCAL)
            except UsageError as error:
                problems.append(f"custom_operator_paths: {error}")
        if Path(recipe).is_file():
            self.recipe_file = Path(recipe).absolute()
            if Lock.path_for(Path(recipe)).is_file():
                problems += [f"lock: {problem}" for problem in self._take_lock(recipe)]
        return problems

    def _require(self, line: str) -> str | None:
        from packaging.requirements import InvalidRequirement, Requirement

        try:
            requirement = Requirement(line)
        except InvalidRequirement:
            return f"cannot read '{line}'; write it like dj-acme>=1.2"
        if requirement.marker and not requirement.marker.evaluate({"extra": ""}):
            return None
        pack = self.packs.get(canonical_name(requirement.name))
        if pack and requirement.specifier.contains(pack.version, prereleases=True):
            self.preferred.add(pack.name)
            return None
        found = f"{pack.version} is" if pack else "it is not"
        hint = self.install_hint("", requirement.name, str(requirement.specifier))
        hint = hint or " `dj pack install` installs packs."
        return f"the recipe needs {line}, but {found} installed.{hint}"

    def _take_lock(self, recipe: str) -> list[str]:
        path = Lock.path_for(Path(recipe))
        try:
            self.lock = Lock.read(path)
        except UsageError as error:
            return [str(error)] if self._check_lock else []
        pin, engine = self.lock.packs.get(ENGINE), self.packs.get(ENGINE)
        if self._check_lock and pin and engine and Version(engine.version) > Version(pin.version):
            _log.warning(
                "%s pins %s %s, and this is %s, which may have corrected some results; "
                "`dj pack lock` pins this version",
                *(path, ENGINE, pin.version, engine.version),
            )
        return [
            f"{path} pins {name} {pin.version}, but {mismatch}; restore it with `dj pack install "
            f"--locked {shlex.quote(recipe)}`, or pin what is installed with `dj pack lock`"
            for name, pin in self.lock.packs.items()
            if self._check_lock and (mismatch := pin.mismatch(self.packs.get(name)))
        ]

    def names(self, group: str) -> list[str]:
        """Return the names that the packs have in an entry-point group, such as `dj.ops`."""
        return sorted({name for pack in self.packs.values() for name in pack.groups.get(group, {})})

    def providers(self, group: str, name: str) -> list[Pack]:
        """Return the packs that have this name in an entry-point group. An op's old name counts."""
        if group == OPS:
            return [pack for pack in self.packs.values() if pack.op_named(name)]
        return [pack for pack in self.packs.values() if name in pack.groups.get(group, {})]

    def op(self, reference: str) -> OpEntry:
        """Load the op that a recipe names as `name` or `pack/name`."""
        pack_name, _, name = reference.rpartition("/")
        offering = self.providers(OPS, name)
        if pack_name:
            offering = [pack for pack in offering if pack.name == canonical_name(pack_name)]
        if not offering:
            return self._provided(name, pack_name)
        if not pack_name and self._ours_yields(name, offering):
            if others := [pack for pack in offering if pack.name != ENGINE]:
                offering = others
                self._say(notice("op", name, [pack.name for pack in others]))
            elif provided := self._provided_by_another(name):
                self._say(notice("op", name, [provided.pack]))
                return provided
        locked = self._locked(name, offering)
        named = [pack for pack in offering if pack.name in self.preferred]
        # What the recipe says now outweighs a lock that was written for an earlier recipe.
        if len(offering := named if len(named) == 1 else locked or named or offering) > 1:
            choices = " or ".join(sorted(f"{pack.name}/{name}" for pack in offering))
            raise UsageError(
                f"several packs offer the op '{name}'; pick one by writing {choices}, "
                "or name one of the packs under `requires:`"
            )
        pack = offering[0]
        return self._load_op(pack, pack.op_named(name) or name, pinned=bool(pack_name or locked))

    def _locked(self, name: str, offering: list[Pack]) -> list[Pack]:
        """Return the packs that the lock has for an op. It may know the op by another name."""
        pins = self.lock.ops if self.lock else {}
        if name in pins:
            return [pack for pack in offering if pins[name] == pack.name]
        return [
            pack
            for pack in offering
            if (op := pack.op_named(name))
            if any(pins.get(other) == pack.name for other in (op, *pack.old_names_of(op)))
        ]

    def _ours_yields(self, op: str, offering: list[Pack]) -> bool:
        """Return whether dj-fusion offers this op, and another pack's would come first."""
        if not any(pack.yields(OPS, op) for pack in offering):
            return False
        if self.lock is None or ENGINE not in (pack.name for pack in self._locked(op, offering)):
            return True
        # The lock holds against a pack that was installed after it, unless the recipe asks for it.
        others = {pack.name for pack in offering} - {ENGINE}
        return bool(others & {*self.lock.packs, *self.preferred})

    def _provided_by_another(self, name: str) -> OpEntry | None:
        for pack in self.packs.values():
            plugins = pack.groups.get(HOOKS, {}) if pack.name != ENGINE else {}
            if any(hooks.serves(plugin, "dj_provide_op") for plugin in plugins):
                # A provider that refuses the name does not have it.
                with suppress(UsageError):
                    if answer := self._answer("dj_provide_op", {"name": name}, pack.name):
                        return OpEntry(name, answer[1], pack.name, pack.version)
        return None

    def _say(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            _log.warning("%s", message)

    def entry_for(self, cls: "type[Op]") -> OpEntry:
        """Return the entry of a directly imported class. Its pack is empty if none lists it."""
        for pack in self.providers(OPS, cls.entry_name):
            package = package_of(pack.groups[OPS].get(cls.entry_name, ""))
            if package == cls.__module__.partition(".")[0]:
                return OpEntry(cls.entry_name, cls, pack.name, pack.version)
        return OpEntry(cls.entry_name, cls)

    def _settled(self, offering: list[Pack]) -> list[Pack]:
        named = [pack for pack in offering if pack.name in self.preferred]
        locked = [pack for pack in offering if self.lock and pack.name in self.lock.packs]
        return named or locked or offering

    def _provided(self, name: str, pack_name: str) -> OpEntry:
        pack_name = canonical_name(pack_name)
        try:
            answer = self._answer("dj_provide_op", {"name": name}, pack_name)
        except UsageError as error:
            raise UsageError(f"{error}{self.install_hint(name, pack_name)}") from error
        if answer:
            pack, cls = answer
            return OpEntry(name, cls, pack.name, pack.version)
        if pack_name and (offering := self.providers(OPS, name)):
            hint = f" Did you mean '{offering[0].name}/{offering[0].op_named(name)}'?"
        else:
            hint = did_you_mean(name, self.names(OPS)) or " `dj ops` lists the installed ones."
        unread = "".join(f" {p.name}: {p.problem}." for p in self.packs.values() if p.problem)
        raise UsageError(
            f"unknown op '{'/'.join(filter(None, (pack_name, name)))}'.{hint}{unread}"
            f"{self.broken_plugins('dj_provide_op')}{self.install_hint(name, pack_name)}"
        )

    def provided_op_names(self) -> dict[str, set[str]]:
        """Return, by pack, the names of the ops that its hooks provide without entry points."""
        names: dict[str, set[str]] = {}
        for impl in self._hook("dj_provided_op_names").get_hookimpls():
            try:
                provided = set(cast("Iterable[str] | None", impl.function()) or ())
            except Exception as error:
                _log.warning("The plugin %s failed: %s", impl.plugin_name, describe_error(error))
            else:
                names.setdefault(impl.plugin_name.partition("/")[0], set()).update(provided)
        return names

    def load(self, pack: Pack, target: str) -> Any:
        """Import what one of a pack's entry points names, or raise `UsageError` with the remedy."""
        return load_entry_point(pack, target)

    def _load_op(self, pack: Pack, name: str, pinned: bool) -> OpEntry:
        try:
            cls = self.load(pack, pack.groups[OPS][name])
        except UsageError as error:
            raise UsageError(f"the pack {pack.name} cannot load '{name}': {error}") from error
        remedy = "run `dj pack sync` in the pack and reinstall it"
        if not is_op(cls):
            raise UsageError(f"the entry point '{name}' of {pack.name} is no op class; {remedy}")
        if cls.entry_name != name:
            raise UsageError(
                f"the entry point '{name}' of {pack.name} is the op '{cls.entry_name}'; {remedy}"
            )
        shared = sorted(shared_names(cls))
        if shared != pack.shares(name):
            raise UsageError(
                f"{pack.name}'s entry points say that '{name}' shares {pack.shares(name)}, "
                f"but its class shares {shared}; {remedy}"
            )
        for declared in cls.declared_shares().values():
            defining = self._definers(declared.inter_var)
            is_chosen = pinned or pack.name in self.preferred
            if not is_chosen and len(clashing := self._settled(defining)) > 1:
                raise UsageError(
                    f"{' and '.join(sorted(other.name for other in clashing))} both define the "
                    f"inter-var '{declared.inter_var.entry_name}', which '{name}' shares; write "
                    f"{pack.name}/{name}, or name one of the packs under `requires:`"
                )
        return OpEntry(name, cls, pack.name, pack.version)

    def _definers(self, inter_var: Any) -> list[Pack]:
        """Return the packs between which an inter-var's name is ambiguous."""
        name = inter_var.entry_name
        defining = self.providers(INTER_VARS, name)
        ours = [pack for pack in defining if pack.yields(INTER_VARS, name)]
        if not ours or ours[0].groups[INTER_VARS][name] == target_of(inter_var):
            return ours or defining
        if others := [pack for pack in defining if pack not in ours]:
            remedy = "The built-in ops keep their own."
            self._say(notice("inter-var", name, [pack.name for pack in others], remedy))
        return others

    def ask(self, hook: str, **arguments: Any) -> Any:
        """Return the one answer to a hook, or `None`. Answers from several packs are an error.

        A format or another name that the hook is asked about may be written `pack/name`.
        """
        pack, _, name = (hooks.name_in(hook, arguments) or "").rpartition("/")
        if (pack := canonical_name(pack)) in self.packs:
            answer = self._answer(hook, hooks.with_name(hook, arguments, name), pack)
        else:
            answer = self._answer(hook, arguments)
        return None if answer is None else answer[1]

    def notify(self, hook: str, **arguments: Any) -> None:
        """Call every implementation of a hook. One that fails only causes a warning."""
        for impl in self._hook(hook).get_hookimpls():
            try:
                impl.function(*(arguments[name] for name in impl.argnames))
            except Exception as error:
                _log.warning("The plugin %s failed: %s", impl.plugin_name, describe_error(error))

    def install_hint(self, op: str, pack: str = "", versions: str = "") -> str:
        """Return the sentences in which plugins say how to install a missing op or pack."""
        hints = []
        # A plugin that fails must not hide the mistake that is being reported.
        with suppress(Exception):
            for hint in self._install_hints:
                hints.append(hint(op, canonical_name(pack), versions))
        return "".join(f" {hint}" for hint in hints if hint)

    @cached_property
    def _install_hints(self) -> list[Callable[[str, str, str], str]]:
        return list(self._hook("dj_install_hints")())

    def broken_plugins(self, hook: str) -> str:
        """Return a sentence for each plugin that might have answered the hook but did not load."""
        return "".join(
            f" The plugin {name} did not load: {cause}."
            for name, cause in self._broken_plugins.items()
            if hooks.serves(name.partition("/")[2], hook)
        )

    def _answer(
        self, hook: str, arguments: Mapping[str, Any], only_pack: str = ""
    ) -> tuple[Pack, Any] | None:
        name, refusals = hooks.name_in(hook, arguments), []
        answers: list[tuple[Pack, Any]] = []
        yielding: list[tuple[Pack, Any]] = []
        has_yielding_offer = False
        for impl in self._hook(hook).get_hookimpls():
            pack_name, _, plugin = impl.plugin_name.partition("/")
            pack = self.packs[pack_name]
            yields = pack.yields(hook, name) if name else pack.yields(HOOKS, plugin)
            if only_pack in ("", pack.name):
                try:
                    if (result := impl.function(*map(arguments.get, impl.argnames))) is None:
                        continue
                    (yielding if yields else answers).append((pack, result))
                except UsageError as error:
                    refusals.append(error)
                has_yielding_offer |= yields
        if not (others := {pack.name for pack, _ in answers} - {ENGINE}):
            answers += yielding
        elif has_yielding_offer:
            what = hook.removeprefix("dj_").replace("_", " ")
            remedy = "" if name else "Remove that pack to use the built-in one."
            self._say(notice(what, name or hook, list(others), remedy))
        if refusals and not answers:
            raise refusals[0]
        settled = self._settled([pack for pack, _ in answers])
        if len(names := sorted({pack.name for pack in settled})) > 1:
            subject = next(iter(arguments.values()))
            raise UsageError(
                f"{' and '.join(names)} both answer {hook} for '{subject!s:.80}'; "
                "name one of them under `requires:`"
            )
        self.answering.update(names)
        return next((answer for answer in answers if answer[0] in settled), None)

    def _hook(self, hook: str) -> pluggy.HookCaller:
        # pluggy's own loader would import every plugin, and skip repeated names silently.
        for pack in self.packs.values():
            for name, target in pack.groups.get(HOOKS, {}).items():
                key = f"{pack.name}/{name}"
                known = self._plugins.has_plugin(key) or key in self._broken_plugins
                if not known and hooks.serves(name, hook):
                    try:
                        if not self._plugins.is_registered(plugin := self.load(pack, target)):
                            self._plugins.register(plugin, key)
                    except Exception as error:
                        self._plugins.unregister(name=key)
                        self._broken_plugins[key] = str(error)
        caller: pluggy.HookCaller = getattr(self._plugins.hook, hook)
        return caller
