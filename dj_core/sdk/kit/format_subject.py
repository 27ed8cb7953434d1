"""Finds the formats that a pack's hooks answer for, and reads and writes them as a run does."""

import ast
import inspect
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import numpy as np
import pluggy

from dj_core.contracts.errors import RowErrors, UsageError
from dj_core.contracts.formats import BadRow, Chunk, Piece, Reader, WantedFields, Writer
from dj_core.contracts.records import DictRecords, Rows
from dj_core.packs import hooks
from dj_core.packs.health import load_target
from dj_core.packs.names import HOOKS
from dj_core.recipe.settings import Settings
from dj_core.sdk.examples import EXAMPLES_MODULE, FormatExample
from dj_core.sdk.kit.subject import ExampleCache
from dj_core.sdk.kit.target import Target
from dj_core.sdk.kit.verdicts import Failed, Skipped

WHOLE_FILE = 4 << 20
"""The size of the largest piece that a run asks for."""

_READER_HOOKS = ("dj_reader", "dj_fallback_reader")
_WRITER_HOOKS = ("dj_writer", "dj_fallback_writer")
_UNKNOWN_FORMAT = "qzx9"
_FORMAT_NAME = re.compile(r"\.?([a-z0-9][a-z0-9_+-]{0,23})")
_PLAIN_TEXTS = ("The ferry leaves at seven", "Un café près du quai", "今天天气很好")
_PLAIN_ROWS = [{"text": f"{_PLAIN_TEXTS[n % 3]} {n}", "id": n} for n in range(60)]


@dataclass
class Reading:
    """What a reader has made of a file. Lines count from the file's start."""

    chunks: list[Chunk] = field(default_factory=list)
    rows: list[dict[str, Any]] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)
    bad: list[BadRow] = field(default_factory=list)


@dataclass
class Writing:
    """What a writer has made of some rows."""

    file: Path
    parts: list[Path] = field(default_factory=list)
    rows: list[dict[str, Any]] = field(default_factory=list)
    """Those that it did not refuse."""
    refusals: list[Exception] = field(default_factory=list)


class FormatSubject:
    """Holds the reader and the writer that a pack has for one format. Either may be `None`."""

    def __init__(
        self,
        example: FormatExample,
        plugins: Any,
        example_cache: ExampleCache,
        is_guessed: bool = False,
    ) -> None:
        self.name = example.format
        self.example = example
        self.is_guessed = is_guessed
        """Whether the kit has tried the name by itself, with no example of the pack's."""
        self.remedy = (
            f'add FormatExample("{self.name}", ...) to EXAMPLES in {EXAMPLES_MODULE}.py, with '
            "rows or a file that suit the format"
        )
        self._plugins = plugins
        self._example_cache = example_cache

    @cached_property
    def reader(self) -> Reader | None:
        reader: Reader | None = self._ask(_READER_HOOKS, "read_options", {"format": self.name})
        return reader

    @cached_property
    def writer(self) -> Writer | None:
        writer: Writer | None = self._ask(_WRITER_HOOKS, "export_extra_args", {})
        return writer

    def _ask(self, names: Sequence[str], options: str, more: Mapping[str, Any]) -> Any:
        given = dict(self.example.settings)
        settings = Settings(**{**given, options: {**given.get(options, {}), **more}})
        arguments = {"file": f"example.{self.name}", "format": self.name, "settings": settings}
        for impl in (it for name in names for it in getattr(self._plugins, name).get_hookimpls()):
            try:
                answer = impl.function(*(arguments[name] for name in impl.argnames))
            except UsageError as error:
                raise Skipped(str(error)) from None
            if answer is not None:
                return answer
        return None

    def hooks_that_take_any_format(self) -> list[str]:
        """Return the hooks that answer for a format that nobody has. A fallback may do so."""
        other = FormatSubject(FormatExample(_UNKNOWN_FORMAT), self._plugins, self._example_cache)
        found = []
        for hook, options, more in (
            ("dj_reader", "read_options", {"format": other.name}),
            ("dj_writer", "export_extra_args", {}),
        ):
            # A hook that looks into the file finds none, and that is no answer.
            with suppress(Exception):
                found += [hook] if other._ask([hook], options, more) is not None else []
        return found

    @cached_property
    def classes(self) -> tuple[type | None, type | None]:
        """The classes of the reader and the writer, or of what asking for them raises."""
        found: list[type | None] = []
        for role in ("reader", "writer"):
            try:
                found.append(None if (it := getattr(self, role)) is None else type(it))
            except Exception as error:
                found.append(type(error))
        return found[0], found[1]

    def has_reader(self) -> bool:
        return self.classes[0] is not None

    def has_writer(self) -> bool:
        return self.classes[1] is not None

    def has_both(self) -> bool:
        return self.has_reader() and self.has_writer()

    @cached_property
    def own_rows(self) -> list[dict[str, Any]]:
        return list(map(dict, self._example_cache.made(self.example.rows)))

    @cached_property
    def rows(self) -> list[dict[str, Any]]:
        """The rows to write: the example's, those of its file, or plain ones of the kit's."""
        if not self.own_rows and self.example.file and self.reader:
            return self.read(self.file).rows
        return self.own_rows or _PLAIN_ROWS

    @property
    def has_plain_rows(self) -> bool:
        return self.rows is _PLAIN_ROWS

    @cached_property
    def file(self) -> Path:
        """The file to read: the example's, or else the one that the writer writes."""
        if self.example.file:
            made: Any = self._example_cache.made(self.example.file)
            return Path(made)
        if self.writer is None:
            raise Skipped(f"there is no file to read; {self.remedy}")
        return self.written.file

    @cached_property
    def written(self) -> Writing:
        try:
            return self.write(batches_of(self.rows, len(self.rows)))
        except KeyError as error:
            if self.has_plain_rows:
                raise Skipped(f"the kit's rows have no field {error}; {self.remedy}") from None
            raise

    def new_file(self) -> Path:
        return Path(mkdtemp(prefix="format-", dir=self._example_cache.folder), f"a.{self.name}")

    def write(self, batches: Sequence[Rows], writer: Writer | None = None) -> Writing:
        writer, done = writer or self.writer, Writing(self.new_file())
        assert writer is not None
        for number, rows in enumerate(batches):
            while len(rows) or (writer.has_schema and len(batches) == 1):
                wanted = deepcopy(rows.to_dicts())
                try:
                    data = writer.encode(rows)
                except RowErrors as refused:
                    if not refused.errors:
                        raise
                    done.refusals += refused.errors.values()
                    rows = _without(rows, refused.errors)
                    continue
                if not isinstance(data, bytes | bytearray | memoryview):
                    problem = f"encode() must return bytes, not {type(data).__name__}."
                    raise Failed(problem, f"mend {type(writer).__name__}.encode()")
                (part := done.file.with_name(f"part-{number}")).write_bytes(data)
                done.parts.append(part)
                done.rows += wanted
                break
        with done.file.open("wb") as out:
            writer.assemble(iter(done.parts), out)
        return done

    def read(
        self,
        file: Path,
        piece_bytes: int = WHOLE_FILE,
        fields: Sequence[str] = (),
        reader: Reader | None = None,
    ) -> Reading:
        reader, done, before = reader or self.reader, Reading(), 0
        assert reader is not None
        reader.check(str(file))
        for piece in smallest_pieces(reader.split(str(file), piece_bytes), piece_bytes):
            chunk = piece.read(WantedFields(fields, ()))
            if not isinstance(chunk.lines, np.ndarray):
                problem = f"{type(reader).__name__} gives a chunk whose lines are no NumPy array."
                raise Failed(problem, "pass np.array(lines) to Chunk")
            before = before if piece.continues else 0
            placed = chunk.moved_down(before, chunk.span)
            before += chunk.span
            done.chunks.append(chunk)
            done.rows += Rows(chunk.records).to_dicts()
            done.lines += placed.lines.tolist()
            done.bad += placed.bad
        return done


