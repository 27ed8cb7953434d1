"""Reads a pack's source folder, and imports the package in it."""

import importlib
import re
import sys
import traceback
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import cache_from_source
from pathlib import Path
from types import ModuleType
from typing import Any, Self

import tomlkit
from packaging.utils import canonicalize_name

from dj_core.contracts.errors import UsageError, describe_error
from dj_core.packs.classes import classes_in, forget_modules, modules_of
from dj_core.packs.discovery import Groups, packages_of

PYPROJECT = "pyproject.toml"
NEEDS_PACKAGE = "the modules and the manifest belong in a folder with an __init__.py"


@dataclass(frozen=True)
class Project:
    folder: Path
    document: Any
    """`pyproject.toml`, with its comments and layout."""

    @classmethod
    def at(cls, folder: Path) -> Self:
        file = folder / PYPROJECT
        try:
            document = tomlkit.parse(file.read_text("utf-8"))
        except FileNotFoundError:
            raise UsageError(f"{folder} has no {PYPROJECT}; `dj pack new` makes a pack") from None
        except (OSError, ValueError) as error:
            raise UsageError(f"cannot read {file}: {error}") from None
        if "name" not in document.get("project", {}):
            raise UsageError(f"{file} needs a [project] table with a name")
        return cls(folder.resolve(), document)

    @classmethod
    def around(cls, path: Path) -> Self:
        """Return the project that contains a file or folder."""
        folders = [path.resolve(), *path.resolve().parents]
        return cls.at(next((f for f in folders if (f / PYPROJECT).is_file()), path))

    @property
    def name(self) -> str:
        return canonicalize_name(self.document["project"]["name"])

    @property
    def package(self) -> str:
        named = self.document.get("tool", {}).get("dj", {}).get("package")
        guesses = [self.name.replace("-", "_"), *packages_of(self.groups)]
        return str(named or next(filter(self._folder_of, guesses), guesses[0]))

    def _folder_of(self, package: str) -> Path | None:
        folders = (self.folder / "src" / package, self.folder / package)
        found = (folder for folder in folders if (folder / "__init__.py").is_file())
        return next(found, None) if package.isidentifier() else None

    @property
    def package_folder(self) -> Path:
        if folder := self._folder_of(self.package):
            return folder
        raise UsageError(
            f"{self.folder} has no package '{self.package}', nor has its src/; {NEEDS_PACKAGE}. "
            f'If it has another name, write package = "NAME" under [tool.dj] in {PYPROJECT}'
        )

    @property
    def groups(self) -> Groups:
        tables = self.document.unwrap()["project"].get("entry-points", {})
        return {group: names for group, names in tables.items() if group.startswith("dj.")}

    def save(self) -> None:
        # tomlkit adds an empty line each time that it replaces these tables.
        text = re.sub(r"\n{3,}(?=\[project\.entry-points)", "\n\n", tomlkit.dumps(self.document))
        (self.folder / PYPROJECT).write_text(text, "utf-8")


def import_classes(package_folder: Path) -> list[Any]:
    """Return the ops and inter-vars of the package in a folder."""
    return classes_in(import_modules(package_folder))


def import_modules(package_folder: Path) -> list[ModuleType]:
    """Import every module of the package in a folder, even if another copy is installed."""
    package = package_folder.name
    known = getattr(sys.modules.get(package), "__file__", None)
    if known is None or Path(known).parent.resolve() != package_folder.resolve():
        forget_modules(package)
        _remove_stale_bytecode(package_folder)
    importlib.invalidate_caches()
    sys.path.insert(0, root := str(package_folder.parent))
    try:
        return list(modules_of(importlib.import_module(package)))
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if Path(frame.filename).is_relative_to(package_folder)]
        where = f"{own[-1].filename}, line {own[-1].lineno}" if own else package
        missing = isinstance(error, ModuleNotFoundError)
        remedy = "; install the pack's dependencies" if missing else ""
        raise UsageError(f"cannot import {where}: {describe_error(error)}{remedy}") from error
    finally:
        sys.path.remove(root)


def _remove_stale_bytecode(package_folder: Path) -> None:
    # Python itself misses an edit that keeps a file's size within the same second.
    for source in package_folder.rglob("*.py"):
        cached = Path(cache_from_source(str(source)))
        with suppress(OSError):
            if cached.stat().st_mtime_ns <= source.stat().st_mtime_ns:
                cached.unlink()
