"""A validated recipe."""

import logging
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from dj_core.contracts.errors import UsageError, did_you_mean
from dj_core.packs.registry import Registry
from dj_core.plan.missing_fields import expected_fields
from dj_core.plan.nodes import Plan
from dj_core.plan.passes import optimize
from dj_core.plan.passes.context import Pass, PassContext, Profile
from dj_core.plan.saved import Json, plan_to_json
from dj_core.plan.visitor import steps
from dj_core.recipe.datajuicer_keys import ACCEPTED, REFUSED, switched_on
from dj_core.recipe.document import Document, Location, read_document
from dj_core.recipe.process import ProcessBuilder
from dj_core.recipe.saved import arranged, is_saved_plan, recipe_of
from dj_core.recipe.settings import Settings
from dj_core.recipe.task_arrays import array_problems
from dj_core.recipe.validation import Typed, validate
from dj_core.runtime.options import Debugging, RunOptions
from dj_core.runtime.row_timer import RowTimer
from dj_core.runtime.slow.options import SlowCallOptions
from dj_core.runtime.watching import Watcher

_log = logging.getLogger("dj")

RecipeSource = str | os.PathLike[str] | Mapping[str, Any]


@dataclass(frozen=True)
class Recipe:
    """Holds a checked recipe, with its settings and its plan. `load_recipe` makes one."""

    settings: Settings
    """The top-level settings, with any overrides."""
    plan: Plan
    """The ops as the recipe has them, before any pass."""
    registry: Registry = field(compare=False)
    """The packs in which the recipe's names were looked up."""
    saved: Plan | None = None
    """The arrangement to run, when the recipe is a saved plan."""
    extra_passes: tuple[Pass, ...] = ()
    """Passes that a program has added to those of the settings."""
    watcher: Watcher | None = None
    """What observes the filters' verdicts, if anything does."""
    surveyed: Settings | None = None
    """For an analysis, the settings of the real run, whose result cache it shares."""
    debugging: Debugging | None = None
    """It is set by the override `debug`, and is no part of a saved plan."""

    def history(self, profile: Profile | None = None) -> list[tuple[str, Plan]]:
        """Return the plan as written and after each pass, with the name of the pass."""
        if self.saved is not None:
            return [("recipe", self.plan), ("saved", self.saved)]
        context = PassContext(self.settings.level, self._keep_order, profile)
        return optimize(self.plan, context, self.extra_passes)

    def optimized(self, profile: Profile | None = None) -> Plan:
        """Return the plan after the last pass."""
        return self.history(profile)[-1][1]

    @property
    def _keep_order(self) -> str | None:
        return "the run is being debugged" if self.debugging else self.settings.keep_order

    @property
    def may_reorder(self) -> bool:
        """Whether the settings let the passes change the order of filters."""
        return self.saved is None and self.settings.level > 0 and not self._keep_order

    @property
    def may_probe(self) -> bool:
        """Whether a run may first time the ops on a sample.

        Such a probe has no cache, so it would compute again what the cache holds.
        """
        return self.may_reorder and not self.settings.result_cache

    @property
    def run_options(self) -> RunOptions:
        """The part of the settings that a worker needs in order to run a batch."""
        settings = self.settings
        partitions = settings.export_partition_by
        expected = expected_fields(self.plan.body, settings.optional_fields, partitions)
        row_timeout = None if self.debugging else settings.row_timeout
        return RunOptions(
            batch_size=settings.batch_size or (1 if self.debugging else None),
            keep_rejects=settings.keep_rejects,
            keep_hashes=settings.keep_hashes_in_res_ds,
            trace_num=settings.trace_num if settings.open_tracer else 0,
            trace_ops=frozenset(settings.op_list_to_trace),
            watcher=self.watcher,
            expected_paths=frozenset(path for it in expected for path in it.paths),
            row_timer=RowTimer(row_timeout) if row_timeout else None,
            slow=SlowCallOptions(
                settings.result_cache,
                Path(settings.work_dir) if settings.work_dir else None,
                settings.budget,
                settings.outage_timeout,
                row_timeout,
            ),
            debugging=self.debugging,
        )

    def to_json(self, plan: Plan | None = None) -> Json:
        """Return the saved form of a plan, which `load_recipe` and `dj run` accept."""
        settings = self.settings.model_dump(mode="json", exclude_unset=True)
        return {**plan_to_json(plan or self.optimized()), "settings": settings}

    def as_written(self) -> Json:
        """Return the settings and the `process` list, with overrides and before any pass."""
        return recipe_of(self.to_json(self.plan))

    def preflight(self) -> None:
        """Have every op find or fetch its files. All that are missing are reported at once."""
        problems: dict[str, None] = {}
        for step in steps(self.plan.body):
            for component in (*step.op.inter_vars, step.op):
                try:
                    component.preflight()
                except UsageError as error:
                    problems[f"{step.name}: {error}"] = None
        if problems:
            raise UsageError("\n".join(problems))

    def _repr_html_(self) -> str | None:
        history = [(name, plan_to_json(plan)) for name, plan in self.history()]
        page: str | None = self.registry.ask("dj_draw_graph", history=history)
        return page and framed(page)


