"""Reads the size and orientation of plain JPEG, PNG and WebP files, far faster than Pillow.

Anything unusual or damaged gives `None`, and is then left to Pillow.
"""

import re
import struct
from collections.abc import Callable
from zlib import crc32

ReadAt = Callable[[int, int], bytes]
"""Reads a file: given an offset and a count, it returns the bytes."""

Header = tuple[int, int, int]
"""Stored width, stored height and EXIF orientation."""

_BLOCK = 4096
_SEGMENT = struct.Struct(">BBH").unpack_from
_JPEG_FRAME = struct.Struct(">BHHB").unpack_from
_PNG_CHUNK = struct.Struct(">I4s").unpack_from
_PNG_HEAD = struct.Struct(">II2s3sI").unpack_from

_PNG_START = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
_PNG_DEPTHS_AND_COLOURS = {
    bytes((depth, colour))
    for colour, depths in {
        0: (1, 2, 4, 8, 16),
        2: (8, 16),
        3: (1, 2, 4, 8),
        4: (8, 16),
        6: (8, 16),
    }.items()
    for depth in depths
}
_PNG_TEXTS = (b"tEXt", b"zTXt", b"iTXt")
_PNG_ORIENTING_TEXTS = (b"XML:com.adobe.xmp", b"Raw profile type exif", b"exif")

_VP8_KEY_FRAME, _VP8L_SIGNATURE, _WEBP_HAS_EXIF_OR_XMP = b"\x9d\x01\x2a", 0x2F, 0x0C

_APP1, _START_OF_SCAN = 0xE1, 0xDA
_FRAME_MARKERS = {0xC0, 0xC1, 0xC2}
_SKIPPED_MARKERS = {0xC4, 0xDB, 0xDD, 0xFE, *range(0xE0, 0xF0)}
_EXIF, _XMP = b"Exif\0\0", b"http://ns.adobe.com/xap/1.0/\0"
_ORIENTATION_TAG, _SHORT = 0x0112, 3
_XMP_ORIENTATION = re.compile(rb'tiff:Orientation(?:="|>)([0-9])')


def quick_header(read_at: ReadAt) -> Header | None:
    block = read_at(0, _BLOCK)
    try:
        if block.startswith(b"\xff\xd8\xff"):
            return _jpeg(read_at, block)
        if block.startswith(_PNG_START):
            return _png(read_at, block)
        if block.startswith(b"RIFF") and block.startswith(b"WEBPVP8", 8):
            return _webp(read_at, block)
    except (struct.error, ValueError):
        pass
    return None


def _jpeg(read_at: ReadAt, block: bytes) -> Header | None:
    start, at = 0, 2
    width = height = 0
    exif = xmp = b""
    while True:
        if at + 10 > len(block):
            start, at = start + at, 0
            block = read_at(start, _BLOCK)
        prefix, marker, length = _SEGMENT(block, at)
        if prefix != 0xFF or length < 2:
            return None
        if marker == _START_OF_SCAN:
            return (width, height, _orientation(exif, xmp)) if width and height else None
        if marker in _FRAME_MARKERS:
            bits, height, width, layers = _JPEG_FRAME(block, at + 4)
            if bits != 8 or layers not in (1, 3, 4):
                return None
        elif marker == _APP1:
            end = at + 2 + length
            body = block[at + 4 : end] if end <= len(block) else read_at(start + at + 4, length - 2)
            if body.startswith(_EXIF):
                exif += body[len(_EXIF) :]
            elif body.startswith(_XMP):
                xmp = body
        elif marker not in _SKIPPED_MARKERS:
            return None
        at += 2 + length


def _png(read_at: ReadAt, block: bytes) -> Header | None:
    width, height, kind, methods, checksum = _PNG_HEAD(block, 16)
    valid = kind in _PNG_DEPTHS_AND_COLOURS and methods in (b"\0\0\0", b"\0\0\1")
    if not (valid and width and height and crc32(block[12:29]) == checksum):
        return None
    at, has_pixels = 33, False
    exif = xmp = b""
    # The orientation may follow the pixels, where Pillow finds it only by decoding them.
    while len(head := block[at : at + 32] if at + 32 <= len(block) else read_at(at, 32)) >= 8:
        length, name = _PNG_CHUNK(head)
        if name == b"IDAT":
            has_pixels = True
        elif name == b"IEND":
            break
        elif not name.isalpha() or length > 1 << 24:
            return None
        elif name == b"eXIf":
            exif = read_at(at + 8, length)
        elif name in _PNG_TEXTS and head.startswith(_PNG_ORIENTING_TEXTS, 8):
            if name != b"iTXt" or not head.startswith(b"XML:com.adobe.xmp\0\0", 8):
                return None
            xmp = read_at(at + 8, length)
        at += 12 + length
    return (width, height, _orientation(exif, xmp)) if has_pixels else None


def _webp(read_at: ReadAt, block: bytes) -> Header | None:
    (length,) = struct.unpack_from("<I", block, 4)
    if len(block) < 30 or not read_at(7 + length, 1):
        return None  # Pillow refuses a file that is cut short.
    kind = block[12:16]
    if kind == b"VP8 " and block.startswith(_VP8_KEY_FRAME, 23):
        width, height = (side & 0x3FFF for side in struct.unpack_from("<HH", block, 26))
    elif kind == b"VP8L" and block[20] == _VP8L_SIGNATURE:
        (bits,) = struct.unpack_from("<I", block, 21)
        width, height = (bits & 0x3FFF) + 1, (bits >> 14 & 0x3FFF) + 1
    elif kind == b"VP8X" and not block[20] & _WEBP_HAS_EXIF_OR_XMP:
        width, height = (int.from_bytes(block[at : at + 3], "little") + 1 for at in (24, 27))
    else:
        return None
    return (width, height, 1) if width and height else None


def _orientation(exif: bytes, xmp: bytes) -> int:
    if exif:
        if exif[:4] not in (b"II*\0", b"MM\0*"):
            raise ValueError("not a TIFF directory")
        order = "<" if exif.startswith(b"II") else ">"
        (directory,) = struct.unpack_from(f"{order}I", exif, 4)
        (entries,) = struct.unpack_from(f"{order}H", exif, directory)
        table = exif[directory + 2 : directory + 2 + 12 * entries]
        for tag, kind, count, value in struct.iter_unpack(f"{order}HHIH2x", table):
            if tag == _ORIENTATION_TAG:
                if (kind, count) != (_SHORT, 1):
                    raise ValueError("an orientation of an unusual type")
                return int(value)
    found = _XMP_ORIENTATION.search(xmp) if xmp else None
    return int(found[1]) if found else 1
