"""Builds an index, which is a static site, from a folder of wheels."""

import logging
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from html import escape
from itertools import groupby
from pathlib import Path
from typing import BinaryIO
from urllib.parse import quote
from uuid import uuid4

import msgspec

from dj_core import UsageError, Wheel
from dj_plugins.market.catalogue import (
    CATALOGUE,
    CATALOGUE_FORMAT_VERSION,
    Catalogue,
    Release,
    newest_first,
    read_catalogue,
)
from dj_plugins.market.page import render_page
from dj_plugins.market.releases import release_of_wheel
from dj_plugins.market.requirements import missing_packs

_log = logging.getLogger("dj")

_FILES, _SIMPLE, _PAGE = "files", "simple", "index.html"


def build_site(wheel_folder: Path, site: Path, title: str) -> Catalogue:
    """Write the site. Files that no earlier build wrote, such as `CNAME`, are left alone."""
    wheels = _read_wheels(wheel_folder)
    # Resolved, because `new/../docs` would look empty until `new` is made.
    earlier = _earlier_releases(site := site.resolve())
    releases = newest_first(release_of_wheel(w, f"{_FILES}/{quote(w.path.name)}") for w in wheels)
    _warn(wheels, releases, earlier)
    missing = missing_packs(releases)
    for messages in ([lack.message for lack in own] for own in missing.values()):
        _log.warning("%s Put the wheel of what it needs in %s.", " ".join(messages), wheel_folder)
    packs, libraries = ([r for r in releases if r.is_pack == wanted] for wanted in (True, False))
    catalogue = Catalogue(CATALOGUE_FORMAT_VERSION, packs, libraries)
    try:
        (site / _FILES).mkdir(parents=True, exist_ok=True)
        if not (site / _FILES).samefile(wheel_folder):
            for wheel in wheels:
                copy = site / _FILES / wheel.path.name
                with wheel.path.open("rb") as source, _replacing(copy) as target:
                    shutil.copyfileobj(source, target)
        _write(
            site / CATALOGUE, msgspec.json.format(msgspec.json.encode(catalogue)).decode() + "\n"
        )
        _write_simple_index(site / _SIMPLE, releases)
        _write(site / _PAGE, render_page(title, packs, missing))
        _remove_withdrawn(site, earlier, releases)
    except OSError as error:
        raise UsageError(f"cannot write {error.filename or site}: {error.strerror}") from None
    return catalogue


def _read_wheels(folder: Path) -> list[Wheel]:
    if not (paths := sorted(folder.glob("*.whl"))):
        raise UsageError(f"{folder} is no folder with wheels in it; `pip wheel` builds one")
    wheels, problems = [], []
    for path in paths:
        try:
            wheels.append(Wheel.read(path))
        except UsageError as error:
            problems.append(str(error))
    if problems:
        raise UsageError("\n".join(problems))
    return wheels


def _earlier_releases(site: Path) -> list[Release]:
    if (site / CATALOGUE).exists():
        return read_catalogue(str(site))
    if taken := [name for name in (_PAGE, _SIMPLE) if (site / name).exists()]:
        raise UsageError(f"{site} is no index, and its {taken[0]} would be lost; change --out")
    return []


def _warn(wheels: list[Wheel], releases: list[Release], earlier: list[Release]) -> None:
    for wheel in wheels:
        if wheel.groups and wheel.manifest is None:
            _log.warning("%s has no manifest, so its ops are not described.", wheel.path.name)
    hashes = {release.file_name: release.sha256 for release in earlier}
    for release in releases:
        if hashes.get(release.file_name, release.sha256) != release.sha256:
            _log.warning("%s has changed, so locks that pin it will refuse it.", release.file_name)


@contextmanager
def _replacing(path: Path) -> Iterator[BinaryIO]:
    """Open a new file that takes the place of `path` when it is complete.

    A host that serves the folder never sees half a file, and nothing is written through a link.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid4().hex}.draft")
    try:
        with draft.open("xb") as file:
            yield file
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _write(path: Path, text: str) -> None:
    with _replacing(path) as file:
        file.write(text.encode())


def _write_simple_index(folder: Path, releases: Sequence[Release]) -> None:
    """Write the pages that pip and uv read, as PEP 503 defines them."""
    projects = {name: list(own) for name, own in groupby(releases, lambda release: release.name)}
    _write(folder / _PAGE, _links("Packs", (f'<a href="{name}/">{name}</a>' for name in projects)))
    for name, own in projects.items():
        _write(folder / name / _PAGE, _links(name, map(_file_link, own)))


def _file_link(release: Release) -> str:
    python = (
        release.requires_python and f' data-requires-python="{escape(release.requires_python)}"'
    )
    href = f"../../{release.url}#sha256={release.sha256}"
    return f'<a href="{href}"{python}>{escape(release.file_name)}</a>'


def _links(title: str, links: Iterable[str]) -> str:
    head = f'<!DOCTYPE html>\n<html><head><meta charset="utf-8"><title>{title}</title></head><body>'
    return "\n".join([head, *(f"{link}<br>" for link in links), "</body></html>\n"])


def _remove_withdrawn(site: Path, earlier: list[Release], releases: list[Release]) -> None:
    for name in {r.file_name for r in earlier} - {r.file_name for r in releases}:
        if name.endswith(".whl"):
            (site / _FILES / name).unlink(missing_ok=True)
    for name in {r.name for r in earlier} - {r.name for r in releases}:
        with suppress(OSError):
            (site / _SIMPLE / name / _PAGE).unlink()
            (site / _SIMPLE / name).rmdir()