def framed(page: str) -> str:
    """Return a whole page as HTML for a notebook's cell."""
    from html import escape

    style = "width:100%;height:640px;border:0"
    sandbox = "allow-scripts allow-downloads"
    return f'<iframe sandbox="{sandbox}" style="{style}" srcdoc="{escape(page)}"></iframe>'


def load_recipe(
    source: RecipeSource,
    overrides: Mapping[str, Any] | None = None,
    registry: Registry | None = None,
) -> Recipe:
    """Validate a recipe or a saved plan, from a file or a dict.

    `overrides` are by setting, `SETTING.KEY` or `OP.PARAM`. A `RecipeError` has every mistake.
    """
    document = Document(source) if isinstance(source, Mapping) else read_document(Path(source))
    saved = document.data if is_saved_plan(document.data) else None
    if saved is not None:
        document.data, document.lines = recipe_of(saved), {}
    if not isinstance(document.data, Mapping):
        raise UsageError(f"{document.name} is no recipe: it needs 'dataset_path:' and 'process:'")
    loader = _Loader(document, overrides or {}, registry or Registry())
    settings, plan, passes = loader.load()
    arrangement = None
    if saved is not None and not loader.op_overrides and _same_rules(settings, saved):
        arrangement = arranged(saved, plan)
    recipe = Recipe(settings, plan, loader.registry, arrangement, passes)
    # In a recipe's file `debug` is Data-Juicer's switch for its logs, so only an override counts.
    return for_debugging(recipe) if _is_on(loader.overridden.get("debug")) else recipe


def for_debugging(recipe: Recipe) -> Recipe:
    """Return the recipe for a run in one process, in recipe order, up to the first error."""
    return replace(recipe, saved=None, debugging=Debugging())


def _is_on(value: Any) -> bool:
    return switched_on(value.read(Any) if isinstance(value, Typed) else value)


def _same_rules(settings: Settings, saved: Json) -> bool:
    """Whether overrides have left alone the settings that the passes went by."""
    before = Settings.model_construct(**saved.get("settings", {}))
    return (before.level, before.keep_order) == (settings.level, settings.keep_order)


