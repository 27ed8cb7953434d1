"""What lets the same command continue a run that was cut short."""

import json
import logging
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Final

import xxhash

from dj_core.contracts.errors import UsageError
from dj_core.job.deciding import Ruling
from dj_core.job.identity import digest, plan_identity
from dj_core.job.job import Job
from dj_core.plan.nodes import Plan
from dj_core.plan.saved import plan_to_json
from dj_core.recipe.saved import arranged
from dj_core.staged.tasks import Task, TaskResult, load

CHECKPOINT_FORMAT_VERSION: Final = 1

_log = logging.getLogger("dj")


@dataclass(frozen=True)
class Layout:
    """The choices that a run made at its start, which a resumed run must repeat."""

    plan: Plan
    piece_bytes: int
    batch_size: int | None


def stamp_of(spooled: Sequence[TaskResult], ruling: Ruling) -> bytes:
    """Names what a later segment is made from. An op that draws lots never gives that twice."""
    hashed = xxhash.xxh3_128(b"".join(result.token for result in spooled))
    for rows in (ruling.order, ruling.group_sizes, *(d.dropped for d in ruling.decisions)):
        hashed.update(b"/" if rows is None else b"/" + rows.tobytes())
    return hashed.digest()


class Checkpoint:
    def __init__(self, job: Job) -> None:
        self.job = job
        self.path = job.scratch / "checkpoint.json"
        source = job.inputs.fingerprint()
        self.identity = {
            **plan_identity(job.recipe),
            "the working directory": digest(str(Path.cwd())),
            "the input": digest(source),
        }
        self._readable_again = source is not None
        self._resumed = False

    def restore(self) -> Layout | None:
        """The layout of the run to continue. Without one, the scratch folder is emptied."""
        if self.path.exists():
            if isinstance(found := self._read(), Layout):
                _log.info("Continuing the unfinished run.")
                self._resumed = True
                return found
            _log.warning("Starting afresh, not from the unfinished run: %s.", found)
        self.path.unlink(missing_ok=True)
        shutil.rmtree(self.job.scratch)
        self.job.scratch.mkdir()
        return None

    def _read(self) -> Layout | str:
        """The stored layout, or why it is of no use."""
        recipe = self.job.recipe
        if not recipe.settings.resume:
            return "resume is off"
        if not self._readable_again:
            return "there is no telling whether this input is the same"
        try:
            stored = json.loads(self.path.read_bytes())
            if (version := stored["format_version"]) != CHECKPOINT_FORMAT_VERSION:
                return f"its checkpoint has format version {version}, from another release"
            for part, value in self.identity.items():
                if stored["identity"][part] != value:
                    return f"{part} has changed"
            # A pack's pass may add or remove nodes, and then no probe has reordered them.
            plan = self.job.plan if recipe.extra_passes else arranged(stored["plan"], recipe.plan)
            return Layout(plan, stored["piece_bytes"], stored["batch_size"])
        except (ValueError, KeyError, TypeError, UsageError):
            return "its checkpoint is damaged"

    def store(self, layout: Layout) -> None:
        stored = {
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
        """The result of a task that the unfinished run committed, if it still holds."""
        if not self._resumed:
            return None
        scratch = self.job.scratch
        done = scratch / f"{task.name}.done"
        try:
            result: TaskResult = load(done)
            intact = all((scratch / name).stat().st_size == n for name, n in result.files.items())
            # What stopped the run, such as a missing image, may have been mended since.
            stopped = result.stops_the_run(self.job.recipe.settings.skip_op_error)
            if intact and result.stamp == task.stamp and not stopped:
                return result
        except FileNotFoundError:
            pass
        except Exception as error:  # A damaged pickle can raise anything.
            _log.debug("%s is damaged: %r", done, error)
        done.unlink(missing_ok=True)
        return None