def batches_of(rows: Sequence[Mapping[str, Any]], size: int) -> list[Rows]:
    starts = range(0, len(rows) or 1, size or 1)
    return [Rows(DictRecords(deepcopy(rows[at : at + size]))) for at in starts]


def _without(rows: Rows, gone: Collection[int]) -> Rows:
    left = np.delete(np.arange(len(rows)), list(gone))
    edits = {new: rows.edits[old] for new, old in enumerate(left.tolist()) if old in rows.edits}
    return Rows(rows.records.take(left), edits)


def smallest_pieces(pieces: Iterator[Piece], piece_bytes: int) -> Iterator[Piece]:
    for piece in pieces:
        smaller = piece.smaller_pieces(piece_bytes)
        yield from (piece,) if smaller is None else smallest_pieces(smaller, piece_bytes)


def formats_of(
    target: Target, examples: Sequence[FormatExample], example_cache: ExampleCache
) -> Iterator[FormatSubject]:
    """Yield a subject for each example, and for each other pair of a reader and a writer.

    A hook does not list its formats, so it is asked about each word that its module has.
    """
    manager = pluggy.PluginManager("dj")
    manager.add_hookspecs(hooks)
    plugins = {}
    for name, reference in target.groups.get(HOOKS, {}).items():
        # The check `imports` reports a plugin that does not load.
        with suppress(Exception):
            if hooks.serves(name, "dj_reader") and manager.register(it := load_target(reference)):
                plugins[name] = it
    subjects = [FormatSubject(example, manager.hook, example_cache) for example in examples]
    seen = {(None, None), *(subject.classes for subject in subjects)}
    yield from subjects
    for name, plugin in plugins.items():
        implemented = {caller.name for caller in manager.get_hookcallers(plugin) or ()}
        if implemented.isdisjoint((*_READER_HOOKS, *_WRITER_HOOKS)):
            continue
        own_name = name.rpartition(".")[2]
        words = dict.fromkeys([own_name, *_words_in(plugin)])
        asked = [FormatSubject(FormatExample(w), manager.hook, example_cache, True) for w in words]
        if not (examples or any(any(subject.classes) for subject in asked)):
            yield asked[0]
        for subject in asked:
            if subject.classes not in seen:
                seen.add(subject.classes)
                yield subject


def _words_in(plugin: Any) -> Iterator[str]:
    """Yield what may be a format's name among a plugin's variables and string literals."""
    found: list[Any] = []
    for name, value in vars(plugin).items():
        if isinstance(value, set | frozenset):
            found += sorted(value, key=str)
        elif not name.startswith("__"):
            found += value if isinstance(value, tuple | list | dict) else [value]
    with suppress(OSError, TypeError):
        nodes = ast.walk(ast.parse(inspect.getsource(inspect.getmodule(plugin) or plugin)))
        found += [node.value for node in nodes if isinstance(node, ast.Constant)]
    matches = (_FORMAT_NAME.fullmatch(word) for word in found if isinstance(word, str))
    return (match[1] for match in matches if match)
