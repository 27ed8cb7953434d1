"""Defines the base class of every op."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Annotated, Any, ClassVar, Final, Literal, Self

from pydantic import AliasChoices, BeforeValidator, Field, PositiveInt, model_validator

from dj_core.contracts.component import Component
from dj_core.contracts.fields import EVERY_FIELD, Access
from dj_core.contracts.units import ByteSize

CONTRACT_VERSION: Final = 1
"""The version of the contracts. A pack's manifest records the one that it was written for."""
DEFAULT_CONCURRENCY: Final = 32


def _automatic(count: Any) -> Any:
    return None if count in (-1, 0, "auto") else count


def _gigabytes(size: Any) -> Any:
    # Data-Juicer's recipes give memory as a size with a unit, or as a bare number of gigabytes.
    return f"{size}GB" if isinstance(size, int | float) and size < 2**16 else size


class Op(Component):
    """An op is a step of a recipe. Its fields are its parameters, and its docstring is its help."""

    kind: ClassVar[str]
    """Which kind of op this is, such as `filter` or `mapper`. The base class of a kind sets it."""
    side_effect_free: ClassVar[bool] = True
    """False if it matters which rows the op sees. It is never probed, and nothing moves past it."""
    pure: ClassVar[bool] = True
    """A short way to set both `side_effect_free` and `repeatable`."""
    cost: ClassVar[float] = 1.0
    tags: ClassVar[tuple[str, ...]] = ()
    """Short remarks that `dj explain` prints beside the op."""
    old_op_names: ClassVar[tuple[str, ...]] = ()
    """The names that the op had before, oldest first. A recipe that uses one gets a warning.

    Subclasses do not inherit them.
    """

    text_key: str = Field(
        default="text", description="The field that holds the text. It may be a dotted path."
    )
    batch_size: PositiveInt | None = Field(
        default=None, description="The most rows that this op sees at once. Null sets no limit."
    )
    num_proc: Annotated[PositiveInt | None, BeforeValidator(_automatic)] = Field(
        default=None,
        description="The most workers for this op's stage. Null, 0, -1 and `auto` set no limit.",
    )
    accelerator: Literal["cpu", "cuda"] | None = Field(
        default=None, description="`cpu` keeps an op that can use CUDA off the GPU."
    )
    num_cpus: float | None = Field(
        default=None,
        ge=0,
        validation_alias=AliasChoices("num_cpus", "cpu_required"),
        description="The cores that a worker needs for this op. Also `cpu_required`.",
    )
    num_gpus: float | None = Field(
        default=None,
        ge=0,
        validation_alias=AliasChoices("num_gpus", "gpu_required"),
        description="The share of a GPU that a worker needs for this op. Also `gpu_required`.",
    )
    memory: Annotated[ByteSize | None, BeforeValidator(_gigabytes)] = Field(
        default=None,
        validation_alias=AliasChoices("memory", "mem_required"),
        description="The memory that a worker needs for this op, such as `2GB`. A small number "
        "without a unit is gigabytes. Also `mem_required`.",
    )
    skip_op_error: bool = Field(
        default=True,
        description="Whether a row on which this op fails is recorded as an error while the run "
        "goes on. False stops the run at the first such row.",
    )
    max_concurrency: PositiveInt | None = Field(
        default=None,
        description="The most calls under way at once in the whole run. Null means 32 for an "
        "async op, and no limit for any other.",
    )
    result_cache: bool | str | None = Field(
        default=None,
        description="Whether to cache this op's results, or the folder for them. Null follows "
        "the recipe's setting.",
    )

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if not isinstance(old_op_names := vars(cls).get("old_op_names", ()), tuple | list):
            raise TypeError(f'{cls.__name__}.old_op_names must be a tuple, such as ("old_filter",)')
        cls.old_op_names = tuple(old_op_names)
        for name in ("side_effect_free", "repeatable") if "pure" in vars(cls) else ():
            if name not in vars(cls):
                setattr(cls, name, vars(cls)["pure"])
        if "pure" not in vars(cls) and vars(cls).keys() & {"side_effect_free", "repeatable"}:
            cls.pure = cls.side_effect_free and cls.repeatable

    @model_validator(mode="after")
    def _minimum_is_not_above_maximum(self) -> Self:
        params = self.params()
        crossed = [
            f"{name} ({low}) is above max_{name[4:]} ({high}); swap them or widen the range"
            for name, low in params.items()
            if name.startswith("min_") and _is_number(low)
            if _is_number(high := params.get(f"max_{name[4:]}")) and low > high
        ]
        if crossed:
            raise ValueError("; ".join(crossed))
        return self

    @property
    def is_repeatable(self) -> bool:
        """Whether the op and all of its inter-vars are `repeatable`."""
        return all(part.repeatable for part in (self, *self.inter_vars))

    @property
    def is_costly(self) -> bool:
        """Whether the op or one of its inter-vars is `costly`."""
        return any(part.costly for part in (self, *self.inter_vars))

    @property
    def awaits(self) -> bool:
        """Whether the op or one of its inter-vars is async."""
        return any(part.is_async for part in (self, *self.inter_vars))

    @property
    def concurrency_limit(self) -> int | None:
        """The most calls at once in the whole run, and so the most workers for its stage."""
        return self.max_concurrency or (DEFAULT_CONCURRENCY if self.awaits else None)

    @property
    def wants_cuda(self) -> bool:
        """Whether the op or one of its inter-vars can use a GPU, and the recipe allows that."""
        able = any(part.can_use_cuda for part in (self, *self.inter_vars))
        return able and self.accelerator != "cpu"

    @cached_property
    def declares_fields(self) -> bool:
        """Whether the op names any field that it reads or writes."""
        return self.declared_access() != Access()

    @cached_property
    def access(self) -> Access:
        """The fields read and written. An op that declares none is taken to read them all."""
        return self.declared_access() if self.declares_fields else Access.of((), [EVERY_FIELD])

    @classmethod
    def class_for(cls, params: Mapping[str, Any]) -> "type[Op]":
        """Return the class that a recipe gets for these parameters, before they are validated."""
        return cls

    def expected_fields(self) -> Sequence[str | tuple[str, ...]]:
        """Return the optional fields without which its result means nothing. A tuple is a choice.

        If no row has one of them, the run stops. For other optional fields it gives a warning.
        """
        return ()

    def call_timeout(self) -> float | None:
        """Return the seconds after which a worker that is still in one call of this op is replaced.

        The call is then made again row by row, and a row that is still too slow is an error.
        """
        return None

    def run(self, dataset: Any, **options: Any) -> Any:
        """Apply this op to a `Dataset`, or to data that `Dataset` accepts; return the same type."""
        # Through the public API, as a pack would: the contracts know no module above them.
        from dj_core import Dataset

        if isinstance(dataset, Dataset):
            return dataset.process([self], **options)
        return Dataset(dataset).process([self], **options).data


def _is_number(value: Any) -> bool:
    return hasattr(value, "__float__") and not isinstance(value, bool)
