"""Defines the base of ops and inter-vars: frozen parameters, some of which name fields."""

import re
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from inspect import iscoroutinefunction
from itertools import takewhile
from traceback import walk_stack
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Self, TypeVar, overload

from pydantic import BaseModel, ConfigDict, model_validator

from dj_core.contracts.fields import Access, Use
from dj_core.contracts.identity import identity_of
from dj_core.contracts.renames import inherited_old_params, with_new_names
from dj_core.contracts.rows import Row
from dj_core.contracts.secrets import with_secrets, without_secrets

if TYPE_CHECKING:
    from dj_core.contracts.inter_var import InterVar

V = TypeVar("V", bound="InterVar[Any]")

ROW_METHODS = ("compute", "compute_stats", "process", "compute_keys", "compute_key")
"""The methods that the engine calls on a row. Each may be async, and each has a batch form."""
_NEVER_ASYNC = (*(f"{name}_batch" for name in (*ROW_METHODS, "keep")), "keep", "preflight", "close")


class Shared(Generic[V]):
    """Declares that an op, or another inter-var, uses an inter-var.

    The inter-var takes its parameters from the owner's parameters of the same names. Keyword
    arguments override them, with a value or a function of the owner. `when`, a function of the
    owner, says whether the owner uses the inter-var at all with its parameters.
    """

    def __init__(
        self, inter_var: type[V], *, when: Callable[[Any], bool] | None = None, **params: Any
    ) -> None:
        self.inter_var = inter_var
        """The class of the inter-var."""
        self.when = when
        """The function that says whether the owner uses it, or `None` if it always does."""
        self.params = inter_var._with_new_names(params)
        """The overrides, by the names of the inter-var's parameters."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.attribute = name

    @overload
    def __get__(self, owner: None, cls: type) -> Self: ...
    @overload
    def __get__(self, owner: object, cls: type) -> V: ...
    def __get__(self, owner: Any, cls: type) -> Any:
        if owner is None:
            return self
        # The owner may be another pack's, and so still have a parameter by its old name.
        names = {
            **self.inter_var.old_param_names,
            **{name: name for name in self.inter_var.model_fields},
        }
        own = type(owner).model_fields
        params = {new: getattr(owner, name) for name, new in names.items() if name in own}
        for name, value in self.params.items():
            params[name] = value(owner) if callable(value) else value
        owner.__dict__[self.attribute] = bound = self.inter_var(**params)
        return bound


def _level_of_the_caller() -> int:
    """Return the `stacklevel` at which a warning names the line that made the component."""
    modules = (frame.f_globals.get("__name__", "") for frame, _ in walk_stack(sys._getframe(1)))
    return 1 + len(
        list(takewhile(lambda name: name.startswith(("dj_core.", "pydantic.")), modules))
    )


def _rebuild(cls: type["Component"], params: dict[str, Any], given: set[str]) -> "Component":
    # This tells a worker which values to keep out of its error messages.
    return cls.model_construct(given, **with_secrets(cls, params))


class Component(BaseModel):
    """A component is an op or an inter-var. Two are equal if their class and parameters are."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        defer_build=True,
        validate_default=True,
        validate_by_name=True,
        ser_json_inf_nan="constants",
        protected_namespaces=(),
        ignored_types=(Shared,),
    )

    entry_name: ClassVar[str]
    """The name in recipes and entry points: the class name in snake case, unless set."""

    old_param_names: ClassVar[Mapping[str, str]] = {}
    """The present name for each old name of a parameter, oldest first. An old one warns."""

    abstract: ClassVar[bool] = False
    """Set on a base class, so that it is not registered. Subclasses do not inherit it."""

    cost: ClassVar[float] = 0.0
    """The time for one row, relative to a text statistic. It orders filters without a probe."""

    repeatable: ClassVar[bool] = True
    """Whether the same row gives the same result. If not, it is called only once for each row."""

    costly: ClassVar[bool] = False
    """Whether a call spends money, quota or much time.

    It is then never probed or called twice, cheap filters run first, and its results are cached.
    """

    results_version: ClassVar[int | None] = None
    """Raise it when cached results no longer hold. Without it, any change to the code counts."""

    cache_ignores: ClassVar[tuple[str, ...]] = ()
    """The parameters that do not affect a result, such as a timeout. A filter's bounds never do."""

    can_use_cuda: ClassVar[bool] = False
    """Whether it runs on a GPU where there is one. An op that shares it then does too."""

    forkable: ClassVar[bool] = True
    """False when its libraries do not survive a fork."""

    max_batch_rows: ClassVar[int | None] = None
    """The most rows to hold at once, for components whose values are large or hold files."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if "entry_name" not in vars(cls):
            boundary = r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])"
            cls.entry_name = re.sub(boundary, "_", cls.__name__).lower()

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        super().__pydantic_init_subclass__(**kwargs)
        cls.old_param_names = inherited_old_params(cls, cls.model_fields)
        # Pydantic forgets the description of a parameter that a subclass gives a new default.
        bases = [base.model_fields for base in cls.__bases__ if issubclass(base, BaseModel)]
        for name, field in cls.model_fields.items():
            if field.description is None:
                inherited = (fields[name].description for fields in bases if name in fields)
                field.description = next(filter(None, inherited), None)

    @model_validator(mode="before")
    @classmethod
    def _prepared(cls, given: Any) -> Any:
        return with_secrets(cls, cls._with_new_names(given)) if isinstance(given, dict) else given

    @classmethod
    def _with_new_names(cls, params: dict[str, Any]) -> dict[str, Any]:
        def warn(old: str, message: str) -> None:
            warnings.warn(f"{cls.__name__}: {message}", FutureWarning, _level_of_the_caller())

        return with_new_names(params, cls.old_param_names, warn) if cls.old_param_names else params

    @model_validator(mode="after")
    def _only_row_methods_are_async(self) -> Self:
        for name in _NEVER_ASYNC:
            if iscoroutinefunction(getattr(type(self), name, None)):
                raise ValueError(
                    f"its {name}() cannot be async. Only setup() and the methods that take one "
                    "row can be, such as process(), compute_stats() and compute()"
                )
        return self

    @classmethod
    def summary(cls) -> str:
        """Return the first paragraph of the docstring."""
        return " ".join((cls.__doc__ or "").strip().partition("\n\n")[0].split())

    @classmethod
    def declared_shares(cls) -> dict[str, Shared[Any]]:
        """Return every inter-var that the class may use, by the attribute that declares it."""
        merged = {name: value for base in cls.__mro__[::-1] for name, value in vars(base).items()}
        return {name: value for name, value in merged.items() if isinstance(value, Shared)}

    def prefers_batch(self, method: str) -> bool:
        """Return whether the last class to override `method` defines its batch form."""
        for base in type(self).__mro__:
            # The kinds define both forms, and their batch form is only a loop over the other.
            if "kind" in vars(base) and base.__module__.startswith("dj_core."):
                break
            if f"{method}_batch" in vars(base) or method in vars(base):
                return f"{method}_batch" in vars(base)
        return False

    @cached_property
    def is_async(self) -> bool:
        """Whether its method for one row, such as `process`, is a coroutine."""
        return any(iscoroutinefunction(getattr(type(self), name, None)) for name in ROW_METHODS)

    @cached_property
    def inter_vars(self) -> tuple["InterVar[Any]", ...]:
        """The inter-vars in use with these parameters, each after those that it builds on."""
        found: list[InterVar[Any]] = []
        for attribute, shared in self.declared_shares().items():
            if shared.when is None or shared.when(self):
                inter_var = getattr(self, attribute)
                found += [*inter_var.inter_vars, inter_var]
        return tuple(dict.fromkeys(found))

    def declared_access(self) -> Access:
        """Return the fields that parameters and inter-vars name. Override it to add others."""
        named: dict[Use, list[str]] = {use: [] for use in Use}
        for name, field in type(self).model_fields.items():
            value = getattr(self, name)
            for use in (mark for mark in field.metadata if isinstance(mark, Use)):
                named[use] += [value] if isinstance(value, str) else list(value or ())
        access = Access.of(named[Use.REQUIRED], named[Use.OPTIONAL], named[Use.WRITTEN])
        for inter_var in self.inter_vars:
            access |= inter_var.access
        return access

    def setup(self) -> None:
        """Load what is costly, such as a model. Called once in each worker, before any row."""

    def preflight(self) -> None:
        """Fetch or find the files needed, or raise `UsageError`. Called once, before a run."""

    def fingerprint(self) -> str:
        """Return text that changes when an outside input does, such as a file that is read."""
        return ""

    def row_fingerprint(self, row: Row) -> Any:
        """Return plain values that change when a file that the row names does, for the cache."""
        return None

    def params(self) -> dict[str, Any]:
        """Return every parameter by name."""
        return {name: getattr(self, name) for name in type(self).model_fields}

    def replace(self, **params: Any) -> Self:
        """Return a validated copy with some parameters changed."""
        given = {name: getattr(self, name) for name in self.model_fields_set}
        return type(self)(**{**given, **self._with_new_names(params)})

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        # Pydantic's own copy would keep what was derived from the old parameters.
        return self.replace(**(update or {}))

    @cached_property
    def _identity(self) -> tuple[object, ...]:
        return type(self), *map(identity_of, self.params().values())

    @cached_property
    def _hash(self) -> int:
        # Cached, because `row[inter_var]` hashes the inter-var for every row.
        return hash(self._identity)

    def __repr_args__(self) -> Iterator[tuple[str | None, Any]]:
        yield from without_secrets(self, dict(super().__repr_args__())).items()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Component) and self._identity == other._identity

    def __hash__(self) -> int:
        return self._hash

    def __reduce__(self) -> tuple[Any, ...]:
        # Parameters only: a loaded model must not travel to a worker. Nor must the locals of a
        # function that defined the class, which pydantic keeps in order to build it.
        for cls in {base for part in (self, *self.inter_vars) for base in type(part).__mro__}:
            if issubclass(cls, BaseModel) and cls.__pydantic_parent_namespace__:
                cls.model_rebuild(raise_errors=False)
                cls.__pydantic_parent_namespace__ = None
        return _rebuild, (type(self), self.params(), self.model_fields_set)
