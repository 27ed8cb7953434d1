"""`dj index build`: from a folder of wheels to a static site."""

import logging
import shutil
from collections.abc import Iterable, Sequence
from html import escape
from itertools import groupby
from pathlib import Path
from urllib.parse import quote

import msgspec

from dj_core.contracts.errors import UsageError
from dj_core.packs.catalogue import (
    CATALOGUE,
    CATALOGUE_FORMAT_VERSION,
    Catalogue,
    Release,
    newest_first,
    read_catalogue,
)
from dj_core.sdk.market.page import render_page
from dj_core.sdk.market.releases import release_of_wheel
from dj_core.sdk.wheels import Wheel, read_wheel

_log = logging.getLogger("dj")

_FILES, _SIMPLE, _PAGE = "files", "simple", "index.html"


def build_site(wheel_folder: Path, site: Path, title: str) -> Catalogue:
    """Files in the site that an earlier build did not write, such as `CNAME`, are left alone."""
    wheels = _read_wheels(wheel_folder)
    earlier = _earlier_releases(site)
    releases = newest_first(release_of_wheel(w, f"{_FILES}/{quote(w.path.name)}") for w in wheels)
    _warn(wheels, releases, earlier)
    packs, libraries = ([r for r in releases if r.is_pack == wanted] for wanted in (True, False))
    catalogue = Catalogue(CATALOGUE_FORMAT_VERSION, packs, libraries)
    try:
        (site / _FILES).mkdir(parents=True, exist_ok=True)
        if not (site / _FILES).samefile(wheel_folder):
            for wheel in wheels:
                shutil.copyfile(wheel.path, site / _FILES / wheel.path.name)
        _write(
            site / CATALOGUE, msgspec.json.format(msgspec.json.encode(catalogue)).decode() + "\n"
        )
        _write_simple_index(site / _SIMPLE, releases)
        _write(site / _PAGE, render_page(title, packs))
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
            wheels.append(read_wheel(path))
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


def _write(path: Path, text: str) -> None:
    """A host that serves the folder never sees half a file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.draft")
    draft.write_text(text, "utf-8")
    draft.replace(path)


def _write_simple_index(folder: Path, releases: Sequence[Release]) -> None:
    """PEP 503."""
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
        (site / _FILES / name).unlink(missing_ok=True)
    for name in {r.name for r in earlier} - {r.name for r in releases}:
        shutil.rmtree(site / _SIMPLE / name, ignore_errors=True)
