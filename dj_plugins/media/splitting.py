"""The base of mappers that cut recordings or videos into pieces."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal, TypeVar

from pydantic import Field

from dj_core import Access, Row, Writes
from dj_plugins.media.chunks import TokenParams
from dj_plugins.media.files import MediaFile
from dj_plugins.media.replacing import SOURCE_FILE, NewMedia, ReplacingMapper, repeat_suffixes
from dj_plugins.media.sources import listed

F = TypeVar("F", bound=MediaFile)


class SplittingMapper(TokenParams, ReplacingMapper):
    """A mapper that cuts each of a row's files into pieces. `process` calls `split_files`.

    A subclass also inherits `UsesAudios` or `UsesVideos`.
    """

    abstract = True

    output_format: Literal["path", "bytes"] = Field(
        default="path",
        description="`path` gives each piece the form of its source: a new file for a path, and "
        "bytes for bytes. `bytes` puts every piece in the row as bytes.",
    )
    save_field: Writes[str | None] = Field(
        default=None,
        description="The field that gets the list of pieces. By default, they replace the source.",
    )

    def declared_access(self) -> Access:
        text = [self.text_key] if self._repeats_tokens else []
        return super().declared_access() | Access.of(optional=text, writes=text)

    def split_files(
        self,
        row: Row,
        files: Sequence[F],
        cut: Callable[[F], Iterable[NewMedia] | None],
        token: str,
    ) -> list[dict[str, Any]]:
        """Return an update for each row that takes the place of this one.

        `cut` gives a file's pieces, which are written in order, or `None` to leave it whole.
        A list of files becomes the list of all pieces, and each file's `token` in the text is
        repeated for each of its pieces. A lone file becomes one row for each piece.
        """
        if not files:
            return [{}]
        (key,) = getattr(self, "media_fields")  # noqa: B009
        entries = zip(files, listed(row.get(key)), repeat_suffixes(files), strict=True)
        pieces = [
            self._pieces(row, file, entry, repeat, cut(file)) for file, entry, repeat in entries
        ]
        origins = self.origins(row, files)
        has_origins = row.get(SOURCE_FILE) or any(file.data is None for file in files)
        if self._gives_a_row_for_each_piece(row.get(key)):
            source = {SOURCE_FILE: origins} if has_origins else {}
            return [{key: piece, **source} for piece in pieces[0]]
        update: dict[str, Any] = {self.save_field or key: [p for some in pieces for p in some]}
        if has_origins:
            pairs = zip(origins, pieces, strict=True)
            update[SOURCE_FILE] = [origin for origin, some in pairs for _ in some]
        text = row.get(self.text_key) if self._repeats_tokens else None
        if isinstance(text, str) and token in text:
            update[self.text_key] = self._with_repeated_tokens(text, token, map(len, pieces))
        return [update]

    @property
    def _repeats_tokens(self) -> bool:
        return True

    def _gives_a_row_for_each_piece(self, value: Any) -> bool:
        return not (self.save_field or isinstance(value, list | tuple))

    def _pieces(
        self, row: Row, file: MediaFile, entry: Any, repeat: str, made: Iterable[NewMedia] | None
    ) -> list[Any]:
        as_bytes = self.output_format == "bytes"
        if made is None:
            return [file.read_at(0, file.file_size) if as_bytes else entry]
        written = (
            new._as_bytes() if as_bytes else self._new_entry(row, file, entry, new, repeat)
            for new in made
        )
        if not (pieces := [piece for piece in written if piece is not None]):
            raise file.error("has nothing that can be decoded; replace the file")
        return pieces

    def _with_repeated_tokens(self, text: str, token: str, counts: Iterable[int]) -> str:
        (first, *rest), counts = text.split(token), iter(counts)
        return first + "".join(token * next(counts, 1) + after for after in rest)
