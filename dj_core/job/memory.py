"""Runs a plan on frames held in memory, in this process."""

from collections import Counter
from collections.abc import Callable, Sequence

from dj_core.job.deciding import decide, merge_groups
from dj_core.plan.analysis import dataset_step, segments
from dj_core.plan.nodes import Plan
from dj_core.runtime.books import Books
from dj_core.runtime.frame import Frame
from dj_core.runtime.keys import Decision
from dj_core.runtime.options import RunOptions
from dj_core.runtime.outcome import Outcome
from dj_core.runtime.runner import Processed, Runner


def run_in_memory(
    plan: Plan, frames: Sequence[Frame], options: RunOptions, record: Callable[[Outcome], None]
) -> list[Frame]:
    """The surviving rows. `record` is given each outcome, in order."""

    def run(runner: Runner, frame: Frame, decision: Decision | None) -> Processed:
        processed = runner.run(frame, outcome := Outcome(), decision)
        record(outcome)
        return processed

    decisions: Sequence[Decision | None] = [None] * len(frames)
    for segment in segments(plan.body):
        runner = Runner(segment, options)
        results = [run(runner, *pair) for pair in zip(frames, decisions, strict=True)]
        frames = [result.frame for result in results]
        if (step := dataset_step(segment)) is None or not frames:
            continue
        outcome = Outcome()
        ruling = decide(step, [r.keys for r in results], list(map(len, frames)), outcome)
        decisions = ruling.decisions
        if ruling.order is not None:
            for pair in zip(frames, decisions, strict=True):
                run(Runner((), options), *pair)
            moved = Frame.concat(frames).take(ruling.order)
            if ruling.group_sizes is not None:
                books = Books(moved, outcome, options, Counter())
                moved = merge_groups(step, moved, ruling.group_sizes, books)
            frames, decisions = [moved], [None]
        record(outcome)
    return list(frames)
