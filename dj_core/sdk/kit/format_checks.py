"""Checks a reader and a writer. Each check returns a remark or nothing, or raises `Failed`."""

import pickle
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import cloudpickle
import numpy as np

from dj_core.contracts.errors import describe_error
from dj_core.contracts.fields import ABSENT
from dj_core.contracts.formats import Chunk, Reader, Writer
from dj_core.contracts.records import DictRecords, Rows
from dj_core.sdk.kit.format_subject import FormatSubject, batches_of, smallest_pieces
from dj_core.sdk.kit.samples import TEXTS
from dj_core.sdk.kit.snapshot import alike
from dj_core.sdk.kit.subject import shortened
from dj_core.sdk.kit.verdicts import Failed, Skipped

T = TypeVar("T")
Dicts = Sequence[Mapping[str, Any]]

_SMALL_PIECES = (1, 100, 1000)


def answers(subject: FormatSubject) -> None:
    """The pack's hooks give a `Reader` or a `Writer` for the format, and not for every format."""
    if hooks := subject.hooks_that_take_any_format():
        problem = f"{hooks[0]} answers for every format, so it would take over all files."
        raise Failed(problem, "return None for a format that the pack does not handle")
    if subject.reader is None and subject.writer is None:
        problem = f"no hook gives a reader or a writer for '{subject.name}'"
        if subject.is_guessed:
            raise Skipped(f"{problem}; name the plugin's formats with FormatExample")
        raise Failed(f"{problem}.", "correct the FormatExample, or the plugin")
    for given, kind in ((subject.reader, Reader), (subject.writer, Writer)):
        if not isinstance(given, kind | None):
            problem = (
                f"a hook gives {given!r:.60} for '{subject.name}', which is no {kind.__name__}."
            )
            raise Failed(problem, f"return an instance of a subclass of dj_core.{kind.__name__}")


def writing(subject: FormatSubject) -> None:
    """The writer writes most of the rows, and an output without rows."""
    done = subject.written
    if 2 * len(done.refusals) > len(subject.rows):
        count, first = f"{len(done.refusals)} of {len(subject.rows)}", done.refusals[0]
        problem = f"{_writer(subject)} refuses {count} rows, first with {describe_error(first)}."
        raise Failed(problem, f"mend it, or {subject.remedy}")
    if not done.file.stat().st_size:
        raise Failed(f"{_writer(subject)} writes an empty file.", "return the rows from encode()")
    subject.write(batches_of([], 1))


def parts(subject: FormatSubject) -> None:
    """The output is the same for every batch size, and from a pickled copy of the writer."""
    remedy = "write a header or a footer in assemble(), and keep no state between calls of encode()"
    for size in (1, 7):
        other = subject.write(batches_of(subject.rows, size), _copied(subject.writer))
        _require_same_output(subject, other.file, f"in batches of {size}", remedy)


def edits(subject: FormatSubject) -> None:
    """The writer writes what ops have written, and not the rows as they were read."""
    remedy = "take the rows from rows.views() or rows.json_lines(), not from rows.records"
    rows = subject.written.rows
    # Each row stands as an edit on top of its neighbour.
    below = [*rows[1:], *rows[:1]]
    on_top = {at: dict.fromkeys(below[at], ABSENT) | row for at, row in enumerate(rows)}
    if all(list(row) == list(rows[0]) for row in rows):
        other = subject.write([Rows(DictRecords(below), on_top)])
        _require_same_output(subject, other.file, "when ops have written the rows", remedy)


