"""Converts a plan to JSON data. `dj_core.recipe.saved` reads it back."""

from dataclasses import asdict
from typing import Any, Final

from dj_core.contracts.op import Op
from dj_core.contracts.secrets import without_secrets
from dj_core.plan.analysis import access_of, shared_in
from dj_core.plan.nodes import Fused, If, Plan, Step, While
from dj_core.plan.visitor import Visitor

PLAN_FORMAT_VERSION: Final = 1

Json = dict[str, Any]


def given_params(op: Op) -> Json:
    """Return the parameters that were given to an op, as JSON values without secrets."""
    dumped = op.model_dump(mode="json", exclude_unset=True, fallback=repr, warnings=False)
    return without_secrets(op, dumped)


def _default_params(op: Op) -> list[str]:
    """Return the names of the parameters that were not given, without those of every op."""
    others = {*op.model_fields_set, *Op.model_fields}
    return [name for name in type(op).model_fields if name not in others]


def plan_to_json(plan: Plan) -> Json:
    """Return the saved form. It describes each op, so that it can be shown without its pack."""
    return {
        "format": "dj-plan",
        "format_version": PLAN_FORMAT_VERSION,
        "source": plan.source,
        "sink": plan.sink,
        "body": _Save().visit_all(plan.body),
        "notes": [asdict(note) for note in plan.notes],
    }


class _Save(Visitor[Json]):
    def visit_step(self, node: Step) -> Json:
        access = access_of((node,))
        return {
            "node": "op",
            "index": node.index,
            "name": node.name,
            "pack": node.pack,
            "version": node.version,
            "params": given_params(node.op),
            "default_params": _default_params(node.op),
            "kind": node.op.kind,
            "summary": node.op.summary(),
            "tags": list(node.op.tags),
            "reads": sorted(access.reads),
            "writes": sorted(access.writes),
            "inter_vars": [
                {"name": var.entry_name, "label": var.label, "reads": sorted(var.access.reads)}
                for var in node.op.inter_vars
            ],
        }

    def visit_fused(self, node: Fused) -> Json:
        return {
            "node": "fused",
            "explicit": node.explicit,
            "shares": [var.label for var in shared_in(node.body)],
            "body": self.visit_all(node.body),
        }

    def visit_if(self, node: If) -> Json:
        return {
            "node": "if",
            "index": node.index,
            "condition": node.condition.source,
            "then": self.visit_all(node.then),
            "else": self.visit_all(node.otherwise),
        }

    def visit_while(self, node: While) -> Json:
        return {
            "node": "while",
            "index": node.index,
            "condition": node.condition.source,
            "max_iterations": node.max_iterations,
            "body": self.visit_all(node.body),
        }
