"""Reads the parameters and rows that a pack's `dj_examples` module gives the conformance kit."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any

from dj_core.contracts.errors import UsageError, describe_error

EXAMPLES_MODULE = "dj_examples"

Rows = Sequence[Mapping[str, Any]]


@dataclass(frozen=True)
class Example:
    """Gives parameters and rows to check an op with. List them as `EXAMPLES` in `dj_examples.py`.

    `params` and `rows` may be functions of a temporary folder, to write files into. The rows of
    an inter-var's examples are also given to every op that shares it, in any pack.
    """

    name: str
    """The op's name in recipes, or the inter-var's name."""
    params: Mapping[str, Any] | Callable[[Path], Mapping[str, Any]] = field(default_factory=dict)
    """The op's parameters, as a recipe gives them."""
    rows: Rows | Callable[[Path], Rows] = ()
    """Rows that suit the op, of which it must process at least half. The kit adds its own."""
    tolerance: float | None = None
    """By how much floats may differ between runs: not at all, or 1e-4 if the op can use CUDA."""


@dataclass(frozen=True)
class FormatExample:
    """Gives rows or a file to check a reader and a writer with. List it in `EXAMPLES` too.

    `rows` and `file` may be functions of a temporary folder, to write files into.
    """

    format: str
    """The name that the hooks are asked about, which is the files' extension."""
    rows: Rows | Callable[[Path], Rows] = ()
    """The rows to write. With a `file`, they are also what the reader must find in it."""
    file: str | Path | Callable[[Path], str | Path] | None = None
    """A file to read. A format that has no writer needs one."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """A recipe's settings for the hooks, such as `read_options`."""


def examples_of(package: str) -> list[Example]:
    """Return the examples of ops and inter-vars in a package and its subpackages."""
    return [example for example in _listed_in(package) if isinstance(example, Example)]


def format_examples_of(package: str) -> list[FormatExample]:
    """Return the examples of formats in a package and its subpackages."""
    return [example for example in _listed_in(package) if isinstance(example, FormatExample)]


def _listed_in(package: str) -> list[Example | FormatExample]:
    """They are in modules called `dj_examples`, or `dj_examples_NAME` as `dj pack add` writes."""
    folders = [Path(folder) for folder in getattr(import_module(package), "__path__", ())]
    return [
        example
        for folder in folders
        for file in sorted(folder.rglob(f"{EXAMPLES_MODULE}*.py"))
        for example in _read(".".join([package, *file.relative_to(folder).with_suffix("").parts]))
    ]


def _read(module: str) -> Sequence[Example | FormatExample]:
    try:
        loaded = import_module(module)
        is_main = module.endswith(f".{EXAMPLES_MODULE}")
        examples = loaded.EXAMPLES if is_main else getattr(loaded, "EXAMPLES", ())
    except Exception as error:
        raise UsageError(f"cannot read EXAMPLES from {module}: {describe_error(error)}") from error
    kinds = Example | FormatExample
    if not isinstance(examples, list | tuple) or not all(isinstance(e, kinds) for e in examples):
        raise UsageError(f"{module}.EXAMPLES must be a list of dj_core.Example or FormatExample")
    return examples
