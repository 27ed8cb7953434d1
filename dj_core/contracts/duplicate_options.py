"""The parameters that every deduplicator has, which the engine acts on for it."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, ClassVar, Final, Literal, Self, TypeAlias, get_args

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from dj_core.contracts.fields import STATS, Access
from dj_core.contracts.op import Op
from dj_core.contracts.paths import parse_path
from dj_core.contracts.rows import Row
from dj_core.contracts.secrets import without_secrets

Preference: TypeAlias = Literal["first", "last", "longest", "highest", "lowest"]

# A subclass that declares one of these parameters again loses the mark, and so keeps its own.
_FOR_THE_ENGINE: Final = object()


def _as_text(path: Any) -> Any:
    return os.fspath(path) if isinstance(path, os.PathLike) else path


def _as_several(paths: Any) -> Any:
    return [paths] if isinstance(paths, str | os.PathLike) else paths or ()


def _local(path: str) -> str:
    if "://" in path:
        raise ValueError("an index must be on a local or a shared disk; copy it to or from there")
    return path


_Name: TypeAlias = Annotated[str, Field(min_length=1)]
_Folder: TypeAlias = Annotated[_Name, BeforeValidator(_as_text), AfterValidator(_local)]


@dataclass(frozen=True)
class DuplicateOptions:
    """What a recipe asks of a deduplicator, beyond keeping the first row of each group."""

    prefer: str = "first"
    prefer_key: str | None = None
    group_size_key: str | None = None
    save_index: str | None = None
    against: tuple[str, ...] = ()

    @property
    def compares_values(self) -> bool:
        return self.prefer not in ("first", "last")

    @property
    def compares_fields(self) -> bool:
        """Whether the values are in the rows. For an op's own `prefer`, the op computes them."""
        return self.compares_values and self.prefer in get_args(Preference)


class WithDuplicateOptions(Op):
    """Gives a deduplicator the parameters that choose the survivor, and that use an index."""

    abstract: ClassVar[bool] = True

    prefer: Annotated[Preference, _FOR_THE_ENGINE] = Field(
        default="first",
        description="Which row of a group of duplicates stays: the `first`, the `last`, or the one "
        "whose `prefer_key` is `longest`, `highest` or `lowest`.",
    )
    prefer_key: Annotated[_Name | None, _FOR_THE_ENGINE] = Field(
        default=None,
        description="The field or stat that `prefer` compares. With `longest`, null means the "
        "text.",
    )
    group_size_key: Annotated[_Name | None, _FOR_THE_ENGINE] = Field(
        default=None,
        description="A field in which each row that stays gets the size of its group. Null writes "
        "none.",
    )
    save_index: Annotated[_Folder | None, _FOR_THE_ENGINE] = Field(
        default=None,
        description="A folder in which to save the rows' keys, for a later run's `against`. Null "
        "saves none.",
    )
    against: Annotated[tuple[_Folder, ...], BeforeValidator(_as_several), _FOR_THE_ENGINE] = Field(
        default=(),
        description="The folders of saved indexes. A duplicate of one of their rows is dropped.",
    )

    @model_validator(mode="after")
    def _preference_has_its_key(self) -> Self:
        options = self.duplicate_options
        if options.prefer in ("highest", "lowest") and not options.prefer_key:
            raise ValueError(f"prefer: {options.prefer} needs a prefer_key, a field or a stat")
        if options.prefer_key and not options.compares_fields:
            raise ValueError("prefer_key needs prefer: longest, highest or lowest")
        return self

    @classmethod
    def _option_names(cls) -> set[str]:
        names = {name for name, it in cls.model_fields.items() if _FOR_THE_ENGINE in it.metadata}
        widens_prefer = cls.compute_preference is not WithDuplicateOptions.compute_preference
        return names | {"prefer"} if widens_prefer else names

    def compute_preference(self, row: Row) -> float:
        """Return a row's score under a `prefer` that this op adds. A group's highest row stays.

        To add one, declare `prefer` again with more values, and write this method.
        """
        raise NotImplementedError(f"{self.entry_name} needs compute_preference()")

    @cached_property
    def duplicate_options(self) -> DuplicateOptions:
        """The values of these parameters, as the engine reads them."""
        return DuplicateOptions(**{name: getattr(self, name) for name in self._option_names()})

    @property
    def preferred_paths(self) -> tuple[str, ...]:
        """Where to look for the value that `prefer` compares: a field, then a stat of that name."""
        key = self.duplicate_options.prefer_key
        if not self.duplicate_options.compares_fields:
            return ()
        if key is None or key.startswith(f"{STATS}.") or parse_path(key):
            return (key or self.text_key,)
        return key, f"{STATS}.{key.removeprefix('stats.')}"

    @cached_property
    def access(self) -> Access:
        # Not in `declared_access`, where they would hide that an op declares no field of its own.
        written = filter(None, [self.duplicate_options.group_size_key])
        return super().access | Access.of(optional=self.preferred_paths, writes=written)

    def expected_fields(self) -> Sequence[str | tuple[str, ...]]:
        return [self.preferred_paths] if self.preferred_paths else []

    def index_parameters(self) -> dict[str, Any]:
        """Return JSON values that are the same for any two ops that can share an index.

        These are the op's name and its own parameters, less its `cache_ignores`. Override it to
        add what else the keys depend on, such as a digest of a model.
        """
        ignored = {*Op.model_fields, *self._option_names(), *self.cache_ignores}
        dumped = self.model_dump(mode="json", exclude=ignored, fallback=repr, warnings=False)
        for name in dumped:
            # The order of a set differs from one process to the next.
            if isinstance(getattr(self, name, None), set | frozenset):
                dumped[name] = sorted(dumped[name], key=repr)
        own = without_secrets(self, dumped, "secret")
        return {"op": self.entry_name, "results_version": self.results_version, **own}
