"""A run's output, from the checks before the run to the published files."""

import logging
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial

import numpy as np
import xxhash

from dj_core.contracts.errors import UsageError
from dj_core.contracts.formats import ArchiveWriter, Writer
from dj_core.contracts.records import DictRecords, Records, Rows
from dj_core.execution.deciding.stored import SpooledBatch
from dj_core.execution.lock import locked
from dj_core.execution.output.assembly import Assembly, FinishedFile
from dj_core.execution.output.card import CardWriter, card_draft, refuse_if_card_is_taken
from dj_core.execution.output.destination import Destination, Target
from dj_core.execution.output.file_workers import FileWorkers
from dj_core.execution.output.overlap import refuse_overlap
from dj_core.execution.output.parts import Part, PartEncoder, TargetKey
from dj_core.execution.output.publishing import Publisher, publish_to_stdout, stdout_reserved
from dj_core.execution.output.record import OutputRecord
from dj_core.execution.output.splits import Splitter
from dj_core.io.inputs import Inputs
from dj_core.io.json_writer import JsonlWriter
from dj_core.io.names import JSON_FORMATS
from dj_core.io.pipes import STDIO
from dj_core.packs.registry import Registry
from dj_core.recipe.settings import Settings

_SCHEMA_PIECE_BYTES = 4 << 10


def _find_writer(settings: Settings, registry: Registry, format: str) -> Writer | None:
    if format in JSON_FORMATS - {"json"}:
        options = settings.export_extra_args
        return JsonlWriter(options.binary, options.non_finite)
    writer: Writer | None = None
    if format != "json":
        writer = registry.ask("dj_writer", format=format, settings=settings)
    return writer or registry.ask("dj_fallback_writer", format=format, settings=settings)


def is_folder_format(settings: Settings, registry: Registry, format: str) -> bool:
    """Whether a folder of outputs takes this format from its name or from its input."""
    writer = _find_writer(settings, registry, format) if format else None
    return writer is not None and writer.keeps_input_format


def _encoder_for(destination: Destination, registry: Registry) -> PartEncoder:
    settings, format = destination.settings, destination.format
    if (writer := _find_writer(settings, registry, format)) is None:
        raise UsageError(
            f"cannot write the format '{format}'; set export_type to jsonl, or to a format that "
            f"an installed pack writes.{registry.broken_plugins('dj_writer')}"
        )
    is_jsonl, limit = type(writer) is JsonlWriter, settings.export_shard_size
    engine_cuts = is_jsonl or isinstance(writer, ArchiveWriter)
    if limit and not engine_cuts and type(writer).assemble_shards is Writer.assemble_shards:
        raise UsageError(f"{format} cannot be cut into shards; remove export_shard_size")
    concatenates = is_jsonl or (
        type(writer).assemble is Writer.assemble and not (limit or writer.has_schema)
    )
    # Shards are cut before they are compressed, and a zstd file must be a single batch.
    compresses_parts = concatenates and not limit and destination.codec != "zstd"
    is_per_file = settings.export_per_file and destination.is_local
    is_linked = (
        is_per_file and isinstance(writer, ArchiveWriter) and not (limit or destination.codec)
    )
    return PartEncoder(
        writer,
        settings.keep_stats_in_res_ds,
        settings.export_stats,
        settings.export_per_file,
        tuple(settings.export_partition_by),
        concatenates,
        destination.codec if compresses_parts else None,
        Splitter.of(settings) if settings.export_split else None,
        is_linked,
    )


