"""A recipe as lines of YAML, into which the page writes the bounds that were moved."""

import json
from collections.abc import Iterator
from math import isinf
from typing import Any

from dj_core import Recipe, UsageError, steps
from dj_plugins.views.plan_details import Json


def _flow(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_flow(k)}: {_flow(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_flow, value))}]"
    if isinstance(value, float) and isinf(value):
        return ".inf" if value > 0 else "-.inf"
    text = json.dumps(value, ensure_ascii=False)
    return text if text.isprintable() else json.dumps(value)


def recipe_lines(recipe: Recipe) -> list[Json]:
    """Each line has `text`. An op's also has its `index`, and its `params` as YAML."""
    saved = recipe.to_json(recipe.plan)
    names = {step.index: step.name for step in steps(recipe.plan.body)}
    for step in steps(recipe.plan.body):
        if step.pack and not _is_unambiguous(recipe, step.name, step.pack):
            names[step.index] = f"{step.pack}/{step.name}"
    return [
        *({"text": f"{key}: {_flow(value)}"} for key, value in saved["settings"].items()),
        *_block("process", saved["body"], "", names),
    ]


def _is_unambiguous(recipe: Recipe, name: str, pack: str) -> bool:
    try:
        return recipe.registry.op(name).pack == pack
    except UsageError:
        return False


def _block(key: str, nodes: list[Json], indent: str, names: dict[int, str]) -> Iterator[Json]:
    yield {"text": f"{indent}{key}:{'' if nodes else ' []'}"}
    inner = f"{indent}      "
    for node in nodes:
        if node["node"] == "op":
            params = {name: _flow(value) for name, value in node["params"].items()}
            text = f"{indent}  - {names[node['index']]}:"
            yield {"text": text, "index": node["index"], "params": params}
            continue
        name, blocks = {
            "fused": ("general_fused_op", {"fused_op_list": "body"}),
            "if": ("if", {"then": "then", "else": "else"}),
            "while": ("while", {"do": "body"}),
        }[node["node"]]
        yield {"text": f"{indent}  - {name}:"}
        for head in ("condition", "max_iterations"):
            if head in node:
                yield {"text": f"{inner}{head}: {_flow(node[head])}"}
        for written, stored in blocks.items():
            yield from _block(written, node[stored], inner, names)
