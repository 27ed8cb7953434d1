"""Defines the settings and measurements that a pass is given."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from dj_core.contracts.inter_var import InterVar
from dj_core.plan.nodes import Plan


@dataclass(frozen=True)
class Profile:
    """Holds what the probe measured on a sample. Ops are keyed by their step's index."""

    seconds_per_row: Mapping[int, float] = field(default_factory=dict)
    drop_rate: Mapping[int, float] = field(default_factory=dict)
    inter_var_seconds: Mapping[InterVar[Any], float] = field(default_factory=dict)
    memory_per_row: float = 0.0
    """Bytes by which the process's peak memory grew for each row."""


@dataclass(frozen=True)
class PassContext:
    """Gives a pass the recipe's settings for optimising, and what was measured on a sample."""

    level: int = 2
    """The recipe's `fuse_opt_level`, or 0 without `op_fusion`."""
    keep_order: str | None = None
    """Why no op may move, or `None` when they may."""
    profile: Profile | None = None
    """Each op's time and drop rate on a sample, or `None` if nothing was measured."""


Pass: TypeAlias = Callable[[Plan, PassContext], Plan]
"""A pass is a function that takes a plan and returns one with the same results."""
