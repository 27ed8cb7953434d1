"""The manual's examples run, and its links lead somewhere."""

import re
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest

from dj_core import load_recipe

ROOT = Path(__file__).resolve().parents[1]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))]
GUIDES = sorted(DOCS.glob("guides/*.md"))


def blocks(page, language):
    # A block that is marked as a file is part of a tutorial, which test_installed.py follows.
    marked = r"(<!-- (?:not run|file: \S+) -->\n)?"
    fenced = re.findall(rf"(?ms){marked}^```(\w*)\n(.*?)^```$", page.read_text("utf-8"))
    return [body for skipped, tag, body in fenced if tag == language and not skipped]


def recipes(page):
    return [body for body in blocks(page, "yaml") if re.search(r"(?m)^process:", body)]


def pages_with(find, pages=PAGES):
    found = list(filter(find, pages))
    return pytest.mark.parametrize("page", found, ids=lambda page: str(page.relative_to(ROOT)))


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
    monkeypatch.setenv("DJ_OFFLINE", "1")
    for recipe in recipes(page)[:1]:
        (folder / "recipe.yaml").write_text(recipe, "utf-8")
    for block in blocks(page, "console"):
        for command, shown in re.findall(r"(?m)^\$ (.*)\n((?:(?!\$ ).*\n)*)", block):
            done = subprocess.run(command, shell=True, capture_output=True, text=True)
            assert done.returncode == 0 or (shown and page not in GUIDES), done.stderr
            for line in shown.splitlines():
                assert line in done.stdout + done.stderr or line == "..."


@pages_with(lambda page: True, GUIDES)
def test_a_guide_starts_with_commands_that_are_run_here(page):
    before, _, first_block = page.read_text("utf-8").partition("```")
    assert first_block.startswith("console\n$ ")
    assert "not run" not in before


@cache
def anchors(page):
    titles = re.findall(r"(?m)^#+ (.*)", re.sub(r"(?ms)^```.*?^```$", "", page.read_text("utf-8")))
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


@pages_with(lambda page: True, [*PAGES, *sorted(ROOT.glob("examples/*/README.md"))])
def test_links_lead_somewhere(page):
    prose = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", page.read_text("utf-8"))
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_index_lists_every_page():
    index = (DOCS / "README.md").read_text("utf-8")
    names = [str(page.relative_to(DOCS)) for page in PAGES[1:]]
    assert [name for name in names if f"({name})" not in index] == ["README.md"]


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text("utf-8")
    names = [page.relative_to(ROOT) for page in PAGES[1:]]
    assert [name for name in names if f"({name})" not in readme] == []
