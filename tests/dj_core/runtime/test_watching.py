from dataclasses import replace

from dj_core import Watcher, load_recipe, run
from tests.support.files import write_jsonl
from tests.support.ops import FieldFilter, QuotientFilter, SplitMapper, TokenSetDeduplicator


class FirstOpWatcher(Watcher):
    def __init__(self):
        self.seen = {}

    def watches(self, step):
        return step.index == 0

    def observe(self, verdicts, notes):
        origins = verdicts.frame.origins.take(verdicts.frame.record_of[verdicts.slots])
        for piece, line, keep in zip(origins.pieces, origins.lines, verdicts.keep, strict=True):
            notes.append((piece, line, "failed" if verdicts.error else keep))

    def collect(self, notes, first_lines):
        self.seen.update({first_lines[piece] + line: verdict for piece, line, verdict in notes})


def test_a_watched_filter_reports_every_row_and_drops_none(tmp_path):
    rows = [{"n": n % 5, "padding": "x" * 500} for n in range(50)]
    source = {
        "dataset_path": write_jsonl(tmp_path / "in.jsonl", rows),
        "export_path": tmp_path / "out.jsonl",
        "fusion_strategy": "greedy",
        "process": [QuotientFilter(min_value=5), FieldFilter(unwanted=4)],
    }
    watcher = FirstOpWatcher()
    report = run(replace(load_recipe(source), watcher=watcher))
    assert watcher.seen == {n + 1: ["failed", True, True, False, False][n % 5] for n in range(50)}
    assert (report.rows_out, report.rows_failed) == (40, 0)


class OtherOpsWatcher(Watcher):
    def __init__(self):
        self.seen = []

    def watches(self, step):
        return False

    def observe(self, verdicts, notes):
        raise AssertionError("no filter is watched")

    def before_mapper(self, step, frame, slots, notes):
        notes.append(("mapper", len(slots)))

    def take_errors(self, node, frame, errors, notes):
        notes.append(("errors", node.index, list(errors)))
        return True

    def observe_keys(self, step, frame, slots, keys, notes):
        notes.append(("keys", keys.rows.tolist(), len(set(keys.hashes[:, 0]))))

    def collect(self, notes, first_lines):
        self.seen += notes


def test_a_watcher_sees_mappers_and_can_take_errors_and_keys(tmp_path):
    recipe = load_recipe(
        {
            "dataset_path": write_jsonl(tmp_path / "in.jsonl", [{"text": "a|b|a"}, {"text": 5}]),
            "export_path": tmp_path / "out.jsonl",
            "process": [SplitMapper(skip_op_error=False), TokenSetDeduplicator()],
        }
    )
    split, deduplicate = recipe.plan.body
    plan = replace(recipe.plan, body=(split, replace(deduplicate, keys_only=True)))
    watcher = OtherOpsWatcher()
    report = run(replace(recipe, plan=plan, watcher=watcher))
    assert watcher.seen == [("mapper", 2), ("errors", 0, [1]), ("keys", [0, 1, 2], 2)]
    assert (report.rows_out, report.rows_failed) == (3, 0)
