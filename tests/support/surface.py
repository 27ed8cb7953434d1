"""What a release offers to programs. `python -m tests.support.surface` records what is new."""

import dataclasses
import inspect
import json
from argparse import _SubParsersAction
from importlib import import_module
from pathlib import Path

from pydantic import BaseModel

import dj_core
from dj_core.cli.main import COMMANDS, parser_for
from dj_core.packs import hooks
from dj_core.packs.discovery import discover

ROOT = Path(__file__).resolve().parents[2]
STORED = ROOT / "tests" / "stored" / "surface.json"


def parameters(function):
    """Each as `name`, with `=` if it is optional, and `*` or `**` where Python has them."""
    signature = inspect.signature(function)
    bare = [
        p.replace(annotation=p.empty, default=p.empty if p.default is p.empty else ...)
        for p in signature.parameters.values()
    ]
    return str(inspect.Signature(bare)).replace("=Ellipsis", "=")


def members(cls):
    if issubclass(cls, BaseModel):
        for name, field in cls.model_fields.items():
            yield name, "required" if field.is_required() else "optional"
    elif dataclasses.is_dataclass(cls):
        yield from ((f.name, "field") for f in dataclasses.fields(cls) if f.name[0] != "_")
    for base in cls.__mro__:
        for name, value in vars(base).items() if base.__module__.startswith("dj_") else ():
            if name == "__init__" or not name.startswith(("_", "model_")):
                function = getattr(value, "__func__", value)
                yield name, parameters(function) if inspect.isfunction(function) else "field"


def python_names(inherited):
    stubs = [*ROOT.glob("dj_core/__init__.pyi"), *ROOT.glob("dj_plugins/*/__init__.pyi")]
    for stub in stubs:
        module = import_module(".".join(stub.parent.relative_to(ROOT).parts))
        for name in module.__all__:
            value, path = getattr(module, name), f"{module.__name__}.{name}"
            yield path, parameters(value) if inspect.isfunction(value) else "name"
            if inspect.isclass(value) and value.__module__.startswith("dj_"):
                # What it has from one of the core's classes is recorded there.
                kinds = [base for base in value.__mro__[1:] if base.__name__ in dj_core.__all__]
                for kind in kinds if inherited else kinds[:1]:
                    yield f"{path} derives from {kind.__name__}", "name"
                kind = object if inherited or not kinds else kinds[0]
                # The most derived definition of a member comes first, and counts.
                own = dict(list(members(value))[::-1]).items() - set(members(kind))
                yield from ((f"{path}.{member}", it) for member, it in own)


def arguments(parser):
    yield parser.prog, "name"
    for action in parser._actions:
        for flag in action.option_strings:
            yield f"{parser.prog} {flag}", "required" if action.required else "optional"
        if isinstance(action, _SubParsersAction):
            for inner in action.choices.values():
                yield from arguments(inner)


def surface(inherited=False):
    """With `inherited`, a class also lists what it has from the core, where a member may move."""
    found = dict(python_names(inherited))
    for command in COMMANDS:
        found.update(arguments(parser_for(command)))
    found.update((f"hook {name}", parameters(getattr(hooks, name))) for name in hooks.TOPICS)
    (pack,) = (pack for pack in discover() if pack.name == "dj-fusion")
    found.update((f"group {group}", "name") for group in pack.groups)
    for name, described in {**pack.manifest.ops, **pack.manifest.inter_vars}.items():
        found[f"{described.kind} {name}"] = f"(*, {', '.join(f'{p}=' for p in described.params)})"
    return found


def still_serves(old, new):
    """Whether every use that suited the old description suits the new one."""
    if not (old.startswith("(") and new.startswith("(")):
        return old == new or (old, new) == ("required", "optional")
    (old_order, old_rest), (new_order, new_rest) = _split(old), _split(new)
    before, after = {*old_order, *old_rest}, {*new_order, *new_rest}
    return (
        all(a in (b, f"{b}=") for b, a in zip(old_order, new_order, strict=False))
        and all(name in after or f"{name}=" in after for name in before)
        and not any(name in new_rest or f"{name}=" in new_rest for name in old_order)
        and all(name.endswith("=") or name.startswith("*") for name in after - before)
    )


def _split(signature):
    """The positional parameters, and the others."""
    names = [name for name in signature[1:-1].split(", ") if name not in ("", "/")]
    end = next((at for at, name in enumerate(names) if name.startswith("*")), len(names))
    return names[:end], [name for name in names[end:] if name != "*"]


if __name__ == "__main__":
    stored = json.loads(STORED.read_text()) if STORED.exists() else {}
    for name, described in surface().items():
        if name not in stored or still_serves(stored[name], described):
            stored[name] = described
    STORED.write_text(json.dumps(stored, indent=0, sort_keys=True) + "\n")
