"""How a check ends, when it does not pass."""

from dataclasses import dataclass
from typing import Literal

Status = Literal["passed", "failed", "skipped"]


class Failed(Exception):
    """The check found a fault."""

    def __init__(self, problem: str, remedy: str, row: str = "") -> None:
        super().__init__("\n".join(filter(None, [problem, row, f"Remedy: {remedy}"])))


class Skipped(Exception):
    """The check could not be made here."""


@dataclass(frozen=True)
class Verdict:
    subject: str
    """A pack, an op or an inter-var; `name[2]` is its second example."""
    check: str
    status: Status
    message: str = ""
