"""What the image and video deduplicators share."""

from collections.abc import Iterable
from typing import ClassVar, TypeVar

from pydantic import Field

from dj_core import Access, Deduplicator, Fingerprints, Row, Update
from dj_plugins.media.files import MediaFile

F = TypeVar("F", bound=MediaFile)


class MediaDeduplicator(Deduplicator):
    """A deduplicator of rows by their files. A subclass implements `media_hash`."""

    abstract = True
    hash_field: ClassVar[str]
    """The field in which `keep_hashes_in_res_ds` exports the hash."""

    consider_text: bool = Field(
        default=False,
        description="Whether duplicates must also have the same text, after trimming.",
    )

    def declared_access(self) -> Access:
        return super().declared_access() | Access.of([self.text_key] if self.consider_text else [])

    def media_hash(self, row: Row) -> str:
        """Return one hex digest of all the row's files, or "" if it has none."""
        raise NotImplementedError

    def compute_keys(self, row: Row) -> Fingerprints:
        if self.consider_text:
            return f"{self.media_hash(row)} {row[self.text_key].strip()}"
        return self.media_hash(row) or None

    def hash_fields(self, row: Row) -> Update:
        return {self.hash_field: self.media_hash(row)}


def distinct_files(files: Iterable[F]) -> list[F]:
    """Return the files in order, without repeats."""
    return list({file.path or file.data: file for file in files}.values())
