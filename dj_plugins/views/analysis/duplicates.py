"""A deduplicator's verdicts, and the groups from which the page works them out again."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from dj_core import Buckets, Deduplicator, Indices, Keys, Mask, SearchDeduplicator, Step, decide
from dj_plugins.views.analysis.sheet import DROPPED, FAILED, KEPT, Sheet, Spool

_MOST_PAIRS = 4_000_000


def _keys(sheet: Sheet, step: Step, chosen: Mask) -> Keys:
    """The keys of the chosen visits to the step, by their positions among those."""
    chosen = chosen & (sheet.steps == step.index)
    calls = [(call.first, call.keys) for call in sheet.of_step(step.index) if call.keys is not None]
    keys = Keys.concat([keys.with_rows(keys.rows + first) for first, keys in calls])
    keys = keys.take(np.flatnonzero(chosen[keys.rows]))
    return keys.with_rows(np.cumsum(chosen)[keys.rows] - 1)


def _scores(sheet: Sheet, step: Step, chosen: Mask) -> list[Any]:
    """The values that `prefer` compares, for the chosen visits to the step."""
    return [
        call.scores[at] if call.scores else None
        for call in sheet.of_step(step.index)
        for at in np.flatnonzero(chosen[call.span]).tolist()
    ]


def _every_visit(sheet: Sheet) -> Mask:
    return np.ones(len(sheet), bool)


def judge_duplicates(step: Step, spool: Spool, memory: int) -> None:
    """Set the verdicts that a run would come to. A row that it never reaches gets the verdict
    that it would have among all rows, which is what the page goes by when it must estimate."""
    for choose in (_every_visit, Sheet.reached):
        _judge(step, spool, memory, choose)


def _judge(step: Step, spool: Spool, memory: int, choose: Callable[[Sheet], Mask]) -> None:
    sizes, key_count = [], 0
    for sheet in spool:
        sizes.append(int((choose(sheet) & (sheet.steps == step.index)).sum()))
        key_count += sum(len(call.keys or ()) for call in sheet.of_step(step.index))
    keys = (_keys(sheet, step, choose(sheet)) for sheet in spool)
    scores = (_scores(sheet, step, choose(sheet)) for sheet in spool)
    decided = decide(
        step, keys, sizes, key_count=key_count, memory=memory, scratch=spool.folder, scores=scores
    )
    for number, (sheet, decision) in enumerate(zip(spool, decided.decisions, strict=True)):
        chosen = choose(sheet) & (sheet.steps == step.index)
        verdicts = np.full(len(sheet), KEPT, np.uint8)
        verdicts[np.flatnonzero(chosen)[decision.dropped]] = DROPPED
        for call in sheet.of_step(step.index):
            judged = chosen[call.span] & (call.verdicts != FAILED)
            call.verdicts[judged] = verdicts[call.span][judged]
        spool.store(number, sheet)


@dataclass(frozen=True)
class Groups:
    """Sets of visits, by position among the step's, in which any two are duplicates."""

    sizes: Indices
    members: Indices


def duplicate_groups(step: Step, sheets: Iterable[Sheet]) -> Groups | None:
    """`None` if they are too many for a page, or if the op has no keys to group by."""
    if isinstance(step.op, SearchDeduplicator):
        return None
    op, buckets = step.op, _buckets(Keys.concat(list(_numbered_keys(step, sheets))))
    assert isinstance(op, Deduplicator)
    sizes = np.diff(buckets.offsets)
    if type(op).link is Deduplicator.link:
        return Groups(sizes, buckets.rows)
    if (sizes * (sizes - 1) // 2).sum() > _MOST_PAIRS:
        return None
    # `link` may join a bucket through rows that other bounds drop, so it is asked about each pair.
    later = np.repeat(buckets.offsets[1:], sizes) - np.arange(len(buckets.rows)) - 1
    left = np.repeat(np.arange(len(later)), later)
    right = left + 1 + np.arange(len(left)) - np.repeat(np.cumsum(later) - later, later)
    pairs = np.column_stack([left, right]).ravel()
    offsets = np.arange(len(left) + 1) * 2
    linked = op.link(Buckets(offsets, buckets.rows[pairs], buckets.marks[pairs]))
    members = np.unique(np.sort(np.column_stack(linked), axis=1), axis=0)
    return Groups(np.full(len(members), 2), members.ravel())


def preference_ranks(step: Step, sheets: Iterable[Sheet]) -> Indices:
    """For each visit to a deduplicator, its rank. The row with a group's lowest rank stays."""
    assert isinstance(step.op, Deduplicator)
    prefer = step.op.duplicate_options.prefer
    scores = [score for sheet in sheets for score in _scores(sheet, step, _every_visit(sheet))]
    numbers: list[int] = []
    strings: list[int] = []
    unscored: list[int] = []
    for at, score in enumerate(scores):
        (unscored if score is None else strings if isinstance(score, str) else numbers).append(at)
    for visits in (numbers, strings):
        visits.sort(key=scores.__getitem__, reverse=prefer != "lowest")
    return np.argsort([*numbers, *strings, *(unscored[::-1] if prefer == "last" else unscored)])


def _numbered_keys(step: Step, sheets: Iterable[Sheet]) -> Iterator[Keys]:
    first = 0
    for sheet in sheets:
        keys = _keys(sheet, step, _every_visit(sheet))
        yield keys.with_rows(keys.rows + first)
        first += int((sheet.steps == step.index).sum())


def _buckets(keys: Keys) -> Buckets:
    keys = keys.take(np.lexsort((keys.rows, *keys.hashes.T)))
    opens = np.ones(len(keys), bool)
    opens[1:] = (keys.hashes[1:] != keys.hashes[:-1]).any(axis=1)
    sizes = np.diff(np.flatnonzero(opens), append=len(keys))
    shared = np.repeat(sizes > 1, sizes)
    return Buckets(np.cumsum([0, *sizes[sizes > 1]]), keys.rows[shared], keys.marks[shared])
