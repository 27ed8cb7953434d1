"""The bodies of `dj view` and `dj analyze`."""

import os
import sys
import webbrowser
from argparse import Namespace
from pathlib import Path
from typing import Any

from dj_core import UsageError, load_recipe, printable


def view(arguments: Namespace, overrides: dict[str, Any]) -> int:
    from dj_plugins.views.page import write_page
    from dj_plugins.views.viewer import file_page

    source: Path = arguments.file
    page = file_page(source, overrides)
    target: Path = arguments.html or Path(f"{source.resolve().stem}.html")
    if target.exists() and target.samefile(source):
        raise UsageError(f"{target} is the file to draw; name another page with --html")
    write_page(page, target)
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
    print("\n".join(map(printable, analysis.summary())))
    return 0
