"""A job whose rows are kept on disk, with their stats, for the next link of a chain."""

import json
import os
import shutil
import tempfile
import weakref
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from dj_core.api.pipeline import executor_of
from dj_core.contracts.columns import Indices
from dj_core.contracts.formats import Chunk, Piece
from dj_core.io.export import Export
from dj_core.io.inputs import Inputs
from dj_core.io.parts import Part, PartWriter
from dj_core.job.identity import digest, plan_identity
from dj_core.job.job import Executor, Job
from dj_core.job.ledger import ERRORS, REJECTS
from dj_core.job.pieces import CarriedChunk
from dj_core.job.run import run_job
from dj_core.plan.visitor import steps
from dj_core.recipe.recipe import Recipe
from dj_core.runtime.frame import Frame
from dj_core.staged.tasks import dump, load


@dataclass(frozen=True)
class _KeepingWriter(PartWriter):
    exports: bool = True

    def write(self, frame: Frame, stem: Path) -> Part:
        unwritten = Part(stem.with_suffix(".rows"), stem.with_suffix(".stats"), len(frame), "")
        part = super().write(frame, stem) if self.exports else unwritten
        dump(stem.with_suffix(".frame"), frame)
        return part


class _KeepingExport(Export):
    def __init__(self, recipe: Recipe, inputs: Inputs, exports: bool) -> None:
        super().__init__(recipe.settings, recipe.registry, inputs)
        self.exports = exports
        self.part_writer = _KeepingWriter(**vars(self.part_writer), exports=exports)

    def publish(self, parts: Iterable[Part]) -> list[str]:
        if self.exports:
            return super().publish(parts)
        list(parts)
        return []


@dataclass
class _KeptPiece(Piece):
    file: str
    size: int
    continues: bool
    path: Path

    def read(self, fields: Sequence[str]) -> Chunk:
        frame: Frame = load(self.path)
        first_lines: Indices = load(self.path.with_name("lines"))
        return CarriedChunk.of(frame, frame.origins.lines + first_lines[frame.origins.pieces])


class Kept(Executor):
    """Runs the recipe, and holds its rows until nothing refers to them any more."""

    def __init__(self, recipe: Recipe, inputs: Inputs, progress: bool) -> None:
        self._executor = executor_of(recipe)
        self._pieces: list[_KeptPiece] = []
        self._counts: list[int] = []
        self._folder: Path | None = None
        self.recipe, settings = recipe, recipe.settings
        exports = "export_path" in settings.model_fields_set
        if not exports:
            # Nothing is written there, but the lock and the work folder go by that name.
            work_dir = Path(settings.work_dir or self._new_folder(None))
            places = {"export_path": str(work_dir / "rows.jsonl"), "work_dir": str(work_dir)}
            recipe = replace(recipe, settings=settings.model_copy(update=places))
        export = _KeepingExport(recipe, inputs, exports)
        self.report = run_job(recipe, self, progress, inputs, export)
        self._lines = {
            name: path.read_bytes() if (path := export.work_dir / name).exists() else b""
            for name in (ERRORS, REJECTS)
        }
        version = inputs.fingerprint()
        repeatable = version is not None and all(s.op.pure for s in steps(recipe.plan.body))
        identity = [version, plan_identity(self.recipe), self.report.rows_out]
        self.version = digest(identity) if repeatable else None
        """The same only for the same rows."""

    def execute(self, job: Job) -> Generator[Part, None, None]:
        made: list[Part] = []
        with closing(self._executor.execute(job)) as parts:
            for part in parts:
                made.append(part)
                yield part
        folder = self._folder or self._new_folder(job.export.work_dir)
        dump(folder / "lines", np.array(list(job.ledger.first_lines.values()), np.int64))
        for number, part in enumerate(made):
            frame, path = part.rows.with_suffix(".frame"), folder / f"{number}.frame"
            # Scratch keeps its copy, as the run may yet fail and be resumed.
            try:
                os.link(frame, path)
            except OSError:
                shutil.copyfile(frame, path)
            self._pieces.append(_KeptPiece("", path.stat().st_size, False, path))
            self._counts.append(part.count)

    def _new_folder(self, parent: Path | None) -> Path:
        self._folder = Path(tempfile.mkdtemp(prefix="scratch-kept_", dir=parent)).absolute()
        weakref.finalize(self, _remove, self._folder, os.getpid())
        return self._folder

    def records(self, name: str) -> list[dict[str, Any]]:
        return list(map(json.loads, self._lines[name].splitlines()))

    def pieces(self, piece_bytes: int) -> Iterator[Piece]:
        yield from self._pieces

    def size(self) -> int:
        return sum(piece.size for piece in self._pieces)

    def fingerprint(self) -> str | None:
        return self.version and digest([self.version, self._counts])


def _remove(folder: Path, owner: int) -> None:
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)
