"""The generated references are current and complete."""

import re
from importlib import import_module
from pathlib import Path

import api_page
import generate
import pytest

import dj_core
import dj_plugins
from dj_core.packs.classes import classes_in, modules_of
from dj_core.packs.manifest import parse_manifest

ROOT = Path(__file__).resolve().parents[1]
MANIFESTS = [ROOT / "dj_plugins/dj_manifest.json", *ROOT.glob("examples/*/src/*/dj_manifest.json")]


def is_a_sentence(text):
    return bool(re.fullmatch(r"(?s)[^a-z].*\s.*[.][\"`)]?", text or ""))


@pytest.mark.parametrize("name", generate.FILES)
def test_generated_files_are_current(name):
    assert (ROOT / "docs" / name).read_text("utf-8") == generate.content_of(name), "run `make docs`"


def test_no_export_is_missing_from_the_api_page():
    page, missing = (ROOT / "docs" / "api.md").read_text("utf-8"), []
    packages = [f"dj_plugins.{path.parent.name}" for path in ROOT.glob("dj_plugins/*/__init__.py")]
    for package in ("dj_core", *packages):
        for name in getattr(import_module(package), "__all__", ()):
            heading = f"\n#### {f'{package}.{name}'.partition('.')[2]} ("
            section = page.partition(f"\n### {package}\n")[2].partition("\n### ")[0]
            if heading not in page and f"\n| `{name}` | [" not in section:
                missing.append(f"{package}.{name}")
    assert missing == []


def test_every_export_has_a_docstring():
    exports = api_page.Page().exports
    assert len(exports) > len(dj_core.__all__)
    summaries = {f"{it.package}.{it.name}": it.doc.partition("\n\n")[0] for it in exports}
    assert [name for name, summary in summaries.items() if not is_a_sentence(summary)] == []


def test_every_member_on_the_api_page_has_a_meaning():
    page = (ROOT / "docs" / "api.md").read_text("utf-8")
    assert re.findall(r"(?m)^\| `.*\| +\|$", page) == []


def test_every_parameter_has_a_description():
    assert [
        f"{cls.entry_name}.{name}"
        for cls in classes_in(modules_of(dj_plugins))
        for name, field in cls.model_fields.items()
        if not is_a_sentence(field.description)
    ] == []


@pytest.mark.parametrize("file", MANIFESTS, ids=lambda file: file.parent.name)
def test_manifests_hold_every_description(file):
    manifest = parse_manifest(file.read_bytes())
    assert [
        f"{name}.{parameter}"
        for name, member in (manifest.ops | manifest.inter_vars).items()
        for parameter in member.params
        if not member.description_of(parameter)
    ] == []


def test_help_texts_are_filled_in():
    page = (ROOT / "docs" / "commands.md").read_text("utf-8")
    assert re.search(r"--page-rows N.*\(default: \d+\)", page)
    assert not re.search(r"%\(|%%", page)
