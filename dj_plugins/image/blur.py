"""Blurring images."""

import io
import random
from pathlib import Path
from typing import Literal

from pydantic import Field

from dj_core import Mapped, Row
from dj_plugins.image.loaded import LoadedImage, UsesImages
from dj_plugins.media import NewMedia, ReplacingMapper

_SUFFIXES = {"JPEG": ".jpg", "PNG": ".png", "WEBP": ".webp", "BMP": ".bmp", "TIFF": ".tiff"}
_FORMATS_WITH_ALPHA = ("PNG", "WEBP", "TIFF")


class ImageBlurMapper(UsesImages, ReplacingMapper):
    """Blur some of a row's images, into new files.

    Each image is blurred with probability `p`; with a `seed`, every run picks the same images.
    `blur_type` is `gaussian`, `box` or `mean`, and `radius` applies to the first two. New files go
    to `save_dir`, or to a folder beside the source. Bytes held in the row are replaced in the row.
    Transparency, EXIF tags and the colour profile are kept.
    """

    max_batch_rows = 32

    p: float = Field(0.2, ge=0, le=1)
    blur_type: Literal["mean", "box", "gaussian"] = "gaussian"
    radius: float = Field(2, ge=0)
    seed: int | None = None

    def process(self, row: Row) -> Mapped:
        return self.replace_files(row, row[self.images], self._blurred)

    def _picks(self, image: LoadedImage) -> bool:
        if self.seed is None:
            return random.random() < self.p
        identity = image.data or image.name.encode(errors="surrogatepass")
        return random.Random(b"%d %b" % (self.seed, identity)).random() < self.p

    def _blurred(self, image: LoadedImage) -> NewMedia | None:
        from PIL import Image, ImageFilter

        if not self._picks(image):
            return None
        blur = {
            "mean": ImageFilter.BLUR(),
            "box": ImageFilter.BoxBlur(self.radius),
            "gaussian": ImageFilter.GaussianBlur(self.radius),
        }[self.blur_type]
        kind = "JPEG" if (kind := image.format) == "MPO" else kind if kind in _SUFFIXES else "PNG"
        pixels, metadata = image.editable()
        if pixels.mode == "RGBA":
            # Colours are weighted by their opacity, so that invisible ones do not bleed in.
            pixels = pixels.convert("RGBa").filter(blur).convert("RGBA")
            kind = kind if kind in _FORMATS_WITH_ALPHA else "PNG"
        else:
            pixels = pixels.filter(blur)
        encoded = io.BytesIO()
        pixels.save(encoded, kind, **metadata)
        suffix = Path(image.name).suffix
        fits = Image.registered_extensions().get(suffix.lower()) == kind
        return NewMedia(encoded.getvalue(), suffix if fits else _SUFFIXES[kind])
