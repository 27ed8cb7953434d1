from dataclasses import replace

from dj_core import Watcher, load_recipe, run
from tests.support.files import write_jsonl
from tests.support.ops import FieldFilter, QuotientFilter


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
