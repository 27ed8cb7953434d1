"""Checks a pack as a whole."""

from inspect import get_annotations
from typing import Any

import pluggy
from msgspec.structs import replace

from dj_core.contracts.errors import UsageError, describe_error, did_you_mean
from dj_core.packs import hooks
from dj_core.packs.classes import entry_points_for, is_op
from dj_core.packs.discovery import Groups
from dj_core.packs.health import contract_problem, load_target
from dj_core.packs.manifest import Described, Manifest, parse_manifest
from dj_core.packs.names import HOOKS, MANIFEST, package_of
from dj_core.sdk.examples import EXAMPLES_MODULE, examples_of
from dj_core.sdk.installer import NoInstaller
from dj_core.sdk.kit.target import Target
from dj_core.sdk.kit.verdicts import Failed, Skipped
from dj_core.sdk.sync import derived, manifest_for
from dj_core.sdk.wheels import Wheel, build_wheel

_SYNC = "run `dj pack sync` in the pack's folder, then build or install it again"


def imports(target: Target) -> None:
    """The package, its examples and its hook plugins import, and it offers something."""
    try:
        names = [cls.entry_name for cls in target.classes]
        entry_points_for(target.classes, target.commands)
        examples = examples_of(target.package_folder.name)
    except UsageError as error:
        raise Failed(f"{target.name}: {error}.", "mend that, and check again") from None
    if not names and not target.groups.get(HOOKS) and not target.commands:
        problem = f"{target.name} has no op, inter-var or hook, and no command."
        raise Failed(problem, "add one with `dj pack add`")
    ops = filter(is_op, target.classes)
    renamed = {old: op.entry_name for op in ops for old in op.old_op_names}
    for example in examples:
        if example.name in renamed:
            problem = f"{target.name} has an example under the old name '{example.name}'."
            raise Failed(problem, f"call it '{renamed[example.name]}' in {EXAMPLES_MODULE}.py")
        if example.name not in names:
            raise Failed(
                f"{target.name} has an example for '{example.name}', which it does not define."
                + did_you_mean(example.name, names),
                f"rename or remove it in {EXAMPLES_MODULE}.py",
            )
    for name, plugin in target.groups.get(HOOKS, {}).items():
        _check_plugin(name, plugin)


def _check_plugin(name: str, plugin: str) -> None:
    manager = pluggy.PluginManager("dj")
    manager.add_hookspecs(hooks)
    try:
        manager.register(loaded := load_target(plugin))
        manager.check_pending()
    except Exception as error:
        problem = f"the hook plugin '{name}' ({plugin}) does not load: {describe_error(error)}."
        raise Failed(problem, "mend it, or its line under dj.hooks") from None
    if not (callers := manager.get_hookcallers(loaded)):
        problem = f"the hook plugin '{name}' ({plugin}) has no hook."
        raise Failed(problem, "mark each of its hooks with @hookimpl, or remove it from dj.hooks")
    for caller in callers:
        if not hooks.serves(name, caller.name):
            raise Failed(
                f"the hook plugin '{name}' has {caller.name}, which is not of its topic.",
                f"name the plugin '{hooks.TOPICS[caller.name]}.NAME', or give it no topic",
            )


def entry_points(target: Target) -> None:
    """The entry points are those that `dj pack sync` would write for the classes."""
    wanted = entry_points_for(target.classes, target.commands)
    _same_entry_points(wanted, derived(target.groups), "", _SYNC)


def _same_entry_points(wanted: Groups, found: Groups, where: str, remedy: str) -> None:
    for group in sorted(wanted | found):
        ours, theirs = wanted.get(group, {}), found.get(group, {})
        for name in sorted(ours | theirs):
            if ours.get(name) != theirs.get(name):
                raise Failed(
                    f"the entry point '{name}' in {group} is {theirs.get(name, 'missing')}{where}, "
                    f"but should be {ours.get(name, 'absent')}.",
                    remedy,
                )


def manifest(target: Target) -> str | None:
    """The manifest describes the classes as they are, for this contract version."""
    found, wanted = _manifest_of(target), manifest_for(target.classes, target.commands)
    if problem := contract_problem(target.name, found.contract_version):
        raise Failed(f"{target.name}: {problem}.", f"if you are its author, {_SYNC}")
    inherited = {(is_op(cls), cls.entry_name): _inherited_params(cls) for cls in target.classes}
    for ours, theirs in ((wanted.ops, found.ops), (wanted.inter_vars, found.inter_vars)):
        for name in sorted(ours | theirs):
            left_out = inherited.get((ours is wanted.ops, name), set())
            if _own_part(ours.get(name), left_out) != _own_part(theirs.get(name), left_out):
                raise Failed(f"{MANIFEST} is out of date for {name}.", _SYNC)
    if wanted.commands != found.commands:
        raise Failed(f"{MANIFEST} is out of date for the pack's commands.", _SYNC)
    if (wanted.ops, wanted.inter_vars) != (found.ops, found.inter_vars):
        return "its descriptions are out of date, or a base class has changed; run `dj pack sync`"
    return None


def _inherited_params(cls: Any) -> set[str]:
    """Return the parameters that only base classes from outside the pack declare."""
    package = package_of(cls.__module__)
    own = [base for base in cls.__mro__ if package_of(base.__module__) == package]
    return set(cls.model_fields).difference(*map(get_annotations, own))


def _own_part(member: Described | None, inherited: set[str]) -> Described | None:
    """Leave out what only listings show, which changes when a pack's base classes do."""
    if member is None:
        return None
    own = member.params.keys() - inherited
    params = {name: _without_descriptions(member.params[name]) for name in own}
    return replace(member, params=params, default_inter_vars=None)


def _without_descriptions(schema: Any) -> Any:
    if isinstance(schema, dict):
        kept = (k for k, v in schema.items() if k != "description" or not isinstance(v, str))
        return {key: _without_descriptions(schema[key]) for key in kept}
    return list(map(_without_descriptions, schema)) if isinstance(schema, list) else schema


def _manifest_of(target: Target) -> Manifest:
    try:
        return parse_manifest((target.package_folder / MANIFEST).read_bytes())
    except (OSError, ValueError) as error:
        raise Failed(f"{MANIFEST} cannot be read: {describe_error(error)}.", _SYNC) from None


def wheel(target: Target) -> str | None:
    """The wheel that a folder builds has the entry points, the manifest and every module."""
    if target.project is None:
        return "it is built already, and the other checks ran on what it holds"
    try:
        built = Wheel.read(build_wheel(target.project, target.scratch / "dist"))
    except NoInstaller as error:
        raise Skipped(str(error)) from None
    except UsageError as error:
        raise Failed(str(error), "mend the build settings in pyproject.toml") from None
    remedy = "include it in the build settings, and see that git does not ignore it"
    folder = target.package_folder
    for file in (folder / MANIFEST, *sorted(folder.rglob("*.py"))):
        if (name := file.relative_to(folder.parent).as_posix()) not in built.files:
            raise Failed(f"the wheel of {target.name} lacks {name}.", remedy)
    _same_entry_points(target.groups, built.groups, " in the wheel", remedy)
    return None
