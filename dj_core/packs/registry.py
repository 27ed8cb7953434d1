"""From names to classes and hook implementations, importing only the packs that are asked for."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any

import pluggy
from packaging.utils import canonicalize_name

from dj_core.contracts.errors import UsageError, describe_error, did_you_mean
from dj_core.packs import hooks
from dj_core.packs.discovery import HOOKS, INTER_VARS, OPS, Pack, discover

if TYPE_CHECKING:
    from dj_core.contracts.op import Op


@dataclass(frozen=True)
class OpEntry:
    """An op class and the pack that it comes from."""

    name: str
    cls: "type[Op]"
    pack: str = ""
    version: str = ""


def load_target(target: str) -> Any:
    module, _, attributes = target.partition(":")
    loaded: Any = import_module(module.strip())
    for attribute in filter(None, attributes.strip().split(".")):
        loaded = getattr(loaded, attribute)
    return loaded


class Registry:
    """The installed packs. `preferred` packs settle a clash of names."""

    def __init__(self, packs: Iterable[Pack] | None = None) -> None:
        self.packs = {pack.name: pack for pack in (discover() if packs is None else packs)}
        self.preferred: set[str] = set()
        self._plugins = pluggy.PluginManager("dj")
        self._plugins.add_hookspecs(hooks)
        self._broken_plugins: dict[str, str] = {}

    def configure(
        self, requires: Iterable[str], operator_paths: Iterable[str], recipe: str
    ) -> list[str]:
        """Take a recipe's `requires` and `custom_operator_paths`. Returns the problems."""
        from packaging.requirements import InvalidRequirement, Requirement

        problems = []
        for line in requires:
            try:
                requirement = Requirement(line)
            except InvalidRequirement:
                problems.append(f"requires: cannot read '{line}'; write it like dj-acme>=1.2")
                continue
            pack = self.packs.get(canonicalize_name(requirement.name))
            if pack is None or not requirement.specifier.contains(pack.version, prereleases=True):
                found = f"{pack.version} is" if pack else "it is not"
                problems.append(f"requires: {line}, but {found} installed")
            else:
                self.preferred.add(pack.name)
        if operator_paths:
            problems.append("custom_operator_paths is not supported; install the ops as a pack")
        return problems

    def names(self, group: str) -> list[str]:
        return sorted({name for pack in self.packs.values() for name in pack.groups.get(group, {})})

    def providers(self, group: str, name: str) -> list[Pack]:
        return [pack for pack in self.packs.values() if name in pack.groups.get(group, {})]

    def op(self, reference: str) -> OpEntry:
        """The op that a recipe names as `name` or `pack/name`."""
        pack_name, _, name = reference.rpartition("/")
        offering = self.providers(OPS, name)
        if pack_name:
            offering = [pack for pack in offering if pack.name == canonicalize_name(pack_name)]
        if not offering:
            return self._provided(reference)
        if len(offering := self._settled(offering)) > 1:
            choices = " or ".join(sorted(f"{pack.name}/{name}" for pack in offering))
            raise UsageError(f"several packs offer the op '{name}'; pick one by writing {choices}")
        return self._load_op(offering[0], name, pinned=bool(pack_name))

    def entry_for(self, cls: "type[Op]") -> OpEntry:
        """The entry of a class that was imported directly; without a pack if none registers it."""
        for pack in self.providers(OPS, cls.entry_name):
            package = pack.groups[OPS][cls.entry_name].partition(":")[0].partition(".")[0]
            if package == cls.__module__.partition(".")[0]:
                return OpEntry(cls.entry_name, cls, pack.name, pack.version)
        return OpEntry(cls.entry_name, cls)

    def _settled(self, offering: list[Pack]) -> list[Pack]:
        return [pack for pack in offering if pack.name in self.preferred] or offering

    def _provided(self, name: str) -> OpEntry:
        if (answer := self._answer("dj_provide_op", {"name": name})) is not None:
            pack, cls = answer
            return OpEntry(name, cls, pack.name, pack.version)
        hint = did_you_mean(name, self.names(OPS)) or " `dj ops` lists the installed ones."
        raise UsageError(f"unknown op '{name}'.{hint}{self.broken_plugins('dj_provide_op')}")

    def _load_op(self, pack: Pack, name: str, pinned: bool) -> OpEntry:
        from dj_core.contracts.op import Op

        try:
            cls = load_target(pack.groups[OPS][name])
        except (Exception, SystemExit) as error:
            raise UsageError(
                f"the pack {pack.name} cannot load '{name}': {describe_error(error)}. "
                "Reinstall or upgrade the pack."
            ) from error
        remedy = "run `dj pack sync` in the pack and reinstall it"
        if not (isinstance(cls, type) and issubclass(cls, Op)):
            raise UsageError(f"the entry point '{name}' of {pack.name} is no op class; {remedy}")
        shared = sorted(shared_names(cls))
        if shared != pack.shares(name):
            raise UsageError(
                f"{pack.name}'s entry points say that '{name}' shares {pack.shares(name)}, "
                f"but its class shares {shared}; {remedy}"
            )
        for inter_var in () if pinned else shared:
            if len(rivals := self._settled(self.providers(INTER_VARS, inter_var))) > 1:
                raise UsageError(
                    f"{' and '.join(sorted(rival.name for rival in rivals))} both define the "
                    f"inter-var '{inter_var}', which '{name}' shares; write {pack.name}/{name}, "
                    "or name one of the packs under `requires:`"
                )
        return OpEntry(name, cls, pack.name, pack.version)

    def ask(self, hook: str, **arguments: Any) -> Any:
        """The one answer to a hook, or `None`. Rival answers are an error."""
        answer = self._answer(hook, arguments)
        return answer and answer[1]

    def notify(self, hook: str, **arguments: Any) -> None:
        """Call every implementation of a hook."""
        self._hook(hook)(**arguments)

    def broken_plugins(self, hook: str) -> str:
        """A sentence for each plugin that might have answered the hook, but did not load."""
        return "".join(
            f" The plugin {name} did not load: {cause}."
            for name, cause in self._broken_plugins.items()
            if _serves(name.partition("/")[2], hook)
        )

    def _answer(self, hook: str, arguments: Mapping[str, Any]) -> tuple[Pack, Any] | None:
        answers = []
        for impl in self._hook(hook).get_hookimpls():
            if (result := impl.function(*(arguments[name] for name in impl.argnames))) is not None:
                answers.append((self.packs[impl.plugin_name.partition("/")[0]], result))
        settled = self._settled([pack for pack, _ in answers])
        if len(names := sorted({pack.name for pack in settled})) > 1:
            subject = next(iter(arguments.values()))
            raise UsageError(
                f"{' and '.join(names)} both answer {hook} for '{subject}'; "
                "name one of them under `requires:`"
            )
        return next((answer for answer in answers if answer[0] in settled), None)

    def _hook(self, hook: str) -> pluggy.HookCaller:
        # pluggy's own loader would import every plugin, and skip repeated names silently.
        for pack in self.packs.values():
            for name, target in pack.groups.get(HOOKS, {}).items():
                key = f"{pack.name}/{name}"
                known = self._plugins.has_plugin(key) or key in self._broken_plugins
                if not known and _serves(name, hook):
                    try:
                        if not self._plugins.is_registered(plugin := load_target(target)):
                            self._plugins.register(plugin, key)
                    except (Exception, SystemExit) as error:
                        self._broken_plugins[key] = describe_error(error)
        caller: pluggy.HookCaller = getattr(self._plugins.hook, hook)
        return caller


def _serves(entry_name: str, hook: str) -> bool:
    topic = entry_name.partition(".")[0]
    return topic == hooks.TOPICS[hook] or topic not in hooks.TOPICS.values()


def shared_names(cls: Any) -> set[str]:
    """The names of the inter-vars that an op class declares itself."""
    return {shared.inter_var.entry_name for shared in cls.declared_shares().values()}
