"""A recipe that is ready to run, and the interface of an executor."""

from abc import ABC, abstractmethod
from collections.abc import Generator
from dataclasses import dataclass, field
from pathlib import Path

from dj_core.execution.ledger import Ledger
from dj_core.execution.output.export import Export
from dj_core.execution.output.parts import Part
from dj_core.execution.report import Report
from dj_core.io.inputs import Inputs
from dj_core.plan.nodes import Plan
from dj_core.recipe.recipe import Recipe


@dataclass
class Job:
    """Holds everything about one run."""

    recipe: Recipe
    """The recipe that is run."""
    inputs: Inputs
    """The input files, and their readers."""
    export: Export
    """What encodes and publishes the output."""
    ledger: Ledger
    """What adds up the counts, and logs the errors and the rejects."""
    scratch: Path
    """A folder for unfinished work. It outlives a failed run, but not a finished one."""
    plan: Plan
    """The plan as the recipe has it, until the driver has optimised it."""
    progress: bool = False
    """Whether to draw a progress bar."""
    report: Report | None = field(default=None, init=False)
    """It is set when the output has been published."""


class Executor(ABC):
    """Runs a job's tasks somewhere. It decides nothing about rows."""

    @abstractmethod
    def execute(self, job: Job) -> Generator[Part, None, None]:
        """Yields the output's parts in order, usually from `RemoteRun.parts`."""
