"""Sets up each op, and each distinct inter-var, once in a worker."""

import inspect
from typing import Any

from dj_core.contracts.component import Component
from dj_core.contracts.device_inter_var import DeviceInterVar
from dj_core.contracts.errors import DjError, describe_error
from dj_core.contracts.inter_var import InterVar
from dj_core.plan.nodes import Block, Step
from dj_core.plan.visitor import steps

# It is kept on the object, so that the probe's runner and the run's share one set-up.
_IS_SET_UP = "_is_set_up"


def share_inter_vars(block: Block) -> None:
    """Gives equal inter-vars one state. Each op has its own object, and may read its attributes."""
    used = [inter_var for step in steps(block) for inter_var in _all_objects(step.op)]
    first: dict[InterVar[Any], InterVar[Any]] = {}
    for inter_var in sorted(used, key=lambda it: _IS_SET_UP not in vars(it)):
        if (shared := first.setdefault(inter_var, inter_var)) is not inter_var:
            for state in ("__dict__", "__pydantic_private__"):
                object.__setattr__(inter_var, state, getattr(shared, state))


def _all_objects(owner: Component) -> list[InterVar[Any]]:
    own = [it for it in (*owner.inter_vars, *vars(owner).values()) if isinstance(it, InterVar)]
    return [found for inter_var in own for found in (inter_var, *_all_objects(inter_var))]


def call_setup(component: Component) -> None:
    if inspect.iscoroutinefunction(component.setup):
        from dj_core.runtime.slow.event_loop import start

        start(component.setup()).result()
    else:
        component.setup()


def set_up(step: Step) -> None:
    for component in (*step.op.inter_vars, step.op):
        if _IS_SET_UP in vars(component):
            continue
        try:
            if isinstance(component, DeviceInterVar):
                component._start_loading()
            call_setup(component)
            if isinstance(component, DeviceInterVar):
                _ = component.model_info
        except DjError:
            raise
        except Exception as error:
            raise DjError(f"{step.name} cannot start: {describe_error(error)}") from error
        vars(component)[_IS_SET_UP] = True
