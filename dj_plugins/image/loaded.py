"""The `loaded_images` inter-var."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from dj_core import ReadsOptional, Row, Shared
from dj_plugins.image.headers import Header, quick_header
from dj_plugins.image.metadata import ORIENTATION_TAG, save_options
from dj_plugins.image.transparency import flattened
from dj_plugins.media import DECODED, LoadedFiles, MediaFile, PixelParams, files_of, require

if TYPE_CHECKING:
    from PIL.Image import Image

_SIDEWAYS = (5, 6, 7, 8)
_TRANSPOSITIONS = {
    2: "FLIP_LEFT_RIGHT",
    3: "ROTATE_180",
    4: "FLIP_TOP_BOTTOM",
    5: "TRANSPOSE",
    6: "ROTATE_270",
    7: "TRANSVERSE",
    8: "ROTATE_90",
}
_BYTES_PER_PIXEL = 4
# Pillow stops at 1 MB, which the colour profiles and editing histories of ordinary files exceed.
_MAX_PNG_METADATA_BYTES = 256 << 20


class LoadedImage(MediaFile):
    """One image. Its size comes from the header; its pixels are decoded on first use."""

    _header: Header | None = None

    @property
    def width(self) -> int:
        """The width in pixels, after EXIF rotation."""
        return (self._header or self._read_header())[0]

    @property
    def height(self) -> int:
        """The height in pixels, after EXIF rotation."""
        return (self._header or self._read_header())[1]

    @property
    def format(self) -> str:
        """Pillow's name for the file's format."""
        with self._in_pillow() as image:
            return image.format or ""

    def image(self) -> "Image":
        """Return the upright RGB image as a copy, which the caller may change or close.

        Transparent parts are white, or black if the picture itself is light.
        """
        return self._decoded().copy()

    def editable(self) -> tuple["Image", dict[str, Any]]:
        """Return the image to rewrite, and the arguments that make `save` keep its metadata.

        It is the same as `image()`, except that it is RGBA if the file has transparency.
        """
        orientation = (self._header or self._read_header())[2]
        with self._in_pillow() as stored:
            image = _rgb_or_rgba(stored)
            # Bytes held in the row are not turned upright, so their copy needs the same tag.
            unturned = self.data is not None and stored.format != "TIFF"
            options = save_options(stored, _orientation_of(stored) if unturned else 1)
        return _upright(image, orientation), options

    def array(self) -> NDArray[np.uint8]:
        """Return the pixels of `image()`, with the shape (height, width, 3)."""
        return np.asarray(self._decoded())

    def _read_header(self) -> Header:
        width, height, orientation = self._parse(quick_header) or self._pillow_header()
        self.check_pixels(width, height)
        if self.data is not None:
            orientation = 1  # As in Data-Juicer, bytes held in the row are taken as stored.
        if orientation in _SIDEWAYS:
            width, height = height, width
        self._header = width, height, orientation
        return self._header

    def _pillow_header(self) -> Header:
        with self._in_pillow() as image:
            self.check_pixels(*image.size)
            # Pillow turns a TIFF upright by itself.
            return *image.size, 1 if image.format == "TIFF" else _orientation_of(image)

    def _decoded(self) -> "Image":
        decoded: Image | None = DECODED.get(self)
        if decoded is None:
            width, height, orientation = self._header or self._read_header()
            size = width * height * _BYTES_PER_PIXEL
            DECODED.make_room(size, self.budget)
            with self._in_pillow() as stored:
                decoded = _rgb_or_rgba(stored)
            decoded = _upright(
                flattened(decoded) if decoded.mode == "RGBA" else decoded, orientation
            )
            DECODED.put(self, decoded, size, self.budget)
        return decoded

    @contextmanager
    def _in_pillow(self) -> Iterator["Image"]:
        from PIL import Image as pillow
        from PIL import PngImagePlugin, UnidentifiedImageError

        # Pillow's limits are global. It warns at its limit of pixels, and raises at twice as many.
        png = PngImagePlugin
        previous = pillow.MAX_IMAGE_PIXELS, png.MAX_TEXT_CHUNK, png.MAX_TEXT_MEMORY
        pillow.MAX_IMAGE_PIXELS = self.max_pixels
        png.MAX_TEXT_CHUNK = png.MAX_TEXT_MEMORY = _MAX_PNG_METADATA_BYTES
        try:
            with self.naming_errors(), warnings.catch_warnings(action="ignore"):
                try:
                    with self.reader() as reader, pillow.open(reader) as image:
                        yield image
                except UnidentifiedImageError:
                    raise self.error("is not an image, or its header is corrupt") from None
                except pillow.DecompressionBombError:
                    raise self.oversized("the image") from None
        finally:
            pillow.MAX_IMAGE_PIXELS, png.MAX_TEXT_CHUNK, png.MAX_TEXT_MEMORY = previous


def _rgb_or_rgba(stored: "Image") -> "Image":
    from PIL.Image import fromarray

    image = _eight_bit(stored).convert("RGBA" if stored.has_transparency_data else "RGB")
    if stored.mode.startswith("I") and "transparency" in stored.info:
        image.putalpha(fromarray(np.asarray(stored) != stored.info["transparency"]))
    image.info = {}
    return image


def _upright(image: "Image", orientation: int) -> "Image":
    from PIL.Image import Transpose

    name = _TRANSPOSITIONS.get(orientation)
    return image if name is None else image.transpose(Transpose[name])


def _eight_bit(image: "Image") -> "Image":
    """Scale deep greys to 8 bits. Pillow would clip them, which turns most pictures white."""
    from PIL.Image import fromarray

    if image.mode != "F" and not image.mode.startswith("I"):
        return image
    grey = np.nan_to_num(np.asarray(image))
    # Only the 16-bit modes say what white is. The others get the least usual scale that fits.
    whites = (65535,) if image.mode.startswith("I;16") else (1, 255, 65535)
    peak = float(grey.max())
    white = next((white for white in whites if peak <= white), peak)
    return fromarray((grey.clip(0) * np.float32(255 / white)).round().astype(np.uint8))


def _orientation_of(image: "Image") -> int:
    try:
        orientation: Any = image.getexif().get(ORIENTATION_TAG, 1)
    except (SyntaxError, ValueError):
        return 1  # Damaged metadata does not spoil the picture.
    return int(orientation) if orientation in _TRANSPOSITIONS else 1


class ImageParams(PixelParams):
    image_key: ReadsOptional[str] = "images"
    image_bytes_key: ReadsOptional[str] = "image_bytes"


class LoadedImages(ImageParams, LoadedFiles[LoadedImage]):
    """A row's images: sizes from their headers, and pixels decoded on first use."""

    max_batch_rows = 256

    def preflight(self) -> None:
        require(self.entry_name, "media", "PIL")

    def compute(self, row: Row) -> tuple[LoadedImage, ...]:
        key, held = self.image_key, row.get(self.image_bytes_key)
        return files_of(
            LoadedImage, row, key, row.get(key), held, self.max_pixels, self.media_memory
        )


class UsesImages(ImageParams):
    """Gives an op or inter-var `self.images` and the parameters that go with it."""

    images = Shared(LoadedImages)

    @property
    def media_fields(self) -> tuple[str, ...]:
        """The fields that a `ReplacingMapper` writes: the entries, and the bytes beside them."""
        return self.image_key, self.image_bytes_key
