"""Sends the plan as data to a worker that has its own installation."""

import os
import pickle
import socket
import uuid
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import cloudpickle

from dj_core.contracts.errors import DjError, UsageError, describe_error
from dj_core.contracts.secrets import secrets_of
from dj_core.execution.identity import pack_versions
from dj_core.execution.tasks import WorkerSetup, pickled_with_ops
from dj_core.packs.local import LOCAL
from dj_core.packs.registry import Registry
from dj_core.plan.nodes import Plan
from dj_core.plan.saved import Json
from dj_core.plan.visitor import steps
from dj_core.recipe.recipe import Recipe, load_recipe


def _as_data(recipe: Recipe, plan: Plan) -> Json | None:
    """The saved plan, unless an op is from no installed pack, or it would lack a parameter."""
    if all(
        step.pack not in ("", LOCAL) and not any(secrets_of(step.op)) for step in steps(plan.body)
    ):
        with suppress(UsageError):
            saved = recipe.to_json(plan)
            saved["settings"].pop("custom_operator_paths", None)
            if load_recipe(saved, registry=recipe.registry).optimized().body == plan.body:
                return saved
    return None


@dataclass(frozen=True)
class RemoteSetup:
    """A `WorkerSetup` for another machine. It holds no object of a pack until it is opened."""

    id: str
    packs: dict[str, str]
    plan: Json | bytes
    """In its saved form, or else pickled. An op of `custom_operator_paths` brings its source."""
    rest: bytes
    """The setup without its plan."""
    scratch: Path
    directory: str

    @classmethod
    def of(cls, recipe: Recipe, setup: WorkerSetup) -> Self:
        return cls(
            uuid.uuid4().hex,
            {name: version for name, version in pack_versions(recipe).items() if name != LOCAL},
            _as_data(recipe, setup.plan) or pickled_with_ops(setup.plan),
            cloudpickle.dumps(replace(setup, plan=Plan(()))),
            setup.scratch,
            os.getcwd(),
        )

    def open(self, folder: Path) -> WorkerSetup:
        """Builds the plan from this machine's packs. Raises `DjError` if they are not the same."""
        here, registry = f"the worker on {socket.gethostname()}", Registry()
        for name, version in self.packs.items():
            pack = registry.packs.get(name)
            if pack is None or pack.version != version:
                found = f"{name} {pack.version}" if pack else f"no {name}"
                raise DjError(
                    f"{here} has {found}, and the run needs {name} {version}; "
                    "install the same version on every node"
                )
        if not (folder.is_dir() and os.path.isdir(self.directory)):
            raise DjError(
                f"{here} cannot see {self.scratch.parent} or {self.directory}; work_dir and the "
                "working directory must have the same path on every node, work_dir on a shared disk"
            )
        try:
            plan: Plan = (
                pickle.loads(self.plan)
                if isinstance(self.plan, bytes)
                else load_recipe(self.plan, registry=registry).optimized()
            )
        except Exception as error:
            raise DjError(f"{here} cannot load the plan: {describe_error(error)}") from error
        setup: WorkerSetup = pickle.loads(self.rest)
        return replace(setup, plan=plan)
