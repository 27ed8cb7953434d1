"""Carries an image's EXIF tags and colour profile over to a rewritten copy."""

from typing import TYPE_CHECKING, Any, Final

if TYPE_CHECKING:
    from PIL.Image import Image

ORIENTATION_TAG: Final = 0x0112

# A TIFF file's other tags describe how its own pixels are stored, and would spoil the copy.
_DESCRIPTIVE_TIFF_TAGS = {
    "ImageDescription",
    "Make",
    "Model",
    "Software",
    "DateTime",
    "Artist",
    "Copyright",
}
_PROFILE_COLOUR_SPACE = slice(16, 20)
_PILLOWS_MAX_PNG_PROFILE = 1 << 20


def save_options(source: "Image", orientation: int, grey: bool = False) -> dict[str, Any]:
    """Return the arguments with which `Image.save` gives a copy the source's metadata.

    `orientation` is the EXIF orientation that the copy's pixels need. They are RGB, or `grey`.
    """
    options: dict[str, Any] = {"exif": _exif(source, orientation)}
    profile = source.info.get("icc_profile") or b""
    # Programs that use Pillow as it comes cannot open a PNG file with a larger profile.
    too_large = source.format == "PNG" and len(profile) > _PILLOWS_MAX_PNG_PROFILE
    if profile[_PROFILE_COLOUR_SPACE] == (b"GRAY" if grey else b"RGB ") and not too_large:
        options["icc_profile"] = profile
    return options


def _exif(source: "Image", orientation: int) -> bytes:
    from PIL.ExifTags import TAGS
    from PIL.Image import Exif

    def encoded(exif: Exif) -> bytes:
        exif.pop(ORIENTATION_TAG, None)
        if orientation != 1:
            exif[ORIENTATION_TAG] = orientation
        return exif.tobytes() if len(exif) else b""

    try:
        # Pillow leaves out the thumbnail, which would show the picture as it was.
        exif = source.getexif()
        if source.format == "TIFF":
            tags, exif = exif, Exif()
            exif.update({tag: tags[tag] for tag in tags if TAGS.get(tag) in _DESCRIPTIVE_TIFF_TAGS})
        return encoded(exif)
    except Exception:
        # Pillow raises errors of many types for damaged tags, which do not spoil the picture.
        return encoded(Exif())
