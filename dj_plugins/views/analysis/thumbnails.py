"""Finds a row's pictures, and makes small copies of them for the page."""

import io
from base64 import b64encode
from collections.abc import Container, Iterable
from importlib.util import find_spec
from typing import NamedTuple

import xxhash

from dj_core import Op, describe_error
from dj_plugins.image import LoadedImage, LoadedImages
from dj_plugins.media import MediaError

_SIDE = 128
_QUALITY = 60
_CACHED = 2000
_USUAL_FIELDS = ("images", "image", "jpg", "jpeg", "png", "webp")


class Picture(NamedTuple):
    name: str
    url: str = ""
    """The thumbnail as a `data:` URL. It is empty if there is a `problem`."""
    problem: str = ""


def loader_among(ops: Iterable[Op]) -> LoadedImages | None:
    """Return the inter-var through which the first op that reads pictures gets them."""
    return next((v for op in ops for v in op.inter_vars if isinstance(v, LoadedImages)), None)


def loader_for(fields: Container[str]) -> LoadedImages | None:
    """Return an inter-var for a field that usually has pictures, where no op names one."""
    field = next((name for name in _USUAL_FIELDS if name in fields), None)
    return LoadedImages(image_key=field) if field and find_spec("PIL") else None


class Thumbnails:
    """Makes thumbnails, and keeps the latest, since several filters quote the same rows."""

    def __init__(self) -> None:
        self._urls: dict[str | int, str] = {}

    def of(self, file: LoadedImage) -> Picture:
        key = file.path if file.data is None else xxhash.xxh3_128_intdigest(file.data)
        if key not in self._urls:
            if len(self._urls) == _CACHED:
                del self._urls[next(iter(self._urls))]
            try:
                self._urls[key] = _thumbnail(file)
            except MediaError as error:
                return Picture(file.name, problem=describe_error(error))
        return Picture(file.name, self._urls[key])


def _thumbnail(file: LoadedImage) -> str:
    buffer = io.BytesIO()
    file.thumbnail(_SIDE).save(buffer, "JPEG", quality=_QUALITY, optimize=True)
    return f"data:image/jpeg;base64,{b64encode(buffer.getvalue()).decode()}"