def shards(subject: FormatSubject) -> None:
    """If the writer cuts shards, they keep to the limit and hold all rows in order."""
    writer, files = subject.writer, list[Path]()
    if writer is None or type(writer).assemble_shards is Writer.assemble_shards:
        return

    @contextmanager
    def new_shard() -> Iterator[BinaryIO]:
        files.append(subject.new_file())
        with files[-1].open("wb") as file:
            yield file

    done = subject.write(batches_of(subject.rows, 7))
    limit = done.file.stat().st_size // 2 + 1
    (writer.with_schema_of(done.parts) or writer).assemble_shards(
        iter(done.parts), limit, new_shard
    )
    remedy = "start a shard before a row that would pass the limit; Writer.pack does that"
    if not files:
        raise Failed(f"{_writer(subject)} writes no shard.", remedy)
    if subject.reader is None:
        return
    found = [subject.read(file).rows for file in files]
    for file, rows in zip(files, found, strict=True):
        if len(rows) > 1 and (size := file.stat().st_size) > limit:
            raise Failed(f"{_writer(subject)} writes {size} bytes into a shard of {limit}.", remedy)
    whole, joined = subject.read(done.file).rows, [row for rows in found for row in rows]
    if difference := _difference(whole, joined):
        raise Failed(f"In the shards of {_writer(subject)}, {difference}", remedy)


def reading(subject: FormatSubject) -> None:
    """The reader reads the file, gives the example's rows, and numbers their lines."""
    done = subject.read(subject.file)
    if len(done.bad) > len(done.rows) or not done.rows:
        cause = f", and the first error is: {done.bad[0].error}" if done.bad else ""
        problem = f"{_reader(subject)} reads {len(done.rows)} rows and {len(done.bad)} errors"
        raise Failed(f"{problem}{cause}.", f"mend it, or {subject.remedy}")
    expected = subject.own_rows if subject.example.file else None
    if expected and (difference := _lost(subject, expected, done.rows)):
        raise Failed(f"From {_reader(subject)}, {difference}", "mend it, or the example")
    for chunk in done.chunks:
        if fault := _fault_in_lines(chunk) or _fault_in_records(chunk):
            raise Failed(f"{_reader(subject)} gives {fault}.", "see Chunk and Records")


def _fault_in_lines(chunk: Chunk) -> str | None:
    lines = chunk.lines.tolist()
    if len(lines) != len(chunk.records):
        return f"a chunk with {len(lines)} line numbers for {len(chunk.records)} rows"
    if lines != sorted(lines) or not all(1 <= line <= chunk.span for line in lines):
        return f"lines that do not ascend from 1 to the span, {chunk.span}: {shortened(lines)}"
    return None


def _fault_in_records(chunk: Chunk) -> str | None:
    records, rows = chunk.records, Rows(chunk.records).to_dicts()
    for name in dict.fromkeys(name for row in rows for name in row):
        if not alike(list(records.column(name)), [row.get(name, ABSENT) for row in rows], 0):
            return f"records whose column('{name}') differs from what to_dict() has"
    every_other = Rows(records.take(np.arange(len(rows))[::2])).to_dicts()
    return None if alike(every_other, rows[::2], 0) else "records whose take() gives other rows"


def pieces(subject: FormatSubject) -> str | None:
    """The rows and their lines are the same for every size of piece, and after pickling."""
    whole, reader, remark = subject.read(subject.file), subject.reader, None
    try:
        reader = pickle.loads(cloudpickle.dumps(reader))
    except Exception as error:
        remark = f"the reader runs in the driver, as it cannot be pickled: {describe_error(error)}"
    fields = list(whole.rows[0])[:1]
    for size in _SMALL_PIECES:
        cut = subject.read(subject.file, size, fields, reader)
        case = f"In pieces of {size} bytes from {_reader(subject)},"
        if difference := _difference(whole.rows, cut.rows):
            remedy = "give each row to exactly one piece, and read all of its fields"
            raise Failed(f"{case} {difference}", remedy)
        if (whole.lines, whole.bad) != (cut.lines, cut.bad):
            remedy = "count lines from 1 in each piece, and set `continues` on all but the first"
            raise Failed(f"{case} the rows have other line numbers.", remedy)
    assert reader is not None
    sent = list(map(_copied, smallest_pieces(reader.split(str(subject.file), size), size)))
    stored = [_copied(piece.read(()).records) for piece in sent]
    if difference := _difference(whole.rows, [r for it in stored for r in Rows(it).to_dicts()]):
        remedy = "let a piece hold its bytes or its position, and not share the reader's state"
        raise Failed(f"From pickled pieces of {_reader(subject)}, {difference}", remedy)
    return remark


