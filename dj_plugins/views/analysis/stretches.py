"""Cuts a recipe into stretches, and builds the run that surveys each.

Within a stretch, no row's stats depend on which other rows were dropped. A selector, a grouper or
a deduplicator of parts ends one, because what it puts out does depend on that.
"""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Final

from dj_core import (
    Block,
    DatasetOp,
    Deduplicator,
    Filter,
    Fused,
    If,
    Node,
    PartDeduplicator,
    Recipe,
    Rewriter,
    Selector,
    Step,
    Watcher,
    While,
    steps,
    walk,
)
from dj_plugins.views.analysis.stand_ins import End, Raffle, Winners

END: Final = "end"
"""The kind of the visits of the rows that get through a stretch."""
_DRAW = -2
"""The index of the step that ends the drawing of a sample. A recipe's steps count from 0."""


@dataclass(frozen=True)
class CountedNode:
    """An op or a condition, at which rows can be lost or added."""

    index: int
    name: str
    kind: str
    stops_run: bool = False
    """Whether an error here ends a run, whatever the recipe's own `skip_op_error` is."""


@dataclass(frozen=True)
class Stretch:
    before: Block
    """What runs as usual, to give the stretch its rows."""
    body: Block
    until: Step | None
    """The whole-dataset step that takes the rows from here."""
    end: int
    """An index past those of the recipe, for the rows that get through."""

    @property
    def judges(self) -> list[Step]:
        """The filters and deduplicators."""
        return [step for step in steps(self.body) if isinstance(step.op, Filter | Deduplicator)]

    @property
    def nodes(self) -> list[CountedNode]:
        """All ops and conditions, in recipe order."""
        return [
            CountedNode(node.index, node.name, node.op.kind, not node.op.skip_op_error)
            if isinstance(node, Step)
            else CountedNode(node.index, "if" if isinstance(node, If) else "while", "condition")
            for node in walk(self.body)
            if not isinstance(node, Fused)
        ]

    @property
    def names(self) -> dict[int, str]:
        return {node.index: node.name for node in self.nodes}

    @property
    def looped(self) -> set[int]:
        """The indices of the steps that a row can visit more than once."""
        loops = (node for node in walk(self.body) if isinstance(node, While))
        return {step.index for loop in loops for step in steps(loop.body)}

    @property
    def final_selector(self) -> Selector | None:
        """Returns `until` if it ends the recipe and declares its count.

        It is then also the last of `body`, where it can fail on rows but drops none.
        """
        op = self.until.op if self.until and self.until is self.body[-1] else None
        return op if isinstance(op, Selector) else None

    @property
    def after(self) -> Step | None:
        return steps(self.before)[-1] if self.before else None

    def rows_from(self, sample: int | None) -> int | None:
        """The index of the step that puts out the stretch's rows, if they are not the input."""
        return self.after.index if self.after else _DRAW if sample else None


def _ends_a_stretch(node: Node, is_last: bool) -> bool:
    op = node.op if isinstance(node, Step) else None
    if isinstance(op, Deduplicator) and not isinstance(op, PartDeduplicator):
        # The page knows no index, and later ops may read a group's size.
        options = op.duplicate_options
        return bool(options.against or (options.group_size_key and not is_last))
    return isinstance(op, DatasetOp)


def _declares_count(step: Step | None) -> bool:
    op = step.op if step else None
    return isinstance(op, Selector) and op.declared_count(0) is not None


def stretches_of(body: Block) -> list[Stretch]:
    """Those that have a filter."""
    end = 1 + max((getattr(node, "index", 0) for node in walk(body)), default=0)
    found, start = [], 0
    for at, node in enumerate([*body, None]):
        is_last = at == len(body) - 1
        if node is None or _ends_a_stretch(node, is_last):
            until = node if isinstance(node, Step) else None
            stop = at + 1 if is_last and _declares_count(until) else at
            found.append(Stretch(body[:start], body[start:stop], until, end))
            start = at + 1
    return [s for s in found if any(isinstance(step.op, Filter) for step in s.judges)]


class _Surveyed(Rewriter):
    def visit_step(self, node: Step) -> Node:
        return replace(node, keys_only=isinstance(node.op, DatasetOp))


def survey_of(
    recipe: Recipe, stretch: Stretch, sample: int | None, watcher: Watcher, scratch: Path
) -> Recipe:
    """A recipe that shows the stretch to the watcher, and writes only to `scratch`."""
    draw: Block = ()
    if sample:
        draw = (
            Step(_DRAW - 1, Raffle(size=sample), "sample"),
            Step(_DRAW, Winners(size=sample), "sample"),
        )
    ends = tuple(Step(stretch.end + at, End(), "end") for at in range(2))
    body = (*draw, *stretch.before, *_Surveyed().rewrite(stretch.body), *ends)
    fields = type(recipe.settings).model_fields
    defaults = {
        name: field.get_default(call_default_factory=True)
        for name, field in fields.items()
        if name.startswith(("export_", "keep_"))
        or name in ("executor_type", "open_tracer", "skip_op_error")
    }
    own = {
        "export_path": str(scratch / "nothing.jsonl"),
        "work_dir": str(scratch),
        "fusion_strategy": "greedy",
    }
    return Recipe(
        recipe.settings.model_copy(update=defaults | own),
        replace(recipe.plan, body=body),
        recipe.registry,
        watcher=watcher,
        surveyed=recipe.settings,
    )
