"""Making images smaller, and changing their format."""

from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PositiveInt

from dj_core import Mapped, Row, current_worker
from dj_plugins.image.encoding import encoded, kept_format, plain_format
from dj_plugins.image.loaded import LoadedImage, UsesImages
from dj_plugins.image.metadata import save_options
from dj_plugins.image.modes import rgb_or_rgba, upright
from dj_plugins.image.scaling import Size, fitted, scaled
from dj_plugins.media import NewMedia, ReplacingMapper, require

if TYPE_CHECKING:
    from PIL.Image import Image

_DEEP_FORMATS = ("PNG", "TIFF")
_ANIMATED_FORMATS = ("GIF", "PNG", "WEBP", "AVIF")


def _format_name(name: Any) -> Any:
    return plain_format(name).lower() if isinstance(name, str) else name


class ImageResizeMapper(UsesImages, ReplacingMapper):
    """Scale a row's images down to a longest side, and convert them to a format.

    An image keeps its shape and is never enlarged. One that is small enough and has the right
    format keeps its bytes. A new image is upright, and keeps its EXIF tags and colour profile.
    It keeps its transparency too, unless it becomes a JPEG.

    Bytes held in the row are replaced in the row. For a path, a new file goes to `save_dir`, or to
    a folder beside the source.
    """

    max_batch_rows = 64

    max_side: PositiveInt = Field(
        default=1024, description="The most pixels that the longer side of an image may have."
    )
    format: Annotated[Literal["jpeg", "png", "webp"] | None, BeforeValidator(_format_name)] = Field(
        default=None,
        description="The format to which every image is converted. By default, each keeps its own.",
    )
    quality: int = Field(
        default=90, ge=1, le=100, description="The quality of a new JPEG, WebP or AVIF image."
    )

    def preflight(self) -> None:
        require(self.entry_name, "media", "cv2", "simplejpeg")

    def setup(self) -> None:
        import cv2

        # With any number but 0, a forked worker would wait for the driver's threads to end.
        if current_worker().count > 1:
            cv2.setNumThreads(0)

    def process(self, row: Row) -> Mapped:
        return self.replace_files(row, row[self.images], self._resized)

    def _resized(self, image: LoadedImage) -> NewMedia | None:
        fits = max(image.width, image.height) <= self.max_side
        if fits and not self.format:
            return None
        with image.opened() as stored:
            source = plain_format(stored.format)
            kind = plain_format(self.format) or kept_format(source, stored)
            if fits and kind == source:
                return None
            size, orientation = fitted(stored.size, self.max_side), image.orientation
            animation: dict[str, Any] = {}
            if kind == source in _ANIMATED_FORMATS and getattr(stored, "is_animated", False):
                pixels, animation = _animation(image, stored, size)
            else:
                pixels = scaled(image, stored, size, keep_depth=kind == source in _DEEP_FORMATS)
                pixels = upright(pixels, orientation)
            # WebP has no grey pixels, which a grey profile would need.
            options = save_options(stored, 1, grey=pixels.mode[:3] != "RGB" and kind != "WEBP")
            pixels.info = {}
            return encoded(pixels, kind, self.quality, options | animation, image.name)


def _animation(image: LoadedImage, stored: "Image", size: Size) -> tuple["Image", dict[str, Any]]:
    """Return the first scaled frame, and the arguments with which `save` adds the others."""
    from PIL import ImageSequence
    from PIL.Image import Resampling

    kept = ("loop", "default_image")
    options: dict[str, Any] = {key: stored.info[key] for key in kept if key in stored.info}
    frames: list[Image] = []
    durations, pixels = [], 0
    for frame in ImageSequence.Iterator(stored):
        if (pixels := pixels + frame.width * frame.height) > image.max_pixels:
            raise image.oversized("the animation, with all its frames,")
        small = rgb_or_rgba(frame).resize(size, Resampling.LANCZOS)
        frames.append(upright(small, image.orientation))
        durations.append(frame.info.get("duration", 0))
    if stored.format == "GIF" and any(frame.mode == "RGBA" for frame in frames):
        options["disposal"] = 2  # Otherwise, a frame would show through the next one.
    # A PNG file's default image is no part of its animation, and has no duration.
    options["duration"] = durations[1:] if options.get("default_image") else durations
    return frames[0], options | {"save_all": True, "append_images": frames[1:]}