def round_trip(subject: FormatSubject) -> str | None:
    """The reader gives back the rows that the writer has written."""
    escape = "escape what the format gives a meaning to, or refuse such a row with RowErrors"
    remedy = f"mend the reader if the file is right; if not, {escape}"
    done = subject.written
    if difference := _lost(subject, done.rows, subject.read(done.file).rows):
        raise Failed(f"Written as {subject.name} and read again, {difference}", remedy)
    # A run writes the reader's own records, which may keep their source's bytes.
    source = subject.read(subject.file)
    again = subject.write([Rows(chunk.records) for chunk in source.chunks])
    if difference := _lost(subject, again.rows, subject.read(again.file).rows):
        raise Failed(f"Read as {subject.name} and written again, {difference}", remedy)
    empty = subject.read(subject.write(batches_of([], 1)).file)
    if empty.rows or empty.bad:
        problem = f"{_reader(subject)} finds a row or an error in an output without rows."
        raise Failed(problem, "give no row for an empty file")
    if subject.has_plain_rows and (
        lost := [text for text in TEXTS if not _survives(subject, text)]
    ):
        return (
            f"{len(lost)} awkward text(s) do not come back, such as {shortened(lost[0])}; {escape}"
        )
    return None


def _survives(subject: FormatSubject, text: str) -> bool:
    first, last = subject.rows[:2]
    with suppress(Exception):
        done = subject.write(batches_of([first, {**first, "text": text}, last], 3))
        return not _lost(subject, done.rows, subject.read(done.file).rows)
    return False


def _lost(subject: FormatSubject, written: Dicts, read: Dicts) -> str | None:
    """A format may add fields and have no types. Of the kit's fields it must keep the text."""
    wanted, found = list(written), list(read)
    for at, (before, after) in enumerate(zip(written, read, strict=False)):
        kept = [name for name in before if name in after]
        has_text = "text" in kept or before.get("text") in after.values()
        names = kept if kept and has_text and subject.has_plain_rows else before
        wanted[at] = {name: before[name] for name in names}
        found[at] = {n: before[n] if after[n] == str(before[n]) else after[n] for n in kept}
    return _difference(wanted, found)


def _require_same_output(subject: FormatSubject, file: Path, case: str, remedy: str) -> None:
    files = subject.written.file, file
    if subject.reader is not None:
        difference = _difference(*(subject.read(it).rows for it in files))
    else:
        try:
            first, second = (
                [{"line": it} for it in f.read_text("utf-8").splitlines()] for f in files
            )
        except UnicodeDecodeError:
            # Equal rows may be stored as other bytes, such as in blocks of another size.
            return
        difference = _difference(first, second)
    if difference:
        raise Failed(f"From {_writer(subject)} {case}, {difference}", remedy)


def _difference(wanted: Dicts, found: Dicts) -> str | None:
    for number, (one, other) in enumerate(zip(wanted, found, strict=False), start=1):
        if not alike(dict(one), dict(other), 0):
            return f"row {number} is {shortened(other)}, and not {shortened(one)}."
    if len(wanted) != len(found):
        return f"there are {len(found)} rows, and not {len(wanted)}."
    return None


def _copied(value: T) -> T:
    try:
        copy: T = pickle.loads(cloudpickle.dumps(value))
    except Exception as error:
        problem = f"{type(value).__name__} cannot be pickled: {describe_error(error)}."
        raise Failed(problem, "hold only plain values, because workers are sent a copy") from None
    return copy


def _reader(subject: FormatSubject) -> str:
    return type(subject.reader).__name__


def _writer(subject: FormatSubject) -> str:
    return type(subject.writer).__name__
