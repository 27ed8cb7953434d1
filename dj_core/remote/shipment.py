"""A plan as data, for a worker that has its own installation."""

import os
import pickle
import socket
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import cloudpickle

from dj_core.contracts.errors import DjError, UsageError, describe_error
from dj_core.job.identity import pack_versions
from dj_core.job.job import Job
from dj_core.packs.local import LOCAL
from dj_core.packs.registry import Registry
from dj_core.plan.nodes import Plan
from dj_core.plan.saved import Json
from dj_core.plan.visitor import steps
from dj_core.recipe.recipe import Recipe, load_recipe
from dj_core.runtime.options import RunOptions


def _as_data(recipe: Recipe, plan: Plan) -> Json | None:
    """The saved plan, unless an op is from no installed pack, or JSON cannot hold a parameter."""
    if all(step.pack and step.pack != LOCAL for step in steps(plan.body)):
        with suppress(UsageError):
            saved = recipe.to_json(plan)
            saved["settings"].pop("custom_operator_paths", None)
            if load_recipe(saved, registry=recipe.registry).optimized().body == plan.body:
                return saved
    return None


def _pickled(plan: Plan) -> bytes:
    try:
        data: bytes = cloudpickle.dumps(plan)
    except (pickle.PicklingError, TypeError) as error:
        raise UsageError(
            f"an op cannot be sent to the workers: {error}. Create such objects in its setup()."
        ) from error
    return data


@dataclass(frozen=True)
class Shipment:
    """All that a worker needs for one stage. It holds no object of a pack until it is opened."""

    packs: dict[str, str]
    plan: Json | bytes
    """In its saved form, or else pickled. An op of `custom_operator_paths` brings its source."""
    tools: bytes
    """The run options and the part writer."""
    scratch: Path
    directory: str
    row_timeout: float | None
    skip_op_error: bool

    @classmethod
    def of(cls, job: Job, options: RunOptions) -> Self:
        settings = job.recipe.settings
        return cls(
            {name: version for name, version in pack_versions(job.recipe).items() if name != LOCAL},
            _as_data(job.recipe, job.plan) or _pickled(job.plan),
            cloudpickle.dumps((options, job.export.part_writer)),
            job.scratch.absolute(),
            os.getcwd(),
            settings.row_timeout,
            settings.skip_op_error,
        )

    def open(self, folder: Path) -> Plan:
        """The plan, built from this machine's packs. Raises `DjError` if they are not the same."""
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
        return plan