class _Loader:
    def __init__(
        self, document: Document, overrides: Mapping[str, Any], registry: Registry
    ) -> None:
        self.document = document
        self.registry = registry
        self.overridden = {k: v for k, v in overrides.items() if "." not in k}
        self.op_overrides: dict[str, dict[str, Any]] = {}
        self.top = {
            key: os.fspath(value) if isinstance(value, os.PathLike) else value
            for key, value in {**document.data, **self.overridden}.items()
        }
        for key, value in overrides.items():
            owner, _, param = key.partition(".")
            if param and owner in Settings.model_fields:
                self._override_within(owner, param, value)
            elif param and owner not in ACCEPTED:
                self.op_overrides.setdefault(owner, {})[param] = value

    def _override_within(self, setting: str, key: str, value: Any) -> None:
        given = self.top.get(setting)
        given = given.read(dict) if isinstance(given, Typed) else given
        value = value.read(str | list[Any] | None) if isinstance(value, Typed) else value
        merged = {**(given if isinstance(given, Mapping) else {}), key: value}
        self.top[setting] = self.overridden[setting] = merged

    def report(self, location: Location, message: str) -> None:
        overridden = bool(location) and location[0] in self.overridden
        self.document.report(None if overridden else location, message)

    def load(self) -> tuple[Settings, Plan, tuple[Pass, ...]]:
        settings = self._settings()
        for problem in self.registry.configure(
            settings.requires, settings.custom_operator_paths, self.document.name
        ):
            self.report((problem.split()[0].rstrip(":"),), problem)
        others = {k: v for k, v in self.top.items() if k not in Settings.model_fields}
        process = others.pop("process", None)
        fills = {key: value for key, value in others.items() if key not in ACCEPTED}
        if "text_keys" in settings.model_fields_set:
            fills["text_key"] = settings.text_keys[0]
        builder = ProcessBuilder(self.document, self.registry, fills, self.op_overrides)
        body = builder.block(
            process.read(list) if isinstance(process, Typed) else process, ("process",)
        )
        self._check_other_keys(others, builder)
        settings = self._with_new_op_names(settings, builder)
        self._check_op_names(settings, builder)
        self._check_validators(settings)
        for setting, problem in array_problems(settings, body):
            self.report((setting,), problem)
        passes = self._passes(settings)
        self.document.raise_problems()
        if len(settings.text_keys) > 1:
            _log.warning("Only the first of text_keys is used; give a mapper a list as text_key.")
        source = settings.source_name
        return settings, Plan(body, source or "the dataset", settings.export_path), passes

    def _settings(self) -> Settings:
        """The settings, less those at fault, so that the rest of the recipe can be checked."""
        fields = Settings.model_fields
        given = {k: v for k, v in self.top.items() if k in fields and v is not None}
        faulty: set[str | int] = set()

        def report(location: Location, message: str) -> None:
            faulty.update(location[:1])
            self.report(location, message)

        if (settings := validate(Settings, given, report, "setting")) is None:
            sound = {key: value for key, value in given.items() if key not in faulty}
            settings = validate(Settings, sound, lambda *_: None, "setting")
        return settings or Settings()

    def _check_other_keys(self, others: Mapping[str, Any], builder: ProcessBuilder) -> None:
        valid = {*ACCEPTED, *builder.parameters}
        for key, value in others.items():
            if key in REFUSED:
                if _is_on(value):
                    self.report((key,), f"'{key}' is not supported. {REFUSED[key]}")
            elif key not in valid:
                hint = did_you_mean(key, [*Settings.model_fields, "process", *valid])
                self.report((key,), f"unknown setting '{key}'.{hint}")

    def _with_new_op_names(self, settings: Settings, builder: ProcessBuilder) -> Settings:
        traced, new_names = settings.op_list_to_trace, builder.new_names
        for old in new_names.keys() & traced:
            message = f"the op '{old}' is now called '{new_names[old]}'"
            self.document.warn(("op_list_to_trace",), message)
        if (renamed := [new_names.get(name, name) for name in traced]) == traced:
            return settings
        return settings.model_copy(update={"op_list_to_trace": renamed})

    def _check_op_names(self, settings: Settings, builder: ProcessBuilder) -> None:
        for name in self.op_overrides.keys() - builder.names:
            hint = did_you_mean(name, builder.names)
            self.document.report(None, f"the recipe has no op '{name}'.{hint}")
        for name in set(settings.op_list_to_trace) - builder.names:
            hint = did_you_mean(name, builder.names)
            _log.warning("op_list_to_trace: the recipe has no op '%s'.%s", name, hint)

    def _check_validators(self, settings: Settings) -> None:
        for at, validator in enumerate(settings.validators):
            try:
                if self.registry.ask("dj_validator", config=validator.model_dump()) is None:
                    broken = self.registry.broken_plugins("dj_validator")
                    problem = f"no installed pack has the validator '{validator.type}'.{broken}"
                    self.report(("validators", at, "type"), problem)
            except ValidationError as invalid:
                for error in invalid.errors():
                    place = ".".join(map(str, ("validators", *error["loc"])))
                    self.report(("validators", at, *error["loc"]), f"{place}: {error['msg']}")

    def _passes(self, settings: Settings) -> tuple[Pass, ...]:
        found = {name: self.registry.ask("dj_pass", name=name) for name in settings.passes}
        for name in [name for name, run_pass in found.items() if run_pass is None]:
            broken = self.registry.broken_plugins("dj_pass")
            self.report(("passes",), f"no installed pack has the pass '{name}'.{broken}")
        return tuple(filter(None, found.values()))
