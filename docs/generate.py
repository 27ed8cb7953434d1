"""Write the reference pages from the code: `make docs`. A test fails when one is stale."""

import inspect
import json
from argparse import SUPPRESS, Action, ArgumentParser, _HelpAction, _SubParsersAction
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, get_args

from api_page import api_page
from pydantic import BaseModel
from pydantic.fields import FieldInfo

from dj_core import Filter, Op, Registry, Settings, recipe_schema
from dj_core.cli.main import COMMANDS, parser_for
from dj_core.packs.discovery import installed_pack
from dj_core.packs.names import ENGINE, SETTINGS
from dj_core.recipe.datajuicer_keys import ACCEPTED, REFUSED
from dj_core.sdk.markdown import table
from dj_core.sdk.model_schemas import setting_descriptions
from dj_core.sdk.reference import reference_of

DOCS = Path(__file__).parent
NOTICE = "<!-- Written by `make docs`. Edit the code, not this page. -->"


def code(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def default_of(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    if field.default_factory or field.default in (None, "", [], {}):
        return ""
    size = field.default
    if isinstance(size, int) and size >= 1 << 20 and not size % (1 << 20):
        return f"`{size >> 20}MB`"
    return f"`{field.default if isinstance(field.default, str) else json.dumps(field.default)}`"


def fields_table(model: type[BaseModel], without: Iterable[str] = ()) -> str:
    docs = setting_descriptions(model)
    fields = {name: field for name, field in model.model_fields.items() if name not in without}
    rows = [[f"`{name}`", default_of(field), docs[name]] for name, field in fields.items()]
    return table(["Key", "Default", "Meaning"], rows)


def models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if inspect.isclass(annotation) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from models_in(argument)


def nested_settings(model: type[BaseModel], prefix: str = "") -> Iterator[str]:
    for name, field in model.model_fields.items():
        for inner in models_in(field.annotation):
            yield from (f"### `{prefix}{name}`", inspect.getdoc(inner) or "", fields_table(inner))
            yield from nested_settings(inner, f"{prefix}{name}.")


def settings_page() -> Iterator[str]:
    yield "# Settings"
    yield "The keys at the top of a recipe, beside `process`. `dj run --KEY VALUE` overrides one."
    yield fields_table(Settings)
    yield (
        "Any other key fills the op parameters of its name, unless an op sets its own. These are "
        f"valid even when no op has them: {code(sorted(installed_pack(ENGINE).groups[SETTINGS]))}."
    )
    yield from nested_settings(Settings)
    yield from ("## Parameters of every op", fields_table(Op))
    yield from ("Every filter also has:", fields_table(Filter, without=Op.model_fields))
    yield "## Data-Juicer's other keys"
    yield "These are accepted and have no effect, because they cannot change the result."
    reasons = dict.fromkeys(ACCEPTED.values())
    rows = [[code(key for key in ACCEPTED if ACCEPTED[key] == why), why] for why in reasons]
    yield table(["Keys", "Why"], rows)
    yield "These are refused by name when they are switched on."
    yield table(["Key", "Remedy"], ([f"`{key}`", remedy] for key, remedy in REFUSED.items()))


def spelling(action: Action) -> str:
    value = str(action.metavar or action.dest.upper()) if action.nargs != 0 else ""
    return " ".join(filter(None, (", ".join(action.option_strings), value)))


def help_of(action: Action, parser: ArgumentParser) -> str:
    """Return an argument's help as `--help` prints it, with places like `%(default)s` filled."""
    return parser._get_formatter()._expand_help(action) if action.help else ""


def command(parser: ArgumentParser, summary: str) -> Iterator[str]:
    groups = [a for a in parser._actions if isinstance(a, _SubParsersAction)]
    shown = [a for a in parser._actions if a not in groups and not isinstance(a, _HelpAction)]
    yield f"{'#' * len(parser.prog.split())} {parser.prog}"
    yield " ".join(
        filter(None, (f"{summary[:1].upper()}{summary[1:].rstrip('.')}.", parser.epilog))
    )
    if rows := [[f"`{spelling(a)}`", help_of(a, parser)] for a in shown if a.help != SUPPRESS]:
        yield table(["Argument", "Meaning"], rows)
    for group in groups:
        for choice in group._choices_actions:
            yield from command(group.choices[choice.dest], choice.help or "")


def commands_page() -> Iterator[str]:
    yield "# Commands"
    for name, summary in COMMANDS.items():
        yield from command(parser_for(name), summary)


def ops_page() -> Iterator[str]:
    yield reference_of("dj-fusion").rstrip()


PAGES: dict[str, Callable[[], Iterator[str]]] = {
    "settings.md": settings_page,
    "commands.md": commands_page,
    "ops.md": ops_page,
    "api.md": api_page,
}
SCHEMA = "recipe.schema.json"
FILES = [*PAGES, SCHEMA]


def content_of(name: str) -> str:
    if name == SCHEMA:
        return json.dumps(recipe_schema(Registry([installed_pack(ENGINE)])), indent=1) + "\n"
    return "\n\n".join([NOTICE, *PAGES[name]()]) + "\n"


if __name__ == "__main__":
    for name in FILES:
        (DOCS / name).write_text(content_of(name), "utf-8")
