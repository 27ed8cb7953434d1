"""What lets the same command continue a run that was cut short."""

import inspect
import json
import logging
import pickle
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Final

import xxhash

from dj_core.job.job import Job
from dj_core.local.tasks import Task, TaskResult, load
from dj_core.plan.nodes import Plan
from dj_core.plan.saved import plan_to_json
from dj_core.plan.visitor import steps
from dj_core.recipe.saved import arranged

CHECKPOINT_FORMAT_VERSION: Final = 1

_log = logging.getLogger("dj")

# The rows that come out do not depend on these.
_HARMLESS = {
    "np",
    "resume",
    "project_name",
    "max_error_rate",
    "dedup_memory",
    "row_timeout",
    "batch_size",
}


@dataclass(frozen=True)
class Layout:
    """The choices that a run made at its start, which a resumed run must repeat."""

    plan: Plan
    piece_bytes: int
    batch_size: int | None


def _source_hash(cls: type) -> str:
    try:
        return xxhash.xxh64_hexdigest(Path(inspect.getfile(cls)).read_bytes())
    except (OSError, TypeError):
        return ""


class Checkpoint:
    def __init__(self, job: Job) -> None:
        self.job = job
        self.path = job.scratch / "checkpoint.json"
        recipe = job.recipe
        members = steps(recipe.plan.body)
        engine = recipe.registry.packs.get("dj-fusion")
        identity = {
            "the checkpoint format": CHECKPOINT_FORMAT_VERSION,
            "a pack's version": [
                engine and engine.version,
                *sorted({(s.pack, s.version) for s in members}),
            ],
            "the recipe": [
                recipe.settings.model_dump(mode="json", exclude=_HARMLESS),
                plan_to_json(recipe.plan),
            ],
            "an op's code": [_source_hash(type(s.op)) for s in members],
            "a file that an op uses": [s.op.fingerprint() for s in members],
            "the working directory": str(Path.cwd()),
            "the input": (source := job.inputs.fingerprint()),
        }
        self.identity = {
            part: xxhash.xxh3_128_hexdigest(json.dumps(value, default=repr).encode())
            for part, value in identity.items()
        }
        self.resumable = recipe.settings.resume and source is not None
        self.resumed = False

    def restore(self) -> Layout | None:
        """The layout of the run to continue. Without one, the scratch folder is emptied."""
        with suppress(OSError, ValueError, KeyError):
            stored = json.loads(self.path.read_bytes())
            changed = [
                p for p, digest in self.identity.items() if stored["identity"].get(p) != digest
            ]
            if self.resumable and not changed:
                _log.info("Continuing the unfinished run.")
                self.resumed = True
                written = self.job.recipe.plan
                # A pack's pass may add or remove nodes, and then no probe has reordered them.
                plan = (
                    self.job.plan
                    if self.job.recipe.extra_passes
                    else arranged(stored["plan"], written)
                )
                return Layout(plan, stored["piece_bytes"], stored["batch_size"])
            reason = f"{changed[0]} has changed" if self.resumable else "it cannot be resumed"
            _log.warning("Starting afresh, not from the unfinished run: %s.", reason)
        self.path.unlink(missing_ok=True)
        shutil.rmtree(self.job.scratch)
        self.job.scratch.mkdir()
        return None

    def store(self, layout: Layout) -> None:
        stored: dict[str, Any] = {
            "format": "dj-checkpoint",
            "format_version": CHECKPOINT_FORMAT_VERSION,
            "identity": self.identity,
            "plan": plan_to_json(layout.plan),
            "piece_bytes": layout.piece_bytes,
            "batch_size": layout.batch_size,
        }
        draft = self.path.with_suffix(".draft")
        draft.write_text(json.dumps(stored), "utf-8")
        draft.replace(self.path)

    def recall(self, task: Task) -> TaskResult | None:
        """The result of a task that the unfinished run committed."""
        if not self.resumed:
            return None
        try:
            result: TaskResult = load(self.job.scratch / f"{task.name}.done")
            intact = all(
                (self.job.scratch / n).stat().st_size == s for n, s in result.files.items()
            )
        except (OSError, EOFError, pickle.UnpicklingError):
            return None
        return result if intact else None
