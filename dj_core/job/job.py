"""A recipe that is ready to run, and the interface of those who run it."""

from abc import ABC, abstractmethod
from collections.abc import Generator
from dataclasses import dataclass
from pathlib import Path

from dj_core.io.export import Export, Part
from dj_core.io.inputs import Inputs
from dj_core.job.ledger import Ledger
from dj_core.plan.nodes import Plan
from dj_core.recipe.recipe import Recipe


@dataclass
class Job:
    recipe: Recipe
    inputs: Inputs
    export: Export
    ledger: Ledger
    scratch: Path
    """The executor's own folder. It outlives a failed run, and is removed after a finished one."""
    plan: Plan
    """The plan to run. An executor that probes puts the result here, for the report."""
    progress: bool = False


class Executor(ABC):
    """Moves batches through the runtime. It decides nothing about rows itself."""

    @abstractmethod
    def execute(self, job: Job) -> Generator[Part, None, None]:
        """Yield the output's parts in order, and give each outcome to `job.ledger`."""
