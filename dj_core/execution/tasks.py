"""What every task is, and what a worker holds in order to run tasks."""

import pickle
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cloudpickle

from dj_core.contracts.columns import Indices
from dj_core.contracts.device_inter_var import set_device_connection
from dj_core.contracts.errors import UsageError
from dj_core.contracts.formats import Reader
from dj_core.execution.batches import fields_used
from dj_core.execution.crashes import Activity, CrashTracker, sole_record
from dj_core.execution.output.parts import PartEncoder
from dj_core.plan.analysis import dataset_step, stages
from dj_core.plan.nodes import Node, Plan, Step
from dj_core.plan.visitor import Rewriter, steps
from dj_core.recipe.settings import Settings
from dj_core.runtime.options import RunOptions
from dj_core.runtime.runner import Runner
from dj_core.runtime.setting_up import share_inter_vars

if TYPE_CHECKING:
    from dj_core.execution.devices.client import DeviceClient
    from dj_core.execution.devices.service import DeviceService


@dataclass(frozen=True, eq=False)
class WorkerSetup:
    """Everything that is the same for all tasks, and so is sent to each worker once."""

    run_id: str
    """It differs between a run and the one that resumes it."""
    plan: Plan
    options: RunOptions
    settings: Settings
    scratch: Path
    readers: tuple[Reader, ...] = ()
    encoder: PartEncoder | None = None
    """`None` if the run exports nothing."""
    piece_bytes: int = 0
    writes_in_place: bool = False
    """Whether tasks write straight to their places in the one output file."""
    keeps_rows: bool = False
    """Whether the last stage also spools its rows, for a `Dataset` to go on from."""
    devices: "DeviceService | None" = None
    """`None` if the workers run their models themselves."""

    @cached_property
    def timeouts(self) -> dict[int, float]:
        """By step, the shorter of `row_timeout` and the op's own limit, where there is either."""
        return {
            step.index: min(limits)
            for step in steps(self.plan.body)
            if (limits := list(filter(None, (self.settings.row_timeout, step.op.call_timeout()))))
        }


def pickled_with_ops(value: Plan | WorkerSetup) -> bytes:
    try:
        data: bytes = cloudpickle.dumps(value)
    except (pickle.PicklingError, TypeError) as error:
        raise UsageError(
            f"an op cannot be sent to the workers: {error}. Create such objects in its setup()."
        ) from error
    return data


class Task(ABC):
    """A description of some work, which any worker can do, and can do again after a crash."""

    @abstractmethod
    def run(self, worker: "TaskContext") -> Any:
        """Does the work, and returns a small result for the driver."""


class _KeepOps(Rewriter):
    """Swaps a new plan's ops for the equal ones that this worker has already set up."""

    def __init__(self, old: Plan) -> None:
        self.ops = {step.index: step.op for step in steps(old.body)}

    def visit_step(self, node: Step) -> Node:
        old = self.ops.get(node.index)
        return replace(node, op=old) if old is not None and old == node.op else node


def _device_client(setup: WorkerSetup) -> "DeviceClient | None":
    if setup.devices is None:
        return None
    from dj_core.execution.devices.client import DeviceClient

    timed = [step for step in steps(setup.plan.body) if step.index in setup.timeouts]
    timeouts = {var: setup.timeouts[step.index] for step in timed for var in step.op.inter_vars}
    return DeviceClient(setup.devices, timeouts, setup.settings.outage_timeout)


class TaskContext:
    """Holds a worker's ops, and tells the executor which row they are working on."""

    def __init__(
        self,
        setup: WorkerSetup,
        announce: Callable[[Activity], None],
        previous: "TaskContext | None" = None,
    ) -> None:
        if previous is not None and previous.setup.run_id == setup.run_id:
            setup = replace(
                setup, plan=Plan(_KeepOps(previous.setup.plan).rewrite(setup.plan.body))
            )
        share_inter_vars(setup.plan.body)
        self.setup: WorkerSetup = setup
        self.scratch = setup.scratch
        self.options = replace(setup.options, on_call=self.on_call)
        self.stages = stages(setup.plan.body)
        self.crashes = CrashTracker()
        """What earlier tries at the current task have shown."""
        self.activity = Activity()
        self._announce = announce
        self._runners: dict[int, Runner] = {}
        self._last_task = -1
        if previous is not None and previous._devices is not None:
            previous._devices.close()
        self._devices: DeviceClient | None = _device_client(setup)
        set_device_connection(self._devices)

    def run(self, task: Task, crashes: CrashTracker) -> Any:
        self.crashes, self.activity = crashes, Activity()
        return task.run(self)

    def on_call(self, step: int, records: Indices) -> None:
        self.announce(Activity(self.activity.batch, step, sole_record(records)))

    def announce(self, activity: Activity) -> None:
        self.activity = activity
        self._announce(activity)

    @cached_property
    def fields(self) -> list[str]:
        """The fields to decode as the input is read."""
        return fields_used(self.stages[0])

    def last_step(self, stage: int) -> Step:
        """The whole-dataset step that ends a stage."""
        step = dataset_step(self.stages[stage])
        assert step is not None
        return step

    def runner(self, stage: int, task_number: int) -> Runner:
        if stage not in self._runners:
            self._runners[stage] = Runner(self.stages[stage], self.options)
        runner = self._runners[stage]
        if task_number < self._last_task:
            # The examples that this worker has traced come after those of this task.
            runner.traced.clear()
        self._last_task = task_number
        if self.activity.batch in self.crashes.suspect_batches:
            return Runner(runner.block, replace(self.options, batch_size=1))
        return runner
