"""Blurring images."""

import random
from typing import TYPE_CHECKING, Literal

from pydantic import Field

from dj_core import Mapped, Row
from dj_plugins.image.loaded import LoadedImage, UsesImages
from dj_plugins.media import NewMedia, ReplacingMapper

if TYPE_CHECKING:
    from PIL.Image import Image


class ImageBlurMapper(UsesImages, ReplacingMapper):
    """Blur some of a row's images, into new files.

    Each image is blurred with probability `p`; with a `seed`, every run picks the same images.
    `blur_type` is `gaussian`, `box` or `mean`, and `radius` applies to the first two. New files go
    to `save_dir`, or to a folder beside the source. Bytes held in the row are replaced in the row.
    Transparency, EXIF tags and the colour profile are kept.
    """

    max_batch_rows = 32

    p: float = Field(default=0.2, ge=0, le=1, description="The chance that an image is blurred.")
    blur_type: Literal["mean", "box", "gaussian"] = Field(
        default="gaussian", description="The kind of blur. `mean` has a fixed size of five pixels."
    )
    radius: float = Field(
        default=2, ge=0, description="The radius of a box or Gaussian blur, in pixels."
    )
    seed: int | None = Field(
        default=None, description="A number with which every run picks the same images."
    )

    def process(self, row: Row) -> Mapped:
        return self.replace_files(row, row[self.images], self._blurred)

    def _picks(self, image: LoadedImage) -> bool:
        if self.seed is None:
            return random.random() < self.p
        identity = image.data or image.name.encode(errors="surrogatepass")
        return random.Random(b"%d %b" % (self.seed, identity)).random() < self.p

    def _blurred(self, image: LoadedImage) -> NewMedia | None:
        if not self._picks(image):
            return None
        # The 256 colours of a GIF file cannot show a blur.
        return image.edited(self._blur, "PNG" if image.format == "GIF" else None, quality=None)

    def _blur(self, pixels: "Image") -> "Image":
        from PIL import ImageFilter

        blur = {
            "mean": ImageFilter.BLUR(),
            "box": ImageFilter.BoxBlur(self.radius),
            "gaussian": ImageFilter.GaussianBlur(self.radius),
        }[self.blur_type]
        if pixels.mode == "RGBA":
            # Colours are weighted by their opacity, so that invisible ones do not bleed in.
            return pixels.convert("RGBa").filter(blur).convert("RGBA")
        return pixels.filter(blur)
