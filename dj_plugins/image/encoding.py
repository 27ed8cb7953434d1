"""Encodes a changed picture, in its source's format or in another."""

import io
import os
from typing import TYPE_CHECKING, Any

from dj_plugins.image.transparency import flattened
from dj_plugins.media import NewMedia

if TYPE_CHECKING:
    from PIL.Image import Image

_SUFFIXES = {
    "JPEG": (".jpg", ".jpeg", ".jpe", ".jfif"),
    "PNG": (".png", ".apng"),
    "WEBP": (".webp",),
    "BMP": (".bmp",),
    "TIFF": (".tiff", ".tif"),
    "GIF": (".gif",),
    "AVIF": (".avif",),
}
_LOSSY = ("JPEG", "WEBP", "AVIF")
_OPAQUE = ("JPEG", "BMP")
_MAX_JPEG_EXIF_BYTES = 65533


def plain_format(name: str | None) -> str:
    """Return Pillow's name for a format. Many cameras' JPEG files are MPO files to Pillow."""
    name = (name or "").upper()
    return "JPEG" if name in ("MPO", "JPG") else name


def kept_format(source: str | None, pixels: "Image") -> str:
    """Return the source's format, or PNG if that is rare or would lose the transparency."""
    kind = plain_format(source)
    loses_alpha = kind in _OPAQUE and pixels.has_transparency_data
    return kind if kind in _SUFFIXES and not loses_alpha else "PNG"


def encoded(
    pixels: "Image", kind: str, quality: int | None, options: dict[str, Any], name: str
) -> NewMedia:
    """Encode a picture with Pillow's `options`. It keeps the suffix of `name` if that fits."""
    if kind not in _SUFFIXES:
        raise ValueError(f"cannot write the format {kind}; choose from {', '.join(_SUFFIXES)}")
    if kind in _OPAQUE and pixels.has_transparency_data:
        grey = pixels.mode == "LA"
        pixels = flattened(pixels.convert("RGBA")).convert("L" if grey else "RGB")
    if kind == "GIF":
        pixels, *others = map(_hard_edged, [pixels, *options.get("append_images", ())])
        options = options | {"append_images": others}
    if quality is not None and kind in _LOSSY:
        options = options | {"quality": quality}
    if kind == "JPEG" and len(options.get("exif", b"")) > _MAX_JPEG_EXIF_BYTES:
        options = options | {"exif": b""}
    pixels.save(file := io.BytesIO(), kind, **options)
    suffix, usual = os.path.splitext(name)[1], _SUFFIXES[kind]
    return NewMedia(file.getvalue(), suffix if suffix.lower() in usual else usual[0])


def _hard_edged(frame: "Image") -> "Image":
    """Make each pixel opaque or clear. In a GIF, even the faintest would otherwise be opaque."""
    from PIL.Image import new

    if not frame.has_transparency_data:
        return frame
    frame, hard = frame.convert("RGBA"), new("RGBA", frame.size)
    hard.paste(frame.convert("RGB"), mask=frame.getchannel("A").point([0] * 128 + [255] * 128))
    return hard
