"""Specifies the hooks that a pack may implement. None of them runs for each row.

The name of a `dj.hooks` entry point may start with a topic, as in `executor.ray`. The plugin is
then imported only when a hook of that topic is called.
"""

from typing import TYPE_CHECKING, Any

import pluggy

if TYPE_CHECKING:
    from argparse import Namespace
    from collections.abc import Callable, Iterable, Mapping
    from pathlib import Path

    from dj_core.contracts.formats import Reader, RowValidator, Writer
    from dj_core.contracts.op import Op
    from dj_core.contracts.source import Source
    from dj_core.execution.job import Executor, Job
    from dj_core.execution.report import Report
    from dj_core.plan.passes.context import Pass
    from dj_core.recipe.settings import Settings

hookimpl = pluggy.HookimplMarker("dj")
"""Decorate a function with this to make it a pack's implementation of the hook of its name."""
_hookspec = pluggy.HookspecMarker("dj")

TOPICS = {
    "dj_reader": "format",
    "dj_writer": "format",
    "dj_fallback_reader": "format",
    "dj_fallback_writer": "format",
    "dj_folder_layout": "format",
    "dj_validator": "format",
    "dj_dataset_card": "card",
    "dj_executor": "executor",
    "dj_source": "executor",
    "dj_pass": "pass",
    "dj_run_started": "observer",
    "dj_run_finished": "observer",
    "dj_provide_op": "provider",
    "dj_provided_op_names": "provider",
    "dj_install_hints": "provider",
    "dj_read_graph": "graph",
    "dj_draw_graph": "view",
    "dj_draw_report": "view",
    "dj_command": "view",
}


@_hookspec
def dj_reader(file: str, settings: "Settings") -> "Reader | None":
    """Return a reader for the file, if this plugin knows its format."""


@_hookspec
def dj_writer(format: str, settings: "Settings") -> "Writer | None":
    """Return a writer for a format such as `parquet`, if this plugin has one."""


@_hookspec
def dj_fallback_reader(format: str, settings: "Settings") -> "Reader | None":
    """A reader for a format that no `dj_reader` has taken, or for JSON that is not JSON Lines.

    In a folder, its files are taken for notes if other readers have files there too.
    """


@_hookspec
def dj_fallback_writer(format: str, settings: "Settings") -> "Writer | None":
    """A writer for a format that no `dj_writer` has taken, or for `json`."""


@_hookspec
def dj_folder_layout(
    files: "Mapping[str, int]", settings: "Settings"
) -> "Mapping[str, str | None] | None":
    """Say which files of an input folder are data, if this plugin knows how they are laid out.

    `files` has the size of each, by its path. Return a format for each path to read, and `None`
    for each to skip; the usual rules decide on the rest. The path of a folder stands for the files
    directly in it, and its reader is given the folder. Folders of JSON alone are not asked about.
    """


@_hookspec
def dj_validator(config: dict[str, Any]) -> "RowValidator | None":
    """The check for one item of a recipe's `validators`, if its `type` is this plugin's."""


@_hookspec
def dj_dataset_card(job: "Job", report: "Report", files: "Mapping[str, list[str]]") -> str | None:
    """Return the Markdown that `export_card` publishes with the output.

    `files` has, by split, the files that hold rows, as paths from the card's folder. Without
    `export_split` the one split's name is empty. The report has no `outputs` yet.
    """


@_hookspec
def dj_executor(name: str) -> "Executor | None":
    """Return the executor that `executor_type` names, if it is this plugin's."""


@_hookspec
def dj_source(data: object) -> "Source | None":
    """Return a `Source` for `Dataset(data)`, if the object belongs to this plugin's library."""


@_hookspec
def dj_pass(name: str) -> "Pass | None":
    """Return the pass that the recipe's `passes` names, if it is this plugin's."""


@_hookspec
def dj_run_started(job: "Job") -> None:
    """This is called when the recipe has been validated, before any row is read."""


@_hookspec
def dj_run_finished(job: "Job", report: "Report | None") -> None:
    """This is called when the output is published, or with no report when the run failed."""


@_hookspec
def dj_provide_op(name: str) -> "type[Op] | None":
    """Return an op class for a name that no pack's entry points have.

    A `UsageError` that says what to install is shown only if no other plugin has the op.
    """


@_hookspec
def dj_provided_op_names() -> "Iterable[str] | None":
    """Return the names for which this plugin's `dj_provide_op` has a class, for `dj schema`."""


@_hookspec
def dj_install_hints() -> "Callable[[str, str, str], str] | None":
    """Return a function that says how to install something that a recipe lacks.

    The function takes an op's name, a pack's name and a version range, each of which may be
    empty. It returns a sentence for the error message, or an empty string.
    """


@_hookspec
def dj_read_graph(path: "Path") -> Any:
    """Return the graph in a file for `dj view`, if this plugin knows its format."""


@_hookspec
def dj_draw_graph(history: list[tuple[str, dict[str, Any]]]) -> str | None:
    """Return one HTML page for a plan, given its saved form as written and after each pass."""


@_hookspec
def dj_draw_report(report: dict[str, Any]) -> str | None:
    """Return one HTML page for a run, given the content of its `report.json`."""


@_hookspec
def dj_command(name: str) -> "Callable[[Namespace, dict[str, Any]], int] | None":
    """Return the body of `dj view` or `dj analyze`, as a function of arguments and overrides.

    To add a command of its own, a pack defines a `Command` instead.
    """


def serves(entry_name: str, hook: str) -> bool:
    """Return whether a hook needs the plugin with this entry point's name, given its topic."""
    topic = entry_name.partition(".")[0]
    return topic == TOPICS[hook] or topic not in TOPICS.values()


def name_in(hook: str, arguments: "Mapping[str, Any]") -> str | None:
    """Return the format, executor, pass or the like that a hook is asked about, if it has one."""
    if hook == "dj_reader":
        name = arguments["settings"].read_options.format
    elif hook == "dj_validator":
        name = arguments["config"].get("type")
    else:
        # The names of ops are not a provider's own, so it is known by its plugin's name.
        name = None if hook == "dj_provide_op" else arguments.get("format") or arguments.get("name")
    return name if isinstance(name, str) else None


def with_name(hook: str, arguments: "Mapping[str, Any]", name: str) -> dict[str, Any]:
    """Return the arguments that ask a hook about another name."""
    if hook == "dj_reader":
        settings = arguments["settings"]
        options = settings.read_options.model_copy(update={"format": name})
        return {**arguments, "settings": settings.model_copy(update={"read_options": options})}
    if hook == "dj_validator":
        return {"config": {**arguments["config"], "type": name}}
    return {**arguments, "format" if "format" in arguments else "name": name}
