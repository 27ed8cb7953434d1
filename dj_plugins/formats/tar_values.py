"""Turns a member's bytes into a field's value and back, by the member's extension."""

import codecs
import json
import re
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from typing import Any, Literal, Self

from dj_core import DictRecords, RowErrors, Rows, Settings, decode_json, is_missing

Kind = Literal["text", "json", "integer", "bytes"]

_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("txt", "text", "transcript", "caption", "html", "htm", "md"), "text"),
    **dict.fromkeys(("json", "jsn"), "json"),
    **dict.fromkeys(("cls", "cls2", "class", "count", "index", "inx", "id"), "integer"),
}
_INTEGER = re.compile(r"\s*(0|-?[1-9][0-9]{0,17})\s*", re.ASCII).fullmatch
_BYTES = (bytes, bytearray, memoryview)
_NOT_IN_AN_EXTENSION = re.compile(r"[^a-z0-9.-]+")
_GZIP_WINDOW = 31
_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)

# How the files of each media format start, and its extensions, the usual one first.
_MEDIA = {
    rb"\xff\xd8\xff": ("jpg", "jpeg", "jpe", "jfif"),
    rb"\x89PNG": ("png", "apng"),
    rb"RIFF....WEBP": ("webp",),
    rb"GIF8[79]a": ("gif",),
    rb"BM....\0\0\0\0": ("bmp",),
    rb"II\*\0|MM\0\*": ("tiff", "tif"),
    rb"....ftypavi[fs]": ("avif",),
    rb"....ftyp(?:hei[cx]|mif1)": ("heic", "heif"),
    rb"RIFF....WAVE": ("wav",),
    rb"fLaC": ("flac",),
    rb"OggS": ("ogg", "opus", "oga", "ogv"),
    rb"ID3[\2-\4]|\xff[\xe2\xe3\xf2\xf3\xfa\xfb]": ("mp3",),
    rb"\xff[\xf0\xf1\xf8\xf9]": ("aac",),
    rb"FORM....AIF[FC]": ("aiff", "aif", "aifc"),
    rb"....ftypM4A ": ("m4a", "mp4", "m4b"),
    rb"....ftypqt  ": ("mov", "mp4"),
    rb"....ftyp": ("mp4", "m4a", "m4v", "mov"),
    rb"\x1a\x45\xdf\xa3.{,40}webm": ("webm",),
    rb"\x1a\x45\xdf\xa3": ("mkv", "mka"),
    rb"RIFF....AVI ": ("avi",),
}
# The media ops read these formats, and write their results in others.
_CONVERTED = (
    *("ppm", "pgm", "pbm", "pnm", "jp2", "j2k", "tga", "ico", "psd", "pcx", "dds", "qoi"),
    *("au", "caf", "w64", "sph", "wma", "ac3", "amr", "mp2", "ape", "wv", "spx"),
    *("ts", "mts", "m2ts", "mpg", "mpeg", "vob", "flv", "wmv", "asf", "3gp", "mxf", "y4m"),
)
_MEDIA_EXTENSIONS = frozenset(chain(_CONVERTED, *_MEDIA.values()))


class UndecodableMember(bytes):
    """The bytes of a text or JSON member that is malformed."""


@lru_cache(1024)
def kind_of(extension: str) -> Kind:
    """The last part decides, so `meta.json` is JSON. So is `json.gz`."""
    return _KINDS.get(extension.lower().removesuffix(".gz").rpartition(".")[2], "bytes")


