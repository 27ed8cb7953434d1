"""Parses sizes as recipes write them."""

import re
from fractions import Fraction
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

SIZE_PATTERN = r"\s*(\d+\.?\d*|\.\d+)\s*(?:([kmgtpKMGTP])[iI]?)?[bB]?\s*"
"""The JSON Schema of recipes has this pattern too, and there it can have no flags."""
_SIZE = re.compile(SIZE_PATTERN, re.ASCII)


def parse_size(size: Any) -> Any:
    """Convert `100B`, `124KB` or `1.5MiB` to bytes. KB and KiB both mean 1024."""
    if not isinstance(size, str):
        return size
    match = _SIZE.fullmatch(size)
    if match is None:
        raise ValueError(f"{size!r} is not a size; write it like 512, 124KB or 1.5GB")
    power = "kmgtp".index(match[2].lower()) + 1 if match[2] else 0
    return int(Fraction(match[1]) * 1024**power)


ByteSize = Annotated[int, Field(ge=0), BeforeValidator(parse_size)]
"""The type of a parameter in bytes, which a recipe may also write as `124KB` or `1.5GB`."""
