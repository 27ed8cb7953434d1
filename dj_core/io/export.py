"""Where a run writes, and how the output appears all at once."""

import os
import shutil
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from dj_core.contracts.errors import UsageError
from dj_core.contracts.formats import Writer
from dj_core.io.inputs import Inputs
from dj_core.io.jsonl import JsonlWriter
from dj_core.packs.registry import Registry
from dj_core.recipe.settings import Settings
from dj_core.runtime.finish import output_rows, stats_lines
from dj_core.runtime.frame import Frame


@dataclass(frozen=True)
class Part:
    """A finished stretch of the output, in scratch files."""

    rows: Path
    stats: Path
    count: int
    file: str
    """The input file that its first row came from."""


@dataclass(frozen=True)
class PartWriter:
    """The workers' side of an export. Picklable."""

    writer: Writer
    keep_stats: bool

    def write(self, frame: Frame, stem: Path) -> Part:
        """Write a frame of at least one row. Raises `RowErrors` for rows that cannot be held."""
        rows, stats = self.writer.encode(output_rows(frame, self.keep_stats)), stats_lines(frame)
        part = Part(
            stem.with_suffix(".rows"),
            stem.with_suffix(".stats"),
            len(frame),
            frame.origins.files[0],
        )
        part.rows.write_bytes(rows)
        part.stats.write_bytes(stats)
        return part


class Export:
    """Checks the destination, raising `UsageError`, and writes nothing until `publish`."""

    def __init__(self, settings: Settings, registry: Registry, inputs: Inputs) -> None:
        self.path = Path(settings.export_path)
        if self.path.exists() and any(self.path.samefile(file) for file in inputs.files):
            raise UsageError(f"export_path '{self.path}' is the input; choose another path")
        format = settings.export_type or self.path.suffix.lstrip(".").lower()
        writer = registry.ask("dj_writer", format=format, settings=settings)
        if writer is None and format != "jsonl":
            raise UsageError(f"cannot write the format '{format}'; set export_type: jsonl")
        self.part_writer = PartWriter(writer or JsonlWriter(), settings.keep_stats_in_res_ds)
        self.work_dir = Path(settings.work_dir or self.path.with_suffix(".run"))
        self.lock_path = self.path.with_name(f".{self.path.name}.lock")
        """A local path that is the same for all runs that write this output."""

    def publish(self, parts: Iterable[Part]) -> list[str]:
        """Join the parts as they come, and return the files published.

        If `parts` raises, nothing is published. The parts' own files are left as they are.
        """
        finals = [self.path.with_name(f"{self.path.stem}_stats.jsonl"), self.path]
        drafts = [final.with_name(f".{final.name}.partial") for final in finals]
        try:
            with drafts[0].open("wb") as stats, drafts[1].open("wb") as rows:

                def row_files() -> Iterator[Path]:
                    for part in parts:
                        with part.stats.open("rb") as source:
                            shutil.copyfileobj(source, stats)
                        yield part.rows

                self.part_writer.writer.assemble(row_files(), rows)
            for draft, final in zip(drafts, finals, strict=True):
                os.replace(draft, final)
        finally:
            for draft in drafts:
                draft.unlink(missing_ok=True)
        return [str(final) for final in reversed(finals)]
