"""The manual's examples run, and its links lead somewhere."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from dj_core import load_recipe

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    # A block that is marked as a file is part of a tutorial, which test_installed.py follows.
    marked = r"(<!-- (?:not run|file: \S+) -->\n)?"
    fenced = re.findall(rf"(?ms){marked}^```(\w*)\n(.*?)^```$", page.read_text("utf-8"))
    return [body for skipped, tag, body in fenced if tag == language and not skipped]


def recipes(page):
    return [body for body in blocks(page, "yaml") if re.search(r"(?m)^process:", body)]


def pages_with(find):
    return pytest.mark.parametrize("page", list(filter(find, PAGES)), ids=lambda page: page.name)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    shutil.copy(ROOT / "examples" / "demo" / "corpus.jsonl", tmp_path / "data.jsonl")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pages_with(lambda page: blocks(page, "python"))
def test_python_examples_run(page, folder):
    (folder / "example.py").write_text("\n".join(blocks(page, "python")), "utf-8")
    done = subprocess.run([sys.executable, "example.py"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pages_with(recipes)
def test_example_recipes_are_valid(page, folder):
    for recipe in recipes(page):
        (folder / "recipe.yaml").write_text(recipe, "utf-8")
        assert load_recipe("recipe.yaml").optimized().body


@pages_with(lambda page: blocks(page, "console"))
def test_console_examples_print_what_the_page_shows(page, folder, monkeypatch):
    """A `console` block is `$ COMMAND` lines and their output, on the page's first recipe."""
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    for recipe in recipes(page)[:1]:
        (folder / "recipe.yaml").write_text(recipe, "utf-8")
    for block in blocks(page, "console"):
        for command, shown in re.findall(r"(?m)^\$ (.*)\n((?:(?!\$ ).*\n)*)", block):
            done = subprocess.run(command, shell=True, capture_output=True, text=True)
            assert shown or done.returncode == 0, done.stderr
            for line in shown.splitlines():
                assert line in done.stdout + done.stderr or line == "..."


def anchors(page):
    titles = re.findall(r"(?m)^#+ (.*)", page.read_text("utf-8"))
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


@pages_with(lambda page: True)
def test_links_lead_somewhere(page):
    prose = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", page.read_text("utf-8"))
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
