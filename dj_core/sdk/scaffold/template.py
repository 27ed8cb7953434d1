"""Renders the cookiecutter template, without touching the user's own cookiecutter files."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from cookiecutter.generate import generate_context, generate_files
from cookiecutter.prompt import prompt_for_config

NOTHING = "none"
PLAIN = "plain"
"""The family of the kinds that derive from the core's classes, and share what the author picks."""

_CORE = Path(__file__).parents[2]
# A wheel has it inside the package, and a checkout beside it.
TEMPLATE = _CORE / "templates" if (_CORE / "templates").is_dir() else _CORE.parent / "templates"


def answers_for(given: Mapping[str, str | None]) -> dict[str, Any]:
    """Return every variable of the template, with defaults for those that are not given."""
    context = generate_context(str(TEMPLATE / "cookiecutter.json"))
    context["cookiecutter"].update({name: value for name, value in given.items() if value})
    return dict(prompt_for_config(context, no_input=True))


def default_shares(kind: str) -> str:
    return str(answers_for({"kind": kind})["shares"])


def chooses_shares(kind: str) -> bool:
    return bool(answers_for({"kind": kind})["__family"] == PLAIN)


def names_in(shares: str) -> list[str]:
    return [name for name in dict.fromkeys(shares.replace(",", " ").split()) if name != NOTHING]


def render(answers: Mapping[str, Any], out: Path) -> Path:
    """Render the template under `out`, and return the new pack's folder."""
    with TemporaryDirectory(prefix="dj-template-") as scratch:
        # Installers leave bytecode in the template, and may leave its files read-only.
        ignore = shutil.ignore_patterns("__pycache__")
        clean = Path(scratch, "template")
        shutil.copytree(TEMPLATE, clean, ignore=ignore, copy_function=shutil.copyfile)
        return Path(generate_files(clean, {"cookiecutter": answers}, out, accept_hooks=False))
