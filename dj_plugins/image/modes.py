"""Converts the many modes and orientations in which pictures are stored to a few plain ones."""

from typing import TYPE_CHECKING, Any, Final

import numpy as np

from dj_plugins.image.metadata import ORIENTATION_TAG

if TYPE_CHECKING:
    from PIL.Image import Image

SIDEWAYS: Final = (5, 6, 7, 8)
"""The EXIF orientations that swap width and height."""

_TRANSPOSITIONS = {
    2: "FLIP_LEFT_RIGHT",
    3: "ROTATE_180",
    4: "FLIP_TOP_BOTTOM",
    5: "TRANSPOSE",
    6: "ROTATE_270",
    7: "TRANSVERSE",
    8: "ROTATE_90",
}


def is_deep(image: "Image") -> bool:
    """Return whether an image is grey with more than 8 bits."""
    return image.mode == "F" or image.mode.startswith("I")


def rgb_or_rgba(stored: "Image") -> "Image":
    from PIL.Image import fromarray

    image = _eight_bit(stored).convert("RGBA" if stored.has_transparency_data else "RGB")
    if stored.mode.startswith("I") and "transparency" in stored.info:
        image.putalpha(fromarray(np.asarray(stored) != stored.info["transparency"]))
    image.info = {}
    return image


def upright(image: "Image", orientation: int) -> "Image":
    from PIL.Image import Transpose

    name = _TRANSPOSITIONS.get(orientation)
    return image if name is None else image.transpose(Transpose[name])


def _eight_bit(image: "Image") -> "Image":
    """Scale deep greys to 8 bits. Pillow would clip them, which turns most pictures white."""
    from PIL.Image import fromarray

    if not is_deep(image):
        return image
    grey = np.nan_to_num(np.asarray(image))
    # Only the 16-bit modes say what white is. The others get the least usual scale that fits.
    whites = (65535,) if image.mode.startswith("I;16") else (1, 255, 65535)
    peak = float(grey.max())
    white = next((white for white in whites if peak <= white), peak)
    return fromarray((grey.clip(0) * np.float32(255 / white)).round().astype(np.uint8))


def orientation_of(image: "Image") -> int:
    try:
        orientation: Any = image.getexif().get(ORIENTATION_TAG, 1)
    except (SyntaxError, ValueError):
        return 1  # Damaged metadata does not spoil the picture.
    return int(orientation) if orientation in _TRANSPOSITIONS else 1
