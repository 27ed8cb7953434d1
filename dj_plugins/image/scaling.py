"""Scales pictures down, with as little decoding as that needs."""

import io
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np

from dj_plugins.image.modes import is_deep, rgb_or_rgba
from dj_plugins.media import MediaFile

if TYPE_CHECKING:
    from PIL.Image import Image

Size = tuple[int, int]

_GREY_MODES = ("1", "L", "LA")
# Below this ratio, cubic interpolation alone is as close to Lanczos as it is after a blur.
_BLURRED_FROM = 1.15
# The weight that the blur gives each neighbour, for each unit of the ratio above 1.
_BLUR_WEIGHT = 0.2


def fitted(size: Size, max_side: int) -> Size:
    """Return the size with the same shape whose longer side is at most `max_side`."""
    if (longer := max(size)) <= max_side:
        return size
    width, height = (max(1, (2 * side * max_side + longer) // (2 * longer)) for side in size)
    return width, height


def scaled(file: MediaFile, stored: "Image", size: Size, keep_depth: bool) -> "Image":
    """Decode a file that is open as `stored`, at `size`, as grey or RGB with any alpha.

    With `keep_depth`, a grey image of more than 8 bits keeps them.
    """
    from PIL.Image import Resampling

    # A JPEG is decoded at a half, a quarter or an eighth of its size. Its last row and column may
    # then stand for fewer pixels than the others, so the picture's true extent is fractional.
    drafted = stored.draft(None, size)
    extent = drafted[1][2:] if drafted else stored.size
    if keep_depth and is_deep(stored) and not stored.has_transparency_data:
        return _scaled_deep(stored, size)
    if extent == size:
        return _plain(stored)
    ratios = extent[0] / size[0], extent[1] / size[1]
    if drafted and max(ratios) < 2:
        return _scaled_slightly(_jpeg_pixels(file, stored), size, ratios)
    return _plain(stored).resize(
        size, Resampling.LANCZOS, (0, 0, extent[0], extent[1]), reducing_gap=3
    )


def _plain(stored: "Image") -> "Image":
    if stored.mode in ("L", "RGB") and not stored.has_transparency_data:
        return stored
    if stored.mode == "CMYK" and (profile := stored.info.get("icc_profile")):
        from PIL import ImageCms

        # A damaged profile does not spoil the picture.
        with suppress(ImageCms.PyCMSError):
            srgb = ImageCms.createProfile("sRGB")
            stored = (
                ImageCms.profileToProfile(stored, io.BytesIO(profile), srgb, outputMode="RGB")
                or stored
            )
    image = rgb_or_rgba(stored)
    if stored.mode in _GREY_MODES or is_deep(stored):
        return image.convert("LA" if image.mode == "RGBA" else "L")
    return image


def _scaled_deep(stored: "Image", size: Size) -> "Image":
    from PIL.Image import Resampling, fromarray

    values = np.asarray(stored)
    # This filter never overshoots, so the values stay within the range of their type.
    small = np.asarray(fromarray(values.astype(np.float32)).resize(size, Resampling.HAMMING))
    exact = small if stored.mode == "F" else small.round()
    return fromarray(exact.astype(values.dtype.newbyteorder("=")))


def _jpeg_pixels(file: MediaFile, stored: "Image") -> np.ndarray:
    """Decode a JPEG at the size of its draft. Colour has four bytes, where OpenCV is fastest."""
    import simplejpeg

    width, height = stored.size
    if stored.mode == "RGB":
        # This saves copying the pixels out of Pillow, which judges any file that is refused here.
        with suppress(ValueError):
            data = file.read_at(0, file.file_size)
            pixels = simplejpeg.decode_jpeg(data, "RGBX", min_width=width, min_height=height)
            if pixels.shape[:2] == (height, width):
                return np.asarray(pixels)
    image = _plain(stored)
    data = image.tobytes("raw", "RGBX" if image.mode == "RGB" else "L")
    return np.frombuffer(data, np.uint8).reshape(height, width, -1)


def _scaled_slightly(pixels: np.ndarray, size: Size, ratios: tuple[float, float]) -> "Image":
    """Scale by less than 2, several times faster than Pillow does.

    OpenCV's cubic interpolation does not smooth, so a small blur first prevents aliasing.
    """
    import cv2
    from PIL.Image import frombytes

    mode, layout = ("L", "L") if pixels.shape[2] == 1 else ("RGB", "RGBX")
    if max(ratios) >= _BLURRED_FROM:
        weights = [_BLUR_WEIGHT * (ratio - 1) for ratio in ratios]
        across, down = (np.array([w, 1 - 2 * w, w], np.float32) for w in weights)
        pixels = cv2.sepFilter2D(pixels, -1, across, down, borderType=cv2.BORDER_REPLICATE)
    # Given factors, OpenCV follows the fractional extent, and may make one row or column more.
    pixels = cv2.resize(pixels, None, None, 1 / ratios[0], 1 / ratios[1], cv2.INTER_CUBIC)
    return frombytes(mode, size, pixels.data, "raw", layout, pixels.strides[0])
