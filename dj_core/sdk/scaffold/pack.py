"""Does the work of `dj pack new` and `dj pack add`."""

import keyword
import re
import shutil
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import dj_core
from dj_core.contracts.errors import UsageError
from dj_core.packs.classes import is_op
from dj_core.packs.discovery import discover, packages_of
from dj_core.packs.local import LOCAL
from dj_core.packs.names import ENGINE, INTER_VARS, OPS
from dj_core.packs.registry import Registry
from dj_core.sdk.examples import EXAMPLES_MODULE
from dj_core.sdk.project import Project, import_classes
from dj_core.sdk.scaffold.environment import extend_environment, start_environment
from dj_core.sdk.scaffold.inter_vars import described
from dj_core.sdk.scaffold.template import PLAIN, answers_for, names_in, render
from dj_core.sdk.sync import sync

_PACK_NAME = re.compile(r"[A-Za-z0-9]+([._-][A-Za-z0-9]+)*")
_MEMBER_NAME = re.compile(r"[a-z][a-z0-9]*(_[a-z0-9]+)*")


def check_new_folder(folder: Path) -> None:
    if not _PACK_NAME.fullmatch(folder.name):
        raise UsageError(
            f"'{folder.name}' cannot name a pack; use letters and digits with single hyphens "
            "between them, as in dj-acme"
        )
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UsageError(f"{folder} exists; pick another name, or add to a pack with `dj pack add`")
    answers = answers_for({"name": folder.name})
    name, package = answers["__pack"], answers["__package"]
    taken = {p for pack in discover() if pack.name != name for p in packages_of(pack.groups)}
    if name in (ENGINE, LOCAL) or package in (dj_core.__name__, *taken):
        raise UsageError(
            f"the name {name}, or that of its package {package}, is taken; pick another"
        )


def new_pack(folder: Path, kind: str, name: str | None, shares: str | None) -> Path:
    """Write a new pack, and return the module of its first op or inter-var."""
    check_new_folder(folder)
    answers = _answers(folder.name, kind, name, shares, own=[])
    with TemporaryDirectory(prefix="dj-new-") as scratch:
        sync(made := render(answers, Path(scratch)))
        start_environment(Project.at(made))
        try:
            ignore = shutil.ignore_patterns("__pycache__")
            shutil.copytree(made, folder, ignore=ignore, dirs_exist_ok=True)
        except OSError as error:
            raise UsageError(f"cannot write {folder}: {error.strerror or error}") from None
    return folder / "src" / str(answers["__package"]) / f"{answers['op']}.py"


def add_member(folder: Path, kind: str, name: str, shares: str | None) -> list[Path]:
    """Add an op or an inter-var to a pack, and return the files that were written."""
    project = Project.at(folder)
    classes = import_classes(project.package_folder)
    if name in [cls.entry_name for cls in classes]:
        raise UsageError(f"{project.name} has '{name}' already; pick another name")
    if former := [cls for cls in classes if is_op(cls) and name in cls.old_op_names]:
        raise UsageError(f"'{name}' is an old name of {former[0].entry_name}; pick another name")
    own = [cls for cls in classes if not is_op(cls)]
    answers = _answers(project.name, kind, name, shares, own)
    answers["__package"] = project.package
    files = {
        f"src/{project.package}/{name}.py": project.package_folder / f"{name}.py",
        f"tests/test_{name}.py": project.folder / "tests" / f"test_{name}.py",
    }
    if answers["__family"] != PLAIN:
        examples = project.package_folder / f"{EXAMPLES_MODULE}_{name}.py"
        files[f"src/{project.package}/{EXAMPLES_MODULE}.py"] = examples
    for path in (*files.values(), project.package_folder / name):
        if path.exists():
            raise UsageError(f"{path} exists; pick another name")
    with TemporaryDirectory(prefix="dj-add-") as scratch:
        made = render(answers, Path(scratch))
        for source, target in files.items():
            target.parent.mkdir(exist_ok=True)
            shutil.copyfile(made / source, target)
    _require(project, [v["requires"] for v in answers["_inter_vars"].values() if "requires" in v])
    extend_environment(project, project.package_folder / f"{name}.py")
    return [*files.values(), *sync(project.folder)]


def _answers(
    pack: str, kind: str, name: str | None, shares: str | None, own: Sequence[Any]
) -> dict[str, Any]:
    # The template's variables are themselves rendered, so only checked names go into them.
    if name is not None and not _MEMBER_NAME.fullmatch(name):
        raise UsageError(
            f"'{name}' cannot name an op; use lowercase letters and digits with single "
            "underscores between them, as in url_filter"
        )
    answers = answers_for({"name": pack, "kind": kind, "op": name})
    registry = Registry(other for other in discover() if other.name != answers["__pack"])
    references = names_in(shares or answers["shares"])
    if references and answers["__family"] != PLAIN:
        raise UsageError(f"an op of the kind {kind} shares what its base class does; drop --shares")
    inter_vars = described(references, own, registry, answers["_inter_vars"])
    imported = [*dir(dj_core), *(v.get("class") or v["mixin"] for v in inter_vars.values())]
    imported += answers["_imported"]
    _check_is_usable(answers["op"], answers["__class"], imported)
    _check_is_free(answers["op"], kind, registry)
    return answers | {"_inter_vars": inter_vars, "__shares": " ".join(inter_vars)}


def _check_is_usable(name: str, class_name: str, imported: list[str]) -> None:
    reserved = keyword.iskeyword(name) or keyword.iskeyword(class_name)
    if (
        reserved
        or class_name in imported
        or name == "conformance"
        or name.startswith(EXAMPLES_MODULE)
    ):
        raise UsageError(f"the name '{name}' is reserved; pick another")


def _check_is_free(name: str, kind: str, registry: Registry) -> None:
    if clashing := registry.providers(INTER_VARS if kind == "inter-var" else OPS, name):
        raise UsageError(
            f"{clashing[0].name} has '{name}' already, and recipes would have to say which one "
            "they mean; pick another name"
        )


def _require(project: Project, lines: list[str]) -> None:
    table = project.document["project"]
    for line in () if "dependencies" in table.get("dynamic", ()) else lines:
        listed = table.setdefault("dependencies", [])
        names = {canonicalize_name(Requirement(other).name) for other in listed}
        if Requirement(line).name not in names:
            listed.append(line)
            project.save()
