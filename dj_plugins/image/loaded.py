"""The `loaded_images` inter-var."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from dj_core import ReadsOptional, Row, Shared
from dj_plugins.image.encoding import encoded, kept_format, plain_format
from dj_plugins.image.headers import Header, quick_header
from dj_plugins.image.metadata import save_options
from dj_plugins.image.modes import SIDEWAYS, orientation_of, rgb_or_rgba, upright
from dj_plugins.image.transparency import flattened
from dj_plugins.media import (
    DECODE_CACHE,
    LoadedFiles,
    MediaFile,
    NewMedia,
    PixelParams,
    files_of,
    require,
)

if TYPE_CHECKING:
    from PIL.Image import Image

_BYTES_PER_PIXEL = 4
# Pillow stops at 1 MB, which the colour profiles and editing histories of ordinary files exceed.
_MAX_PNG_METADATA_BYTES = 256 << 20


class LoadedImage(MediaFile):
    """One image. Its size comes from the header; its pixels are decoded on first use."""

    _header: Header | None = None
    _upright_bytes = False

    @property
    def width(self) -> int:
        """The width in pixels, after EXIF rotation. Bytes are turned only with `upright_bytes`."""
        return (self._header or self._read_header())[0]

    @property
    def height(self) -> int:
        """The height in pixels, turned as the width is."""
        return (self._header or self._read_header())[1]

    @property
    def orientation(self) -> int:
        """The EXIF orientation of the pixels of `opened()`. It is 1 if they are upright."""
        return (self._header or self._read_header())[2]

    @property
    def format(self) -> str:
        """Pillow's name for the file's format."""
        with self.opened() as image:
            return image.format or ""

    def image(self) -> "Image":
        """Return the upright RGB image as a copy, which the caller may change or close.

        Transparent parts are white, or black if the picture itself is light.
        """
        return self._decoded().copy()

    def thumbnail(self, max_side: int) -> "Image":
        """Return `image()` scaled down to a longest side. A JPEG is decoded at reduced size."""
        turn = self._turn
        with self.opened() as stored:
            stored.draft(None, (max_side, max_side))
            image = rgb_or_rgba(stored)
        image = flattened(image) if image.mode == "RGBA" else image
        image.thumbnail((max_side, max_side))
        return upright(image, turn)

    def editable(self) -> tuple["Image", dict[str, Any]]:
        """Return the image to rewrite, and the arguments that make `save` keep its metadata.

        It is the same as `image()`, except that it is RGBA if the file has transparency.
        """
        orientation, turn = self.orientation, self._turn
        with self.opened() as stored:
            image = rgb_or_rgba(stored)
            # A picture that is not turned upright needs the same tag in its copy.
            options = save_options(stored, orientation if turn == 1 else 1)
        return upright(image, turn), options

    def edited(
        self,
        edit: Callable[["Image"], "Image"],
        format: str | None = None,
        quality: int | None = 90,
    ) -> NewMedia:
        """Return a new file with the picture that `edit` makes of the one from `editable()`.

        It keeps the EXIF tags, the colour profile and, unless another is given, the format.
        `quality` is for JPEG, WebP and AVIF, and `None` leaves it to Pillow.
        """
        pixels, options = self.editable()
        if (pixels := edit(pixels)).mode not in ("RGB", "RGBA"):
            options.pop("icc_profile", None)
        kind = plain_format(format) or kept_format(self.format, pixels)
        return encoded(pixels, kind, quality, options, self.name)

    def array(self) -> NDArray[np.uint8]:
        """Return the pixels of `image()`, with the shape (height, width, 3)."""
        return np.asarray(self._decoded())

    @property
    def _turn(self) -> int:
        """The orientation that is applied. As in Data-Juicer, bytes are taken as stored."""
        return self.orientation if self.data is None or self._upright_bytes else 1

    def _read_header(self) -> Header:
        width, height, orientation = self.parse(quick_header) or self._pillow_header()
        self.check_pixels(width, height)
        if orientation in SIDEWAYS and (self.data is None or self._upright_bytes):
            width, height = height, width
        self._header = width, height, orientation
        return self._header

    def _pillow_header(self) -> Header:
        with self.opened() as image:
            self.check_pixels(*image.size)
            # Pillow turns a TIFF upright by itself.
            return *image.size, 1 if image.format == "TIFF" else orientation_of(image)

    def _decoded(self) -> "Image":
        decoded: Image | None = DECODE_CACHE.get(self)
        if decoded is None:
            size = self.width * self.height * _BYTES_PER_PIXEL
            DECODE_CACHE.make_room(size, self.budget)
            with self.opened() as stored:
                decoded = rgb_or_rgba(stored)
            decoded = upright(flattened(decoded) if decoded.mode == "RGBA" else decoded, self._turn)
            DECODE_CACHE.put(self, decoded, size, self.budget)
        return decoded

    @contextmanager
    def opened(self) -> Iterator["Image"]:
        """Open the file in Pillow, as it is stored. An error in the block names the file."""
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


class ImageParams(PixelParams):
    image_key: ReadsOptional[str] = Field(
        default="images",
        description="The field with a row's images: paths, bytes or `{bytes, path}`, alone or in "
        "a list.",
    )
    image_bytes_key: ReadsOptional[str] = Field(
        default="image_bytes",
        description="A field with bytes that are read instead of the path at the same position.",
    )
    upright_bytes: bool = Field(
        default=False,
        description="Whether images that a row holds as bytes are turned upright by their EXIF "
        "tag, as those from a path always are.",
    )


class LoadedImages(ImageParams, LoadedFiles[LoadedImage]):
    """A row's images: sizes from their headers, and pixels decoded on first use."""

    max_batch_rows = 256

    def preflight(self) -> None:
        require(self.entry_name, "media", "PIL")

    def compute(self, row: Row) -> tuple[LoadedImage, ...]:
        key, held = self.image_key, row.get(self.image_bytes_key)
        images = files_of(
            LoadedImage, row, key, row.get(key), held, self.max_pixels, self.media_memory
        )
        if self.upright_bytes:
            for image in images:
                image._upright_bytes = True
        return images


class UsesImages(ImageParams):
    """Gives an op or inter-var `self.images` and the parameters that go with it."""

    images = Shared(LoadedImages)
    """`row[self.images]` has a `LoadedImage` for each of the row's pictures."""

    @property
    def media_fields(self) -> tuple[str, ...]:
        """The fields that a `ReplacingMapper` writes: the entries, and the bytes beside them."""
        return self.image_key, self.image_bytes_key
