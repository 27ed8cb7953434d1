"""Does the work of `dj view` and `dj analyze`, once their arguments are parsed."""

import os
import sys
import webbrowser
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dj_core import load_recipe, printable
from dj_plugins.views.plan_details import counted

if TYPE_CHECKING:
    from dj_plugins.views.analysis.run import Section


def view(arguments: Namespace, overrides: dict[str, Any]) -> int:
    from dj_plugins.views.viewer import file_page

    source: Path = arguments.file
    page, guard = file_page(source, overrides)
    target: Path = arguments.html or Path(f"{source.resolve().stem}.html")
    guard.write(target, page, ".html", "name another page with --html")
    print(f"Wrote {printable(str(target))}")
    # Without a desktop, the webbrowser module would start a text browser, which runs no script.
    desktop = sys.platform == "darwin" or os.environ.keys() & {"DISPLAY", "WAYLAND_DISPLAY"}
    if not arguments.html and sys.stdout.isatty() and desktop:
        webbrowser.open(target.resolve().as_uri())
    return 0


def analyze(arguments: Namespace, overrides: dict[str, Any]) -> int:
    from dj_plugins.views.analysis import run

    recipe = load_recipe(arguments.recipe, overrides)
    analysis = run.analyze(
        recipe, arguments.out, sample=arguments.sample, page_rows=arguments.page_rows, progress=True
    )
    for section in analysis.sections:
        print("\n".join(map(printable, _summary(section))), end="\n\n")
    if analysis.sections[-1].until and analysis.rows_out is not None:
        print(f"{counted(analysis.rows_out, 'row')} kept at the end of the recipe", end="\n\n")
    print(f"Open {printable(str(analysis.page))} to tune the bounds.")
    return 0


def _summary(section: "Section") -> Iterator[str]:
    others = [op for op in section.others if op.dropped or op.failed or op.added]
    ops = sorted([*section.ops, *others], key=lambda op: op.index)
    width = max(len(op.name) for op in ops)
    has_added = any(op.added for op in ops)

    def line(name: str, *cells: str) -> str:
        shown = cells if has_added else cells[:-1]
        return f"{name:<{width}}{''.join(cell.rjust(13) for cell in shown)}".rstrip()

    yield line("op", "rows in", "dropped", "on its own", "only it", "added")
    for op in ops:
        # The counts of these are known only for the rows that they fail on.
        if op.kind not in ("condition", "selector"):
            own = (f"{op.rejected:,}", f"{op.only:,}") if op.kind == "filter" else ("", "")
            added = f"{op.added:,}" if op.added else ""
            yield line(op.name, f"{op.rows_in:,}", f"{op.dropped:,}", *own, added)
    for op in ops:
        if op.failed:
            yield f"{op.name} fails on {counted(op.failed, 'row')}, first with: {op.error}"
    if earlier := section.errors - sum(op.failed for op in others):
        what = "failed before this section" if section.after else "could not be read"
        yield f"{counted(earlier, 'row')} {what}"
    if section.rows_failed:
        yield f"{counted(section.rows_failed, 'row')} failed in all: {section.errors_file}"
    source = f"from {section.after}" if section.after else "in"
    target = f"go on to {section.until}" if section.until else "kept"
    rows_in = counted(section.rows_in, "row")
    yield f"{rows_in} {source}, {section.rows_out:,} {target}: {section.stats}"
