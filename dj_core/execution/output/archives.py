"""Plans the files of an `ArchiveWriter` from the names and sizes of its rows, without the rows."""

from pathlib import Path

from dj_core.contracts.formats import ArchiveWriter
from dj_core.execution.output.extents import Extent, Extents
from dj_core.execution.output.file_tasks import FileWork
from dj_core.execution.plain_class import plain_class
from dj_core.execution.scratch import load_all, naming

INDEX_SUFFIX = ".names"
"""Beside each file of rows, a file with this suffix lists their names and sizes."""


@plain_class
class PlanArchive(FileWork):
    """Cuts rows into shards of at most `limit` bytes, and renames those that repeat a name."""

    writer: ArchiveWriter
    parts: list[Extent]
    limit: int
    spare: str
    """A scratch file for the renamed rows."""

    def do(self) -> list[list[Extent]]:
        """Returns the extents of each file, with its ending."""
        ending, room = self.writer.ending, self.limit - len(self.writer.ending)
        files, filled = [Extents(())], 0
        last = written = None
        repeats = 0
        # What an earlier try left may by now be linked to a published file.
        Path(self.spare).unlink(missing_ok=True)
        with naming(self.spare), open(self.spare, "wb") as spare:
            spare.write(ending)
            for path, start, _ in self.parts:
                stop = start
                for index in load_all(Path(path).with_suffix(INDEX_SUFFIX)):
                    for name, size in index:
                        repeats = repeats + 1 if name == last else int(name == written)
                        last, written, renamed = name, name, b""
                        if repeats:
                            written = f"{name}-{repeats}"
                            row = b"".join(Extent(path, stop, size).blocks())
                            renamed = self.writer.renamed(row, written)
                        is_full = self.limit and filled and filled + (len(renamed) or size) > room
                        if renamed or is_full:
                            files[-1].append(Extent(path, start, stop - start))
                            start = stop + size if renamed else stop
                        if is_full:
                            files.append(Extents(()))
                            filled = 0
                        if renamed:
                            files[-1].append(Extent(self.spare, spare.tell(), len(renamed)))
                            spare.write(renamed)
                        stop, filled = stop + size, filled + (len(renamed) or size)
                files[-1].append(Extent(path, start, stop - start))
        parts = set(self.parts)
        return [self._ended(file, parts) for file in files]

    def _ended(self, file: Extents, parts: set[Extent]) -> list[Extent]:
        """Each part is followed by the ending, so that one that is a whole file needs no copy."""
        size = len(self.writer.ending)
        if len(file.extents) == 1 and file.extents[0] in parts:
            path, offset, rows = file.extents[0]
            return [Extent(path, offset, rows + size)]
        return [*file.extents, Extent(self.spare, 0, size)]
