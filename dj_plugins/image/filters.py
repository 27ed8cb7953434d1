"""Image filters that need only a file's header."""

from pydantic import Field

from dj_core import Bounds, Row, Stats
from dj_plugins.image.loaded import UsesImages
from dj_plugins.media import FileSizeFilter, MediaFilter, ShapeFilter


class ImageAspectRatioFilter(UsesImages, MediaFilter):
    """Keep rows by the aspect ratio of their images.

    Width over height must lie from `min_ratio` to `max_ratio`. `any_or_all` says whether one image
    must pass, or every one. An image from a path is first turned upright by its EXIF tag. One that
    the row holds, as in a shard or a Parquet file, is turned only with `upright_bytes`.
    """

    bounds = (Bounds("aspect_ratios", "min_ratio", "max_ratio"),)

    min_ratio: float = Field(default=0.333, description="The least width over height that passes.")
    max_ratio: float = Field(default=3.0, description="The greatest width over height that passes.")

    def compute_stats(self, row: Row) -> Stats:
        return {"aspect_ratios": [image.width / image.height for image in row[self.images]]}


class ImageShapeFilter(UsesImages, ShapeFilter):
    """Keep rows by the width and height of their images.

    An image must be `min_width` to `max_width` pixels wide and `min_height` to `max_height` high.
    `any_or_all` says whether one image must pass, or every one. An image from a path is first
    turned upright by its EXIF tag. One that the row holds, as in a shard or a Parquet file, is
    turned only with `upright_bytes`.
    """

    bounds = (
        Bounds("image_width", "min_width", "max_width"),
        Bounds("image_height", "min_height", "max_height"),
    )

    def compute_stats(self, row: Row) -> Stats:
        images = row[self.images]
        return {
            "image_width": [image.width for image in images],
            "image_height": [image.height for image in images],
        }


class ImageSizeFilter(UsesImages, FileSizeFilter):
    """Keep rows by the file size of their images.

    `min_size` and `max_size` are bytes, or sizes such as `124KB`. `any_or_all` says whether one
    image must pass, or every one.
    """

    bounds = (Bounds("image_sizes", "min_size", "max_size"),)

    def compute_stats(self, row: Row) -> Stats:
        return {"image_sizes": [image.file_size for image in row[self.images]]}