class Export:
    """Checks the destination, raising `UsageError`, and writes nothing there until `publish`."""

    keeps_rows = False
    """Whether the driver should pass the finished rows to `keep`."""

    def __init__(self, settings: Settings, registry: Registry, inputs: Inputs) -> None:
        self._inputs = inputs
        self.destination = Destination(
            settings, inputs, partial(is_folder_format, settings, registry)
        )
        refuse_overlap(self.destination, inputs, registry.recipe_file)
        refuse_if_card_is_taken(self.destination)
        self.encoder: PartEncoder | None = _encoder_for(self.destination, registry)
        self.work_dir = self.destination.work_dir
        # Runs with different outputs may share a work folder.
        tag = xxhash.xxh32_hexdigest(bytes(self.destination.lock_path.absolute()))
        self.scratch = self.work_dir / f"scratch-{tag}"

    @property
    def can_write_in_place(self) -> bool:
        """Whether the output is one file that is made of its parts as they are."""
        encoder, destination = self.encoder, self.destination
        is_unchanged = encoder and encoder.concatenates and encoder.codec == destination.codec
        return bool(is_unchanged and destination.is_one_file)

    @contextmanager
    def opened(self) -> Iterator[None]:
        """Keeps other runs from this output. A run that ends without an error has published."""
        destination = self.destination
        for folder in (destination.lock_path.parent, self.work_dir):
            try:
                folder.mkdir(parents=True, exist_ok=True)
            except OSError as error:
                raise UsageError(
                    f"cannot create {folder}: {error.strerror}; change export_path or work_dir"
                ) from None
        name, is_task = destination.settings.export_path, bool(destination.settings.task_count)
        with ExitStack() as stack:
            stack.enter_context(locked(destination.lock_path, name, is_shared=is_task))
            if path := destination.stats_lock_path:
                stack.enter_context(locked(path, f"the stats file of {name}", is_shared=is_task))
            for split in destination.split_paths:
                stack.enter_context(locked(destination.lock_for(split), split))
            if is_task:
                stack.enter_context(locked(self.work_dir / ".lock", f"this task of {name}"))
            if destination.path == STDIO:
                self._stdout = stack.enter_context(stdout_reserved())
            self._record = OutputRecord(destination)
            yield
            self._record.leave_to_report()

    def keep(self, batches: Sequence[SpooledBatch], first_lines: dict[int, int]) -> None:
        """Takes the finished rows, in the scratch folder, if `keeps_rows` is set."""

    def rows_by_split(self, parts: Sequence[Part]) -> dict[str, int]:
        """Returns how many rows each split has, and warns of those that have none."""
        settings = self.destination.settings
        counts = dict.fromkeys(settings.export_split if self.encoder else (), 0)
        for part in parts if counts else ():
            assert part.target is not None
            counts[part.target.split] += part.count
        for name, rows in counts.items():
            if not rows and any(counts.values()) and not settings.task_count:
                logging.getLogger("dj").warning("No row has fallen in the split '%s'.", name)
        return counts

    def publish(
        self, parts: Sequence[Part], workers: FileWorkers, write_card: CardWriter | None = None
    ) -> list[str]:
        """Joins the parts, and returns the files that it published. The parts stay as they are."""
        if self.encoder is None:
            return []
        destination, scratch = self.destination, self.scratch.absolute()
        hidden = [destination.drafts_folder] if destination.is_local else []
        # The workers of a cluster need not be able to see the output's folder.
        folder = hidden[0] if hidden and workers.is_local else scratch / "drafts"
        by_target = self._by_target(parts)
        is_new = destination.folder is not None and hidden and not hidden[0].parent.exists()
        try:
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            assembly = Assembly(destination, self.encoder, workers, scratch, folder, self._no_rows)
            files = assembly.run(by_target)
            if destination.card and write_card:
                text = write_card(self._files_by_split(files, by_target))
                if draft := card_draft(text, destination, folder):
                    files.append(FinishedFile(draft, destination.card))
            if destination.path == STDIO:
                publish_to_stdout(files, self._stdout)
            else:
                publisher = Publisher(destination, self._record, self._inputs, workers)
                publisher.publish(files, list(by_target))
        except BaseException:
            if is_new and not destination.settings.task_count:
                shutil.rmtree(hidden[0], ignore_errors=True)
                with suppress(OSError):
                    hidden[0].parent.rmdir()
            raise
        finally:
            for drafts in (folder, *hidden):
                shutil.rmtree(drafts, ignore_errors=True)
        return [file.path for file in files]

    def _files_by_split(
        self, files: Sequence[FinishedFile], parts: Mapping[Target, list[Part]]
    ) -> dict[str, list[str]]:
        """Returns the files that hold rows, by their paths from the output's folder."""
        found: dict[str, list[str]] = {name: [] for name in self.destination.settings.export_split}
        for file in files:
            if file.target and parts[file.target]:
                name = file.path.removeprefix(self.destination.root).lstrip("/")
                found.setdefault(file.target.key.split, []).append(name)
        return found

    def _by_target(self, parts: Sequence[Part]) -> dict[Target, list[Part]]:
        destination, settings = self.destination, self.destination.settings
        by_key: dict[TargetKey, list[Part]] = {}
        for part in parts:
            key = part.target or TargetKey(part.file if settings.export_per_file else "")
            by_key.setdefault(key, []).append(part)
        found = {destination.target(key): by_key[key] for key in sorted(by_key)}
        if settings.export_partition_by and (found or settings.export_per_file):
            return found
        return {**{target: [] for target in destination.known_targets}, **found}

    def _no_rows(self) -> Rows:
        """Returns no rows, with the input's columns where it states them."""
        piece = next(self._inputs.pieces(_SCHEMA_PIECE_BYTES), None)
        records: Records = DictRecords([]) if piece is None else piece.read(()).records
        return Rows(records.take(np.empty(0, np.int64)))