@dataclass(frozen=True)
class Decoder:
    """Holds the settings that say how members are decoded."""

    encoding: str
    text_fields: frozenset[str]
    largest: int

    @classmethod
    def of(cls, settings: Settings) -> Self:
        encoding = settings.read_options.encoding or "utf-8"
        return cls(encoding, frozenset(settings.text_keys), settings.max_row_size)

    def value(self, extension: str, data: bytes) -> Any:
        """What does not decode stays bytes, so that it fails only an op that needs it."""
        kind = kind_of(extension)
        if kind == "bytes" and extension.lower() not in self.text_fields:
            return data
        try:
            plain = self._unpacked(data) if extension.lower().endswith(".gz") else data
            encoding = "utf-8" if kind == "json" else self.encoding
            if plain.startswith(_MARKS):
                encoding = json.detect_encoding(plain)
            text = plain.decode(encoding)
            if kind == "json":
                return decode_json(text.encode())
        except (ValueError, RecursionError, zlib.error):
            return UndecodableMember(data)
        return int(text) if kind == "integer" and _INTEGER(text) else text

    def _unpacked(self, data: bytes) -> bytes:
        stream = zlib.decompressobj(_GZIP_WINDOW)
        plain = stream.decompress(data, self.largest)
        if not stream.eof or stream.unused_data:
            raise ValueError("it is too large, or is not one gzip stream")
        return plain


@dataclass(frozen=True)
class Encoder:
    """Holds the settings that say how values are written as JSON."""

    binary: str
    non_finite: str

    def members(self, field: str, value: Any) -> Iterator[tuple[str, str, bytes]]:
        """Yields the field, extension and bytes of a new value.

        A list or an object that has files in it, at any depth, gives a member for each part.
        """
        if held_bytes(value) is None and _has_files(value):
            for name, part in value.items() if isinstance(value, Mapping) else enumerate(value):
                yield from self.members(f"{field}.{name}", part)
        elif value is not None and not is_missing(value):
            extension = _NOT_IN_AN_EXTENSION.sub("_", field.lower()).strip("_.") or "field"
            if (data := held_bytes(value)) is not None:
                if not _names_a_format(extension) and (media := _media_extensions(data)):
                    extension = f"{extension}.{media[0]}"
            elif (data := self.encoded(field, extension, value)) is None:
                extension += ".txt" if isinstance(value, str) else ".json"
                data = self.encoded(field, extension, value)
            assert data is not None
            yield field, extension, data

    def encoded(self, field: str, extension: str, value: Any, old: Any = None) -> bytes | None:
        """Returns the bytes of a value, or `None` if that extension would not give it back.

        A member whose `old` value was text takes text again, whatever its extension.
        """
        kind = kind_of(extension)
        if value is None:
            return None
        if (data := held_bytes(value)) is not None:
            return data
        if kind == "json":
            data = self._json(field, value)
        elif isinstance(value, str):
            is_text = kind == "text" or (kind == "integer" and not _INTEGER(value))
            data = value.encode() if is_text or isinstance(old, str) else None
        elif kind == "integer" and type(value) is int and _INTEGER(str(value)):
            data = b"%d" % value
        if data is not None and extension.lower().endswith(".gz"):
            return zlib.compress(data, wbits=_GZIP_WINDOW)
        return data

    def _json(self, field: str, value: Any) -> bytes:
        rows = Rows(DictRecords([{field: value}, {field: 0}]))
        try:
            line, with_zero = rows.json_lines(self.binary, self.non_finite)
        except RowErrors as failed:
            raise failed.errors[0] from None
        return line[len(with_zero) - len(b"0}") : -1]


def held_bytes(value: Any) -> bytes | None:
    """Returns the file in a value that is bytes, or `{bytes, path}` as Hugging Face stores it."""
    if isinstance(value, Mapping) and value.keys() <= {"bytes", "path"}:
        value = value.get("bytes")
    return bytes(value) if isinstance(value, _BYTES) else None


def _has_files(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_has_files, value))
    if isinstance(value, Mapping):
        return any(map(_has_files, value.values()))
    return isinstance(value, _BYTES)


def truthful_extension(extension: str, old: bytes, new: bytes) -> str:
    """Returns the extension for bytes that an op has put in the place of others."""
    start, dot, last = extension.rpartition(".")
    if last.lower() not in _MEDIA_EXTENSIONS:
        return extension
    names = _media_extensions(new)
    if not names or last.lower() in names or names == _media_extensions(old):
        return extension
    return start + dot + names[0]


def _names_a_format(extension: str) -> bool:
    return kind_of(extension) != "bytes" or extension.rpartition(".")[2] in _MEDIA_EXTENSIONS


def _media_extensions(data: bytes) -> tuple[str, ...]:
    return next((names for start, names in _MEDIA.items() if re.match(start, data, re.S)), ())
